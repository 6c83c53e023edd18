"""A model of the user's own, as a vectorised Python function or a compiled one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import LowLevelCallable

from ptql._kernels.fitting.likelihood import LANES, TERMINATED
from ptql._util import checks
from ptql._util.types import Booleans, Floats, Integers
from ptql.fitting import _free
from ptql.fitting._choices import Choices, spans
from ptql.fitting._models import ChoiceModel, in_lanes

_SIGNATURE = "void (double *, double *, int, int, double *)"
_BATCH_ENTRIES = 2**22  # logits in one call of a Python function
_DIFFERENCE = 1e-8  # of a parameter's range


class Batch(NamedTuple):
    """Blocks side by side: arrays of shape (decisions, blocks), in which short ones are padded."""

    state: Integers
    action: Integers
    reward: Floats
    terminated: Booleans
    states: int
    actions: int


class Custom(ChoiceModel):
    """A model that gives the logits of the actions before each decision of a block.

    ptql takes their softmax over the actions on offer, and leaves out the forced choices.
    States and actions are indices. A reward that was not shown is NaN.

    Parameters
    ----------
    function : Python function, Numba function or scipy.LowLevelCallable
        In Python, ``function(batch, **parameters)`` yields an array of shape (blocks, actions) for
        each decision. `batch` has the arrays `state`, `action`, `reward` and `terminated`, of shape
        (decisions, blocks), and the counts `states` and `actions`. A parameter has one entry for
        each block.

        Under ``numba.njit``, ``function(parameters, state, action, reward, logits)`` fills
        `logits`, of shape (decisions, actions), for one block.

        In C it is ``void (double *parameters, double *block, int decisions, int actions, double
        *logits)``, where a row of `block` is a state, an action, a reward and 1 if terminated.
    parameters : dict of Free, by name
        A compiled function gets their values in this order.
    name : str, optional
    """

    def __init__(
        self, function: Any, parameters: Mapping[str, _free.Free], *, name: str | None = None
    ) -> None:
        if isinstance(function, LowLevelCallable):
            checks.choice("the signature of function", function.signature, [_SIGNATURE])
        elif not callable(function):
            raise TypeError(f"function must be callable or a LowLevelCallable, got {function!r}")
        if not isinstance(parameters, Mapping) or not parameters:
            raise TypeError(f"parameters must be a dict of Free by name, got {parameters!r}")
        free = {key: checks.instance(key, each, _free.Free) for key, each in parameters.items()}
        self.ranges = _free.ranges(_free.Free(x.low, x.high, key) for key, x in free.items())
        self.function, self.name = function, name or str(getattr(function, "__name__", "custom"))

    @cached_property
    def _compiled(self) -> LowLevelCallable | None:
        function: Any = self.function
        if isinstance(function, LowLevelCallable):
            return function
        if not hasattr(function, "py_func"):
            return None
        numba: Any = __import__("numba")
        size, pointer = len(self.ranges), numba.types.CPointer(numba.float64)

        def call(parameters: Any, rows: Any, decisions: Any, actions: Any, out: Any) -> None:
            block, logits = (
                numba.carray(rows, (decisions, 4)),
                numba.carray(out, (decisions, actions)),
            )
            state, action = block[:, 0].astype(np.int64), block[:, 1].astype(np.int64)
            try:
                function(numba.carray(parameters, size), state, action, block[:, 2], logits)
            except Exception:  # which could not leave a C function
                logits[:] = np.nan

        signature = numba.void(pointer, pointer, numba.intc, numba.intc, pointer)
        self._wrapper = numba.cfunc(signature)(call)
        return LowLevelCallable(self._wrapper.ctypes)

    def _bind(self, choices: Choices) -> _Calls:
        return _Calls(self, choices)

    def _check(self, choices: Choices) -> None:
        """Refuse a function whose logits depend on the decision that they are to predict."""
        own = choices._take(np.zeros(1, np.int64))
        point, subject = (
            in_lanes((np.array([0.6, 0.4]) @ self._bounds)[None]),
            np.zeros(1, np.int64),
        )
        cut, other = int(own._first_decision[1]) // 2, own._decisions.copy()
        other["action"][cut] = np.roll(offered := np.flatnonzero(own.available[cut]), 1)[
            offered == other["action"][cut]
        ][0]
        other["reward"][cut] += 1
        before, after = (
            self._bind(each).trace(subject, point)["chances"][: cut + 1]
            for each in (own, own._with(_decisions=other))
        )
        if not np.array_equal(before, after, equal_nan=True):
            raise ValueError(
                f"the logits of {self.name} for a decision depend on its own action or reward, or "
                "are random; give them before learning from it"
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("function", "ranges", "name")}


class _Calls:
    def __init__(self, model: Custom, choices: Choices) -> None:
        self._model, self._choices, self._records = model, choices, choices._records
        self._compiled = model._compiled

    def values(self, subjects: Integers, points: Floats, chances: Floats | None = None) -> Floats:
        choices, out = self._choices, np.empty((len(subjects), LANES))
        if self._compiled is not None:
            self._records.call(self._compiled, subjects, points, out, chances)
            return out
        blocks, first = spans(choices._first_block, subjects)
        points, scores = np.repeat(points, np.diff(first), axis=0), np.empty((len(blocks), LANES))
        longest = np.diff(choices._first_decision).max()
        step = max(1, _BATCH_ENTRIES // (longest * LANES * len(choices.actions)))
        for part in (slice(i, i + step) for i in range(0, len(blocks), step)):
            logits = self._logits(blocks[part], points[part])
            self._records.score(blocks[part], logits, scores[part], chances)
        return np.add.reduceat(scores, first[:-1], out=out)

    def _logits(self, blocks: Integers, points: Floats) -> Floats:
        choices, model = self._choices, self._model
        first, end = choices._first_decision[blocks], choices._first_decision[blocks + 1]
        rows = choices._decisions[
            np.minimum(first + np.arange((end - first).max())[:, None], end - 1)
        ]

        def spread(column: NDArray[Any], kind: type) -> NDArray[Any]:
            return np.repeat(column.astype(kind), LANES, axis=1)

        batch = Batch(
            spread(rows["state"], np.int64),
            spread(rows["action"], np.int64),
            spread(rows["reward"], float),
            spread(rows["flags"] & TERMINATED, bool),
            len(choices.states),
            len(choices.actions),
        )
        function: Callable[..., Any] = model.function
        parameters = {name: points[:, k].flatten() for k, name in enumerate(model.ranges)}
        logits, count = np.empty((*batch.action.shape, batch.actions)), 0
        with np.errstate(over="ignore", invalid="ignore"):  # the search tries extreme points
            for count, row in enumerate(function(batch, **parameters), 1):
                if count > len(logits) or np.shape(row) != logits.shape[1:]:
                    break
                logits[count - 1] = row
            else:
                if count == len(logits):
                    return logits.reshape(len(rows), len(blocks), LANES, -1)
        raise ValueError(
            f"{model.name} must yield {len(logits)} arrays of shape (blocks, actions) = "
            f"{logits.shape[1:]}; it stopped or went wrong at number {count}"
        )

    def gradients(self, subjects: Integers, points: Floats) -> tuple[Floats, Floats]:
        """By differences toward the middle of each range, all in one batch."""
        (low, high), size = self._model._bounds[:, :, None], points.shape[1]
        steps = np.where(points < (low + high) / 2, _DIFFERENCE, -_DIFFERENCE) * (high - low)
        probes = points + np.eye(size + 1, size, -1)[:, None, :, None] * steps
        values = self.values(np.tile(subjects, size + 1), probes.reshape(-1, size, LANES))
        values = values.reshape(size + 1, -1, LANES)
        with np.errstate(invalid="ignore"):
            return values[0], np.ascontiguousarray((values[1:] - values[0]).swapaxes(0, 1) / steps)

    def trace(self, subjects: Integers, points: Floats) -> dict[str, Floats]:
        chances = np.zeros((len(self._choices), len(self._choices.actions)))
        self.values(subjects, points, chances)
        return {"chances": chances}
