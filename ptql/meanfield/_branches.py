"""Equilibria as a parameter varies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ptql._mdp.mdp import MDP
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.errors import Interrupted
from ptql._util.results import Result, Stacked, Tidy
from ptql._util.types import Booleans, Floats, Integers
from ptql.meanfield import _inputs, _parameters
from ptql.meanfield._bifurcations import SPECIAL, BranchTracer
from ptql.meanfield._continuation import Curve, Kind, Node
from ptql.meanfield._equilibrium import Equilibrium
from ptql.meanfield._family import Family
from ptql.meanfield._parameters import Parameter
from ptql.meanfield._survey import Survey


@dataclass(frozen=True, eq=False, repr=False)
class Fold(Result):
    """Where a branch turns back: two equilibria meet in the table `q` at the value `parameter`.

    Attributes
    ----------
    parameter : float
    q : ndarray of shape (S, A)
    side : {"above", "below"}
        The side of `parameter` on which the two exist.
    equilibria : tuple of two Equilibrium
        The two, a little to that side, in order of their mean value. Each comes from one of the
        branch's own points.
    """

    parameter: float
    q: Floats
    side: str
    equilibria: tuple[Equilibrium, ...]

    def _tidy(self) -> Tidy:
        return self._by_pair(self.q, None, parameter=self.parameter)

    def __repr__(self) -> str:
        kinds = " and ".join("a stable" if e.stable else "an unstable" for e in self.equilibria)
        meeting = f"; {kinds} equilibrium exist {self.side}" if kinds else ""
        return f"Fold(parameter={self.parameter:.8g}, {_extent(self.q)}{meeting})"


@dataclass(frozen=True, eq=False, repr=False)
class BranchPoint(Result):
    """Where branches meet in the table `q` at the value `parameter`: a pitchfork or a crossing."""

    parameter: float
    q: Floats

    def _tidy(self) -> Tidy:
        return self._by_pair(self.q, None, parameter=self.parameter)

    def __repr__(self) -> str:
        return f"BranchPoint(parameter={self.parameter:.8g}, {_extent(self.q)})"


def _extent(q: Floats) -> str:
    return "q from {:.6g} to {:.6g}".format(*_inputs.extent(q))


@dataclass(frozen=True, eq=False, repr=False)
class Branch(Result):
    """A curve of equilibria, as columns in order along it.

    Attributes
    ----------
    parameter, perron_root, stable, unstable_directions : ndarray of shape (N,)
    q : ndarray of shape (N, S, A)
    marginal : ndarray of bool, shape (N,)
        The points at which stability can change: the folds, the branch points and, under softmax,
        where an oscillation sets in. They are not `stable`.
    folds : tuple of Fold
    branch_points : tuple of BranchPoint
    finished : bool
        Whether it left the range at both ends, closed or ran into a branch already followed,
        rather than stalling, diverging or running out of time.
    """

    parameter: Floats
    q: Floats
    perron_root: Floats
    stable: Booleans
    unstable_directions: Integers
    marginal: Booleans
    folds: tuple[Fold, ...]
    branch_points: tuple[BranchPoint, ...]
    finished: bool

    _shown = "points"

    def _tidy(self) -> Stacked:
        return self._with_tables("parameter")

    def _tidy_points(self, name: str = "parameter") -> Tidy:
        names = "stable", "perron_root", "unstable_directions", "marginal"
        values = {name: self.parameter} | {each: getattr(self, each) for each in names}
        return Tidy({"point": range(len(self.parameter))}, {**values})

    def _with_tables(self, name: str) -> Stacked:
        about = {"point": range(len(self.q)), name: self.parameter, "stable": self.stable}
        return Stacked(about, lambda i: self._by_pair(self.q[i], None))

    def __repr__(self) -> str:
        note = f", {len(self.branch_points)} branch points" if self.branch_points else ""
        note += "" if self.finished else ", unfinished"
        return (
            f"Branch({len(self.parameter)} points from {self.parameter[0]:.6g} to "
            f"{self.parameter[-1]:.6g}, {len(self.folds)} folds{note})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Branches(Result):
    """The branches over a range of the parameter called `name`. Iterate over it, or index it.

    Attributes
    ----------
    name : str
    branches : tuple of Branch
    finished : bool
        Whether the result passed every check: it is `complete`, every branch was followed to its
        ends, and the branches pass once through each equilibrium that a search found.
    complete : bool
        Whether the search at each sampled value ruled out any other equilibrium.
    mdp : MDP or None
        The model's MDP, whose labels name the rows and columns of the tables.
    confined : bool
        Whether no equilibrium can lie outside the box that was searched, at any sampled value.
    reason : str
        Why it is not `finished`; else empty.
    """

    name: str
    branches: tuple[Branch, ...]
    finished: bool = True
    complete: bool = True
    mdp: MDP | None = None
    confined: bool = True
    reason: str = ""

    _shown = "points"

    @property
    def folds(self) -> tuple[Fold, ...]:
        """The folds of all branches, in order of the parameter."""
        folds = (fold for branch in self for fold in branch.folds)
        return tuple(sorted(folds, key=lambda fold: fold.parameter))

    @property
    def branch_points(self) -> tuple[BranchPoint, ...]:
        """The points at which branches meet, each once, in order of the parameter."""
        points = {(p.parameter, p.q.tobytes()): p for b in self for p in b.branch_points}
        return tuple(points[key] for key in sorted(points))

    def __iter__(self) -> Iterator[Branch]:
        return iter(self.branches)

    def __getitem__(self, index: int) -> Branch:
        return self.branches[index]

    def __len__(self) -> int:
        return len(self.branches)

    def _tidy(self) -> Stacked:
        return Stacked({"branch": range(len(self))}, lambda i: self[i]._with_tables(self.name))

    def _tidy_points(self) -> Stacked:
        return Stacked({"branch": range(len(self))}, lambda i: self[i]._tidy_points(self.name))

    def _tidy_folds(self) -> Tidy:
        folds = self.folds
        values = {self.name: [x.parameter for x in folds], "side": [x.side for x in folds]}
        return Tidy({"fold": range(len(folds))}, values)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        note = f"; branch points at {_listed(points)}" if (points := self.branch_points) else ""
        note += "" if self.finished else f"; unfinished: {self.reason}"
        note += "" if self.confined or not self.complete else "; others may lie outside the box"
        return f"Branches({len(self)} in {self.name}; folds at {_listed(self.folds)}{note})"


def _listed(points: Sequence[Fold | BranchPoint]) -> str:
    places = [f"{point.parameter:.6g}" for point in points[:8]] + ["..."] * (len(points) > 8)
    return f"[{', '.join(places)}]"


def branches(
    model: Model,
    parameter: Parameter,
    low: float,
    high: float,
    *,
    step: float = 0.03,
    samples: int = 5,
    box: Sequence[float] | None = None,
    time_limit: float = 10.0,
    follow_limit: float = 30.0,
) -> Branches:
    """Follow the equilibria while a parameter goes from `low` to `high`.

    It searches for equilibria at the sampled values, and then between each two neighbouring folds
    or branch points, and follows the branch of each. A closed branch that lies wholly between two
    searches is missed.

    Parameters
    ----------
    model : Model
    parameter : str, Reward, Subsidy or callable
        "discount"; the name of a number in the learner's valuation, choice rule or noise, such as
        "steepness", "epsilon" or "half_width"; a `Reward` or a `Subsidy`; or a function that
        builds the model for a value.
    low, high : float
    step : float
        The longest step along a branch, as a share of the range and of the spread of q. It is
        shorter where an entry of q is small beside that spread.
    samples : int
        The number of evenly spaced values at which to look for equilibria, at least 2.
    box : (low, high), optional
        As in `equilibria`: by default it looks wherever an equilibrium can be.
    time_limit : float
        Seconds for all the searches together.
    follow_limit : float
        Seconds for following the branches, those of the extreme equilibria first. If either
        limit runs out, the result is not `finished`.

    Raises
    ------
    Interrupted
        On Ctrl-C, with the branches so far in ``.result``.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
    >>> branches(model, "midpoint", 2, 10)
    Branches(1 in midpoint; folds at [3.85286, 8.14714])
    >>> branches(model, "steepness", 0.2, 1.5)
    Branches(2 in steepness; folds at []; branch points at [0.5])
    """
    low = checks.real("low", low)
    high = checks.real("high", high, low, open_low=True)
    varied = _parameters.read(checks.instance("model", model, Model), parameter)
    step, samples = (
        checks.real("step", step, 1e-3, 0.5),
        checks.integer("samples", samples, 2, 10_000),
    )
    family = Family(
        model,
        lambda value: varied.apply(model, value),
        [Box(low, high)],
        None if box is None else _inputs.box(model, box),
    )
    for end in (0, 1):  # a bad end is refused before any work
        family.field([end])
    survey = Survey(
        family,
        checks.real("time_limit", time_limit, 0),
        checks.real("follow_limit", follow_limit, 0),
    )

    def result() -> Branches:
        tracer, reason = survey.tracer, survey.reason
        found = tuple(_branch(tracer, curve) for curve in tracer.curves) if tracer else ()
        return Branches(
            varied.name, found, not reason, survey.complete, model.mdp, survey.confined, reason
        )

    try:
        survey.run(samples, step)
    except KeyboardInterrupt:
        raise Interrupted(result()) from None
    return result()


def _branch(tracer: BranchTracer, curve: Curve) -> Branch:
    family, nodes = tracer.family, curve.nodes
    marginal = np.array([node.kind in SPECIAL for node in nodes])
    points = [tracer.described(node) for node in nodes]
    special = [special_point(tracer, nodes, i) for i in np.flatnonzero(marginal).tolist()]
    return Branch(
        np.array([family.values(node.y[-1:])[0] for node in nodes]),
        family.table(np.array([node.y for node in nodes])),
        np.array([point.perron_root for point in points]),
        np.array([point.stable for point in points]) & ~marginal,
        np.array([point.unstable_directions for point in points]),
        marginal,
        tuple(point for point in special if isinstance(point, Fold)),
        tuple(point for point in special if isinstance(point, BranchPoint)),
        curve.finished,
    )._labelled(points[0])


def special_point(tracer: BranchTracer, nodes: list[Node], at: int) -> Fold | BranchPoint | None:
    """Return what the node at an index marks."""
    node = nodes[at]
    (value,), q = tracer.family.values(node.y[-1:]), tracer.family.table(node.y)
    if node.kind is Kind.OSCILLATION:
        return None
    if node.kind is not Kind.FOLD:
        return BranchPoint(value, q)._labelled(tracer.described(node))
    arms = [tracer.along_arm(arm) for arm in (nodes[at::-1], nodes[at:])]
    side = "above" if sum(arm.y[-1] - node.y[-1] for arm in arms) > 0 else "below"
    arms.sort(key=lambda arm: arm.y[:-1].mean())
    meeting = tuple(tracer.described(arm) for arm in arms)
    return Fold(value, q, side, meeting)._labelled(meeting[0])
