"""Which columns depend on which."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import polars as pl
lazy from scipy import sparse

from covary.errors import ColumnError, SingularError, listed
from covary.forms.base import Form
from covary.forms.combine import sparse_precision
from covary.gaussian.arguments import require_amount
from covary.typing import Floats, Ints, Name

# A correlation this small is what rounding leaves of a zero.
ZERO_CORRELATION = 1e-10


def normalised(matrix: Floats) -> Floats:
    """A matrix over the roots of its diagonal. Where that is zero the result is undefined: NaN."""
    std = np.sqrt(matrix.diagonal())
    std[std == 0] = np.nan
    scaled: Floats = np.clip(matrix / np.outer(std, std), -1, 1)
    np.fill_diagonal(scaled, std / std)
    return scaled


def require_full_rank(form: Form, columns: Sequence[Name], wanted: str) -> None:
    if form.rank == form.dim:
        return
    constant = np.flatnonzero(form.diagonal() == 0)
    fixed = constant if len(constant) else form.dense.constraints.dependent
    raise SingularError(
        f"there is no {wanted}, as the covariance has rank {form.rank} for {form.dim} columns: "
        f"{listed(columns[j] for j in fixed)} "
        f"{'never varied' if len(constant) else 'followed exactly from the others'}. "
        "Leave such columns out with `marginal`, or fit with ridge= or shrinkage="
    )


def partial_correlations(form: Form, columns: Sequence[Name]) -> Floats:
    """A constant column has none, and does not keep the others from having theirs."""
    varying, inner = _varying(form, columns)
    within = -normalised(inner.precision()) + 0.0
    np.fill_diagonal(within, 1.0)
    partial = np.full((form.dim, form.dim), np.nan)
    partial[np.ix_(varying, varying)] = within
    return partial


def edges(form: Form, columns: Sequence[Name], weakest: float) -> Any:
    require_amount(weakest, "weakest")
    varying, inner = _varying(form, columns)
    precision = sparse_precision(inner)
    precision = inner.precision() if precision is None else precision
    upper = sparse.triu(sparse.coo_array(precision), 1, format="coo")
    std = np.sqrt(precision.diagonal())
    partial = -upper.data / (std[upper.row] * std[upper.col])
    order = np.lexsort((upper.col, upper.row, -np.abs(partial)))
    order = order[np.abs(partial[order]) > max(weakest, ZERO_CORRELATION)]
    names = pl.Series(columns, strict=False).gather(varying)
    first, second = names.gather(upper.row[order]), names.gather(upper.col[order])
    return pl.DataFrame({"a": first, "b": second, "partial_corr": partial[order]})


def independent(form: Form, first: Ints, second: Ints, given: Ints) -> bool:
    involved = np.concatenate([first, second, given])
    if len(set(involved)) < len(involved):
        raise ColumnError("a column may be in only one of the two groups and the given ones")
    count = len(first) + len(second)
    pair = form.take(involved).condition(np.arange(count, len(involved)), np.arange(count)).form
    if pair.independent:
        return True
    across = normalised(pair.cov())[: len(first), len(first) :]
    return not (np.abs(across) > ZERO_CORRELATION).any()


def _varying(form: Form, columns: Sequence[Name]) -> tuple[Ints, Form]:
    if form.rank == form.dim:
        return np.arange(form.dim), form
    varying = np.flatnonzero(form.diagonal())
    inner = form.take(varying)
    require_full_rank(inner, [columns[j] for j in varying.tolist()], "partial correlation")
    return varying, inner
