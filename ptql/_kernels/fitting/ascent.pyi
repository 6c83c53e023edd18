from typing import final

import numpy as np
from numpy.typing import NDArray

from ptql._util.types import Floats, Integers

@final
class Ascent:
    trial: Floats
    best: Floats
    height: Floats
    inverse: Floats
    done: NDArray[np.uint8]
    def __new__(cls, starts: Floats, tolerance: float) -> Ascent: ...
    def tell(self, rows: Integers, values: Floats, slopes: Floats) -> None: ...
