"""Linear algebra for a non-negative Jacobian J, dense or sparse."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ptql._types import Floats
from ptql.meanfield._field import Matrix

_MOST_DIRECT = 1500  # unknowns that are factorised whatever their fill-in
_MOST_BAND_WORK = 1e11  # unknowns times bandwidth squared, up to which fill-in is affordable


def solve(jacobian: Matrix, right: Floats) -> Floats:
    """Solve (I - J) x = right, with NaN if that is singular. Callers check what they rely on."""
    try:
        if isinstance(jacobian, np.ndarray):
            return np.linalg.solve(np.eye(len(right)) - jacobian, right)  # type: ignore[no-any-return]
        return _solve_sparse(jacobian, right)
    except (np.linalg.LinAlgError, RuntimeError):
        return np.full(right.shape, np.nan)


def _solve_sparse(jacobian: Matrix, right: Floats) -> Floats:
    from scipy.sparse import csr_array, identity
    from scipy.sparse.linalg import bicgstab, splu

    size, unit = len(right), np.abs(right).max() or 1
    system: Any = csr_array(identity(size)) - jacobian
    if size > _MOST_DIRECT:
        # Chains that mix fast suit Krylov and fill in; those that mix slowly tend to be banded.
        x = np.zeros(size)
        for iterations in (60, 2000):
            with np.errstate(all="ignore"):
                x = bicgstab(system, right / unit, x, rtol=1e-11, maxiter=iterations)[0]
                converged = np.abs(system @ x - right / unit).max() < 1e-8
            if converged:
                return unit * x
            if size * _bandwidth(system) ** 2 < _MOST_BAND_WORK:
                break
        else:
            return unit * x
    return np.asarray(splu(system.tocsc()).solve(right), float)


def _bandwidth(matrix: Matrix) -> float:
    """Return the reach of a typical row after reordering; a few full columns do no harm."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    light = np.bincount(matrix.indices, minlength=matrix.shape[0]) < 10 * matrix.shape[0] ** 0.5
    core = matrix[light][:, light]
    if not core.nnz:
        return float(matrix.shape[0])
    place, entries = np.argsort(reverse_cuthill_mckee(core)), core.tocoo()
    return float(np.abs(place[entries.row] - place[entries.col]).max() + np.sum(~light))


def small_spectra(jacobians: Floats) -> tuple[Any, Any]:
    """Return the Perron root of each dense matrix, and its eigenvalues to the right of 1."""
    parts = np.linalg.eigvals(jacobians).real
    return np.maximum(parts.max(axis=-1), 0), (parts > 1).sum(axis=-1)


def spectrum(jacobian: Matrix) -> tuple[float, int]:
    """Return the Perron root, and the number of eigenvalues to the right of 1."""
    size, root = jacobian.shape[0], _by_powers(jacobian)
    if root is not None and root <= 1:
        return root, 0
    dense = isinstance(jacobian, np.ndarray)
    if dense or size <= 400:
        root, count = small_spectra(jacobian if dense else jacobian.toarray())
        return float(root), int(count)
    if root is None:
        leading = _rightmost(jacobian, 1, 12)
        root = max(float(leading[0]), 0) if len(leading) else _by_inverse_iteration(jacobian)
    count, wanted = int(root > 1), 4
    while count and wanted < size / 2:
        parts = _rightmost(jacobian, wanted, 100)
        count, wanted = max(count, int((parts > 1).sum())), 2 * wanted
        if not len(parts) or parts.min() <= 1:
            break
    return root, count


def _by_powers(jacobian: Matrix) -> float | None:
    """Return the Perron root if a few powers close the Collatz-Wielandt bounds on it."""
    vector, gap = np.ones(jacobian.shape[0]), np.inf
    for step in range(200):
        image = jacobian @ vector
        ratios = image / vector
        low, high = ratios.min(), ratios.max()
        if high - low <= 1e-11 * high:
            return float(low + high) / 2
        if step % 10 == 0:
            if not high - low < gap / 4:
                break
            gap = high - low
        vector = np.maximum(image / image.max(), 1e-200)
    return None


def _rightmost(jacobian: Matrix, count: int, restarts: int) -> Floats:
    """Return the real parts of the rightmost eigenvalues that ARPACK finds."""
    from scipy.sparse.linalg import ArpackError, eigs

    start = 1 + np.cos(np.arange(jacobian.shape[0])) / 4  # fixed, positive and unsymmetric
    scale = jacobian.sum(axis=1).max()
    try:
        with warnings.catch_warnings(action="ignore"):
            values = eigs(
                jacobian / scale, count, which="LR", v0=start, tol=1e-10, maxiter=restarts,
                return_eigenvectors=False,
            )  # fmt: skip
    except ArpackError as error:
        values = getattr(error, "eigenvalues", np.empty(0))
    return np.asarray(scale * values.real, float)


def _by_inverse_iteration(jacobian: Matrix) -> float:
    """Noda's iteration, whose upper bound falls to the root on periodic and slow chains too."""
    vector, bound = np.ones(jacobian.shape[0]), np.inf
    for _ in range(100):
        previous, bound = bound, min(bound, float((jacobian @ vector / vector).max()))
        if previous - bound <= 1e-10 * bound:
            break
        vector = solve(jacobian / (bound * (1 + 1e-11)), vector)
        if not vector.max() > 0:
            break
        vector = np.maximum(vector / vector.max(), 1e-200)
    return bound
