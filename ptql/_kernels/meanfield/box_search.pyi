from ptql._kernels.meanfield.expectation import Outlooks
from ptql._util.types import Floats, Integers

def advance(
    outlooks: Outlooks,
    state: Integers,
    shift: Floats,
    offset: Floats,
    inner: Floats,
    constant: Floats,
    outer: Floats | None,
    unit: float,
    cancellation: float,
    boxes: Floats,
) -> list[Floats]: ...
