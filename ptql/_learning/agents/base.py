"""What `Agent` and `Population` share: their settings, errors and saved form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from ptql import schedules
from ptql._kernels.learning import agent_batch
from ptql._learning.agents import per_agent
from ptql._learning.runs.job import MOST_STEPS
from ptql._learning.starts import LARGEST, given_start
from ptql._mdp import labels, outcome_table
from ptql._model import invariance
from ptql._model.learner import UNCHANGED, Learner, as_learner
from ptql._model.parts import CHANCE, Number
from ptql._util import checks, seeds
from ptql._util.errors import DivergenceError
from ptql._util.results import Result, Tidy
from ptql._util.types import Booleans, Floats, Integers, Seed

_FIXED = {"q", "q0", "available"}
_OF_THE_LEARNER = {"valuation", "rule", "distort", "choice", "noise", "level", "epsilon"}


class Embedded(agent_batch.Core, Result):
    """The Python side of one agent or many."""

    _shown = "policy"
    _many: ClassVar[bool]  # whether a setting may differ by agent

    def _set_up(
        self,
        size: int,
        states: int,
        actions: int,
        valuation: Any,
        *,
        discount: Any,
        q0: ArrayLike,
        available: ArrayLike | None,
        step_size: Any,
        seed: Seed,
        **keywords: Any,
    ) -> None:
        states = checks.integer("states", states, 1, outcome_table.MOST_ENTRIES)
        actions = checks.integer("actions", actions, 1, outcome_table.MOST_ACTIONS)
        checks.fits(
            size * (16 * states * (2 * actions + 2) + 768),
            f"{size:,} tables of {states:,} states and {actions:,} actions",
        )
        if self._many and per_agent.is_sequence(valuation):
            valuation = per_agent.learner_or_valuation(valuation, size)
        if self._many and per_agent.is_sequence(keywords["noise"]):
            keywords["noise"] = per_agent.noise(keywords["noise"])
        given = UNCHANGED if valuation is None else valuation
        learner = as_learner(given, keywords.pop("learner"), **keywords)
        allowed = _available(available, states, actions)
        tables = given_start(q0, size, allowed).full_tables(allowed)
        self._start(size, tables, learner, discount, step_size, seeds.resolve(seed))

    def _start(
        self, size: int, q: Floats, learner: Learner, discount: Any, step_size: Any, seed: int
    ) -> None:
        self._build(size, q, seeds.halves(seed))
        self._seed = seed
        self._become(learner, discount)
        self.step_size = step_size

    def _become(self, learner: Learner, discount: Any) -> None:
        discount = CHANCE.check("discount", discount)
        self._check_counts(learner.parameters | {"discount": discount})
        curves = getattr(learner.valuation, "each", [learner.valuation])
        if isinstance(learner.valuation, per_agent.Valuations):
            self._check_counts({"valuation": np.empty(len(curves))})
        for curve in {id(curve): curve for curve in curves if not curve._slopes_known}.values():
            invariance.probe(curve, 0, 1)
        self._set_learners(learner._for_kernel(discount))
        self._learner, self._discount = learner, discount

    def _check_counts(self, numbers: dict[str, Number]) -> None:
        for name, value in numbers.items():
            if isinstance(value, float | int):
                continue
            if not (self._many and isinstance(value, np.ndarray)):
                raise TypeError(f"{name} must be a number, got {value!r}")
            checks.shaped(name, value, (self.size,), "(agents,)")

    @property
    def learner(self) -> Learner:
        """Assign another, and the agents go on with the same Q, visits and random streams."""
        return self._learner

    @learner.setter
    def learner(self, learner: Any) -> None:
        if self._many and per_agent.is_sequence(learner):
            learner = per_agent.learner_or_valuation(learner, self.size)
        self._become(checks.instance("learner", learner, Learner), self._discount)

    @property
    def discount(self) -> Number:
        """The discount, which can be assigned too."""
        return self._discount

    @discount.setter
    def discount(self, discount: Number) -> None:
        self._become(self._learner, discount)

    @property
    def step_size(self) -> Any:
        """The schedule, which can be assigned too. Its counts go on."""
        return self._step_size

    @step_size.setter
    def step_size(self, given: Any) -> None:
        each: Sequence[schedules.Schedule]
        if self._many and per_agent.is_sequence(given) and np.asarray(given).dtype == object:
            kept: Any = [schedules.as_schedule(item) for item in given]
            self._check_counts({"step_size": np.empty(len(each := kept))})
        else:
            kept = schedules.as_schedule(given)
            self._check_counts(kept.parameters)
            each = [kept]
        factors = None
        if any(isinstance(value, np.ndarray) for value in each[0].parameters.values()):
            if isinstance(kept, schedules.Constant):
                each, factors = [schedules.Constant(1)], np.asarray(kept.rate)
            elif len(each) == 1:
                each = [each[0]._of_agent(agent) for agent in range(self.size)]
        natives: dict[object, Any] = {}  # equal schedules share their tables
        self._set_schedules([natives.setdefault(x, x)._native for x in each], factors)
        self._step_size = tuple(kept) if isinstance(kept, list) else kept

    @property
    def seed(self) -> int:
        """The seed that gives the same choices again."""
        return self._seed

    def __setattr__(self, name: str, value: object) -> None:
        if name[0] != "_" and "_learner" in vars(self) and not hasattr(type(self), name):
            if name in _OF_THE_LEARNER or name in self._learner.parameters:
                raise AttributeError(
                    f"{name} belongs to the learner: assign .learner = "
                    f".learner.replace({name}=...) to change it"
                )
            if name in _FIXED:
                raise AttributeError(f"{name} is fixed when the {type(self).__name__} is made")
        super().__setattr__(name, value)

    def _greedy(self, masks: Booleans | None) -> Integers:
        q = self._export()[0]
        return np.asarray((q if masks is None else np.where(masks, q, -math.inf)).argmax(axis=-1))

    def _refuse(
        self,
        code: int,
        agent: int | None,
        state: object,
        action: object = None,
        reward: object = None,
        next_state: object = None,
    ) -> NoReturn:
        """Raise the error that a code of ptql.h stands for."""
        states, fault = f"from 0 to {self.states - 1:,}", agent_batch.ERRORS[code]
        message = {
            "state": f"state must be {states}, got {state}",
            "action": f"action must be from 0 to {self.actions - 1:,} and available in state "
            f"{state}, got {action}",
            "reward": f"reward must be finite, got {reward}",
            "next state": f"next_state must be {states}, got {next_state}",
            "empty mask": "the mask allows no available action in state "
            f"{state if next_state is None else next_state}",
            "late mask": "the mask forbids the action that the last update chose for state "
            f"{state}; give that mask to observe() too, as next_mask",
            "diverged": f"Q diverged at state {state}, action {action}: the new value passes "
            f"±{LARGEST:g} or is not a number. Losses or gains feed themselves where the "
            "valuation's slope times the discount is above 1",
            "beyond table": f"the valuation's table is too short for the update of state {state}, "
            f"action {action}; tabulate a wider interval",
        }[fault]
        kind = DivergenceError if fault == "diverged" else ValueError
        raise kind(message if agent is None else f"agent {agent}: {message}")

    def _tidy(self: Any) -> Tidy:
        return Result._by_pair(self, self.q, self.policy, "agent", visits=self.visits)

    def _tidy_policy(self: Any) -> Tidy:
        return Result._by_state(self, self.q, self.policy, "agent")

    def _check_loaded(self) -> None:
        """`_adopt` has checked everything."""

    def _latest_masks(self) -> Booleans | None:
        raise NotImplementedError

    def _adopt_masks(self, masks: Booleans | None) -> None:
        raise NotImplementedError

    def _fields(self) -> dict[str, Any]:
        settings = {
            name: getattr(self, name) for name in ("learner", "discount", "step_size", "seed")
        }
        tables = dict(zip(("q", "visits", "last"), self._export(), strict=True))
        return settings | tables | {"counters": self._counters(), "masks": self._latest_masks()}

    @classmethod
    def _from_fields(cls, saved: dict[str, Any]) -> Self:
        agents = cls.__new__(cls)
        agents._adopt(saved)
        return agents

    def _adopt(self, saved: dict[str, Any]) -> None:
        """Take over what `_fields` gave, trusting nothing."""
        q, counters, masks = checks.floats("q", saved["q"]), saved["counters"], saved["masks"]
        size, states, actions = q.shape
        if not q.size or not (self._many or size == 1):
            raise ValueError(f"q cannot have shape {q.shape}")
        visits = checks.indices("visits", saved["visits"], MOST_STEPS)
        checks.shaped("visits", visits, q.shape, "that of q")
        last = checks.indices("last", saved["last"] + 1, actions + 1) - 1
        checks.shaped("last", last, (size, states), "(agents, states)")
        checks.shaped("counters", counters, (size, 4), "(agents, 4)")
        checks.indices("steps", counters[:, :2], 2**62)
        checks.indices("the next state", counters[:, 2] + 1, states + 1)
        checks.indices("the next action", counters[counters[:, 2] >= 0, 3], actions)
        learner = checks.instance("learner", saved["learner"], Learner)
        self._start(size, q, learner, saved["discount"], saved["step_size"], saved["seed"])
        self._restore(q, visits, last.astype(np.int32), counters)
        self._adopt_masks(
            masks if masks is None else checks.shaped("masks", masks != 0, q.shape, "that of q")
        )

    def __reduce__(self) -> tuple[Any, ...]:
        ours = ("_learner", "_discount", "_step_size", "_seed", "_masks")
        users = {name: value for name, value in vars(self).items() if name not in ours}
        return *Result.__reduce__(self), users or None


def _available(available: ArrayLike | None, states: int, actions: int) -> Booleans:
    if available is None:
        return np.ones((states, actions), bool)
    available = labels.align("available", available, range(states), range(actions))
    allowed = checks.booleans("available", available)
    checks.shaped("available", allowed, (states, actions), "(states, actions)")
    if not allowed.any(axis=1).all():
        raise ValueError(f"state {allowed.any(axis=1).argmin()} has no available action")
    return allowed
