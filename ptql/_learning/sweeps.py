"""The `sweep` argument: the model and the settings at each of its points."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from ptql._model.model import Model
from ptql._util import checks, frames

Points: TypeAlias = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]] | Any
Coordinates: TypeAlias = dict[str, Sequence[Any]]

SETTINGS = "step_size", "restart", "q0"
MOST_POINTS = 10**6
_POINT_BYTES = 4000  # for its model, its job and its result, beside its tables


def coordinates_of(sweep: Points, model: Model) -> Coordinates:
    """Return each name's value at each point: of a grid, last name fastest, or of a list."""
    if isinstance(sweep, Mapping):
        names, axes = list(sweep), [_axis(name, values) for name, values in sweep.items()]
        if (count := math.prod(map(len, axes))) > MOST_POINTS:
            raise checks.TooLargeError(f"sweep has {count:,} points; the limit is {MOST_POINTS:,}")
        rows = list(product(*axes))
    else:
        points = sweep.to_dict("records") if frames.is_pandas(sweep) and sweep.ndim == 2 else sweep  # type: ignore[union-attr]
        if not (isinstance(points, Sequence) and all(isinstance(x, Mapping) for x in points)):
            raise TypeError(
                "sweep must map names to their values, or be a DataFrame or a list with a dict "
                f"for each point; got {type(sweep).__name__}"
            )
        names = list(points[0]) if points else []
        for index, point in enumerate(points):
            if set(point) != set(names):
                raise ValueError(f"sweep[{index}] must give {names}, as the first point does")
        rows = [tuple(_plain(point[name]) for name in names) for point in points]
    if not names:
        raise ValueError("sweep is empty")
    parts = [field.name for field in fields(model.learner)]
    # A part that is varied may bring other parameters; `Learner.replace` then judges them.
    if not set(names) & set(parts):
        known = dict.fromkeys([*model.learner.parameters, "discount", *SETTINGS, *parts])
        for name in names:
            checks.choice("a name in sweep", name, list(known))
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def _axis(name: str, values: Any) -> list[Any]:
    if isinstance(values, (str, Mapping)) or not np.iterable(values):
        raise TypeError(f"sweep[{name!r}] must list values, got {values!r}")
    if not (listed := [_plain(value) for value in values]):
        raise ValueError(f"sweep[{name!r}] is empty")
    return listed


def _plain(value: Any) -> Any:
    if isinstance(value, (np.ndarray, list, tuple, Mapping)) or frames.is_pandas(value):
        raise TypeError(f"each value in sweep must be a single one, got a {type(value).__name__}")
    return value.item() if isinstance(value, np.generic) else value


def at_each(model: Model, coordinates: Coordinates) -> list[tuple[Model, dict[str, Any]]]:
    """Return the model at each point, and its `SETTINGS`."""
    count = len(next(iter(coordinates.values())))
    each = _POINT_BYTES + 16 * model.mdp.available.size
    checks.fits(count * each, f"a sweep of {count:,} points", "use fewer")
    discounted = cache(lambda discount: model.mdp.replace(discount=discount))
    found = []
    for values in zip(*coordinates.values(), strict=True):
        changes = dict(point := list(zip(coordinates, values, strict=True)))
        settings = {name: changes.pop(name) for name in SETTINGS if name in changes}
        try:
            if "discount" in changes:
                changes["mdp"] = discounted(changes.pop("discount"))
            found.append((model.replace(**changes) if changes else model, settings))
        except (TypeError, ValueError) as error:
            where = ", ".join(f"{name}={value!r}" for name, value in point)
            raise type(error)(f"at {where}: {error}") from None
    return found


def differences(models: Sequence[Model]) -> Coordinates:
    """Return the position of each model, and the parameters in which they differ."""
    each = [model.learner.parameters | {"discount": model.mdp.discount} for model in models]
    names = dict.fromkeys(name for numbers in each for name in numbers)
    values = {name: tuple(numbers.get(name, math.nan) for numbers in each) for name in names}
    return {"model": range(len(models))} | {k: x for k, x in values.items() if len(set(x)) > 1}
