"""Ensembles that are reduced as they go, and keep no tables."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptql._learning.results import convergence
from ptql._learning.results.run import Run
from ptql._learning.runs.job import Job
from ptql._learning.runs.state import RunState, in_box
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats

Reducer: TypeAlias = Callable[[Floats], ArrayLike] | str


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Result):
    """The result of ``learn_many(..., reduce=...)``.

    Attributes
    ----------
    runs, steps, seed : int
    mean, variance : ndarray of shape (S, A)
        Of the final Q over the runs; -inf and 0 at unavailable actions.
    values : ndarray or None
        What the `reduce` function returned, with a first axis of runs.
    in_box : bool
        Whether every run stayed in the box.
    unvisited : int
        The most available pairs that any run never updated.
    first_run : Run
        Run 0, kept whole: its settings are those of all, and its residual a sample of theirs.
    """

    runs: int
    steps: int
    seed: int
    mean: Floats
    variance: Floats
    values: NDArray[Any] | None
    in_box: bool
    unvisited: int
    first_run: Run | None = None

    def __post_init__(self) -> None:
        if self.first_run is not None:
            self._labelled(self.first_run)

    def _tidy(self) -> Tidy:
        values = {"mean": self.mean, "variance": self.variance}
        return Tidy(self._pairs(self.mean), {**values}, self.mean > -math.inf)

    def _tidy_runs(self) -> Tidy:
        if self.values is None:
            raise ValueError("this summary keeps nothing by run; pass a function as reduce")
        axes = {f"axis_{i}" if i else "run": range(n) for i, n in enumerate(self.values.shape)}
        return Tidy(axes, {"value": self.values})

    def __repr__(self) -> str:
        run = self.first_run
        settled = f"{convergence.describe(run._job, run.q[None], self.runs)}, " if run else ""
        return (
            f"Summary(runs={self.runs:,}, steps={self.steps:,}, {settled}in_box={self.in_box}, "
            f"unvisited={self.unvisited})"
        )


def summarize_parts(reduce: Reducer, size: int, job: Job, state: RunState) -> list[Summary]:
    """Reduce a block of finished runs, `size` at a time."""
    return [_summarize(reduce, job, state.part(i, size)) for i in range(0, len(state), size)]


def _summarize(reduce: Reducer, job: Job, state: RunState) -> Summary:
    q, available = state.arrays["q"], job.model.mdp.available
    finite = q if available.all() else np.where(available, q, 0)
    mean, variance = np.where(available, finite.mean(axis=0), -math.inf), finite.var(axis=0)
    visited = np.count_nonzero(state.arrays["visits"], axis=(1, 2)).min()
    values = first = None
    if state.first == 0:  # before `reduce`, which may change the tables
        first = Run(job, RunState(0, {name: x[:1].copy() for name, x in state.arrays.items()}), 0.0)
    if callable(reduce):
        values = np.array(reduce(q))  # a copy, since a view would keep the tables alive
        if values.shape[:1] != (len(q),):
            raise ValueError(
                f"reduce must return one entry for each run: given Q of shape {q.shape}, "
                f"it returned shape {values.shape}"
            )
    steps, inside = int(state.arrays["steps"][0]), bool(in_box(job, state).all())
    unvisited = int(available.sum() - visited)
    return Summary(len(q), steps, job.seed, mean, variance, values, inside, unvisited, first)


class Accumulator:
    """Merges blocks in the order of their runs, so that rounding does not depend on timing."""

    def __init__(self) -> None:
        self._early: dict[int, Summary] = {}
        self._values: list[NDArray[Any]] = []
        self._total: Summary | None = None

    def add(self, first: int, parts: list[Summary]) -> None:
        for part in parts:
            self._early[first] = part
            first += part.runs
        while (runs := self._total.runs if self._total else 0) in self._early:
            block = self._early.pop(runs)
            self._values += [] if block.values is None else [block.values]
            self._total = _merged(self._total, block) if self._total else block

    def result(self) -> Summary | None:
        if self._total is None or not self._values:
            return self._total
        values = np.concatenate(self._values)[: self._total.runs]
        return replace(self._total, values=values)


def _merged(a: Summary, b: Summary) -> Summary:
    share = b.runs / (a.runs + b.runs)
    gap = np.subtract(b.mean, a.mean, out=np.zeros_like(a.mean), where=a.mean > -math.inf)
    variance = (1 - share) * a.variance + share * b.variance + share * (1 - share) * gap**2
    return Summary(
        a.runs + b.runs,
        a.steps,
        a.seed,
        a.mean + share * gap,
        variance,
        None,
        a.in_box and b.in_box,
        max(a.unvisited, b.unvisited),
        a.first_run,
    )
