"""Where real runs ended."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ptql._model.learner import Learner
from ptql._model.model import Model
from ptql._util import checks
from ptql._util.errors import Interrupted
from ptql._util.results import Tidy
from ptql._util.types import Booleans, Floats
from ptql.meanfield import _basins, _inputs
from ptql.meanfield._basins import Basins
from ptql.meanfield._enumeration import Equilibria

_FEWEST_UPDATES = 10  # for each pair, before which a table still shows its start


class HasTables(Protocol):
    @property
    def q(self) -> Floats: ...


@dataclass(frozen=True, eq=False, repr=False)
class Shares(Basins):
    """Where the runs of an ensemble ended. It has the attributes of `Basins`, and these.

    Attributes
    ----------
    unsettled : int
        The number of runs that count for no equilibrium. Their `index` is -1.
    interval : ndarray of shape (len(equilibria), 2)
        The exact (Clopper-Pearson) confidence interval of each share. Its upper end allows that
        every unsettled run may yet go there.
    confidence : float
    distance : ndarray of shape (runs,)
        The largest gap between each run's table and the equilibrium in whose basin it lies; NaN
        where there is none.
    """

    interval: Floats
    confidence: float
    distance: Floats

    @property
    def unsettled(self) -> int:
        return int(np.sum(self.index < 0))

    def _tidy(self) -> Tidy:
        table, (low, high) = super()._tidy(), self.interval.T
        return Tidy(table.axes, table.values | {"low": low, "high": high})

    def _tidy_runs(self) -> Tidy:
        values = {"equilibrium": self.index, "distance": self.distance}
        return Tidy({"run": range(len(self.index))}, {**values})

    def _detail(self, place: int) -> str:
        return " ({:.1%} to {:.1%})".format(*self.interval[place])

    def _without_equilibrium(self) -> str:
        return "unsettled: these runs need more steps, or smaller ones"


def shares(
    model: Model,
    ensemble: HasTables | ArrayLike,
    *,
    confidence: float = 0.95,
    tolerance: float = 0.25,
    equilibria: Equilibria | None = None,
    time_limit: float = 20.0,
) -> Shares:
    """Return the share of real runs that ended at each equilibrium, with confidence intervals.

    A run counts for the equilibrium in whose basin its last table lies, if it has come close to it
    and has made ten updates for each pair. The others are counted apart, as `unsettled`.

    Parameters
    ----------
    model : Model
    ensemble : Ensemble, Population, or tables of shape (runs, S, A)
        Runs of another model, or of an update that the mean field does not describe, are refused.
    confidence : float
        In (0, 1).
    tolerance : float
        How close a run must be, in root mean square: as a share of the way to the next stable
        equilibrium or, if there is none, of the largest of its entries and the rewards.
    equilibria : Equilibria, optional
        The model's, if they are at hand.
    time_limit : float
        As in `basins`.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.mdps.four_equilibria(), ptql.Logistic(10, 2, 6))
    >>> result = shares(model, ptql.learn_many(model, 10_000, 20, q0="high", seed=0))
    >>> result.interval[-1].round(3).tolist()
    [0.832, 1.0]
    >>> shares(model, ptql.learn_many(model, 1, 20, q0="high", seed=0)).unsettled
    20
    """
    available = checks.instance("model", model, Model).mdp.available
    _check_learned_on(model, ensemble)
    given = _basins.stacked(model, "ensemble", ensemble)
    runs = max(len(given), 1) if given.ndim == 3 else 1
    checks.shaped("ensemble", given, (runs, *available.shape), "(runs, states, actions)")
    confidence = checks.real("confidence", confidence, 0, 1, open_low=True, open_high=True)
    tolerance, tables = (
        checks.positive("tolerance", tolerance),
        _inputs.tables(model, "ensemble", given),
    )
    started = np.ones(runs, bool)
    if (visits := getattr(ensemble, "visits", None)) is not None:
        started = visits.sum(axis=(1, 2)) >= _FEWEST_UPDATES * available.sum()

    def counted(reached: Basins) -> Shares:
        ends = np.array(
            [end.q[available] for end in reached.equilibria] + [np.nan * given[0][available]]
        )
        errors = tables[:, available] - ends[reached.index]
        close = _root_mean_square(errors) <= tolerance * _room(model, reached, ends)[reached.index]
        return _count(reached, close & started, confidence, np.abs(errors).max(axis=1))

    try:
        return counted(_basins.follow(model, tables, False, equilibria, time_limit, rough=True))
    except Interrupted as stop:
        raise Interrupted(counted(stop.result)) from None


def _check_learned_on(model: Model, ensemble: Any) -> None:
    """Refuse runs that do not follow the mean field of this model."""
    own = getattr(ensemble, "model", None)
    learner = getattr(ensemble, "learner", getattr(own, "learner", None))
    rule = getattr(ensemble, "rule", getattr(learner, "rule", "prospect"))
    if rule not in ("prospect", "sarsa"):
        raise ValueError(
            f"ensemble was learned by {rule}, and the mean field describes only the "
            "prospect-theoretic update and SARSA"
        )
    theirs, ours = _settings(learner), _settings(model.learner)
    differences = [name for name in theirs if not _same(theirs[name], ours[name])]
    discount = own.mdp.discount if own else getattr(ensemble, "discount", model.mdp.discount)
    if not np.all(discount == model.mdp.discount):
        differences.append("discount")
    elif own and own.mdp != model.mdp and own.mdp.replace(initial=model.mdp.initial) != model.mdp:
        differences.append("MDP")
    if differences:
        raise ValueError(
            f"ensemble was learned with another {' and '.join(differences)} than model has; pass "
            "its own model, or its tables `.q` to place them in this model's basins"
        )


def _settings(learner: Learner | None) -> dict[str, Any]:
    """Return what the mean field depends on."""
    if learner is None:
        return {}
    noise = (
        learner.noise
        if learner.noise and any(map(np.any, learner.noise.parameters.values()))
        else None
    )
    parts = {"valuation": learner.valuation, "choice rule": learner.choice, "noise": noise}
    return parts | {"distort": learner.distort}


def _same(theirs: Any, ours: Any) -> bool:
    """Compare two settings, where a population may hold one number for each agent."""
    if type(theirs) is not type(ours) or not getattr(theirs, "parameters", None):
        return bool(theirs == ours)
    return all(np.all(value == ours.parameters[name]) for name, value in theirs.parameters.items())


def _root_mean_square(errors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.mean(errors**2, axis=-1)))


def _room(model: Model, reached: Basins, ends: Floats) -> Floats:
    """Return for each equilibrium the distance against which a run's is judged."""
    stable = np.array([end.stable for end in reached.equilibria] + [False])
    rewards = np.abs(model.mdp.reward_range).max()
    room: Floats = np.maximum(np.abs(ends).max(axis=1), rewards) + model.half_width + 1e-300
    for i in np.unique(reached.index[reached.index >= 0]).tolist():
        if len(others := ends[stable & (np.arange(len(ends)) != i)]):
            room[i] = _root_mean_square(others - ends[i]).min()
    return room


def _count(reached: Basins, settled: Booleans, confidence: float, distance: Floats) -> Shares:
    from scipy.special import betaincinv

    index, runs, tail = np.where(settled, reached.index, -1), len(settled), (1 - confidence) / 2
    least = Basins(reached.equilibria, index).counts
    most = least + np.sum(index < 0)
    low = np.where(least > 0, betaincinv(np.maximum(least, 1), runs - least + 1, tail), 0)
    high = np.where(most < runs, betaincinv(most + 1, np.maximum(runs - most, 1), 1 - tail), 1)
    interval = np.column_stack([low, high])
    return Shares(
        reached.equilibria, index, interval, confidence, distance, unfinished=reached.unfinished
    )
