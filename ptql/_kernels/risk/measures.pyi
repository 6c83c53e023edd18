from ptql._util.types import Floats

def measure(
    kind: int,
    parameter: float,
    sign: float,
    omit_nan: bool,
    values: Floats,
    weights: Floats | None,
    out: Floats | None,
) -> tuple[float, int]: ...
