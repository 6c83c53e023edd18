from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from ptql._util.types import Floats, Integers
from ptql.risk_planning._problem import Problem

SPARE_ACTIONS: int

@disjoint_base
class Sweeper:
    def __init__(
        self,
        problem: Problem,
        actions: NDArray[np.int32] | None,
        planning: bool,
        caps: Floats | None = None,
    ) -> None: ...
    def survey(
        self, scales: Floats, levels: Integers, rest: Floats, low: float, high: float
    ) -> tuple[float, float, float, float, float]: ...
    def sweep(
        self,
        scales: Floats,
        levels: Integers,
        rest: Floats,
        slope: float,
        places: int,
        table: tuple[Integers, Integers, NDArray[Any]] | None = None,
    ) -> tuple[int, Floats]: ...
    def row_of(self, state: int) -> tuple[int, Floats]: ...
