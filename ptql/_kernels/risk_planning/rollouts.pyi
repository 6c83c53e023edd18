import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from ptql._kernels.mdp.alias_tables import Chain
from ptql._util.types import Floats, Integers
from ptql.risk_planning._problem import Problem
from ptql.risk_planning._threshold_table import ThresholdTable

@disjoint_base
class Runner:
    def __init__(self, actions: NDArray[np.int32], rows: ThresholdTable | None = None) -> None: ...
    def simulate(
        self,
        model: Chain,
        discount: float,
        steps: int,
        rest: float,
        seed: tuple[int, int],
        returns: Floats,
        done: int = 0,
        in_turn: bool = False,
    ) -> None: ...
    def spread(
        self, problem: Problem, scales: Floats, now: tuple[Integers, Integers, Floats], first: int
    ) -> tuple[Integers, Integers, Floats]: ...
    def mean(self, problem: Problem, steps: int, after: Floats) -> Floats: ...
