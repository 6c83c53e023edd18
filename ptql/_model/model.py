"""An MDP together with the way that a learner perceives it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ptql._kernels.model.learners import Learners
from ptql._mdp.mdp import MDP, once_per_mdp
from ptql._model import hypotheses, invariance
from ptql._model.choice import ChoiceRule, EpsilonGreedy
from ptql._model.learner import UNCHANGED, Learner, as_learner
from ptql._model.noise import Noise
from ptql._model.outer_box import outer_box
from ptql._util import checks
from ptql._util.storage import Stored
from ptql.valuations import Identity, Valuation


@dataclass(frozen=True, eq=False, init=False)
class Model(Stored):
    """An MDP and a learner on it, to simulate or to analyse.

    For a variant use `replace`, or `dataclasses.replace` with any of the parameters below.

    Parameters
    ----------
    mdp : MDP
    valuation : Learner, Valuation or scipy.LowLevelCallable
        The learner, or the curve u of one that is otherwise ``Learner()``.
    noise, epsilon, distort : optional
        These replace that part of the `Learner`.
    learner : Learner, optional
        The learner that the other arguments amend.

    Examples
    --------
    >>> import ptql
    >>> mdp = ptql.mdps.random(states=20, actions=4, discount=0.5, rewards=(1, 2), seed=0)
    >>> ptql.Model(mdp, ptql.Logistic(height=4, steepness=2, midpoint=2)).box
    Box(low=1.0, high=4.0)
    """

    mdp: MDP
    learner: Learner

    def __init__(
        self,
        mdp: MDP,
        valuation: Learner | Valuation = UNCHANGED,
        *,
        noise: Noise | float | None = UNCHANGED,
        epsilon: float = UNCHANGED,
        distort: str = UNCHANGED,
        learner: Learner | None = None,
    ) -> None:
        learner = as_learner(valuation, learner, noise=noise, epsilon=epsilon, distort=distort)
        learner._numbers("a Model")
        object.__setattr__(self, "mdp", checks.instance("mdp", mdp, MDP))
        object.__setattr__(self, "learner", learner)
        if learner.on_policy:
            invariance.check_valuation(self)

    def replace(self, **changes: Any) -> Model:
        """Return a model with another `mdp` or `learner`, or what `Learner.replace` changes."""
        learner = checks.instance("learner", changes.pop("learner", self.learner), Learner)
        return Model(changes.pop("mdp", self.mdp), learner.replace(**changes))

    @property
    def valuation(self) -> Valuation:
        """The learner's curve u."""
        return self.learner.valuation

    @property
    def noise(self) -> Noise | None:
        """The learner's noise law."""
        return self.learner.noise

    @property
    def choice(self) -> ChoiceRule:
        """The learner's choice rule."""
        return self.learner.choice

    @property
    def distort(self) -> str:
        """What the learner applies u to: "future" or "total"."""
        return self.learner.distort

    @property
    def epsilon(self) -> float:
        """The ε of an ε-greedy learner."""
        if not isinstance(self.choice, EpsilonGreedy):
            raise AttributeError(f"this learner chooses by {self.choice}, which has no epsilon")
        return self.choice.epsilon

    @cached_property
    def half_width(self) -> float:
        """c, the size that no draw of the noise passes; 0 without noise."""
        return 0.0 if self.noise is None else self.noise.reach

    @cached_property
    def box(self) -> invariance.Box:
        """An interval that Q never leaves once every entry is inside.

        It is Lemma 2.1's box where the lemma's hypotheses hold, and else the general invariant
        box. A side with no invariant bound is infinite.
        """
        if self.learner.rule == "utility_q_learning":
            return invariance.Box(-math.inf, math.inf)
        if (
            isinstance(self.valuation, Identity)
            and self.distort == "future"
            and not self.half_width
        ):
            return _rational_box(self.mdp)
        return invariance.box(self)

    @cached_property
    def outer_box(self) -> invariance.Box:
        """`box`, widened until it holds every equilibrium. A side with no bound is infinite."""
        return self.box if self.learner.rule == "utility_q_learning" else outer_box(self)

    def check(self) -> hypotheses.Report:
        """Return each hypothesis of the theory, whether it holds, and the numbers that decide it.

        The learner runs whether or not they hold.
        """
        return hypotheses.report(self)

    @cached_property
    def _native(self) -> Learners:
        return self.learner._for_kernel(self.mdp.discount)


@once_per_mdp
def _rational_box(mdp: MDP) -> invariance.Box:
    """Many models share this box, and finding it costs more than a short run."""
    return invariance.box(Model(mdp))
