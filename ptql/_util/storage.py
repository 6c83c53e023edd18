"""Objects as a class's name and its fields, which is how they are both saved and pickled.

Neither form names a module, so code can move. `migrations` brings older fields up to date.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ptql._util import archive, checks, files, migrations

Arrays = dict[str, NDArray[Any]]
_Record = TypeVar("_Record", bound=type)

_CLASSES: dict[str, Any] = {}  # the only ones that a file can make us build
_NAMES: dict[type, str] = {}
_UNPREFIXED = ("valuations", "schedules")  # as format 1 named them


def record(kind: _Record) -> _Record:
    """Let a named tuple be part of a file, and pickle it as a `Stored` is."""
    _register(kind)
    kind.__reduce__ = lambda x: (_unpickle, (archive.VERSION, _NAMES[kind], x._asdict()))  # type: ignore[method-assign, assignment, misc]
    return kind


def _register(kind: type) -> None:
    """A class is stored under its public name."""
    package = kind.__module__.split(".")[1]
    bare = package.startswith("_") or package in _UNPREFIXED
    _NAMES[kind] = kind.__name__ if bare else f"{package}.{kind.__name__}"
    _CLASSES[_NAMES[kind]] = kind


class Stored:
    """A class that can be part of a file. It checks the fields that it is built from."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("ptql."):
            _register(cls)

    def _fields(self) -> dict[str, Any]:
        declared = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in declared if field.init}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (archive.VERSION, _NAMES.get(type(self), type(self)), self._fields())


class Saved(Stored):
    """A class that has a file of its own."""

    def save(self, path: files.FilePath) -> None:
        """Write it to a versioned .npz file, atomically. See `load`."""
        encoder = _Encoder()
        header = encoder.encode(_own_fields(self))
        archive.write(path, stored_name(type(self)), header, encoder.arrays)

    @classmethod
    def load(cls, path: files.FilePath) -> Self:
        """Read what `save` wrote. It is checked, and no code in it can run."""
        name = stored_name(cls)
        version, header, arrays = archive.read_versioned(path, name)
        try:
            loaded: Self = _build(version, cls, _Decoder(version, arrays).decode(header))
            loaded._check_loaded()
        except checks.TooLargeError:
            raise
        except _DAMAGE as error:
            raise ValueError(
                f"cannot load {path}: the saved {name} is damaged ({error})"
            ) from error
        return loaded

    def _check_loaded(self) -> None:
        """Raise if the fields that a file gave do not belong together."""


_DAMAGE = ValueError, TypeError, LookupError, AttributeError, RecursionError, ArithmeticError


def stored_name(kind: type) -> str:
    return next(_NAMES[base] for base in kind.__mro__ if base in _NAMES)


def _own_fields(value: Stored) -> dict[str, Any]:
    """Return the fields, without those that a user's subclass adds."""
    ours, fields = _CLASSES[stored_name(type(value))], value._fields()
    if type(value) is ours or not dataclasses.is_dataclass(ours):
        return fields
    added = {f.name for f in dataclasses.fields(value)} - ours.__dataclass_fields__.keys()  # type: ignore[arg-type]
    return {key: part for key, part in fields.items() if key not in added}


def _build(version: int, kind: str | type[Stored], fields: dict[str, Any]) -> Any:
    name = kind if isinstance(kind, str) else stored_name(kind)
    name, fields = migrations.upgraded(version, name, fields)
    if name == "dict":
        return fields
    made = _named(name) if isinstance(kind, str) else kind
    return made._from_fields(fields) if issubclass(made, Stored) else made(**fields)


def _named(name: str) -> Any:
    if name not in _CLASSES:  # most of the package loads on first use
        getattr(import_module("ptql"), name.partition(".")[0] if "." in name else "Run", None)
    return _CLASSES[name]


def load(path: files.FilePath) -> Any:
    """Open whatever a `save` method wrote: an MDP, an agent or a result. No code in it can run."""
    name = archive.kind_of(path)
    try:
        load_it = _named(name).load
    except (KeyError, AttributeError):
        raise ValueError(f"cannot load {path}: this ptql knows no {name!r}; upgrade it") from None
    return load_it(path)


def _unpickle(version: int, kind: str | type[Stored], fields: dict[str, Any]) -> Any:
    if version > archive.VERSION:
        raise ValueError(f"this pickle's format is version {version}; upgrade ptql to read it")
    arrays = {name: checks.aligned(x) for name, x in fields.items() if isinstance(x, np.ndarray)}
    return _build(version, kind, fields | arrays)


_unpickle.__module__ = "ptql"  # where every pickle looks for it


class _Encoder:
    """Turns values into JSON data and `arrays`. What occurs twice, such as an MDP, is kept once."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._seen: dict[int, tuple[int, object, dict[str, Any]]] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, list):
            return list(map(self.encode, value))
        if id(value) in self._seen:
            number, _, first = self._seen[id(value)]
            return {"class": "same", "as": first.setdefault("id", number)}
        data = self._compound(value)
        self._seen[id(value)] = len(self._seen), value, data  # the value keeps its id taken
        return data

    def _compound(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"class": "objects", "shape": value.shape, "items": self.encode([*value.flat])}
        if isinstance(value, np.ndarray):
            self.arrays[name := f"array_{len(self.arrays)}"] = value
            return {"class": "array", "name": name}
        if isinstance(value, Stored):
            name, fields = stored_name(type(value)), _own_fields(value)
        elif type(value) in _NAMES:
            name, fields = _NAMES[type(value)], value._asdict()
        elif isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            name, fields = "dict", dict(value)
        else:
            for name, (kind, items, _) in _CONTAINERS.items():
                if isinstance(value, kind):
                    return {"class": name, "items": self.encode(list(items(value)))}
            raise TypeError(f"{value!r} cannot be saved")
        return {"class": name, "fields": {key: self.encode(part) for key, part in fields.items()}}


# For each: its type, the items that stand for it, and the way back.
_CONTAINERS: dict[str, tuple[type, Any, Any]] = {
    "tuple": (tuple, iter, tuple),
    "range": (range, lambda x: (x.start, x.stop, x.step), lambda items: range(*items)),
    "mapping": (Mapping, lambda x: x.items(), dict),
    "path": (PurePath, lambda x: [x.as_posix()], lambda items: Path(*items)),
}


class _Decoder:
    def __init__(self, version: int, arrays: Arrays) -> None:
        self._version, self._arrays = version, arrays
        self._shared: dict[int, Any] = {}

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return list(map(self.decode, data))
        if not isinstance(data, dict):
            return data
        value = self._compound(data["class"], data)
        if "id" in data:
            self._shared[data["id"]] = value
        return value

    def _compound(self, name: str, data: dict[str, Any]) -> Any:
        if name == "same":
            return self._shared[data["as"]]
        if name == "array":
            array = self._arrays[data["name"]]
            return np.asarray(array, array.dtype.newbyteorder("="), order="C")
        if name == "objects":
            return np.fromiter(self.decode(data["items"]), object).reshape(data["shape"])
        if name in _CONTAINERS:
            return _CONTAINERS[name][2](self.decode(data["items"]))
        fields = {key: self.decode(part) for key, part in data["fields"].items()}
        # Format 1 keeps an MDP's header beside its fields.
        return _build(self._version, name, data.get("header", {}) | fields)
