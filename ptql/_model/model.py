"""An MDP together with the way that a learner perceives it."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

from ptql._mdp.mdp import MDP
from ptql._model import invariance
from ptql._model.noise import CosineNoise, half_width_of
from ptql._util import checks
from ptql.valuations import Valuation, as_valuation


@dataclass(frozen=True, eq=False)
class Model:
    """A prospect-theoretic learner's view of an MDP.

    The learner sees Q through noise, picks the action that looks best with probability
    1 - epsilon and each other one equally often, and values what it sees through a curve.
    Use `dataclasses.replace` for a variant.

    Parameters
    ----------
    mdp : MDP
    valuation : Valuation or scipy.LowLevelCallable
        The curve u.
    noise : CosineNoise, optional
        None by default.
    epsilon : float
        In [0, 1].
    distort : {"future", "total"}
        With x the perceived value of the next pair, Q moves toward ``reward + discount * u(x)``
        or toward ``u(reward + discount * x)``.

    Examples
    --------
    >>> import ptql
    >>> mdp = ptql.mdps.random(states=20, actions=4, discount=0.5, rewards=(1, 2), seed=0)
    >>> ptql.Model(mdp, ptql.Logistic(height=4, steepness=2, midpoint=2)).box
    Box(low=1.0, high=4.0)
    """

    mdp: MDP
    valuation: Valuation
    _: KW_ONLY
    noise: CosineNoise | None = None
    epsilon: float = 0.05
    distort: str = "future"

    def __post_init__(self) -> None:
        checks.instance("mdp", self.mdp, MDP)
        object.__setattr__(self, "valuation", as_valuation(self.valuation))
        half_width_of(self.noise)
        object.__setattr__(self, "epsilon", checks.real("epsilon", self.epsilon, 0, 1))
        checks.choice("distort", self.distort, ("future", "total"))
        invariance.check_valuation(self)

    @property
    def half_width(self) -> float:
        """c, the half-width of the noise; 0 without noise."""
        return half_width_of(self.noise)

    @cached_property
    def box(self) -> invariance.Box:
        """An interval that Q never leaves once every entry is inside.

        It is Lemma 2.1's box where the lemma's hypotheses hold, and else the general invariant
        box. A side with no invariant bound is infinite.
        """
        return invariance.box(self)

    @cached_property
    def outer_box(self) -> invariance.Box:
        """`box`, widened until it holds every equilibrium. A side with no bound is infinite."""
        from ptql.meanfield._confinement import enclosing

        return enclosing(self, self.box)

    def check(self) -> invariance.Report:
        """Return each hypothesis of the theory, whether it holds, and the numbers that decide it.

        The learner runs whether or not they hold.
        """
        return invariance.report(self)
