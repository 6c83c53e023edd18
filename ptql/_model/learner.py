"""Who learns: a valuation, an update rule, a choice rule and a noise law."""

from __future__ import annotations

import dataclasses
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from ptql._kernels.model.learners import Learners
from ptql._model.choice import ChoiceRule, EpsilonGreedy
from ptql._model.noise import CosineNoise, Noise, as_noise
from ptql._model.parts import AMOUNT, Number, Part, Range, refuse_overrides
from ptql._util import checks
from ptql.valuations import Identity, Valuation, as_valuation

RULES = ("prospect", "sarsa", "q_learning", "utility_q_learning")
_IDENTITY, _GREEDY, _SILENCE = Identity(), EpsilonGreedy(0.05), CosineNoise(0)


class _Unchanged:
    def __repr__(self) -> str:
        return "<the learner's>"


UNCHANGED: Any = _Unchanged()
"""The default of a keyword that amends a learner."""


@dataclass(frozen=True, eq=False)
class Learner(Part):
    """How an agent perceives, chooses and updates. It goes wherever a valuation goes.

    In a `Population`, any number in it may be an array with one entry for each agent.

    Parameters
    ----------
    valuation : Valuation or scipy.LowLevelCallable
        The curve u.
    rule : {"prospect", "sarsa", "q_learning", "utility_q_learning"}
        The last three are those of `ptql.td`; the last applies u to the TD error.
    distort : {"future", "total"}
        With x the perceived value of the next pair, the rule "prospect" moves Q toward
        ``reward + discount * u(x)`` or toward ``u(reward + discount * x)``.
    choice : EpsilonGreedy or Softmax
    noise : CosineNoise, UniformNoise or NormalNoise, optional
        Through which each value on offer is seen. A number is the half-width of cosine noise.
    level : float
        What utility Q-learning subtracts from the utility.

    Examples
    --------
    >>> import ptql
    >>> learner = Learner(ptql.TverskyKahneman(), distort="total", choice=ptql.Softmax(3))
    >>> learner.replace(loss_aversion=1.5).valuation.loss_aversion
    1.5
    """

    valuation: Valuation = _IDENTITY
    _: KW_ONLY
    rule: str = "prospect"
    distort: str = "future"
    choice: ChoiceRule = _GREEDY
    noise: Noise | None = None
    level: Number = 0.0

    _ranges: ClassVar[dict[str, Range]] = {"level": AMOUNT}

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "valuation", as_valuation(self.valuation))
        object.__setattr__(self, "noise", as_noise(self.noise))
        if not isinstance(self.choice, ChoiceRule) or not self.choice._ranges:
            raise TypeError(f"choice must be an EpsilonGreedy or a Softmax, got {self.choice!r}")
        refuse_overrides(self.choice)
        refuse_overrides(self)
        rule = checks.choice("rule", self.rule, RULES)
        if checks.choice("distort", self.distort, ("future", "total")) == "total" and (
            rule != "prospect"
        ):
            raise ValueError(f"distort belongs to rule='prospect', not to {rule!r}")
        if rule != "utility_q_learning" and np.any(self.level != 0):
            raise ValueError(f"level belongs to rule='utility_q_learning', not to {rule!r}")
        if rule in ("sarsa", "q_learning") and not isinstance(self.valuation, Identity):
            raise ValueError(
                f"rule={rule!r} takes no valuation; use 'prospect' or 'utility_q_learning'"
            )

    @property
    def on_policy(self) -> bool:
        """Whether the update uses the chosen action's value, as the mean field assumes."""
        return self.rule in ("prospect", "sarsa")

    @property
    def parameters(self) -> dict[str, Number]:
        """The numbers of all its parts, by name."""
        found = {name: x for part in self._parts.values() for name, x in part.parameters.items()}
        return found | ({"level": self.level} if self.rule == "utility_q_learning" else {})

    def replace(self, **changes: Any) -> Learner:
        """Return a learner with other fields, or other values of some of its `parameters`."""
        if not changes:
            return self
        own = {name: changes.pop(name) for name in _FIELDS & changes.keys()}
        learner = dataclasses.replace(self, **own) if own else self
        parts: Any = {
            role: dataclasses.replace(part, **{name: changes.pop(name) for name in names})
            for role, part in learner._parts.items()
            if (names := part._ranges.keys() & changes.keys())
        }
        if changes:
            raise TypeError(
                f"this learner has no {min(changes)}: it has the fields "
                f"{', '.join(sorted(_FIELDS))}, and the parameters {', '.join(learner.parameters)}"
            )
        return dataclasses.replace(learner, **parts) if parts else learner

    def of_agent(self, index: int) -> Learner:
        """Return the learner of one agent of a population."""
        parts: Any = {role: part._of_agent(index) for role, part in self._parts.items()}
        level = self.level[index] if isinstance(self.level, np.ndarray) else self.level
        return dataclasses.replace(self, level=level, **parts)

    def _numbers(self, user: str) -> list[float]:
        self.valuation._numbers(user)
        return super()._numbers(user)

    def _for_kernel(self, discount: Number = 0.0) -> Learners:
        return Learners(
            form=self.distort if self.on_policy else "utility",
            valuation=self.valuation._for_kernel(),
            choice=self.choice._for_kernel(),
            noise=(self.noise or _SILENCE)._for_kernel(),
            discount=discount,
            level=self.level,
        )

    @property
    def _parts(self) -> dict[str, Part]:
        parts: dict[str, Part] = {"valuation": self.valuation, "choice": self.choice}
        return parts if self.noise is None else parts | {"noise": self.noise}


_FIELDS = {field.name for field in dataclasses.fields(Learner)}
_DEFAULT = Learner()


def as_learner(given: object, base: Learner | None = None, **keywords: Any) -> Learner:
    """Return the learner that is `given`, or `base` with that valuation, amended by `keywords`."""
    if isinstance(given, Learner):
        base, given = given, UNCHANGED
    base = _DEFAULT if base is None else checks.instance("learner", base, Learner)
    keywords["valuation"] = given
    return base.replace(**{name: x for name, x in keywords.items() if x is not UNCHANGED})
