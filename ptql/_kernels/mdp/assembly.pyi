from numpy import int32
from numpy.typing import NDArray

from ptql._util.types import Booleans, Floats, Integers

def count_nonzeros(rows: Floats, allowed: Booleans, counts: Integers) -> None: ...
def compress(
    rows: Floats, offsets: Integers, next_state: NDArray[int32], probability: Floats
) -> None: ...
def first_bad_row(
    offsets: Integers,
    allowed: Booleans,
    probability: Floats,
    tolerance: float,
    rescaled: Floats | None = None,
) -> int: ...
def constant_rows(offsets: Integers, values: Floats, shared: Floats) -> bool: ...
