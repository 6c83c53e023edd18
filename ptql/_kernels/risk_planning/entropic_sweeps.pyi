import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from ptql._util.types import Floats
from ptql.risk_planning._problem import Problem

@disjoint_base
class Sweeper:
    def __init__(self, problem: Problem) -> None: ...
    def choose(self, beta: float, values: Floats, actions: NDArray[np.int32]) -> float: ...
    def follow(
        self, beta: float, reach: float, values: Floats, actions: NDArray[np.int32]
    ) -> tuple[float, float]: ...
    def envelop(
        self, beta: float, reach: float, values: Floats, steps: int
    ) -> tuple[float, float]: ...
