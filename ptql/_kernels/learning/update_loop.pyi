from typing import Any, final

from numpy.typing import NDArray

from ptql._kernels.mdp.alias_tables import Chain
from ptql._kernels.model.curves import Curve
from ptql._kernels.model.step_parts import StepSizes

@final
class Batch:
    def __new__(
        cls,
        mdp: Chain,
        valuation: Curve,
        schedule: StepSizes,
        form: int,
        discount: float,
        level: float,
        epsilon: float,
        half_width: float,
        restart_period: int,
        seed_low: int,
        seed_high: int,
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
    def divergence(self) -> tuple[int, int] | None: ...
