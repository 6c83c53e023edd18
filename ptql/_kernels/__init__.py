"""The compiled kernels: csrc/FOLDER/NAME.pyx becomes ptql._kernels.FOLDER.NAME."""

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES


def _is_built(folder: str) -> bool:
    stem = os.path.join(folder, "common", "dispatch")
    return any(os.path.exists(stem + suffix) for suffix in EXTENSION_SUFFIXES)


def _installed_copy() -> str:
    """Python started in a checkout imports the checkout, where `pip install .` builds nothing."""
    from pathlib import Path

    def interface(folder: str) -> dict[str, bytes]:
        return {stub.name: stub.read_bytes() for stub in Path(folder).glob("*/*.pyi")}

    for root in sys.path:
        folder = os.path.join(root, "ptql", "_kernels")
        if _is_built(folder) and interface(folder) == interface(__path__[0]):
            return folder
    raise ImportError(
        f"the kernels in {__path__[0]} are not built for this Python, and no installed copy "
        "matches them; in the folder of ptql, run: pip install ."
    )


if not _is_built(__path__[0]):
    __path__ = [_installed_copy()]
