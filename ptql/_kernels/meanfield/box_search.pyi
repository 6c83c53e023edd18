from ptql._kernels.meanfield.expectation import Outlooks
from ptql._util.types import Floats

def advance(
    outlooks: Outlooks,
    offset: Floats,
    inner: Floats,
    constant: Floats,
    outer: Floats | None,
    slack: float,
    finest: float,
    boxes: Floats,
) -> list[Floats]: ...
