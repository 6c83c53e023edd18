"""Build csrc/FOLDER/NAME.pyx as ptql._kernels.FOLDER.NAME. The metadata is in pyproject.toml."""

import os
import shlex
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Without contraction or fast-math, every CPU path rounds alike and a seed fixes every bit.
FLAGS = ["-O3", "-g1", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-wrapv"]  # Python builds with -fwrapv, which hinders the optimiser in loops
EXTRA_FLAGS = shlex.split(os.environ.get("PTQL_CFLAGS", ""))  # unlike CFLAGS, these come last
HEADERS = [str(path) for root in ("csrc", "ptql/include") for path in Path(root).rglob("*.h")]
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
}


class BuildKernels(build_ext):
    """Translate only when building, so that metadata and the sdist need no generated C."""

    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        forget_stale_translations()
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
            nthreads=self.parallel,
            shared_utility_qualified_name=SHARED,
        )
        for module, generated in zip(self.extensions, translated, strict=True):
            module.sources = generated.sources
        super().run()
        if not self.inplace:  # Python imports the checkout's ptql/ when it is started there
            self.copy_extensions_to_source()


def forget_stale_translations() -> None:
    """Cython does not see that csrc/FOLDER/NAME.pyx depends on a .pxd in another folder."""
    for declarations in Path("ptql/_kernels").glob("*/*.pxd"):
        translation = Path("build/cython/csrc", *declarations.with_suffix(".c").parts[-2:])
        if translation.exists() and translation.stat().st_mtime < declarations.stat().st_mtime:
            translation.unlink()


def extension(name: str, *sources: str) -> Extension:
    return Extension(
        name,
        list(sources),
        include_dirs=["csrc", "ptql/include"],
        depends=HEADERS,
        extra_compile_args=FLAGS + EXTRA_FLAGS,
        extra_link_args=EXTRA_FLAGS,
    )


if __name__ == "__main__":
    kernels = [
        extension(f"ptql._kernels.{path.parent.name}.{path.stem}", str(path))
        for path in sorted(Path("csrc").glob("*/*.pyx"))
    ]
    setup(cmdclass={"build_ext": BuildKernels}, ext_modules=[*kernels, extension(SHARED)])
