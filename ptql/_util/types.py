"""Type aliases that the whole package shares."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Booleans: TypeAlias = NDArray[np.bool_]
Label: TypeAlias = int | str | tuple[Any, ...]
# A string, so that importing ptql does not import numpy.random.
Seed: TypeAlias = (
    "int | Sequence[int] | np.random.SeedSequence | np.random.BitGenerator"
    " | np.random.Generator | None"
)

__all__ = ["Booleans", "Floats", "Integers", "Label", "Seed", "Sequence"]
