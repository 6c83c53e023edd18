"""Find the GPU, compile the kernel for it and move arrays, all through CuPy."""

from __future__ import annotations

import re
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# CuPy adds -ftz=true, which touches only single precision. The one subnormal that softmax.h can
# make is a term far below the last bit of its sum.
OPTIONS = ("--std=c++17", "--fmad=false")
_PACKAGE = Path(__file__).parents[2]


def cupy() -> Any:
    """Return CuPy, if it is installed and has a GPU."""
    try:
        module = import_module("cupy")
    except ImportError as error:
        raise ImportError(
            "device 'cuda' needs CuPy, which could not be imported; install ptql[cuda12] or "
            "ptql[cuda13], whichever fits the driver"
        ) from error
    try:
        count, cause = module.cuda.runtime.getDeviceCount(), "none is visible"
    except RuntimeError as error:
        count, cause = 0, str(error)
    if not count:
        raise OSError(f"device 'cuda' needs an NVIDIA GPU, and CuPy finds none: {cause}")
    return module


def gpu_name() -> str | None:
    """Return the name of the GPU that would be used, or None."""
    try:
        runtime = cupy().cuda.runtime
        return str(runtime.getDeviceProperties(runtime.getDevice())["name"].decode())
    except (ImportError, OSError, RuntimeError):
        return None


def free_bytes() -> int:
    module = cupy()
    return int(module.cuda.runtime.memGetInfo()[0] + module.get_default_memory_pool().free_bytes())


def empty(size: int) -> Any:
    """Return `size` bytes on the GPU."""
    return cupy().empty(size, np.uint8)


def upload(array: NDArray[Any]) -> Any:
    memory = empty(array.nbytes)
    memory.set(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    return memory


def download(memory: Any, array: NDArray[Any]) -> None:
    """Fill an array, once the GPU has done its work."""
    if array.flags.c_contiguous:
        memory.get(out=array.reshape(-1).view(np.uint8))
    else:
        array[...] = memory.get().view(array.dtype).reshape(array.shape)


def by_value(struct: bytes) -> NDArray[Any]:
    """CuPy passes a NumPy array of one element to a kernel by value."""
    return np.frombuffer(bytearray(struct), [("bytes", np.uint8, (len(struct),))])


def program(constants: dict[str, int]) -> Any:
    """Return the kernels. CuPy compiles them at first use, and caches them, on disk too."""
    return cupy().RawModule(code=source(constants), options=OPTIONS)


def source(constants: dict[str, int]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in constants.items()) + _text()


@lru_cache(1)
def _text() -> str:
    """Paste each header in, once: CuPy's cache would not notice that an included file changed."""
    seen: set[Path] = set()

    def expand(path: Path) -> str:
        def included(line: re.Match[str]) -> str:
            if line[1] == "<":
                return ""
            folders = path.parent, _PACKAGE / "include", _PACKAGE / "_kernels"
            header = next(f / line[2] for f in folders if (f / line[2]).exists()).resolve()
            return "" if header in seen else expand(header)

        seen.add(path)
        return re.sub(r'(?m)^#include ([<"])(.+?)[>"]', included, path.read_text(encoding="utf-8"))

    return expand(_PACKAGE / "_kernels" / "learning" / "gpu_runs.cu")
