from typing import Any, final

import numpy as np
from numpy.typing import NDArray
from scipy import LowLevelCallable

from ptql._kernels.model.curves import Curve
from ptql._util.types import Floats, Integers

LANES: int
MOST_OPERATIONS: int
MOST_PARAMETERS: int
CURVE_SLOTS: int
CHOICE_SLOTS: int
SCORED: int
TEACHES: int
TERMINATED: int
CODES: dict[str, int]
DECISION: np.dtype[Any]

@final
class Records:
    def __new__(
        cls,
        decisions: NDArray[np.uint8],
        first_decision: Integers,
        first_block: Integers,
        menus: NDArray[np.int32],
        states: int,
    ) -> Records: ...
    def score(
        self, blocks: Integers, logits: Floats, out: Floats, chances: Floats | None
    ) -> None: ...
    def call(
        self,
        function: LowLevelCallable,
        subjects: Integers,
        points: Floats,
        out: Floats,
        chances: Floats | None,
    ) -> None: ...

@final
class Replay:
    def __new__(
        cls,
        data: Records,
        operations: Integers,
        constants: Floats,
        register_of: Integers,
        curve: Curve,
        curve_has_numbers: bool,
        kinked_line: bool,
        form: str,
        rule: str,
        q0: Floats,
        schedule: Floats | None,
    ) -> Replay: ...
    def evaluate(
        self, subjects: Integers, points: Floats, out: Floats, gradient: Floats | None
    ) -> None: ...
    def trace(
        self, subjects: Integers, points: Floats, by_action: Floats, by_decision: Floats
    ) -> None: ...
