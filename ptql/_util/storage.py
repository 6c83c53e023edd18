"""Objects as a class's name and its fields, which is how they are both saved and pickled.

Neither form names a module, so code can move. `migrations` brings older fields up to date.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ptql._util import archive, checks, files, migrations

Arrays = dict[str, NDArray[Any]]

_CLASSES: dict[str, type[Stored]] = {}  # the only ones that a file can make us build


class Stored:
    """A class that can be part of a file. It checks the fields that it is built from."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.partition(".")[0] == "ptql":
            _CLASSES[cls.__name__] = cls

    def _fields(self) -> dict[str, Any]:
        declared = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in declared if field.init}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)

    def __reduce__(self) -> tuple[Any, ...]:
        kind = type(self)
        name = kind.__name__ if _CLASSES.get(kind.__name__) is kind else kind
        return _unpickle, (archive.VERSION, name, self._fields())


class Saved(Stored):
    """A class that has a file of its own."""

    def save(self, path: files.FilePath) -> None:
        """Write it to a versioned .npz file, atomically. See `load`."""
        arrays: Arrays = {}
        header = _encode(self._fields(), arrays)
        archive.write(path, _our_class(type(self)).__name__, header, arrays)

    @classmethod
    def load(cls, path: files.FilePath) -> Self:
        """Read what `save` wrote. It is checked in full, and no code in it can run."""
        name = _our_class(cls).__name__
        version, header, arrays = archive.read_versioned(path, name)
        try:
            loaded: Self = _build(version, cls, _decode(version, header, arrays))
        except checks.TooLargeError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise ValueError(
                f"cannot load {path}: the saved {name} is damaged ({error})"
            ) from error
        return loaded


def _our_class(kind: type) -> type[Stored]:
    return next(base for base in kind.__mro__ if _CLASSES.get(base.__name__) is base)


def _build(version: int, kind: str | type[Stored], fields: dict[str, Any]) -> Any:
    name = kind if isinstance(kind, str) else _our_class(kind).__name__
    name, fields = migrations.upgraded(version, name, fields)
    if name == "dict":
        return fields
    return (_named(name) if isinstance(kind, str) else kind)._from_fields(fields)


def _named(name: str) -> type[Stored]:
    package = import_module("ptql")
    for public in package.__all__:  # most of the package loads on first use
        if name not in _CLASSES:
            with suppress(ImportError):
                getattr(package, public)
    return _CLASSES[name]


def load(path: files.FilePath) -> Any:
    """Open whatever a `save` method wrote: an MDP, an agent or a result. No code in it can run."""
    name = archive.kind_of(path)
    try:
        kind: Any = _named(name)
    except KeyError:
        raise ValueError(f"cannot load {path}: this ptql knows no {name!r}; upgrade it") from None
    return kind.load(path)


def _unpickle(version: int, kind: str | type[Stored], fields: dict[str, Any]) -> Any:
    if version > archive.VERSION:
        raise ValueError(f"this pickle's format is version {version}; upgrade ptql to read it")
    arrays = {name: checks.aligned(x) for name, x in fields.items() if isinstance(x, np.ndarray)}
    return _build(version, kind, fields | arrays)


_unpickle.__module__ = "ptql"  # where every pickle looks for it


def _encode(value: Any, arrays: Arrays) -> Any:
    """Return `value` as JSON data, moving its arrays into `arrays`."""
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, (list, tuple)):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        arrays[name := f"array_{len(arrays)}"] = value
        return {"class": "array", "name": name}
    name, fields = "dict", value
    if not isinstance(value, Mapping):
        if not isinstance(value, Stored):
            raise TypeError(f"{value!r} cannot be saved")
        name, fields = (ours := _our_class(type(value))).__name__, value._fields()
        if dataclasses.is_dataclass(ours):  # without the fields that a user's subclass adds
            added = {f.name for f in dataclasses.fields(value)} - ours.__dataclass_fields__.keys()  # type: ignore[arg-type]
            fields = {key: part for key, part in fields.items() if key not in added}
    return {"class": name, "fields": {key: _encode(part, arrays) for key, part in fields.items()}}


def _decode(version: int, data: Any, arrays: Arrays) -> Any:
    if isinstance(data, list):
        return [_decode(version, item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    if data["class"] == "array":
        array = arrays[data["name"]]
        return np.asarray(array, array.dtype.newbyteorder("="), order="C")
    fields = {name: _decode(version, part, arrays) for name, part in data["fields"].items()}
    # Format 1 keeps an MDP's header beside its fields.
    return _build(version, data["class"], data.get("header", {}) | fields)
