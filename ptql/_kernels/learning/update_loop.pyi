from typing import Any, final

from numpy.typing import NDArray

from ptql._kernels.mdp.alias_tables import Chain
from ptql._kernels.model.learners import Learners
from ptql._kernels.model.step_parts import StepSizes

@final
class Batch:
    alarm_below: float
    alarm_above: float
    def __new__(
        cls,
        mdp: Chain,
        learner: Learners,
        schedule: StepSizes,
        *,
        restart_period: int,
        seed: tuple[int, int],
        first_run: int,
        arrays: dict[str, NDArray[Any]],
        stride: int,
        target: int,
    ) -> Batch: ...
    def work(self, seconds: float) -> bool: ...
    def pause(self) -> None: ...
    @property
    def updates(self) -> int: ...
    @property
    def alarmed(self) -> int: ...
    @property
    def divergence(self) -> tuple[int, int, float] | None: ...
