"""What `Agent` and `Population` share: settings, errors, saving, and calls from compiled code."""

from __future__ import annotations

import math
import os
from functools import cache
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from ptql import schedules
from ptql._kernels.learning import agent_batch
from ptql._learning import storage
from ptql._learning.job import FORMS, MOST_STEPS
from ptql._learning.starts import LARGEST, given_start
from ptql._mdp import outcome_table
from ptql._model import invariance
from ptql._model.noise import CosineNoise, half_width_of
from ptql._util import checks, files, seeds
from ptql._util.errors import DivergenceError
from ptql._util.types import Booleans, Floats, Integers, Seed
from ptql.valuations import Compiled, Identity, Valuation, as_valuation

_RULES = ("prospect", "sarsa", "q_learning", "utility_q_learning")


def get_include() -> str:
    """Return the folder that holds ``ptql.h``, for a C, C++ or Cython compiler's include path."""
    return os.path.join(os.path.dirname(os.path.dirname(__file__)), "include")


class Functions(NamedTuple):
    """ctypes functions for compiled callers, such as Numba. See docs/embedding.md.

    Attributes
    ----------
    address : int or ndarray
        Of the agent, or of each one. It is valid for as long as the Python object lives.
    act : callable
        ``act(address, state, mask)`` returns an action, or a negative error code.
    observe : callable
        ``observe(address, state, action, reward, next_state, terminated, truncated, next_mask)``
        returns 0, or a negative error code. A mask is 0, or the address of one byte an action.
    """

    address: Any
    act: Any
    observe: Any

    @classmethod
    def at(cls, address: Any) -> Functions:
        return cls(address, *_functions())


@cache
def _functions() -> tuple[Any, Any]:
    from ctypes import CFUNCTYPE, c_bool, c_double, c_int, c_int64, c_size_t

    act, observe = agent_batch.function_addresses()
    transition = c_int64, c_int64, c_double, c_int64, c_bool, c_bool
    return (
        CFUNCTYPE(c_int, c_size_t, c_int64, c_size_t)(act),
        CFUNCTYPE(c_int, c_size_t, *transition, c_size_t)(observe),
    )


class Embedded(agent_batch.Core):
    """The Python side of one agent or many."""

    _settings: dict[str, Any]

    def _set_up(
        self,
        size: int | None,
        states: int,
        actions: int,
        valuation: Any,
        discount: Any,
        noise: Any,
        epsilon: Any,
        distort: str,
        rule: str,
        level: float,
        q0: ArrayLike,
        available: ArrayLike | None,
        step_size: object,
        seed: Seed,
    ) -> None:
        """`size` is None for a single agent, whose settings cannot be sequences."""
        count = size or 1
        states = checks.integer("states", states, 1, outcome_table.MOST_ENTRIES)
        actions = checks.integer("actions", actions, 1, outcome_table.MOST_ACTIONS)
        checks.fits(
            count * (16 * states * (2 * actions + 2) + 256),
            f"{count:,} tables of {states:,} states and {actions:,} actions",
        )
        curves = _valuations(valuation, size)
        form = _form(rule, distort, curves)
        if rule != "utility_q_learning" and level != 0:
            raise ValueError(f"level belongs to rule='utility_q_learning', not to {rule!r}")
        if size is None or noise is None or isinstance(noise, CosineNoise):
            noise = half_width_of(noise)
        elif np.ndim(noise) == 1 and np.asarray(noise).dtype == object:
            noise = [half_width_of(each) for each in noise]
        allowed = _available(available, states, actions)
        start = given_start(q0, count, allowed)
        assert start.tables is not None
        tables = np.empty((len(start.tables), states, actions))
        start.fill(tables, allowed, 0, 0)
        self._settings = settings = {
            "valuations": curves,
            "schedule": schedules.as_schedule(step_size),
            "form": form,
            "level": checks.real("level", level),
            "discount": _by_agent("discount", discount, size, 1),
            "epsilon": _by_agent("epsilon", epsilon, size, 1),
            "half_width": _by_agent("noise", noise, size, 1e100),
            "seed": seeds.resolve(seed),
        }
        self._start(count, settings, tables)

    def _start(self, count: int, settings: dict[str, Any], q: Floats) -> None:
        curves = [curve._native for curve in settings["valuations"]]
        discount, epsilon, half_width = (
            checks.shaped(name, checks.floats(name, settings[name]), (count,), "(agents,)")
            for name in ("discount", "epsilon", "half_width")
        )
        self._build(
            curves * count if len(curves) == 1 else curves[:count],
            settings["schedule"]._native,
            FORMS[settings["form"]],
            settings["level"],
            discount,
            epsilon,
            half_width,
            q,
            *seeds.halves(settings["seed"]),
        )

    @property
    def seed(self) -> int:
        """The seed that gives the same choices again."""
        return int(self._settings["seed"])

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
        states = f"from 0 to {self.states - 1:,}"
        message = {
            -2: f"state must be {states}, got {state}",
            -3: f"action must be from 0 to {self.actions - 1:,} and available in state {state}, "
            f"got {action}",
            -4: f"reward must be finite, got {reward}",
            -5: f"next_state must be {states}, got {next_state}",
            -6: "the mask allows no available action in state "
            f"{state if next_state is None else next_state}",
            -7: f"the mask forbids the action that the last update chose for state {state}; "
            "give that mask to observe() too, as next_mask",
            -8: f"Q diverged at state {state}, action {action}: the new value passes "
            f"±{LARGEST:g} or is not a number",
            -9: f"the valuation's table is too short for the update of state {state}, action "
            f"{action}; tabulate a wider interval",
        }[code]
        kind = DivergenceError if code == -8 else ValueError
        raise kind(message if agent is None else f"agent {agent}: {message}")

    def _latest_masks(self) -> Booleans | None:
        raise NotImplementedError

    def _adopt_masks(self, masks: Booleans | None) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        q, visits, marks = self._export()
        masks = self._latest_masks()
        return {
            "settings": self._settings,
            "q": q,
            "visits": visits,
            "marks": marks,
            "masks": masks,
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        q, masks = checks.floats("q", saved["q"]), saved["masks"]
        count, states, actions = q.shape
        visits = checks.indices("visits", saved["visits"], MOST_STEPS)
        marks = checks.shaped("marks", checks.aligned(saved["marks"]), (count, 4), "(agents, 4)")
        checks.shaped("visits", visits, q.shape, "that of q")
        checks.indices("steps", marks[:, :2], 2**62)
        checks.indices("the next state", marks[:, 2] + 1, states + 1)
        checks.indices("the next action", marks[marks[:, 2] >= 0, 3], actions)
        if not q.size or len(saved["settings"]["valuations"]) not in (1, count):
            raise ValueError("the tables do not fit the valuations")
        self._settings = saved["settings"]
        self._start(count, self._settings, q)
        self._restore(q, visits, marks)
        self._adopt_masks(
            masks if masks is None else checks.shaped("masks", masks != 0, q.shape, "that of q")
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _unbuilt, (type(self),), self.__getstate__()

    def _save(self, path: files.FilePath, kind: str) -> None:
        storage.write(path, kind, self.__getstate__())

    @classmethod
    def _load(cls, path: files.FilePath, kind: str) -> Self:
        with storage.reading(path, kind) as saved:
            loaded = cls.__new__(cls)
            loaded.__setstate__(saved)
            return loaded


def _unbuilt(kind: type[Embedded]) -> Embedded:
    return kind.__new__(kind)


def _valuations(valuation: Any, size: int | None) -> list[Valuation]:
    """Return one valuation for all agents, or one for each."""
    if size is not None and (type(valuation) in (list, tuple) or isinstance(valuation, np.ndarray)):
        if len(valuation) != size:
            raise ValueError(f"there are {size:,} agents, but {len(valuation):,} valuations")
        curves = [as_valuation(each) for each in valuation]
    else:
        curves = [Identity() if valuation is None else as_valuation(valuation)]
    for curve in {id(curve): curve for curve in curves if isinstance(curve, Compiled)}.values():
        invariance.probe(curve, 0, 1)
    return curves


def _form(rule: str, distort: str, curves: list[Valuation]) -> str:
    checks.choice("distort", distort, ("future", "total"))
    classical = checks.choice("rule", rule, _RULES) in ("sarsa", "q_learning")
    if classical and any(curve != Identity() for curve in curves):
        raise ValueError(
            f"rule={rule!r} takes no valuation; use 'prospect' or 'utility_q_learning'"
        )
    return "utility" if rule.endswith("q_learning") else distort


def _by_agent(name: str, value: Any, size: int | None, most: float) -> Floats:
    if size is None or np.ndim(value) == 0:
        return np.full(size or 1, checks.real(name, value, 0, most))
    values = checks.shaped(name, checks.floats(name, value), (size,), "(agents,)")
    checks.every(name, values, (values >= 0) & (values <= most), f"in [0, {most:g}]")
    return values.copy()


def _available(available: ArrayLike | None, states: int, actions: int) -> Booleans:
    if available is None:
        return np.ones((states, actions), bool)
    allowed = checks.booleans("available", available)
    checks.shaped("available", allowed, (states, actions), "(states, actions)")
    if not allowed.any(axis=1).all():
        raise ValueError(f"state {allowed.any(axis=1).argmin()} has no available action")
    return allowed
