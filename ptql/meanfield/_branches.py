"""Equilibria as a parameter varies."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise

import numpy as np

from ptql._mdp.mdp import MDP
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._model.noise import CosineNoise
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers
from ptql.meanfield import _inputs
from ptql.meanfield._continuation import SAME, Family, Spot, Tracer
from ptql.meanfield._enumeration import equilibria
from ptql.meanfield._equilibrium import describe_one
from ptql.meanfield._field import SMALL

_ASIDE = 1e-3  # how far a search moves, as a share of the range, if it may have hit a fold


@dataclass(frozen=True, eq=False, repr=False)
class Fold:
    """Where a branch turns back: two equilibria meet in the table `q` at the value `parameter`."""

    parameter: float
    q: Floats

    def __repr__(self) -> str:
        values = self.q[self.q > -np.inf]
        return (
            f"Fold(parameter={self.parameter:.8g}, q from {values.min():.6g} to {values.max():.6g})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Branch:
    """A curve of equilibria, as columns in order along it. Its folds are among its points.

    Attributes
    ----------
    parameter, perron_root, stable, unstable_directions : ndarray of shape (N,)
    q : ndarray of shape (N, S, A)
    folds : tuple of Fold
    finished : bool
        Whether it left the range at both ends, closed or ran into a branch already followed,
        rather than stalling, diverging or running out of time.
    """

    parameter: Floats
    q: Floats
    perron_root: Floats
    stable: Booleans
    unstable_directions: Integers
    folds: tuple[Fold, ...]
    finished: bool

    def __repr__(self) -> str:
        note = "" if self.finished else ", unfinished"
        return (
            f"Branch({len(self.parameter)} points from {self.parameter[0]:.6g} to "
            f"{self.parameter[-1]:.6g}, {len(self.folds)} folds{note})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Branches:
    """The branches over a range of the parameter called `name`. Iterate over it, or index it.

    Attributes
    ----------
    name : str
    branches : tuple of Branch
    finished : bool
        Whether the result passed every check: it is `complete`, every branch was followed to its
        ends, and the branches pass exactly once through each equilibrium that a search found.
    complete : bool
        Whether the search at each sampled value ruled out any other equilibrium.
    mdp : MDP or None
        The model's MDP, whose labels name the rows and columns of the tables.
    confined : bool
        Whether no equilibrium can lie outside the box that was searched, at any sampled value.
    """

    name: str
    branches: tuple[Branch, ...]
    finished: bool = True
    complete: bool = True
    mdp: MDP | None = None
    confined: bool = True

    @property
    def folds(self) -> tuple[Fold, ...]:
        """The folds of all branches, in order of the parameter."""
        folds = (fold for branch in self for fold in branch.folds)
        return tuple(sorted(folds, key=lambda fold: fold.parameter))

    def __iter__(self) -> Iterator[Branch]:
        return iter(self.branches)

    def __getitem__(self, index: int) -> Branch:
        return self.branches[index]

    def __len__(self) -> int:
        return len(self.branches)

    def __repr__(self) -> str:
        places = [f"{fold.parameter:.6g}" for fold in self.folds]
        note = "" if self.finished else "; unfinished"
        note += "" if self.confined else "; others may lie outside the box"
        listed = ", ".join(places[:8] + ["..."] * (len(places) > 8))
        return f"Branches({len(self)} in {self.name}; folds at [{listed}]{note})"


def branches(
    model: Model,
    parameter: str | Callable[[float], Model],
    low: float,
    high: float,
    *,
    step: float = 0.03,
    samples: int = 5,
    box: Sequence[float] | None = None,
    time_limit: float = 5.0,
    follow_limit: float = 30.0,
) -> Branches:
    """Follow the equilibria while a parameter goes from `low` to `high`, round any folds.

    It searches for equilibria at the sampled values, and then between each two neighbouring folds,
    and follows the branch of each. A closed branch that lies wholly between two searches is missed.

    Parameters
    ----------
    model : Model
    parameter : str or callable
        "discount", "epsilon", "half_width", a parameter of the valuation such as "steepness" or
        "midpoint", or a function that builds the model for a value.
    low, high : float
    step : float
        The longest step along a branch, as a share of the range and of the spread of q. It is
        shorter where an entry of q is small beside that spread.
    samples : int
        The number of evenly spaced values at which to look for equilibria, at least 2.
    box : (low, high), optional
        As in `equilibria`.
    time_limit : float
        Seconds for all the searches together.
    follow_limit : float
        Seconds for following the branches, those of the extreme equilibria first. If they run
        out, the result is not `finished`.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
    >>> branches(model, "midpoint", 2, 10)
    Branches(1 in midpoint; folds at [3.85286, 8.14714])
    """
    low = checks.real("low", low)
    high = checks.real("high", high, low, open_low=True)
    build = _family(checks.instance("model", model, Model), parameter)
    step = checks.real("step", step, 1e-3, 0.5)
    shares = np.linspace(0, 1, checks.integer("samples", samples, 2, 10_000))
    time_limit = checks.real("time_limit", time_limit, 0)
    follow_limit = checks.real("follow_limit", follow_limit, 0)
    family = Family(model, build, Box(low, high), None if box is None else _inputs.box(model, box))
    survey = _Survey(family, time_limit, follow_limit)
    complete = survey.sample(shares)
    traces, agreed = survey.follow(step)
    result = tuple(_branch(family, *trace) for trace in traces)
    finished = complete and agreed and all(branch.finished for branch in result)
    name = parameter if isinstance(parameter, str) else "parameter"
    return Branches(name, result, finished, complete, model.mdp, survey.confined)


def _family(model: Model, parameter: str | Callable[[float], Model]) -> Callable[[float], Model]:
    if callable(parameter):
        return parameter
    u, name = model.valuation, parameter
    own = [field.name for field in fields(u) if isinstance(getattr(u, field.name), float)]
    families: dict[str, Callable[[float], Model]] = {
        "discount": lambda value: replace(model, mdp=model.mdp.replace(discount=value)),
        "epsilon": lambda value: replace(model, epsilon=value),
        "half_width": lambda value: replace(model, noise=CosineNoise(value)),
    }
    checks.choice("parameter", name, [*families, *(key for key in own if key != "error")])
    return families.get(name, lambda value: replace(model, valuation=replace(u, **{name: value})))


class _Survey:
    """The equilibria at some values of the parameter, which both start and check the branches."""

    def __init__(self, family: Family, time_limit: float, follow_limit: float) -> None:
        self.family, self.time_left, self.follow_limit = family, time_limit, follow_limit
        self.found: dict[float, Floats] = {}  # the points at each share of the range
        self.confined = True

    def search(self, share: float, portion: float) -> bool:
        """Find the equilibria in a portion of the time left, and return whether that is all."""
        start, family = time.monotonic(), self.family
        limit = max(portion * self.time_left, 0)
        found = equilibria(family.field(share).model, box=family.box, time_limit=limit)
        entries = family.start.pack(found.q.reshape(-1, *family.start.shape))
        self.found[share] = np.column_stack([entries, np.full(len(found), share)])
        self.time_left -= time.monotonic() - start
        self.confined &= found.confined
        return found.complete

    def sample(self, shares: Floats) -> bool:
        """Search at each share, and return whether every search was complete."""
        complete = True
        for done, share in enumerate(shares.tolist()):
            portion = 1 / (len(shares) - done)
            if self.search(share, portion):
                continue
            # No search is complete exactly at a fold or a crossing, and no branch starts there.
            aside = share + (_ASIDE if share < 0.5 else -_ASIDE)
            if complete and self.family.start.size <= SMALL and self.search(aside, portion):
                del self.found[share]
            else:
                complete = False
        return complete

    def follow(self, step: float) -> tuple[list[tuple[list[Spot], bool]], bool]:
        """Return the branches, and whether they agree with the searches."""
        known = np.concatenate(list(self.found.values()))
        if not len(known):
            return [], True
        deadline = time.monotonic() + self.follow_limit
        with np.errstate(all="ignore"):
            traces, agreed = self.cover(Tracer(self.family, known, step, deadline))
            if not agreed and self.family.start.size <= SMALL and time.monotonic() < deadline:
                finer = self.cover(Tracer(self.family, known, step / 5, deadline))
                return finer if finer[1] else (traces, False)
        return traces, agreed

    def cover(self, tracer: Tracer) -> tuple[list[tuple[list[Spot], bool]], bool]:
        """Follow a branch through every equilibrium, and return whether each is passed once."""
        traces: list[tuple[list[Spot], bool]] = []
        visits = {share: np.zeros(len(points), int) for share, points in self.found.items()}
        tried: set[tuple[float, int]] = set()
        while True:
            pending = [
                (0 < i < len(counts) - 1, share, i)  # the extremes first
                for share, counts in visits.items()
                for i in np.flatnonzero(counts == 0).tolist()
                if (share, i) not in tried
            ]
            if pending:
                if traces and time.monotonic() > tracer.deadline:
                    break
                _, share, i = min(pending)
                tried.add((share, i))
                traces.append(tracer.trace(self.found[share][i]))
                for share in visits:
                    visits[share] += self.visits(tracer, traces[-1][0], share)
            elif self.time_left > 0 and (gaps := self.unsearched(tracer)):
                start, share = time.monotonic(), gaps[0]
                self.search(share, 1 / len(gaps))
                tracer.deadline += time.monotonic() - start
                visits[share] = np.sum([self.visits(tracer, t[0], share) for t in traces], axis=0)
            else:
                break
        return traces, all((counts == 1).all() for counts in visits.values())

    def visits(self, tracer: Tracer, spots: list[Spot], share: float) -> Integers:
        """Count how often a branch passes through each equilibrium at a share."""
        points = self.found[share]
        counts = np.zeros(len(points), np.int64)
        for y in tracer.crossings(spots, share) if len(points) else ():
            distances = np.abs((points - y) / tracer.scales(y)).max(axis=1)
            counts[distances.argmin()] += distances.min() <= 10 * SAME
        return counts

    def unsearched(self, tracer: Tracer) -> list[float]:
        """Return a share between each two neighbouring folds that have no search between them."""
        if self.family.start.size > SMALL:  # searches are slow there, and prove nothing
            return []
        return [
            (low + high) / 2
            for low, high in pairwise(sorted(float(y[-1]) for y in tracer.folds))
            if high - low > 100 * SAME and not any(low < share < high for share in self.found)
        ]


def _branch(family: Family, spots: list[Spot], finished: bool) -> Branch:
    values = np.array([family.value(spot.y[-1]) for spot in spots])
    tables, points = np.array([family.table(spot.y) for spot in spots]), []
    for spot, q in zip(spots, tables, strict=True):
        field = family.field(spot.y[-1])
        points.append(describe_one(field, field.point(field.reduce(q)), None, None))
    at_fold = np.array([spot.fold for spot in spots])
    return Branch(
        values,
        tables,
        np.array([point.perron_root for point in points]),
        np.array([point.stable for point in points]) & ~at_fold,
        np.array([point.unstable_directions for point in points]),
        tuple(map(Fold, values[at_fold].tolist(), tables[at_fold])),
        finished,
    )
