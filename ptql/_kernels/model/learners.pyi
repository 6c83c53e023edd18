from typing import Any, final

from ptql._kernels.model.curves import Curve
from ptql._util.types import Floats

@final
class Learners:
    def __new__(
        cls,
        *,
        form: str,
        valuation: tuple[Any, ...] | list[Curve],
        choice: tuple[Any, ...],
        noise: tuple[Any, ...],
        discount: float | Floats,
        level: float | Floats,
    ) -> Learners: ...
    @property
    def alike(self) -> bool: ...
