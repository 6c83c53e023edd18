"""Linear algebra for a Jacobian J: dense, sparse or matrix-free."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ptql._util.types import Floats
from ptql.meanfield import _deadline
from ptql.meanfield._weights import Matrix

_MOST_DIRECT = 600  # unknowns that are factorised whatever their fill-in
_MOST_BAND_WORK = 2e11  # unknowns times bandwidth squared, up to which fill-in is affordable


def solve(jacobian: Matrix, right: Floats) -> Floats:
    """Solve (I - J) x = right, with NaN if that is singular. Callers check what they rely on."""
    return solver(jacobian)(right)


def solver(jacobian: Matrix) -> Callable[[Floats], Floats]:
    """Return `solve` for one Jacobian, which keeps a sparse factorisation for the next call."""
    inverse: Callable[[Floats], Floats] | None = None

    def attempt(right: Floats) -> Floats:
        nonlocal inverse
        if isinstance(jacobian, np.ndarray):
            return np.asarray(np.linalg.solve(np.eye(len(right)) - jacobian, right), float)
        if inverse is None:
            # Chains that mix fast suit Krylov and fill in; those that mix slowly tend to be banded.
            x, left = np.zeros(len(right)), np.inf
            if len(right) > _MOST_DIRECT:
                x, left = _krylov(jacobian, right, x, 8)
                if 1e-11 < left < 1e-2:
                    x, left = _krylov(jacobian, right, x, 32)
            if left < 1e-8 or not _can_factorise(jacobian):
                return x if left < 1e-8 else _krylov(jacobian, right, x, 400)[0]
            inverse = _factorise(jacobian)
        return inverse(right)

    def guarded(right: Floats) -> Floats:
        try:
            return attempt(right)
        except (np.linalg.LinAlgError, RuntimeError):
            return np.full(right.shape, np.nan)

    return guarded


def orientation(jacobian: Matrix) -> float:
    """Return the sign of det(I - J) for a dense Jacobian, and else 0."""
    if not isinstance(jacobian, np.ndarray):
        return 0
    return float(np.linalg.slogdet(np.eye(len(jacobian)) - jacobian)[0])


def _operator(jacobian: Matrix, product: Callable[[Floats], Floats]) -> Matrix:
    """Return a product as an operator through which SciPy's iterations keep the deadline."""
    from scipy.sparse.linalg import LinearOperator

    def timed(vector: Floats) -> Floats:
        _deadline.check()
        return product(vector)

    return LinearOperator(jacobian.shape, timed, dtype=float)


def _krylov(jacobian: Matrix, right: Floats, x: Floats, iterations: int) -> tuple[Floats, float]:
    """Return BiCGSTAB's solution, and the share of the residual that it leaves."""
    from scipy.sparse.linalg import bicgstab

    unit = np.abs(right).max() or 1
    system: Any = _operator(jacobian, lambda v: v - jacobian @ v)
    with np.errstate(all="ignore"):
        x = unit * bicgstab(system, right / unit, x0=x / unit, rtol=1e-11, maxiter=iterations)[0]
        return x, float(np.abs(system @ x - right).max() / unit)


def _factorise(jacobian: Matrix) -> Callable[[Floats], Floats]:
    from scipy.sparse import csc_array, identity
    from scipy.sparse.linalg import splu

    _deadline.check()
    system = csc_array(identity(jacobian.shape[0])) - csc_array(jacobian)
    # The symmetric ordering halves a grid's fill-in, but takes quadratic time over a full line.
    longest = max(np.diff(system.indptr).max(), np.bincount(system.indices, minlength=1).max())
    ordering: Any = "MMD_AT_PLUS_A" if longest <= 32 else "COLAMD"
    inverse: Callable[[Floats], Floats] = splu(
        system, ordering, diag_pivot_thresh=0.01, relax=1, panel_size=1
    ).solve
    return inverse


def _can_factorise(matrix: Matrix) -> bool:
    """Return whether the matrix is small, or banded but for a few full columns."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size = matrix.shape[0]
    if not hasattr(matrix, "tocsr") or size <= _MOST_DIRECT:
        return hasattr(matrix, "tocsr") or isinstance(matrix, np.ndarray)
    matrix = matrix.tocsr()
    light = np.bincount(matrix.indices, minlength=size) < 10 * size**0.5
    core, band = matrix[light][:, light], float(np.sum(~light))
    if core.nnz:
        place, entries = np.argsort(reverse_cuthill_mckee(core)), core.tocoo()
        band += float(np.abs(place[entries.row] - place[entries.col]).max())
    return bool(band < size / 8 and size * band**2 < _MOST_BAND_WORK)


def small_spectra(jacobians: Floats) -> tuple[Any, Any]:
    """Return the Perron root of each dense matrix, and its eigenvalues to the right of 1."""
    if np.abs(jacobians).max() > 1e6:  # between classes, a vast slope changes only the rounding
        linked = (jacobians != 0) + np.eye(jacobians.shape[-1])
        for _ in range(jacobians.shape[-1].bit_length()):
            linked = np.minimum(linked @ linked, 1)
        jacobians = jacobians * linked * linked.swapaxes(-1, -2)
    parts = np.linalg.eigvals(jacobians).real
    infinite = jacobians.max(axis=(-1, -2)) > 1e20  # on a cycle, however long
    return np.where(infinite, np.inf, np.maximum(parts.max(axis=-1), 0)), (parts > 1).sum(axis=-1)


def spectrum(jacobian: Matrix, non_negative: bool) -> tuple[float, int]:
    """Return the greatest real part of an eigenvalue, and the number to the right of 1."""
    if not non_negative:
        leading = _rightmost(jacobian, 2) if jacobian.shape[0] > _MOST_DIRECT else np.empty(0)
        if len(leading):
            return max(leading.max(), 0), _unstable_directions(jacobian) * (leading.max() > 1)
        _deadline.check()
        return small_spectra(jacobian @ np.eye(jacobian.shape[0]))
    root = _by_powers(jacobian)
    if root is None:
        # ARPACK is misled by slow, drifting chains; those are the ones that factorise well.
        leading = np.empty(0) if _can_factorise(jacobian) else _rightmost(jacobian, 1)
        root = max(float(leading[0]), 0) if len(leading) else _by_inverse_iteration(jacobian)
    if root <= 1:
        return root, 0
    return root, max(sum(map(_unstable_directions, _amplifying_blocks(jacobian))), 1)


def _amplifying_blocks(jacobian: Matrix) -> list[Matrix]:
    """Split a sparse Jacobian by its communicating classes, and keep those that may be unstable."""
    from scipy.sparse.csgraph import connected_components

    if not hasattr(jacobian, "tocsr"):
        return [jacobian]
    matrix = jacobian.tocsr()
    component = connected_components(matrix, connection="strong")[1]
    row = np.repeat(np.arange(len(component)), np.diff(matrix.indptr))
    inner = np.bincount(
        row, matrix.data * (component[row] == component[matrix.indices]), len(component)
    )
    members = np.split(np.argsort(component), np.cumsum(np.bincount(component))[:-1])
    return [matrix[members[i]][:, members[i]] for i in np.unique(component[inner > 1])]


def _unstable_directions(jacobian: Matrix) -> int:
    _deadline.check()
    size = jacobian.shape[0]
    if size <= _MOST_DIRECT or isinstance(jacobian, np.ndarray):
        return int(small_spectra(jacobian @ np.eye(size))[1])
    count, wanted = 0, 2
    while wanted < size / 2:
        parts = _rightmost(jacobian, wanted)
        count, wanted = max(count, int((parts > 1).sum())), 4 * wanted
        if not len(parts) or parts.min() <= 1:
            break
    return count


def powers(jacobian: Matrix, vector: Floats, count: int) -> Floats:
    """Return a positive vector that is nearer to the Perron vector, of a periodic chain too."""
    for _ in range(count):
        vector = vector + jacobian @ vector
        vector /= vector.max()
    return np.maximum(vector, 1e-100)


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


def _rightmost(jacobian: Matrix, count: int) -> Floats:
    """Return the real parts of the rightmost eigenvalues that ARPACK finds."""
    from scipy.sparse.linalg import ArpackError, eigs

    start = 1 + np.cos(np.arange(jacobian.shape[0])) / 4  # fixed, positive and unsymmetric
    scale = np.abs(jacobian @ start).max() or 1
    try:
        values = eigs(
            _operator(jacobian, lambda v: jacobian @ v / scale), count, which="LR", v0=start,
            tol=1e-10 if count == 1 else 1e-4, maxiter=100, return_eigenvectors=False,
        )  # fmt: skip
    except ArpackError as error:
        values = getattr(error, "eigenvalues", np.empty(0, complex))
    return np.asarray(scale * values.real, float)


def _by_inverse_iteration(jacobian: Matrix) -> float:
    """Noda's iteration: an upper bound that falls to the root, on periodic and slow chains too."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    size = jacobian.shape[0]
    matrix = csr_array(jacobian if hasattr(jacobian, "tocsr") else jacobian @ np.eye(size)).copy()
    matrix.eliminate_zeros()
    row = np.repeat(np.arange(size), np.diff(matrix.indptr))
    component = connected_components(matrix, connection="strong")[1]
    matrix.data[component[row] != component[matrix.indices]] = 0  # which changes no eigenvalue
    bound, direct = np.inf, _can_factorise(matrix)
    if direct:  # a few hundred products cost one factorisation, and save several
        vector = powers(matrix, np.ones(size), 200)
        matrix.data *= vector[matrix.indices] / vector[row]
    for _ in range(200):
        previous, bound = bound, min(bound, float(matrix.sum(axis=1).max()))
        if not previous - bound > 1e-11 * bound > 0:
            break
        shifted, vector = matrix / (bound * (1 + 1e-12)), np.ones(size)
        inverse = _factorise(shifted) if direct else None
        for _ in range(24 if direct else 1):
            vector = inverse(vector) if inverse else solve(shifted, vector)
            if not 1e-200 < vector.min() <= vector.max() < 1e200:
                break
        if not 0 < vector.min() <= vector.max() < np.inf:
            break
        # Rescaling the matrix keeps a Perron vector of any range within floating point.
        matrix.data *= vector[matrix.indices] / vector[row]
    return bound
