from typing import Any

from typing_extensions import disjoint_base

from ptql._kernels.model.curves import Curve
from ptql._util.types import Floats, Integers

@disjoint_base
class Expectations:
    def __init__(
        self,
        curve: Curve,
        scale: float,
        half_width: float,
        law: int,
        facts: Floats,
        epsilon: float,
        sharpness: float,
        state: Integers,
        shift: Floats,
        smooth: float,
    ) -> None: ...
    def evaluate(self, q: Floats, values: Floats, gradients: Floats | None = None) -> None: ...
    def sweep(
        self,
        matrix: Any,
        base: Floats,
        gain: float,
        heading: int,
        still: float,
        q: Floats,
        z: Floats,
        times: int,
    ) -> None: ...
    def slope_ratio(self, start: Floats, end: Floats, out: Floats) -> None: ...

def add_pieces(
    edges: Floats,
    powers: Floats,
    points: Floats,
    offset: float,
    weight: float,
    starts: Integers,
    out: Floats,
) -> None: ...
