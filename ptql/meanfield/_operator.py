"""The mean-field operator F and its Jacobian."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ptql._model.model import Model
from ptql._util import checks
from ptql._util.types import Floats
from ptql.meanfield import _inputs, _pieces
from ptql.meanfield._field import Field

_MOST_DENSE, _MOST_SPARSE = 2**20, 2**24  # entries, under form="auto"


def operator(model: Model, q: ArrayLike) -> Floats:
    """Return F(q), the mean target of each pair over outcomes, noise and the choice of action.

    Parameters
    ----------
    model : Model
    q : float or array_like of shape (S, A)
        Entries at unavailable actions are ignored. A Series or dict by state serves every action.

    Returns
    -------
    ndarray of shape (S, A)
        With -inf at unavailable actions.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1], [1]]], [[1, 2]], 0.9), ptql.Identity())
    >>> operator(model, [[18.55, 19.55]]).round(12).tolist()
    [[18.55, 19.55]]
    """
    table = _inputs.table(model, "q", q)
    return np.asarray(image(Field(model, _inputs.extent(table)), table[None])[0])


def image(field: Field, tables: Floats) -> Floats:
    """Return F of several tables, which is infinite where u overflows."""
    if _pieces.pay(field):
        targets = np.array([field.targets(_pieces.expectations(field, q)) for q in tables])
    else:  # one at a time, since a matrix product's rounding depends on its shape
        targets = np.array([field.targets(each) for each in field.expectations(tables)])
    return np.where(np.abs(targets) > 1e280, np.copysign(np.inf, targets), targets)


def jacobian(model: Model, q: ArrayLike, *, form: str = "auto") -> Any:
    """Return the Jacobian of F at q, of shape (S * A, S * A), with pair (s, a) at s * A + a.

    Rows and columns of unavailable actions are zero. Without noise, F has a kink where actions
    tie; they then share the slope equally.

    Parameters
    ----------
    model : Model
    q : float or array_like of shape (S, A)
    form : {"auto", "dense", "sparse", "operator"}
        An ndarray, a ``scipy.sparse.csr_array``, or a matrix-free ``LinearOperator``. "auto" is
        dense up to 1,024 pairs, and then sparse up to 16 million entries.

    Examples
    --------
    >>> import ptql
    >>> model = ptql.Model(ptql.MDP([[[1], [1]]], [[1, 2]], 0.5), ptql.Identity(), epsilon=0.25)
    >>> jacobian(model, [[0, 1]]).tolist()
    [[0.125, 0.375], [0.125, 0.375]]
    """
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import aslinearoperator

    table = _inputs.table(model, "q", q)
    checks.choice("form", form, ("auto", "dense", "sparse", "operator"))
    pairs, entries = table.size, len(model.mdp.probability) * model.mdp.actions
    if form == "auto":
        sparse = "sparse" if entries <= _MOST_SPARSE else "operator"
        form = "dense" if pairs**2 <= _MOST_DENSE else sparse
    size = {"dense": 8 * pairs**2 + 12 * entries, "sparse": 12 * entries, "operator": 0}[form]
    checks.fits(size, f"a {form} Jacobian of {pairs:,} pairs", 'use form="operator"')
    field = Field(model, _inputs.extent(table) if form == "operator" else None)
    outer = field.chances if field.interpolated else csr_array(field.gain * field.chances)
    inner = field.block_matrix(field.linearise(table)[1])
    if form == "operator":
        return aslinearoperator(outer) @ aslinearoperator(inner)
    product = outer @ inner
    return np.asarray(product.toarray()) if form == "dense" else product
