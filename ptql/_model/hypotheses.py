"""What `Model.check` says: the hypotheses of the theory, and what tends to surprise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ptql._mdp import endings
from ptql._model.choice import EpsilonGreedy
from ptql._model.invariance import Box, Hypothesis, arguments, lemma
from ptql._util.results import Result, Tidy
from ptql.valuations import Identity

if TYPE_CHECKING:
    from ptql._model.model import Model


@dataclass(frozen=True, repr=False)
class Report(Result):
    """The result of `Model.check`. Iterate over it, index it by name, or print it.

    Attributes
    ----------
    hypotheses : tuple of Hypothesis
    lemma_applies : bool
        Whether `box` is Lemma 2.1's own.
    box, outer_box : Box
        Those of the model.
    notes : tuple of str
        What is right about this model, but tends to surprise.
    """

    hypotheses: tuple[Hypothesis, ...]
    lemma_applies: bool
    box: Box
    outer_box: Box
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether every hypothesis holds."""
        return all(hypothesis.holds for hypothesis in self)

    def __bool__(self) -> bool:
        return self.ok

    def __iter__(self) -> Iterator[Hypothesis]:
        return iter(self.hypotheses)

    def __getitem__(self, name: str) -> Hypothesis:
        return {hypothesis.name: hypothesis for hypothesis in self}[name]

    def _tidy(self) -> Tidy:
        names = "holds", "statement", "numbers"
        values = {name: [getattr(each, name) for each in self] for name in names}
        return Tidy({"name": [each.name for each in self]}, {**values})

    def __repr__(self) -> str:
        kind = "Lemma 2.1's box" if self.lemma_applies else "The general invariant box"
        lines = [*map(str, self), "{} is [{:.6g}, {:.6g}]".format(kind, *self.box)]
        if self.outer_box != self.box:
            lines.append("Every equilibrium lies in [{:.6g}, {:.6g}]".format(*self.outer_box))
        return "\n".join([*lines, *self.notes])


def report(model: Model) -> Report:
    """Return the verdict on every hypothesis."""
    own = lemma(model)[1]
    u, c, least = model.valuation, model.half_width, model.mdp.reward_range[0]
    low, high = np.clip(arguments(model, *model.box), -1e300, 1e300).tolist()
    slopes = u.derivative(np.linspace(low, high, 1025))
    left, right = u.one_sided_slopes(np.array([u.kink or 0.0]), np.zeros(1))
    kinked = u.kink is not None and low < u.kink < high and not left[0] == right[0] < np.inf
    span = {"from": low, "to": high}
    others = [
        Hypothesis("noise", "c ≤ k_min", c <= least, {"c": c, "k_min": least}),
        Hypothesis(
            "increasing",
            "u is strictly increasing where the learner looks",
            u._rises_strictly(low, high),
            span | {"least slope": float(slopes.min())},
        ),
        Hypothesis("smooth", "u is continuously differentiable there", not kinked, span),
        _exploration(model),
        Hypothesis("irreducible", "every state can reach every other", model.mdp.irreducible, {}),
    ]
    applies = all(hypothesis.holds for hypothesis in own)
    return Report((*own, *others), applies, model.box, model.outer_box, tuple(_notes(model)))


def _exploration(model: Model) -> Hypothesis:
    choice, forced = model.choice, bool(model.mdp.available.sum(axis=1).max() == 1)
    if isinstance(choice, EpsilonGreedy):
        statement = "0 < ε < 1, or there is no choice of action"
        return Hypothesis(
            "exploration", statement, 0 < model.epsilon < 1 or forced, {"ε": model.epsilon}
        )
    return Hypothesis("exploration", "the choice is ε-greedy, which makes F monotone", False, {})


def _notes(model: Model) -> Iterator[str]:
    mdp, u = model.mdp, model.valuation
    if isinstance(u, Identity) or not model.learner.on_policy:
        return
    future = model.distort == "future"
    if future and (mdp.rewards_vary or mdp.episodic):
        yield (
            'Under distort="future" u values only the next Q, and each reward counts at face '
            'value. So a one-shot gamble feels no loss aversion; distort="total" values it.'
        )
    if mdp.episodic or endings.over(mdp).any():
        worth, rest = (
            (f"α u(0) = {mdp.discount * u(0.0):.6g} on top of its reward", "q = α u(q)")
            if future
            else ("u(reward), with a future of 0", "q = u(αq)")
        )
        yield (
            f"An ending is worth {worth}. A free absorbing state is no ending: its value solves "
            f"{rest}, which can have other solutions, and several."
        )
