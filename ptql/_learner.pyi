from typing import Any, final

from numpy.typing import NDArray

from ptql._chain import Chain
from ptql._curve import Curve
from ptql._step import StepSizes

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
