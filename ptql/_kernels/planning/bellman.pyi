from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from ptql._util.types import Floats, Integers

@disjoint_base
class Change:
    low: float
    high: float
    mean: float
    residual: float
    size: float
    bias: float

@disjoint_base
class Rows:
    first: Integers
    last: Integers
    next_state: NDArray[np.int32]
    probability: Floats
    reward: Floats
    states: int
    actions: int
    outcomes: int
    widest: int
    depth: int
    discount: float
    mean_width: float
    leaky: bool
    dense: bool
    solvers: list[Callable[[Rows], Floats]]
    def __new__(
        cls,
        states: int,
        first: Integers,
        last: Integers,
        next_state: NDArray[np.int32],
        probability: Floats,
        reward: Floats,
        discount: float,
        leaky: bool,
        dense: bool,
    ) -> Self: ...
    def with_reward(self, reward: Floats) -> Rows: ...
    def sweep(
        self,
        values: Floats,
        out: Floats,
        policy: Integers | None = None,
        q: Floats | None = None,
        drift: float | None = None,
        from_zero: bool = False,
        bias: float | None = None,
    ) -> Change: ...
    def sweep_back(self, values: Floats, policy: Integers) -> None: ...

@disjoint_base
class Packer: ...
