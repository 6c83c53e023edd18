"""Build csrc/FOLDER/NAME.pyx as ptql._kernels.FOLDER.NAME. The metadata is in pyproject.toml."""

import os
import shlex
import sys
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Without contraction or fast-math, every CPU path rounds alike and a seed fixes every bit.
FLAGS = ["-O3", "-g1", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-wrapv"]  # Python builds with -fwrapv, which hinders the optimiser in loops
EXTRA_FLAGS = shlex.split(os.environ.get("PTQL_CFLAGS", ""))  # unlike CFLAGS, these come last
WINDOWS_FLAGS = ["-DMS_WIN64=", "-DNDEBUG"]
WINDOWS_GCC_FLAGS = ["-Wa,-muse-unaligned-vector-move", "-DPTQL_UNALIGNED_MOVES"]  # see ptql/cpu.h
# `./run platforms` builds for Windows on Linux.
FOR_WINDOWS = sys.platform == "win32" or os.environ.get("SETUPTOOLS_EXT_SUFFIX") == ".pyd"
if FOR_WINDOWS:
    FLAGS += WINDOWS_FLAGS + ([] if "clang" in os.environ.get("CC", "") else WINDOWS_GCC_FLAGS)
LINK_FLAGS = ["-static"] if FOR_WINDOWS else []  # so that no DLL of the compiler's is needed
INCLUDE_DIRS = ["csrc", "ptql/include", "ptql/_kernels"]  # the last two ship, for CuPy to compile
HEADERS = [str(path) for root in INCLUDE_DIRS for path in Path(root).rglob("*.h")]
SHARED = (
    "ptql._kernels.common.memoryviews"  # one copy of Cython's support code, which halves the build
)
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    "autotestdict": False,
    "freethreading_compatible": True,
}


class BuildKernels(build_ext):
    """Translate only when building, so that metadata and the sdist need no generated C."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()
        if sys.platform == "win32":  # MSVC lacks __int128, and the builtins and targets of GNU C
            self.compiler = self.compiler or "mingw32"

    def run(self) -> None:
        folder = Path(self.get_finalized_command("build").build_base, "cython")
        forget_stale_translations(folder)
        translated = cythonize(
            self.extensions,
            build_dir=str(folder),
            compiler_directives=DIRECTIVES,
            nthreads=self.parallel,
            shared_utility_qualified_name=SHARED,
        )
        for module, generated in zip(self.extensions, translated, strict=True):
            module.sources = generated.sources
        super().run()


def forget_stale_translations(folder: Path) -> None:
    """Cython sees no change of its directives, nor of a module's .pxd in another folder."""
    for translation in folder.glob("**/*.c"):
        declarations = Path("ptql/_kernels", *translation.with_suffix(".pxd").parts[-2:])
        inputs = [path for path in (Path("setup.py"), declarations) if path.exists()]
        if translation.stat().st_mtime < max(path.stat().st_mtime for path in inputs):
            translation.unlink()


def extension(name: str, *sources: str) -> Extension:
    return Extension(
        name,
        list(sources),
        include_dirs=INCLUDE_DIRS,
        depends=HEADERS,
        extra_compile_args=FLAGS + EXTRA_FLAGS,
        extra_link_args=LINK_FLAGS + EXTRA_FLAGS,
    )


if __name__ == "__main__":
    kernels = [
        extension(f"ptql._kernels.{path.parent.name}.{path.stem}", path.as_posix())
        for path in sorted(Path("csrc").glob("*/*.pyx"))
    ]
    with tempfile.TemporaryDirectory() as scratch:
        # A wheel leaves nothing in the source, and takes nothing stale from an earlier build.
        elsewhere = {"build": {"build_base": scratch}, "egg_info": {"egg_base": scratch}}
        setup(
            cmdclass={"build_ext": BuildKernels},
            ext_modules=[*kernels, extension(SHARED)],
            options=elsewhere if {"bdist_wheel", "egg_info"} & set(sys.argv) else {},
        )
