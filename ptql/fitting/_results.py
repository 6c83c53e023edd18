"""The result of a fit."""

from __future__ import annotations

import math
import textwrap
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ptql._kernels.fitting.likelihood import LANES
from ptql._learning.runs.parallel import Workers
from ptql._mdp import labels
from ptql._model.learner import Learner
from ptql._util import checks
from ptql._util.results import Coded, Result, Tidy
from ptql._util.types import Floats, Label
from ptql.fitting import _checks, _posterior
from ptql.fitting._choices import Choices
from ptql.fitting._family import Family
from ptql.fitting._groups import Difference, Group
from ptql.fitting._models import ChoiceModel, in_lanes
from ptql.fitting._posterior import Posterior
from ptql.fitting._prior import share, within
from ptql.fitting._trials import Trials, trace

_RESAMPLES = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A model fitted to each subject. Arrays follow the order of `subjects`.

    Attributes
    ----------
    parameters : dict of ndarray
        Each subject's estimate: the posterior mean, or for "ml" and "map" the maximum.
    log_likelihood : ndarray
        Of each subject, at `parameters`.
    converged : bool
    unidentified : tuple of str
        The parameters of which the data say almost nothing.
    notes : tuple of str
        All that a reader should know before trusting the numbers.
    family, choices, method, seed
        What it was made from.
    """

    family: ChoiceModel
    choices: Choices
    method: str
    parameters: dict[str, Floats]
    log_likelihood: Floats
    converged: bool
    unidentified: tuple[str, ...]
    notes: tuple[str, ...]
    seed: int
    _faults: tuple[str, ...]  # the notes that deserve a warning
    _prior: Floats
    _effective: int
    _sampled: Posterior | None

    @property
    def subjects(self) -> tuple[Label, ...]:
        """The subjects' labels."""
        return self.choices.subjects

    @cached_property
    def _posterior(self) -> Posterior:
        if self._sampled is not None:
            return self._sampled
        settings = None, self._effective, self.seed, Workers(1, None), None
        posterior = _posterior.sample(self.family, self.choices, self._prior, *settings)
        for fault in _checks.unsettled(posterior, self.choices, False, self._effective):
            warnings.warn(f"the intervals have {fault}", _checks.FitWarning, stacklevel=2)
        return posterior

    @cached_property
    def draws(self) -> dict[str, Floats]:
        """Posterior draws of shape (subjects, draws), by parameter.

        For "ml" and "map" they are of each subject alone under the prior, and made on first use.
        """
        bounds = self.family._bounds
        return {
            name: self._posterior.parameter(bounds, k) for k, name in enumerate(self.parameters)
        }

    @cached_property
    def interval(self) -> dict[str, Floats]:
        """The central 95% of `draws`, of shape (subjects, 2), widened to hold the estimate."""
        found = {}
        for k, (name, estimate) in enumerate(self.parameters.items()):
            low, high = _posterior.interval(self._posterior.parameter(self.family._bounds, k)).T
            found[name] = np.column_stack([np.minimum(low, estimate), np.maximum(high, estimate)])
        return found

    @property
    def r_hat(self) -> dict[str, Floats]:
        """Split R-hat of each subject's draws."""
        return dict(zip(self.parameters, self._posterior.r_hat.T, strict=True))

    @property
    def effective_draws(self) -> dict[str, Floats]:
        """How many independent draws each subject's are worth."""
        return dict(zip(self.parameters, self._posterior.effective.T, strict=True))

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """Draws of the means and variances, of shape (groups, parameters, draws)."""
        if self._sampled is not None:
            return self._sampled.moments(self.family._bounds)
        rng, means, variances = np.random.default_rng(self.seed), [], []
        for group in range(self.choices.group.max() + 1):
            own = self._points[self.choices.group == group]
            weights = rng.multinomial(len(own), np.ones(len(own)) / len(own), _RESAMPLES // 2)
            shifts = weights @ (gaps := own - own.mean(axis=0)) / len(own)
            squares = (weights @ gaps**2 - len(own) * shifts**2) / max(len(own) - 1, 1)
            means.append(own.mean(axis=0) + np.vstack([shifts, -shifts]))
            variances.append(np.tile(squares.clip(0), (2, 1)))
        return np.swapaxes(means, 1, 2), np.swapaxes(variances, 1, 2)

    def _group(self, means: Floats, variances: Floats, size: int) -> Group:
        both = (dict(zip(self.parameters, x, strict=True)) for x in (means, np.sqrt(variances)))
        return Group(next(both), next(both), int(size))

    @cached_property
    def group(self) -> Group:
        """The mean and spread over all subjects' groups, each weighed by its size."""
        means, variances = self._moments
        sizes = np.bincount(self.choices.group)
        mean = np.average(means, 0, sizes)
        return self._group(mean, np.average(variances + (means - mean) ** 2, 0, sizes), sizes.sum())

    @cached_property
    def groups(self) -> dict[Label, Group]:
        """The mean and spread of each group of `choices`, by its label."""
        each = map(self._group, *self._moments, np.bincount(self.choices.group))
        return dict(zip(self.choices.groups, each, strict=False))

    def difference(self, first: Label, second: Label) -> Difference:
        """Return the mean of the group `first` less that of `second`."""
        if not self.groups:
            raise ValueError("the choices have no groups; give them group=, or use from_groups")
        for label in (first, second):
            if label not in self.groups:
                raise ValueError(f"the groups are {list(self.groups)}, got {label!r}")
        one, other = self.groups[first].draws, self.groups[second].draws
        return Difference({name: one[name] - other[name] for name in one}, f"{first} - {second}")

    def settings(self, subject: Label) -> dict[str, Any]:
        """Return a subject's `learner`, `step_size`, `discount` and `q0`, as `Agent` takes them."""
        if not isinstance(self.family, Family):
            raise TypeError(f"{self.family.name} is a Custom model, so it has no Learner")
        if (index := labels.find([subject], self.subjects)[0]) < 0:
            raise ValueError(f"no subject is called {subject!r}; the first is {self.subjects[0]!r}")
        return self.family.at(**{name: x[index] for name, x in self.parameters.items()})

    def learner(self, subject: Label) -> Learner:
        """Return the learner that was fitted to the subject with this label."""
        return checks.instance("learner", self.settings(subject)["learner"], Learner)

    @property
    def _points(self) -> Floats:
        return np.column_stack(list(self.parameters.values()))

    def _some_draws(self, count: int) -> Floats:
        """Return evenly spaced draws, of shape (subjects, parameters, count)."""
        x = self._posterior.x
        spaced = np.linspace(0, x.shape[2] - 1, count).astype(int)
        return within(self.family._bounds, share(x[:, :, spaced]))

    def _in_lanes(self, draws: int) -> list[Floats]:
        """Return at least so many draws, or with 0 the estimates, as points for a likelihood."""
        if not (rows := math.ceil(draws / LANES)):
            return [in_lanes(self._points)]
        return list(map(np.ascontiguousarray, np.split(self._some_draws(rows * LANES), rows, 2)))

    def trials(self, draws: int = 0) -> Trials:
        """Return the values, chances and prediction errors at each decision.

        They are those at `parameters`, or else means over at least this many posterior `draws`.
        """
        points = self._in_lanes(checks.integer("draws", draws, 0, 10_000))
        return trace(self.family, self.choices, points)

    def summary(self) -> str:
        """Return the method, the groups' parameters and the diagnostics, for a paper."""
        choices, total = self.choices, self.log_likelihood.sum()
        opening = (
            f"{self.family.name} was fitted to {choices.counts.sum():,} choices of "
            f"{len(self.subjects):,} subjects {self._method()} The log-likelihood at the subjects' "
            f"estimates is {total:,.1f} (chance: {choices.chance_log_likelihood.sum():,.1f})."
        )
        parts = [textwrap.fill(opening, 100, break_on_hyphens=False)]
        parts += [f"{label}\n{group}" for label, group in self.groups.items()] or [str(self.group)]
        parts += [str(self.difference(label, choices.groups[0])) for label in choices.groups[1:]]
        notes = (textwrap.fill(f"Note: {note}.", 100) for note in (*choices.notes, *self.notes))
        return "\n\n".join(filter(None, [*parts, "\n".join(notes)]))

    def _method(self) -> str:
        ranges = self.family.ranges.items()
        box = ", ".join(f"{name} in [{low:g}, {high:g}]" for name, (low, high) in ranges)
        bootstrap = "The group's intervals are from a bootstrap over subjects."
        if self.method == "ml":
            return f"by maximum likelihood from several starts, with {box}. {bootstrap}"
        pooled, priors = self._sampled is not None, dict[str, list[str]]()
        for name, (mean, std, spread) in zip(self.parameters, self._prior.T, strict=True):
            law = f"N({mean:g}, {std:g})"
            law = f"mu ~ {law} and sigma ~ half-N(0, {spread:g})" if pooled else f"x ~ {law}"
            priors.setdefault(law, []).append(name)
        laws = "; ".join(
            law + f" for {', '.join(names)}" * (len(priors) > 1) for law, names in priors.items()
        )
        scale = f"with {box}. Each parameter is low + (high - low) Phi(x)"
        if self._sampled is None:
            return f"by maximum a posteriori, {scale}, with {laws}. {bootstrap}"
        sampled = self._sampled
        return (
            f"by a hierarchical Bayesian model, {scale}, with x ~ N(mu, sigma) in each group, "
            f"{laws}. {LANES} Markov chains gave at least {sampled.group_effective.min():,.0f} "
            f"effective draws of each group parameter, with R-hat at most "
            f"{sampled.group_r_hat.max():.3f} ({sampled.r_hat.max():.3f} for subjects). "
            "Estimates are posterior means, with central credible intervals."
        )

    def _tidy(self) -> Tidy:
        ends = np.stack(list(self.interval.values()), axis=1)
        values: dict[str, Any] = {}
        if self.choices.groups:
            values["group"] = Coded(self.choices.group[:, None], self.choices.groups)
        values |= {"estimate": self._points, "low": ends[..., 0], "high": ends[..., 1]}
        values["log_likelihood"] = self.log_likelihood[:, None]
        return Tidy({"subject": self.subjects, "parameter": list(self.parameters)}, values)

    def _check_loaded(self) -> None:
        """Without making the table, whose intervals may need sampling."""
        self.family._table(self.parameters, self.subjects)
        checks.shaped("log_likelihood", self.log_likelihood, (len(self.subjects),), "(subjects,)")
        checks.shaped("prior", self._prior, (3, len(self.parameters)), "(3, parameters)")
        checks.integer("effective_draws", self._effective, 1)
        checks.integer("seed", self.seed, 0, 2**128)
        self.summary()

    def __repr__(self) -> str:
        facts = [self.family.name, self.method, f"{len(self.subjects):,} subjects"]
        facts += [f"log-likelihood {self.log_likelihood.sum():,.1f}"]
        facts += ["converged" if self.converged else "NOT CONVERGED"]
        facts += [f"{name} not identified" for name in self.unidentified]
        return f"Fit({', '.join(facts)})"
