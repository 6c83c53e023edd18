from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from ptql._kernels.mdp.alias_tables import Chain
from ptql._kernels.model.learners import Learners
from ptql._kernels.model.step_parts import StepSizes
from ptql._util.types import Floats, Integers

MOST_SCORES: int
THINNING: int
GOING: int
ROSE: int
FELL: int
LATE: int

def walker_type(states: int, actions: int) -> np.dtype[np.void]: ...
def new_walkers(q: Floats) -> NDArray[Any]: ...
def read_tables(walkers: NDArray[Any], states: int, actions: int) -> tuple[Floats, Integers]: ...

@final
class Trials:
    def __new__(
        cls,
        mdp: Chain,
        learner: Learners,
        schedule: StepSizes,
        *,
        restart_period: int,
        weights: Floats,
        levels: Floats,
        ends_region: NDArray[np.uint8],
        guided: bool,
    ) -> Trials: ...
    def begin(
        self,
        walkers: NDArray[Any],
        *,
        seed: tuple[int, int],
        first_stream: int,
        floors: Floats,
        high: float,
        last_step: int,
        duration: int,
        kept: NDArray[Any] | None,
        first_counted: int,
    ) -> None: ...
    def work(self, seconds: float) -> tuple[int, bool]: ...
    def pause(self) -> None: ...
    @property
    def divergence(self) -> tuple[int, int, float] | None: ...
