from typing import Self

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from ptql._kernels.planning.bellman import Rows
from ptql._util.types import Booleans, Floats, Integers

@disjoint_base
class Follower:
    switched: int
    def __new__(cls, model: Rows, packed: bool) -> Self: ...
    def follow(self, policy: Integers) -> Rows: ...

def renumber(model: Rows, order: NDArray[np.int32]) -> Rows: ...
def successors_first(model: Rows) -> NDArray[np.int32] | None: ...
def spread(
    model: Rows,
    seeds: Integers,
    priority: Floats | None = None,
    need: NDArray[np.int32] | None = None,
) -> tuple[NDArray[np.int32], Booleans]: ...
