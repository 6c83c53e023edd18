from typing import SupportsFloat, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from ptql._kernels.model.learners import Learners
from ptql._kernels.model.step_parts import StepSizes
from ptql._util.types import Booleans, Floats, Integers

ERRORS: dict[int, str]
TERMINATED: int
TRUNCATED: int

@disjoint_base
class Core:
    @property
    def states(self) -> int: ...
    @property
    def actions(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def steps(self) -> int: ...
    def _build(self, size: int, q0: Floats, seed: tuple[int, int]) -> None: ...
    def _set_learners(self, learners: Learners) -> None: ...
    def _set_schedules(self, schedules: list[StepSizes], factors: Floats | None) -> None: ...
    def _export(self) -> tuple[Floats, Integers, NDArray[np.int32]]: ...
    def _counters(self) -> Integers: ...
    def _restore(
        self, q: Floats, visits: Integers, last: NDArray[np.int32], counters: Integers
    ) -> None: ...
    def _addresses(self) -> NDArray[np.uintp]: ...

class Many(Core):
    def _act(
        self, agents: Integers | None, state: Integers, masks: Booleans | None, out: Integers
    ) -> tuple[int, int]: ...
    def _observe(
        self,
        agents: Integers | None,
        state: Integers,
        action: Integers,
        reward: Floats,
        next_state: Integers,
        ending: NDArray[np.uint8] | None,
        masks: Booleans | None,
        out: Integers,
    ) -> tuple[int, int]: ...

class One(Core):
    def act(self, state: SupportsIndex, mask: ArrayLike | None = None) -> int: ...
    def observe(
        self,
        state: SupportsIndex,
        action: SupportsIndex,
        reward: SupportsFloat,
        next_state: SupportsIndex,
        terminated: bool = False,
        truncated: bool = False,
        next_mask: ArrayLike | None = None,
    ) -> int | None: ...
    def _replay(
        self,
        state: Integers,
        action: Integers,
        reward: Floats,
        next_state: Integers,
        terminated: Booleans,
        first: int,
        count: int,
    ) -> tuple[int, int]: ...

def function_addresses() -> tuple[int, int]: ...
