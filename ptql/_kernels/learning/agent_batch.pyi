from typing import SupportsFloat, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

from ptql._kernels.model.curves import Curve
from ptql._kernels.model.step_parts import StepSizes
from ptql._util.types import Booleans, Floats, Integers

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
    def _build(
        self,
        valuations: list[Curve],
        schedule: StepSizes,
        form: int,
        level: float,
        discount: Floats,
        epsilon: Floats,
        half_width: Floats,
        q0: Floats,
        seed_low: int,
        seed_high: int,
    ) -> None: ...
    def _export(self) -> tuple[Floats, Integers, Integers]: ...
    def _restore(self, q: Floats, visits: Integers, marks: Integers) -> None: ...
    def _addresses(self) -> NDArray[np.uintp]: ...

class Many(Core):
    def _act(self, state: Integers, masks: Booleans | None, out: Integers) -> tuple[int, int]: ...
    def _observe(
        self,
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
        self, state: Integers, reward: Floats, next_state: Integers, terminated: Booleans
    ) -> tuple[int, int]: ...

def function_addresses() -> tuple[int, int]: ...
