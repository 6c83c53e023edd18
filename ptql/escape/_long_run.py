"""The share of its life that the learner spends at each stable equilibrium."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ptql import planning
from ptql._learning.runs.job import Job
from ptql._learning.runs.parallel import keeping
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.results import Result, Tidy
from ptql._util.types import Floats, Seed
from ptql.escape import _reach, _walkers
from ptql.escape._effort import INTERRUPTED, Effort
from ptql.escape._exits import MOST_WELLS, Exits
from ptql.escape._landscape import Landscape, landscape
from ptql.escape._network import Network
from ptql.escape._splitting import CaughtError, UnsettledError
from ptql.escape._walkers import StoppedError
from ptql.meanfield import Equilibrium
from ptql.schedules import Constant

if TYPE_CHECKING:
    from concurrent.futures import Executor

_SETTLING_SHARE = 1 / 8  # of a well's settling time, by which the way in can change a stay


@dataclass(frozen=True, eq=False, repr=False)
class LongRun(Result):
    """Where a learner with a constant step spends its life. What cannot be told is NaN.

    A learner counts as being at the stable equilibrium that it reached last.

    Attributes
    ----------
    equilibria : tuple of Equilibrium
        The n stable ones, in order of their mean value.
    shares : ndarray of shape (n,)
    share_intervals : ndarray of shape (n, 2)
        At 95%.
    stays : ndarray of shape (n,)
        The mean number of updates from each equilibrium to the next.
    rates : ndarray of shape (n, n)
        The chance of a jump from one to another, for each update.
    regrets : ndarray of shape (n,)
        Of each one's greedy policy, from the initial distribution.
    regret : float
        Their mean over the learner's life.
    regret_interval : tuple of float
    reason : str
        Why the shares are unknown, or less precise than was asked for; else empty.
    step_size : float
    updates : int
        The number that were simulated.
    seed : int
    """

    equilibria: tuple[Equilibrium, ...]
    shares: Floats
    share_intervals: Floats
    stays: Floats
    rates: Floats
    regrets: Floats
    regret: float
    regret_interval: tuple[float, float]
    reason: str
    step_size: float
    updates: int
    seed: int

    @property
    def reliable(self) -> bool:
        """Whether there are shares, with intervals that can be trusted."""
        return not math.isnan(self.regret)

    def _tidy(self) -> Tidy:
        low, high = self.share_intervals.T
        values = {"share": self.shares, "low": low, "high": high, "stay": self.stays}
        return Tidy({"equilibrium": range(len(self.shares))}, {**values, "regret": self.regrets})

    def __repr__(self) -> str:
        if not self.reliable:
            return f"LongRun(cannot tell: {self.reason})"
        shares, (low, high) = ", ".join(f"{x:.3g}" for x in self.shares), self.regret_interval
        return (
            f"LongRun(shares {shares}; regret {self.regret:.3g}, 95% in [{low:.3g}, {high:.3g}]"
            f"{f'; {self.reason}' * bool(self.reason)})"
        )


def long_run(
    model: Model,
    *,
    step_size: float | Constant,
    rel_error: float = 0.1,
    seed: Seed = None,
    restart: int | str | None = None,
    time_limit: float | None = 60.0,
    progress: bool | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
) -> LongRun:
    """Return the share of an endless life spent at each stable equilibrium, and the mean regret.

    They follow from the rates of the jumps between the equilibria, found as in `mean_time`.

    Parameters
    ----------
    model : Model
        With at most 12 stable equilibria, and a learner that `ptql.meanfield` can treat.
    step_size : float
    rel_error : float
        The standard error to work for, as a share of each share.
    seed, restart, time_limit, progress, workers, executor : optional
        As in `mean_time`.

    Raises
    ------
    Interrupted
        On Ctrl-C, with what it can tell by then as its ``.result``.

    Examples
    --------
    >>> import ptql
    >>> mdp = ptql.MDP.from_outcomes([0, 0], [0, 0], [0, 0], [0.8, 0.2], [1, 6], 0.8)
    >>> long_run(ptql.Model(mdp, ptql.Logistic(10, 1, 6)), step_size=0.1, seed=0).shares
    array([0., 1.])
    """
    rate = _walkers.constant_rate(step_size, "long_run")
    rel_error = checks.real("rel_error", rel_error, 1e-4, 1)
    effort = Effort(time_limit, progress, workers, executor)
    job = _walkers.job_for(model, rate, restart, seed)
    land = landscape(job.model, effort.deadline)
    if land.refusal:
        raise ValueError(f"long_run needs the equilibria, but {land.refusal}")
    if not 0 < len(land.wells) <= MOST_WELLS:
        raise ValueError(f"long_run needs 1 to {MOST_WELLS} stable equilibria, got {land.found}")
    life = _Life(job, land, Network(job, effort, len(land.wells), rel_error))
    with keeping(lambda: life.result(INTERRUPTED)), effort:
        try:
            return life.result(life.work())
        except StoppedError:
            return life.result(effort.lateness)
        except CaughtError as error:
            return life.result(str(error))


class _Life:
    """Node i of the network is well i."""

    def __init__(self, job: Job, land: Landscape, network: Network) -> None:
        self.job, self.network, self.land = job, network, land
        self.regrets = np.atleast_1d(planning.regret(job.model.mdp, self.land.wells).initial_regret)
        self.settling = np.zeros(network.nodes)

    def work(self) -> str:
        least_settling = 0
        while True:
            try:
                return self._measure(least_settling)
            except UnsettledError as error:
                old, least_settling = self.network, error.args[0]
                self.network = Network(self.job, old.effort, old.nodes, old.rel_error)

    def _measure(self, least_settling: int) -> str:
        network, wells = self.network, self.land.wells
        exits = Exits(network, self.land, {well: well for well in range(len(wells))})
        for node, well in enumerate(wells):
            if not _reach.can_reach(self.job, well.q, exits.stops(node)[0]):
                network.known[node, -1] = 1
                continue
            found = exits.settle(node, _walkers.new(well.q), least_steps=least_settling)
            self.settling[node] = found.steps
            if found.deep:
                exits.add_ladders(node, found)
            else:
                exits.add_plain_runs(node, well.q)
        if doubt := network.solve(self._answer, exits.doubt):
            return doubt
        if np.isnan(self._answer(network.flows())).any():
            return "several equilibria are never left, so the start decides"
        return "" if self.land.found.complete else "there may be more stable equilibria"

    def _answer(self, flows: Floats) -> Floats:
        shares = _stationary(flows[:, :-1] / flows[:, -1:])
        return np.append(shares, shares @ self.regrets)

    def result(self, reason: str) -> LongRun:
        estimate, count = self.network.estimate, self.network.nodes
        values, rates = np.full(count + 1, math.nan), np.full((count, count), math.nan)
        intervals = np.array([[0.0, 1.0]] * count + [[self.regrets.min(), self.regrets.max()]])
        if estimate is not None and estimate.agreed:
            flows = self.network.flows()
            values, rates = estimate.values, flows[:, :-1] / flows[:, -1:]
        elif estimate is not None:
            reason += " while the replicas disagreed"
        if estimate is not None and not np.isnan(values).any():
            # A stay is timed from the equilibrium, but in life it begins further out.
            doubt = _SETTLING_SHARE * float(
                (self.settling * rates.sum(axis=1))[values[:-1] > 0].max()
            )
            wider = estimate.intervals * [1 / (1 + doubt), 1 + doubt]
            intervals = np.clip(wider, intervals[:, :1], intervals[:, 1:])
            if doubt > self.network.rel_error and not reason:
                reason = "a stay is hardly longer than settling takes, which widens the intervals"
        with np.errstate(divide="ignore"):
            stays = 1 / rates.sum(axis=1)
        return LongRun(
            self.land.wells, values[:-1], intervals[:-1], stays, rates, self.regrets,
            float(values[-1]), tuple(intervals[-1].tolist()), reason, self.job.schedule(1),
            self.network.effort.updates, self.job.seed,
        )  # fmt: skip


def _stationary(rates: Floats) -> Floats:
    """Return a chain's one limit law, or NaN. State reduction keeps tiny shares accurate."""
    from scipy.sparse.csgraph import connected_components

    classes = connected_components(rates > 0, connection="strong")[1]
    leaving = ((rates > 0) & (classes[:, None] != classes)).any(axis=1)
    if len(closed := np.setdiff1d(classes, classes[leaving])) > 1:
        return np.full(len(rates), math.nan)
    kept = np.flatnonzero(classes == closed[0])
    chain, law, shares = rates[np.ix_(kept, kept)], np.ones(len(kept)), np.zeros(len(rates))
    for last in range(len(kept) - 1, 0, -1):
        chain[:last, last] /= chain[last, :last].sum()
        chain[:last, :last] += np.outer(chain[:last, last], chain[last, :last])
    for state in range(1, len(kept)):
        law[state] = law[:state] @ chain[:state, state]
    shares[kept] = law / law.sum()
    return shares
