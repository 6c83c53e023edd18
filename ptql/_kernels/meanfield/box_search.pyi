from ptql._kernels.meanfield.expectation import Expectations
from ptql._util.types import Floats, Integers

def advance(
    expectations: Expectations,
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
