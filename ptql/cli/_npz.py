"""Read an .npz file: what ptql saved, or arrays that NumPy saved."""

import zipfile
from typing import Any

import numpy as np

from ptql import MDP, Ensemble, Run, load
from ptql._util import archive, checks


def read(path: str, discount: float) -> MDP | Run | Ensemble:
    """Return what the file holds. `discount` is for arrays that come without one."""
    if _is_foreign(path):
        return _from_arrays(path, discount)
    if not isinstance(found := load(path), (MDP, Run, Ensemble)):
        raise ValueError(
            f"{path} holds a saved {type(found).__name__}, not an MDP, Run or Ensemble"
        )
    return found


def _is_foreign(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as zipped:
            if f"{archive._HEADER}.npy" in zipped.namelist():
                return False
            checks.fits(sum(info.file_size for info in zipped.infolist()), f"loading {path}")
    except zipfile.BadZipFile:
        return False  # the library's reader says what is wrong
    return True


def _from_arrays(path: str, discount: float) -> MDP:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except Exception as error:  # zipfile, zlib and NumPy each have their own kinds
        raise ValueError(f"cannot load {path}: {error}") from None
    discount = arrays.get("discount", discount)
    if {"P", "R"} <= arrays.keys():
        return MDP.from_toolbox(arrays["P"], arrays["R"], discount)
    if {"transitions", "rewards"} <= arrays.keys():
        others: dict[str, Any] = {name: arrays.get(name) for name in ("available", "initial")}
        return MDP(arrays["transitions"], arrays["rewards"], discount, **others)
    raise ValueError(
        f"{path} must hold the arrays transitions and rewards, or pymdptoolbox's P and R; "
        f"it holds {', '.join(list(arrays)[:10]) or 'none'}"
    )
