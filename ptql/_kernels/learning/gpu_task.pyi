from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from ptql._kernels.mdp.alias_tables import Chain
from ptql._kernels.model.learners import Learners
from ptql._kernels.model.step_parts import StepSizes

def describe(
    mdp: Chain, learner: Learners, schedule: StepSizes, upload: Callable[[NDArray[Any]], int]
) -> tuple[bytes, dict[str, int]]: ...
