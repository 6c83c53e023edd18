"""Where in two parameters the learner has which equilibria."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptql._mdp.mdp import MDP
from ptql._model.invariance import Box
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.errors import Interrupted
from ptql._util.results import Coded, Result, Stacked, Tidy
from ptql._util.types import Floats, Integers
from ptql.meanfield import _atlas, _deadline, _inputs, _parameters
from ptql.meanfield._atlas import Atlas, Place
from ptql.meanfield._boundaries import BoundaryTracer, Singular
from ptql.meanfield._enumeration import Equilibria
from ptql.meanfield._family import Family

_MOST_UNKNOWNS = 300


@dataclass(frozen=True, eq=False, repr=False)
class Boundary(Result):
    """A curve in the plane of two parameters, as columns in order along it.

    Attributes
    ----------
    parameters : ndarray of shape (N, 2)
    q : ndarray of shape (N, S, A)
        The equilibrium that folds, branches or changes its policy there.
    smooth : bool
        Whether an eigenvalue passes 1 there, rather than q a tie or a kink.
    """

    parameters: Floats
    q: Floats
    smooth: bool

    def _tidy(self) -> Tidy:
        first, second = self.parameters.T[..., None, None]
        axes = {"point": range(len(self.q)), **self._pairs(self.q)}
        return Tidy(axes, {"first": first, "second": second, "q": self.q}, self.q > -np.inf)

    def __repr__(self) -> str:
        ends = " to ".join(map(_shown, self.parameters[[0, -1]]))
        note = "" if self.smooth else ", on a tie or kink"
        return f"Boundary({len(self.q)} points from {ends}{note})"


@dataclass(frozen=True, eq=False, repr=False)
class Cusp(Result):
    """Where two curves of folds end: three equilibria meet in the table `q` at `parameters`."""

    parameters: tuple[float, ...]
    q: Floats

    def _tidy(self) -> Tidy:
        first, second = self.parameters
        return Tidy(
            self._pairs(self.q), {"first": first, "second": second, "q": self.q}, self.q > -np.inf
        )

    def __repr__(self) -> str:
        return f"Cusp(parameters={_shown(self.parameters)})"


@dataclass(frozen=True, eq=False, repr=False)
class Phase(Result):
    """A region that no boundary crosses.

    Attributes
    ----------
    parameters : tuple of two floats
        A point deep inside it.
    equilibria : Equilibria
        Those at that point.
    stable : int
        The number of stable ones.
    policies : ndarray of int, shape (stable, S)
        The greedy policy of each.
    worst_regret : float
        The largest true regret of those policies from the initial distribution. Where a parameter
        changes the MDP, it is the largest among the points that were searched. NaN if unknown.
    area : float
        Its share of the rectangle.
    checked : bool
        Whether every search in it was complete, and all of them agree.
    """

    parameters: tuple[float, ...]
    equilibria: Equilibria
    worst_regret: float
    area: float
    checked: bool

    def _tidy(self) -> Stacked | Tidy:
        return self.equilibria._tidy()

    @property
    def stable(self) -> int:
        return len(self.equilibria.stable)

    @property
    def policies(self) -> Integers:
        return np.array([each.policy for each in self.equilibria.stable], np.int64)

    def __repr__(self) -> str:
        return (
            f"Phase({self.area:.1%} round {_shown(self.parameters)}: {self.stable} stable of "
            f"{len(self.equilibria)}, worst_regret={self.worst_regret:.4g}"
            f"{'' if self.checked else ', unchecked'})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class PhaseDiagram(Result):
    """The regions of a rectangle of two parameters, and the curves between them.

    Attributes
    ----------
    names : tuple of two str
    ranges : tuple of two Box
    folds : tuple of Boundary
        Where two equilibria meet and vanish, or one turns back at a tie or a kink.
    branch_points : tuple of Boundary
        Where branches cross, as in symmetric models.
    switches : tuple of Boundary
        Where the policy of a stable equilibrium changes.
    cusps : tuple of Cusp
    regions : tuple of Phase
        The largest first. Any that is thinner than 1% of the rectangle may be left out.
    grid : ndarray of int, shape (400, 400)
        The place in `regions` of each cell of the rectangle, by the first parameter and then the
        second; -1 on a boundary.
    finished : bool
        Whether the work came to its end, and every region is `checked`.
    reason : str
        Why not; else empty.
    mdp : MDP
        The model's MDP, whose labels name the states and actions.
    """

    names: tuple[str, ...]
    ranges: tuple[Box, ...]
    folds: tuple[Boundary, ...]
    branch_points: tuple[Boundary, ...]
    switches: tuple[Boundary, ...]
    cusps: tuple[Cusp, ...]
    regions: tuple[Phase, ...]
    grid: Integers
    finished: bool
    reason: str
    mdp: MDP

    def _tidy(self) -> Tidy:
        """A row for each state, at each stable equilibrium of each region."""
        regions, most = self.regions, max((region.stable for region in self.regions), default=0)
        policies = np.zeros((len(regions), most, self.mdp.states), np.int64)
        for row, region in zip(policies, regions, strict=True):
            row[: region.stable] = region.policies.reshape(-1, self.mdp.states)
        columns = {name: [r.parameters[i] for r in regions] for i, name in enumerate(self.names)}
        for name in ("area", "stable", "worst_regret", "checked"):
            columns[name] = [getattr(region, name) for region in regions]
        values = {name: np.reshape(column, (-1, 1, 1)) for name, column in columns.items()}
        axes = {"region": range(len(regions)), "equilibrium": range(most)}
        return Tidy(
            axes | {"state": self.mdp.state_labels},
            {**values, "action": Coded(policies, self.mdp.action_labels)},
            np.arange(most)[:, None] < values["stable"],
        )

    def at(self, first: float, second: float) -> Phase | None:
        """Return the region of a point; None within about 0.25% of the ranges from a boundary."""
        shares = [
            (checks.real(name, value, low, high) - low) / (high - low)
            for name, value, (low, high) in zip(
                self.names, (first, second), self.ranges, strict=True
            )
        ]
        place = self.grid[tuple(_atlas.pixels(np.array(shares)))]
        return self.regions[place] if place >= 0 else None

    def __repr__(self) -> str:
        counts = {
            "curves of folds": self.folds,
            "of branch points": self.branch_points,
            "of policy switches": self.switches,
        }
        curves = ", ".join(
            f"{len(each)} {name}" for name, each in counts.items() if each or "folds" in name
        )
        cusps = ", ".join(
            [_shown(cusp.parameters) for cusp in self.cusps[:4]] + ["..."] * (len(self.cusps) > 4)
        )
        note = "" if self.finished else f"; unfinished: {self.reason}"
        lines = [f"PhaseDiagram({' and '.join(self.names)}; {curves}; cusps at [{cusps}]{note})"]
        lines += [f"  {region}" for region in self.regions[:10]]
        return "\n".join(
            lines + [f"  and {len(self.regions) - 10} more"] * (len(self.regions) > 10)
        )


def _shown(parameters: Sequence[float] | Floats) -> str:
    return "({:.6g}, {:.6g})".format(*parameters)


def phase_diagram(
    model: Model,
    ranges: Mapping[Any, Sequence[float]],
    *,
    build: Callable[[float, float], Model] | None = None,
    step: float = 0.05,
    samples: int = 7,
    box: Sequence[float] | None = None,
    time_limit: float = 60.0,
) -> PhaseDiagram:
    """Divide the plane of two parameters by the equilibria's number and stable policies.

    The boundaries are followed by continuation from the edges, and the regions are checked by
    searches for equilibria. A closed curve that encloses none of those searches is missed.

    Parameters
    ----------
    model : Model
        With at most 300 unknowns. Beyond 40, a search with several equilibria is not complete.
    ranges : mapping
        From each of two parameters to its (low, high). A parameter is a name, a `Reward` or a
        `Subsidy`, as in `branches`.
    build : callable, optional
        Builds the model from the two values. The keys of `ranges` are then mere names.
    step : float
        The longest step along a curve, as in `branches`.
    samples : int
        The number of searches along each side of the grid that checks the regions.
    box : (low, high), optional
        As in `equilibria`.
    time_limit : float
        In seconds.

    Raises
    ------
    Interrupted
        On Ctrl-C, with the diagram so far in ``.result``.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1]]], [2], 0.8), ptql.Logistic(10, 2, 6))
    >>> diagram = phase_diagram(model, {"steepness": (0.2, 2), "midpoint": (3, 9)})
    >>> diagram.cusps, diagram.at(1.5, 6).stable
    ((Cusp(parameters=(0.5, 6)),), 2)
    """
    names, family = _read(checks.instance("model", model, Model), ranges, build, box)
    atlas = Atlas(family, checks.real("step", step, 1e-3, 0.5))
    samples, time_limit = (
        checks.integer("samples", samples, 2, 100),
        checks.real("time_limit", time_limit, 0),
    )
    try:
        with _deadline.within(time_limit), np.errstate(all="ignore"):
            atlas.run(samples)
    except KeyboardInterrupt:
        raise Interrupted(_diagram(names, atlas, "Ctrl-C stopped the work")) from None
    except _deadline.OutOfTimeError:
        return _diagram(names, atlas, "the time_limit ran out")
    return _diagram(names, atlas, "the time_limit ran out" * atlas.hurried)


def _read(
    model: Model,
    ranges: Mapping[Any, Sequence[float]],
    build: Callable[[float, float], Model] | None,
    box: Sequence[float] | None,
) -> tuple[tuple[str, ...], Family]:
    if not isinstance(ranges, Mapping) or len(ranges) != 2:
        raise ValueError(f"ranges must map two parameters to their (low, high), got {ranges!r}")
    spans = []
    for key, given in ranges.items():
        name = f"the range of {key}"
        low, high = checks.shaped(name, checks.finite(name, given), (2,), "(low, high)").tolist()
        spans.append(Box(low, checks.real(f"the top of {name}", high, low, open_low=True)))
    if build is None:
        if any(map(callable, ranges)):
            raise TypeError("ranges takes no function; give one of both values as build=")
        build = _parameters.pair(model, *ranges)
    family = Family(model, build, spans, None if box is None else _inputs.box(model, box))
    if family.layout.size > _MOST_UNKNOWNS:
        raise checks.TooLargeError(
            f"a phase diagram takes up to {_MOST_UNKNOWNS} unknowns, and this model has "
            f"{family.layout.size:,}; follow one parameter at a time with branches"
        )
    for corner in (0, 1):  # a bad end is refused before any work
        family.field([corner, corner])
    return tuple(map(str, ranges)), family


def _diagram(names: tuple[str, ...], atlas: Atlas, reason: str) -> PhaseDiagram:
    family, picture = atlas.family, atlas.picture()
    areas = np.bincount(picture.region.ravel()) / np.count_nonzero(picture.region)
    members = sorted(atlas.by_region().items(), key=lambda item: -areas[item[0]])
    regrets: dict[tuple[Any, bytes], float] = {}
    regions: list[Phase] = []
    places = np.full(len(areas), -1)
    for number, searched in members:
        found = [atlas.searches[place] for place in searched]
        problems = [each.reason for each in found if not each.complete]
        if any(_atlas.signature(each) != _atlas.signature(found[0]) for each in found):
            problems.append("the equilibria change, and no boundary was found to account for it")
        centre = family.values(searched[0])
        if problems and not reason:
            reason = f"in the region round {_shown(centre)}, {problems[0]}"
        worst = _worst_regret(atlas, searched, regrets)
        places[number] = len(regions)
        regions.append(Phase(centre, found[0], worst, float(areas[number]), not problems))

    def curves(wanted: Callable[[BoundaryTracer], bool]) -> tuple[Boundary, ...]:
        return tuple(_boundary(each) for each in atlas.tracers if wanted(each))

    mdp = family.layout.model.mdp
    cusps = [Cusp(family.values(y[-2:]), family.table(y))._labelled(mdp) for y in atlas.cusps()]
    return PhaseDiagram(
        names,
        tuple(family.ranges),
        curves(lambda tracer: tracer.is_fold),
        curves(lambda tracer: not (tracer.is_fold or tracer.switch)),
        curves(lambda tracer: tracer.switch),
        tuple(sorted(cusps, key=lambda cusp: cusp.parameters)),
        tuple(regions),
        places[picture.region],
        not reason,
        reason,
        mdp,
    )


def _boundary(tracer: BoundaryTracer) -> Boundary:
    family, points = tracer.family, np.array([node.y for node in tracer.curve.nodes])
    parameters = np.array([family.values(y[-2:]) for y in points])
    smooth = isinstance(tracer.condition, Singular)
    return Boundary(parameters, family.table(points), smooth)._labelled(family.layout.model.mdp)


def _worst_regret(
    atlas: Atlas, places: list[Place], known: dict[tuple[Any, bytes], float]
) -> float:
    """Return the largest regret of a stable equilibrium at these places; `known` keeps each."""
    from ptql import planning

    regrets = []
    for place in places:
        mdp = atlas.family.build(*atlas.family.values(place)).mdp
        for each in atlas.searches[place].stable:
            if (key := (mdp, each.policy.tobytes())) not in known:
                tol = 1e-8 * (np.abs(mdp.reward_range).max() or 1) / max(1 - mdp.discount, 1e-3)
                try:
                    regret = float(planning.regret(mdp, each.policy, tol=tol).initial_regret)
                    known[key] = regret if regret > 2 * tol else 0.0
                except ValueError:  # at discount 1, a policy may have no value
                    known[key] = math.nan
            regrets.append(known[key])
    return max((regret for regret in regrets if not math.isnan(regret)), default=math.nan)
