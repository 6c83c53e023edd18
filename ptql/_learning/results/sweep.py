"""The results of several models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, overload

import numpy as np

from ptql._learning.results.run import Ensemble
from ptql._learning.results.summary import Summary
from ptql._util.storage import Stored
from ptql._util.types import Floats

_Member = TypeVar("_Member", Ensemble, Summary)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Sequence[_Member], Stored):
    """A sequence with an `Ensemble` for each of several models, or with `reduce` a `Summary`."""

    members: tuple[_Member, ...]

    @property
    def q(self: Sweep[Ensemble]) -> Floats:
        """The ensembles' tables, of shape (models, runs, S, A), if the models agree in shape."""
        return np.stack([member.q for member in self.members])

    def __len__(self) -> int:
        return len(self.members)

    @overload
    def __getitem__(self, index: int) -> _Member: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[_Member]: ...
    def __getitem__(self, index: int | slice) -> _Member | Sequence[_Member]:
        return self.members[index]

    def __repr__(self) -> str:
        return f"Sweep({len(self)} models, the first: {self.members[0]!r})"
