"""Timings beside NumPy and peers. Run ``python -m bench`` from the project's root."""

import os

# Every comparison is on one thread. This runs before NumPy loads its BLAS.
for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[_variable] = "1"
