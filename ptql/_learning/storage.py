"""Settings and runs as the JSON header and plain arrays of a saved file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptql import schedules, valuations
from ptql._learning import state
from ptql._learning.job import ErrorRule, Job
from ptql._learning.recording import Record
from ptql._learning.state import RunState
from ptql._mdp.mdp import MDP
from ptql._model.choice import EpsilonGreedy
from ptql._model.learner import Learner
from ptql._model.model import Model
from ptql._model.noise import CosineNoise
from ptql._util import archive, checks, files

Arrays = dict[str, NDArray[Any]]

# The only classes that a file can make us build. Each checks its own arguments.
_CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        CosineNoise,
        EpsilonGreedy,
        ErrorRule,
        Learner,
        Job,
        Model,
        Record,
        schedules.Constant,
        schedules.Harmonic,
        schedules.Polynomial,
        valuations.Exponential,
        valuations.Identity,
        valuations.Logistic,
        valuations.Table,
        valuations.TverskyKahneman,
    )
}


def encode(value: Any, arrays: Arrays) -> Any:
    """Return `value` as JSON data, moving its arrays into `arrays`."""
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        arrays[name := f"array_{len(arrays)}"] = value
        return {"class": "array", "name": name}
    if isinstance(value, dict):
        return {"class": "dict", "fields": _encode_each(value, arrays)}
    if isinstance(value, MDP):
        header, own = value._pack()
        return {"class": "MDP", "header": header, "fields": _encode_each(own, arrays)}
    if isinstance(value, valuations.Compiled):
        value.__reduce__()  # raises, and says what to do instead
    name = next(kind.__name__ for kind in type(value).__mro__ if kind.__name__ in _CLASSES)
    parts = {field.name: getattr(value, field.name) for field in fields(_CLASSES[name])}
    return {"class": name, "fields": _encode_each(parts, arrays)}


def _encode_each(parts: Mapping[str, Any], arrays: Arrays) -> dict[str, Any]:
    return {name: encode(part, arrays) for name, part in parts.items()}


def decode(data: Any, arrays: Arrays) -> Any:
    """Undo `encode`."""
    if isinstance(data, list):
        return [decode(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    if data["class"] == "array":
        array = arrays[data["name"]]
        return np.asarray(array, array.dtype.newbyteorder("="), order="C")
    parts = {name: decode(part, arrays) for name, part in data["fields"].items()}
    if data["class"] == "MDP":
        return MDP._unpack(data["header"], parts)
    return parts if data["class"] == "dict" else _CLASSES[data["class"]](**parts)


def write(path: files.FilePath, kind: str, contents: dict[str, Any]) -> None:
    arrays: Arrays = {}
    archive.write(path, kind, encode(contents, arrays), arrays)


@contextmanager
def reading(path: files.FilePath, kind: str) -> Iterator[dict[str, Any]]:
    """Yield what `write` was given. What goes wrong in using it is reported as damage."""
    _, header, arrays = archive.read(path, kind)
    try:
        yield decode(header, arrays)
    except checks.TooLargeError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: the saved {kind} is damaged ({error})") from error


def write_runs(path: files.FilePath, kind: str, job: Job, runs: RunState, seconds: float) -> None:
    write(path, kind, {"job": job, "first": runs.first, "runs": runs.arrays, "seconds": seconds})


def read_runs(path: files.FilePath, kind: str) -> tuple[Job, RunState, float]:
    with reading(path, kind) as saved:
        job, runs = saved["job"], RunState(saved["first"], saved["runs"])
        state.check(job, runs)
        return job, runs, checks.real("seconds", saved["seconds"], 0)
