"""Build each csrc/NAME.pyx as the extension ptql._NAME. The metadata is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Without contraction or fast-math, every CPU path rounds alike and a seed fixes every bit.
FLAGS = ["-O3", "-g1", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-fno-wrapv"]  # Python builds with -fwrapv, which hinders the optimiser in loops
HEADERS = [str(path) for root in ("csrc", "ptql/include") for path in Path(root).rglob("*.h")]


class BuildBesideSource(build_ext):
    """Also copy the extensions into ptql/, which Python imports when started in the checkout."""

    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        super().run()
        if not self.inplace:
            self.copy_extensions_to_source()


setup(
    cmdclass={"build_ext": BuildBesideSource},
    ext_modules=cythonize(
        [
            Extension(
                f"ptql._{source.stem}",
                [str(source)],
                include_dirs=["csrc", "ptql/include"],
                depends=HEADERS,
                extra_compile_args=FLAGS,
            )
            for source in sorted(Path("csrc").glob("*.pyx"))
        ],
        build_dir="build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
        },
    ),
)
