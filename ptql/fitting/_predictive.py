"""Whether a fitted model behaves as the people did."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ptql._util import checks, seeds
from ptql._util.results import Result, Tidy
from ptql._util.types import Booleans, Floats, Integers, Label, Seed
from ptql.fitting._choices import Choices
from ptql.fitting._models import in_lanes
from ptql.fitting._posterior import bracketed, interval, table
from ptql.fitting._results import Fit
from ptql.fitting._simulate import draw_actions, length_of, play
from ptql.fitting._tasks import Task, as_stage

_BATCH = 2**18  # decisions
_STAYS = ("stay after a worse outcome", "stay after a better outcome")


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Result):
    """Statistics of the real choices, beside those of choices that the fit makes.

    Attributes
    ----------
    statistics : tuple of str
        The share of each action; then how often the last action in a state is repeated, when its
        episode paid less or more than the mean.
    trials : ndarray of shape (bins,)
        The middle of each bin of decisions, counted from 1 within a block.
    observed : ndarray of shape (statistics, bins)
    replicated : ndarray of shape (statistics, bins, draws)
    actions : tuple of labels
    """

    statistics: tuple[str, ...]
    actions: tuple[Label, ...]
    trials: Floats
    observed: Floats
    replicated: Floats

    @property
    def predicted(self) -> Floats:
        """The mean of `replicated`."""
        return np.asarray(self.replicated.mean(axis=2))

    @property
    def interval(self) -> Floats:
        """The central 95% of `replicated`, of shape (statistics, bins, 2)."""
        return interval(self.replicated)

    @property
    def outside(self) -> Booleans:
        """Where `observed` is outside the interval. A good model has about 5% of these."""
        low, high = np.moveaxis(self.interval, 2, 0)
        return np.asarray((self.observed < low) | (self.observed > high))

    def _tidy(self) -> Tidy:
        low, high = np.moveaxis(self.interval, 2, 0)
        values = {"observed": self.observed, "predicted": self.predicted, "low": low, "high": high}
        return Tidy({"statistic": self.statistics, "trial": self.trials}, dict(values))

    def __repr__(self) -> str:
        rows = []
        for name, real, made, outside in zip(
            self.statistics, self.observed, self.replicated, self.outside, strict=True
        ):
            if (seen := ~np.isnan(real + made.sum(axis=1))).any():
                means = made[seen].mean(axis=0)
                predicted = bracketed(means.mean(), interval(means))
                rows.append(
                    [
                        name,
                        f"{real[seen].mean():.3f}",
                        predicted,
                        f"{outside.sum()} of {seen.sum()}",
                    ]
                )
        return table(["", "observed", "predicted [95%]", "bins outside"], rows)


def predictive_check(
    fit: Fit, task: Any = None, *, bins: int = 10, draws: int = 200, seed: Seed = None
) -> PredictiveCheck:
    """Compare the choices with replicas, each made with its own draw from the posterior.

    Parameters
    ----------
    fit : Fit
    task : MDP, Task or array_like, optional
        On which the replicas act freely, as in `simulate`. That is the harder test. Without one,
        each choice is predicted from the subject's real history.
    bins : int
        Into which the decisions of a block are divided.
    draws : int
    seed : optional
    """
    choices, family = checks.instance("fit", fit, Fit).choices, fit.family
    rng, subjects = np.random.default_rng(seeds.resolve(seed)), np.arange(len(fit.subjects))
    longest, blocks = (
        int(np.diff(x).max()) for x in (choices._first_decision, choices._first_block)
    )
    bins = min(checks.integer("bins", bins, 1), longest)
    points = np.moveaxis(fit._some_draws(checks.integer("draws", draws, 20, 10_000)), 2, 0)
    counter = _Counter(choices, choices.scored, longest, bins)
    if task is None:
        likelihood = family._bind(choices)
        chances = (likelihood.trace(subjects, in_lanes(each))["chances"] for each in points)
        replicas = [counter.count(draw_actions(each, rng)) for each in chances]
    else:
        stage = as_stage(task, len(subjects))
        if len(stage.actions) != len(choices.actions):
            raise ValueError(
                f"task has {len(stage.actions)} actions, and the data {len(choices.actions)}"
            )
        made = np.zeros((len(subjects), blocks, length_of(stage, longest)), bool)
        block = choices._block - choices._first_block[choices.subject]
        made[choices.subject, block, _in_block(choices)] = choices.scored
        # A user's step gets one entry for each subject; other tasks play many replicas at once.
        together = 1 if isinstance(task, Task) else 1 + _BATCH // made.size
        batches = np.split(points, range(together, len(points), together))
        crowds = (play(family, stage, np.concatenate(x), longest, blocks, rng) for x in batches)
        played = (
            crowd._take(first + subjects)
            for crowd in crowds
            for first in range(0, len(crowd.subjects), len(subjects))
        )
        replicas = [
            _Counter(x, made.ravel(), longest, bins, counter.usual).count(x.action) for x in played
        ]
    positions = np.arange(longest) * bins // longest
    return PredictiveCheck(
        (*(f"action {action}" for action in choices.actions), *_STAYS),
        choices.actions,
        np.bincount(positions, np.arange(1, longest + 1)) / np.bincount(positions),
        counter.count(choices.action),
        np.stack(replicas, axis=2),
    )


def _in_block(choices: Choices) -> Integers:
    return np.arange(len(choices)) - choices._first_decision[choices._block]


class _Counter:
    """Counts the statistics of actions that are taken after the history in `choices`."""

    def __init__(
        self,
        choices: Choices,
        counted: Booleans,
        longest: int,
        bins: int,
        usual: float | None = None,
    ) -> None:
        index = np.arange(len(choices))
        ending = np.minimum.accumulate(np.where(choices.terminated, index, len(index))[::-1])[::-1]
        in_block = ending < choices._first_decision[choices._block + 1]
        outcome = choices.reward[np.where(in_block, ending, index)]
        self.usual = float(np.nanmean(outcome)) if usual is None else usual
        key = choices._block * len(choices.states) + choices.state
        order = np.argsort(key, kind="stable")
        before, after = order[:-1], order[1:]
        pairs = (key[before] == key[after]) & counted[after] & ~np.isnan(outcome[before])
        before, self._after = before[pairs], after[pairs]
        self._counted, self._shape = counted, (len(choices.actions), bins)
        self._bin, self._last = _in_block(choices) * bins // longest, choices.action[before]
        self._cell = (outcome[before] > self.usual) * bins + self._bin[self._after]

    def count(self, action: Any) -> Floats:
        actions, bins = self._shape
        cells = (action * bins + self._bin)[self._counted]
        taken = np.bincount(cells, minlength=actions * bins).reshape(actions, bins)
        stays = np.bincount(self._cell, action[self._after] == self._last, 2 * bins)
        with np.errstate(invalid="ignore"):  # an empty bin has NaN
            shares = stays / np.bincount(self._cell, minlength=2 * bins)
            return np.vstack([taken / taken.sum(axis=0), shares.reshape(2, bins)])
