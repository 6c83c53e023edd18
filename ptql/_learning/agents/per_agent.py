"""Turn a sequence with a part for each agent into one part that holds arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, TypeVar

import numpy as np

from ptql._kernels.model.curves import Curve
from ptql._model.learner import Learner
from ptql._model.noise import as_noise
from ptql._model.parts import Part
from ptql.valuations import Valuation, as_valuation

_Kind = TypeVar("_Kind", bound=Part)


@dataclass(frozen=True, eq=False, repr=False)
class Valuations(Valuation):
    """A valuation for each agent, where they differ in more than their numbers."""

    each: tuple[Valuation, ...]

    _kind = "by agent"

    def __post_init__(self) -> None:
        object.__setattr__(self, "each", tuple(map(as_valuation, self.each)))

    def _for_kernel(self) -> list[Curve]:
        return [valuation._native for valuation in self.each]

    def _of_agent(self, index: int) -> Any:
        return self.each[index]

    def _numbers(self, user: str) -> NoReturn:
        raise TypeError(f"{user} needs one valuation; only a Population takes one for each agent")

    def __repr__(self) -> str:
        return f"<{len(self.each):,} valuations>"


def is_sequence(value: object) -> bool:
    """Whether an argument lists something for each agent. A LowLevelCallable is a tuple too."""
    return type(value) in (list, tuple) or getattr(value, "ndim", 0) > 0


def learner_or_valuation(given: Sequence[Any], size: int) -> Learner | Valuation:
    """Return one learner for a sequence of them, or one valuation."""
    items = list(given)
    learners = [item for item in items if isinstance(item, Learner)]
    if len(items) != size:
        what = "learners" if learners else "valuations"
        raise ValueError(f"there are {size:,} agents, but {len(items):,} {what}")
    if not learners:
        return _valuation([as_valuation(item) for item in items])
    if len(learners) < size or len({(each.rule, each.distort) for each in learners}) > 1:
        raise ValueError("the agents of a population need Learners with one rule and one distort")
    return replace(
        learners[0],
        valuation=_valuation([each.valuation for each in learners]),
        choice=_stacked("choice rule", [each.choice for each in learners]),
        noise=noise([each.noise for each in learners]),
        level=_column([each.level for each in learners]),
    )


def noise(given: Any) -> Any:
    """Return one law for a sequence of laws, half-widths or None."""
    if np.asarray(given).dtype != object:
        return as_noise(given)
    laws = [as_noise(each) for each in given]
    if (first := next((law for law in laws if law is not None), None)) is None:
        return None
    silent = replace(first, **dict.fromkeys(first.parameters, 0))
    return _stacked("noise law", [law or silent for law in laws])


def _valuation(each: list[Valuation]) -> Valuation:
    if each[0]._ranges and len(set(map(type, each))) == 1:
        return _stacked("valuation", each)
    return each[0] if each.count(each[0]) == len(each) else Valuations(tuple(each))


def _stacked(what: str, parts: list[_Kind]) -> _Kind:
    if len(kinds := {part._kind: type(part).__name__ for part in parts}) > 1:
        raise ValueError(
            f"the agents of a population share one {what}, got {' and '.join(kinds.values())}"
        )
    columns = {name: _column([getattr(part, name) for part in parts]) for name in parts[0]._ranges}
    return replace(parts[0], **columns)


def _column(numbers: list[Any]) -> Any:
    if set(map(type, numbers)) != {float}:
        raise TypeError("in a sequence, each agent's own parameters must be single numbers")
    return numbers[0] if numbers.count(numbers[0]) == len(numbers) else numbers
