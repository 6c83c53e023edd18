"""Finding every branch: searches at some values of the parameter start them, and check them."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from ptql._util.types import Floats
from ptql.meanfield import _deadline, _meetings
from ptql.meanfield._bifurcations import BranchTracer
from ptql.meanfield._continuation import SAME, Curve, End, Kind, Scales
from ptql.meanfield._enumeration import Equilibria, equilibria
from ptql.meanfield._family import Family
from ptql.meanfield._field import SMALL

_ASIDE = 1e-3  # how far a search moves, as a share of the range, if it may have hit a fold


class Survey:
    """The branches of a family in one parameter. If it is cut short, it holds those so far."""

    def __init__(self, family: Family, time_limit: float, follow_limit: float) -> None:
        self.family, self.time_left, self.follow_left = family, max(time_limit, 0.25), follow_limit
        self.small = family.layout.size <= SMALL
        self.seeds: dict[float, Floats] = {}  # the equilibria at each share that was searched
        self.tracer: BranchTracer | None = None
        self.complete, self.confined = False, True
        self.search_problem = self.problem = "Ctrl-C stopped the work"

    @property
    def curves(self) -> list[Curve]:
        return self.tracer.curves if self.tracer else []

    @property
    def reason(self) -> str:
        """Why branches may be missing or cut short, or nothing."""
        return self.problem or self.search_problem

    def run(self, samples: int, step: float, retry: bool = True) -> None:
        """Find the branches. If they fail a check and `retry` allows, try with shorter steps."""
        self.sample(np.linspace(0, 1, samples).tolist())
        known = np.concatenate(list(self.seeds.values()))
        if not len(known):
            self.problem = ""
            return
        scales = Scales(self.family, known)
        self.tracer = BranchTracer(self.family, scales, step)
        problem = self.cover(self.tracer)
        retry &= self.small and min(self.follow_left, self.time_left) > 0
        if problem and retry and not self._diverged():
            finer = BranchTracer(self.family, scales, step / 5)
            if not self.cover(finer):
                self.tracer, problem = finer, ""
        self.problem = problem

    def search(self, share: float, portion: float) -> Equilibria:
        """Find the equilibria at a share of the range, in a portion of the time left."""
        start, family = time.monotonic(), self.family
        limit = max(portion * self.time_left, 0)
        found = equilibria(family.field([share]).model, box=family.box, time_limit=limit)
        entries = family.layout.pack(found.q.reshape(-1, *family.layout.shape))
        self.seeds[share] = np.column_stack([entries, np.full(len(found), share)])
        self.time_left -= time.monotonic() - start
        self.confined &= found.confined
        return found

    def sample(self, shares: list[float]) -> None:
        problem = ""
        for done, share in enumerate(shares):
            if done > 1 and self.time_left < 0:
                problem = problem or "the searches ran out of their time_limit"
                break
            portion = 1 / (len(shares) - done)
            if (found := self.search(share, portion)).complete:
                continue
            # No search is complete exactly at a fold or a crossing, and no branch starts there.
            aside = share + (_ASIDE if share < 0.5 else -_ASIDE)
            if not problem and self.small and self.search(aside, portion).complete:
                del self.seeds[share]
            else:
                (value,) = self.family.values([share])
                problem = problem or f"the search at {value:.6g} is incomplete: {found.reason}"
        self.complete, self.search_problem = not problem, problem

    def cover(self, tracer: BranchTracer) -> str:
        """Follow a branch through every equilibrium, and return what went wrong, if anything."""
        try:
            with np.errstate(all="ignore"):
                return self._cover(tracer)
        except _deadline.OutOfTimeError:
            return "following the branches outlasted follow_limit"
        finally:
            _meetings.merge(tracer)

    @contextmanager
    def _following(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            with _deadline.within(self.follow_left):
                yield
        finally:
            self.follow_left -= time.monotonic() - start

    def _cover(self, tracer: BranchTracer) -> str:
        with self._following():
            singular = self._follow(tracer, list(self.seeds))
        while (gaps := self._unsearched(tracer)) and self.time_left > 0:
            self.search(gaps[0], 1 / len(gaps))
            with self._following():
                singular += self._follow(tracer, gaps[:1])
        with self._following():
            if not self.complete:
                self._switch(tracer)
            _meetings.mark(tracer)
            problem = self._check(tracer, singular)
        return problem or "the searches between the folds ran out of their time_limit" * bool(gaps)

    def _check(self, tracer: BranchTracer, singular: list[Floats]) -> str:
        for curve in tracer.curves:
            for node, end in zip((curve.nodes[0], curve.nodes[-1]), curve.ends, strict=True):
                if end in (End.DIVERGED, End.STALLED):
                    how = "runs off to infinity" if end is End.DIVERGED else "cannot be followed"
                    return f"a branch {how} near {self.family.values(node.y[-1:])[0]:.6g}"
        missed = [seed[-1] for seed in singular if not tracer.steps.holds(seed, 1e-3)]
        missed += [share for share in self.seeds if not self._all_passed(tracer, share)]
        if missed:
            return f"the branches miss an equilibrium at {self.family.values(missed[:1])[0]:.6g}"
        return ""

    def _follow(self, tracer: BranchTracer, shares: list[float]) -> list[Floats]:
        """Follow the branch of each new equilibrium, and return those at which none can start."""
        # First come those that stay put, since others merge into them, and then the extremes.
        fixed = [y[:-1].tobytes() for seeds in self.seeds.values() for y in seeds]
        repeated = {key for key, other in pairwise(sorted(fixed)) if key == other}
        order = sorted(
            (y[:-1].tobytes() not in repeated, 0 < i < len(self.seeds[share]) - 1, share, i)
            for share in shares
            for i, y in enumerate(self.seeds[share])
        )
        singular = []
        for *_, share, i in order:
            if not tracer.steps.holds(seed := self.seeds[share][i], 10 * SAME):
                if curve := tracer.start(seed):
                    tracer.follow(curve)
                else:
                    singular.append(seed)
        return singular

    def _switch(self, tracer: BranchTracer) -> None:
        """Look for other branches beside each branch point, where searches may have missed them."""
        done = 0
        while done < len(points := tracer.special(Kind.BRANCH_POINT)):
            for start, heading in tracer.offshoots(points[done]):
                found = tracer.correct(start, heading)
                if not found or not tracer.near(start, found.y, 0.02):
                    continue
                if not tracer.steps.holds(found.y) and (curve := tracer.start(found.y, heading)):
                    tracer.follow(curve)
            done += 1

    def _unsearched(self, tracer: BranchTracer) -> list[float]:
        """Return a share between each two neighbouring special points with no search between."""
        if not self.small:  # searches are slow there, and prove nothing
            return []
        shares = sorted(float(node.y[-1]) for node in tracer.special(Kind.FOLD, Kind.BRANCH_POINT))
        return [
            (low + high) / 2
            for low, high in pairwise(shares)
            if high - low > 100 * SAME and not any(low + SAME < s < high - SAME for s in self.seeds)
        ]

    def _all_passed(self, tracer: BranchTracer, share: float) -> bool:
        """Return whether the branches cross a share as often as it has distinct equilibria."""
        crossings = 0
        for curve in tracer.curves:
            gaps = np.array([node.y[-1] for node in curve.nodes]) - share
            sides = np.sign(gaps) * (np.abs(gaps) > 1e-11)
            sides[[0, -1]] *= np.abs(gaps[[0, -1]]) > SAME
            crossings += np.sum(sides[:-1] * sides[1:] < 0) + np.sum(sides == 0)
        seeds = self.seeds[share]
        alike = sum(tracer.near(y, other, 10 * SAME) for y, other in pairwise(seeds))
        return bool(crossings >= len(seeds) - alike)

    def _diverged(self) -> bool:
        return any(End.DIVERGED in curve.ends for curve in self.curves)
