"""Build and run: python setup.py build_ext -i && python -c "import corridor; corridor.main()"."""

from Cython.Build import cythonize
from setuptools import Extension, setup

import ptql

corridor = Extension(
    "corridor",
    ["corridor.pyx"],
    include_dirs=[ptql.get_include()],
    extra_compile_args=["-ffp-contract=off"],
)
setup(ext_modules=cythonize(corridor, language_level=3))
