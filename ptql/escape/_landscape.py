"""The stable equilibria of a model, and the passes between them."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ptql import meanfield
from ptql._model.model import Model
from ptql._util.errors import Interrupted
from ptql._util.types import Floats
from ptql.escape import _drift
from ptql.escape._scores import Region, Score, along_line, holds
from ptql.meanfield import Equilibria, Equilibrium, _kernel

_SEARCH_SECONDS = 1, 5, 25
_NEARLY_THERE = 0.75  # of the straight way, where no saddle is known


@dataclass(frozen=True)
class Pass:
    """A way between two wells. Its score is 0 at the first, and 1 at the saddle."""

    source: int
    goal: int
    score: Score
    beyond: Score
    """At least 0 from halfway between the saddle and the goal on."""


class Landscape:
    """The wells are the stable equilibria. There are none if the theory refuses the learner."""

    def __init__(self, model: Model, deadline: float) -> None:
        self.model, self.refusal = model, ""
        try:
            _kernel.check_learner(model.learner)
        except ValueError as error:
            self.refusal, self.found = str(error), Equilibria((), False, model.outer_box)
        else:
            self.found = _search(model, deadline)
        self.wells = self.found.stable
        self.good_until = deadline if time.time() >= deadline else math.inf
        """A caller with a later deadline than this one's might find more."""

    @cached_property
    def passes(self) -> list[Pass]:
        saddles = [each for each in self.found if each.unstable_directions == 1]
        if not saddles or len(self.wells) < 2:
            return []
        modes = [_drift.unstable_mode(self.model, each.q) for each in saddles]
        ends = np.tile([0, 1], (len(saddles), 1))
        if len(self.wells) > 2:
            tables = self.found.q[:, self.model.mdp.available]
            nudge = 1e-3 * np.ptp(tables, axis=0).max() * np.array([-1, 1])[:, None, None]
            starts = [each.q + nudge * way for each, (_, way) in zip(saddles, modes, strict=True)]
            ends = self._wells_reached(np.array(starts))
        passes = []
        for saddle, (score, _), (one, other) in zip(saddles, modes, ends.tolist(), strict=True):
            heights = [score(self.wells[each].q) - score(saddle.q) for each in (one, other)]
            if min(one, other) >= 0 and heights[0] * heights[1] < 0:
                for source, goal in ((one, other), (other, one)):
                    way = score.between(self.wells[source].q, saddle.q)
                    halfway = (1 + float(way(self.wells[goal].q))) / 2
                    passes.append(Pass(source, goal, way, way.less(halfway)))
        return passes

    def _wells_reached(self, starts: Floats) -> np.ndarray:
        stable = np.array([each.stable for each in self.found])
        numbers = np.append(np.where(stable, np.cumsum(stable) - 1, -1), -1)
        return np.asarray(
            numbers[meanfield.basins(self.model, starts, equilibria=self.found).index]
        )

    def _straight(self, source: int, goal: int) -> Pass:
        line = along_line(self.wells[source].q, self.wells[goal].q)
        return Pass(source, goal, line.rescaled(0, 0.5), line.less(_NEARLY_THERE))

    def exits(self, well: int) -> list[Pass]:
        """Return passes such that every other well lies beyond one of them."""
        passes = [each for each in self.passes if each.source == well]
        for goal, other in enumerate(self.wells):
            if goal != well and not any(each.beyond(other.q) >= 0 for each in passes):
                passes.append(self._straight(well, goal))
        return passes

    def core(self, well: int) -> Region:
        """Return where a run counts as having come to this well."""
        region = tuple(each.beyond for each in self.passes if each.goal == well)
        for source, other in enumerate(self.wells):
            if source != well and holds(region, other.q):
                region += (self._straight(source, well).beyond,)
        return region or (Score.linear(np.zeros(self.wells[well].q.shape)),)

    def well_at(self, q: Floats) -> int | None:
        """Return the well that has this table."""
        return next((i for i, each in enumerate(self.wells) if _agree(each.q, q)), None)

    def away_from(self, start: Floats) -> list[Region]:
        """Return the regions of the wells other than the one that `start` leads to."""
        if self.refusal:
            raise ValueError(f"give until, an Above or a Below: {self.refusal}")
        home = self.well_at(start)
        home = int(self._wells_reached(start[None])[0]) if home is None else home
        if home < 0:
            raise ValueError("start leads to no stable equilibrium that it could leave; give until")
        if len(self.wells) == 1 and not self.found.complete:
            raise ValueError(f"no other stable equilibrium is known, in {self.found}; give until")
        return [(each.beyond,) for each in self.exits(home)]

    def around(self, goal: Equilibrium, start: Floats) -> Region:
        """Return where a run from `start` counts as having come to an equilibrium."""
        if not self.refusal:
            check_equilibrium(self.model, "until", goal.q)
        if _agree(goal.q, start):
            return (Score.linear(np.zeros(start.shape)),)
        if len(self.wells) > 1 and (well := self.well_at(goal.q)) is not None:
            return self.core(well)
        if goal.unstable_directions and not self.refusal:
            score = _drift.unstable_mode(self.model, goal.q)[0]
            if score(start) != score(goal.q):
                return (score.between(start, goal.q).less(1),)
        return (along_line(start, goal.q).less(_NEARLY_THERE),)


def _search(model: Model, deadline: float) -> Equilibria:
    """A proof that the list is complete can take for ever, and wells with their saddles will do."""
    for seconds in _SEARCH_SECONDS:
        limit = min(seconds, max(deadline - time.time(), _SEARCH_SECONDS[0]))
        try:
            found = meanfield.equilibria(model, time_limit=limit)
        except Interrupted:  # whose result is not what the caller asked for
            raise KeyboardInterrupt from None
        index = sum((-1) ** each.unstable_directions for each in found)
        if "time_limit" not in found.reason or (index == 1 and len(found) > 1):
            break
        if time.time() >= deadline or (len(found) == 1 and seconds > _SEARCH_SECONDS[0]):
            break
    return found


def check_equilibrium(model: Model, name: str, q: Floats) -> None:
    if not _agree(meanfield.operator(model, q), q):
        raise ValueError(f"{name} is an equilibrium of another model; find this model's own")


def _agree(one: Floats, other: Floats) -> bool:
    usable = other > -np.inf
    return bool(np.abs(one[usable] - other[usable]).max() <= 1e-6 * np.abs(other[usable]).max())


def landscape(model: Model, deadline: float = math.inf) -> Landscape:
    """Return a model's landscape, which a sweep over step sizes needs again and again."""
    kept = _kept(model)
    if not kept or kept[0].good_until < deadline:
        kept[:] = [Landscape(model, deadline)]
    return kept[0]


@lru_cache(maxsize=2)
def _kept(model: Model) -> list[Landscape]:
    return []
