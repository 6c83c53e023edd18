"""The file that everything is saved in: an .npz of plain arrays and a JSON header, no pickle."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from ptql._util import checks, files

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

VERSION = 2
_HEADER = "ptql_header"  # UTF-8 JSON, as an array of bytes
_Contents = tuple[int, str, dict[str, Any], dict[str, NDArray[Any]]]


def write(
    path: files.FilePath, kind: str, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Write to exactly `path`. If that fails, a file that was there is left as it was."""
    import json
    from zipfile import ZipFile

    text = json.dumps({"version": VERSION, "kind": kind, "header": header})
    members = {**arrays, _HEADER: np.frombuffer(text.encode(), np.uint8)}
    with files.replacing(path) as file, ZipFile(file, "w") as archive:
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array), (1, 0), allow_pickle=False)


def read(
    path: files.FilePath, kind: str | None = None
) -> tuple[str, dict[str, Any], dict[str, NDArray[Any]]]:
    """Return a file's kind, header and arrays. What they hold is for the caller to check."""
    return _read(path, kind)[1:]


def kind_of(path: files.FilePath) -> str:
    """Return the name of what a file holds, without reading its arrays."""
    return _read(path, None, arrays=False)[1]


def read_versioned(
    path: files.FilePath, kind: str
) -> tuple[int, dict[str, Any], dict[str, NDArray[Any]]]:
    """Return a file's version, header and arrays."""
    version, _, header, arrays = _read(path, kind)
    return version, header, arrays


def _read(path: files.FilePath, kind: str | None, arrays: bool = True) -> _Contents:
    from zipfile import ZipFile

    path = os.fspath(path)
    with open(path, "rb") as file:
        try:
            with ZipFile(file) as archive:
                return _contents(archive, kind, arrays)
        except checks.TooLargeError as error:
            raise checks.TooLargeError(f"cannot load {path}: {error}") from None
        except _Refused as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # zipfile, zlib, json and NumPy each have their own kinds
            raise ValueError(
                f"cannot load {path}: it is truncated, damaged or not a ptql file ({error})"
            ) from error


class _Refused(Exception):
    """The file is intact, but not what was asked for."""


def _contents(archive: ZipFile, wanted: str | None, arrays: bool) -> _Contents:
    import json

    members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
    if _HEADER not in members:
        raise _Refused("it was not saved by ptql")
    checks.fits(sum(info.file_size for info in members.values()), "its arrays")
    label = json.loads(_array(archive, members.pop(_HEADER)).tobytes())
    version = checks.integer("version", label["version"], 1)
    if version > VERSION:
        raise _Refused(f"its format is version {version} and this ptql reads {VERSION}; upgrade")
    kind = checks.instance("kind", label["kind"], str)
    if wanted not in (None, kind):
        raise _Refused(f"it holds a saved {kind}, and a saved {wanted} is needed")
    header = checks.instance("header", label["header"], dict)
    found = {name: _array(archive, info) for name, info in members.items() if arrays}
    return version, kind, header, found


def _array(archive: ZipFile, info: ZipInfo) -> NDArray[Any]:
    with archive.open(info) as member:
        npy.read_magic(member)
        shape, _, dtype = npy.read_array_header_1_0(member)
        # NumPy would allocate what the shape says before it finds the data missing.
        if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
            raise ValueError(f"{info.filename} does not hold {dtype} of shape {shape}")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
