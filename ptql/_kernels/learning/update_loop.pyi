from typing import Any, TypeAlias, final

from numpy.typing import NDArray

from ptql._kernels.mdp.alias_tables import Chain
from ptql._kernels.model.learners import Learners
from ptql._kernels.model.step_parts import StepSizes
from ptql._util.types import Floats

_Member: TypeAlias = tuple[
    Chain, Learners, StepSizes, int, tuple[int, int], int, dict[str, NDArray[Any]], int
]

@final
class Batch:
    def __new__(cls, members: list[_Member], alarms: Floats, target: int) -> Batch: ...
    def work(self, seconds: float) -> bool: ...
    def pause(self) -> None: ...
    @property
    def updates(self) -> int: ...
    @property
    def alarmed(self) -> tuple[int, int] | None: ...
    @property
    def divergence(self) -> tuple[int, int, int, float] | None: ...
