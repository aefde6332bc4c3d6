"""`pca`, which picks the cheapest exact route for a table's shape."""

from collections.abc import Callable
from typing import Any

from covary.decomposition import gappy, large, tall, wide
from covary.decomposition.choice import Choice, check_size
from covary.decomposition.model import PCA, is_sparse
from covary.errors import ParameterError
from covary.moments import Moments
from covary.tables import Table, as_table
from covary.typing import Data

_NARROW = 100  # Up to here the columns' moments are cheap, so the rows need not be counted first.
_SMALL_SIDE = 500  # Up to here a Gram matrix is the cheapest route.
_GRAM_SIDE = 800  # Up to here summing it costs no more than the passes of the Krylov solver,
_SLOW_GRAM_SIDE = 4000  # and up to here if passes read a file, or their number is unknown.
_SIDE_PER_COMPONENT = 25  # Each component that the Krylov solver must find moves that point.
_WIDE_CELLS = 1 << 27  # The row Gram matrix needs the whole table in memory.


def pca(
    data: Data, components: float | None = None, *, standardize: bool = False, weights: Any = None
) -> PCA:
    """The leading eigenvectors of the covariance, or with `standardize` of the correlation.

    `components` is a count, a share of the variance such as 0.95, or None for all. `data` may also
    be `Moments` or a SciPy sparse matrix. Gaps are fitted by likelihood, and a row counts as often
    as its weight says.
    """
    if isinstance(data, Moments):
        if weights is not None:
            raise ParameterError("moments have no rows to weigh; pass the weights to Moments.of")
        return tall.from_moments(data, components, standardize)
    table = as_table(data, weights)
    if is_sparse(data) and table.dim > _NARROW:
        from covary.decomposition import sparse

        return sparse.fit(data, table, components, standardize)
    found = _route(table, components)(table, components, standardize)
    return found or gappy.fit(table, components, standardize, pca)


def _route(table: Table, components: float | None) -> Callable[..., PCA | None]:
    """Each route gives None if it meets a gap."""
    if table.dim <= _NARROW:
        return tall.fit
    choice = Choice.of(components, table.rows, table.dim)
    if choice.share is None:
        check_size(choice.count, table.dim)
    in_memory = table.source.file is None and table.source.rows is not None
    if _krylov_is_cheaper(choice, *sorted((table.rows, table.dim)), in_memory=in_memory):
        return large.fit
    if table.dim <= table.rows:
        return tall.fit
    return wide.fit if in_memory or table.rows * table.dim <= _WIDE_CELLS else large.fit


def _krylov_is_cheaper(choice: Choice, side: int, length: int, *, in_memory: bool) -> bool:
    """Than the Gram matrix of the shorter `side`."""
    if choice.share is not None:
        return side > _SLOW_GRAM_SIDE
    passes = _SIDE_PER_COMPONENT * choice.count
    if not in_memory:
        return side > _SLOW_GRAM_SIDE + passes
    # The nearer the table is to a square, the more it counts that the matrix must be decomposed.
    return side > max(_SMALL_SIDE, passes) and side * (1 + side / length) > _GRAM_SIDE + passes
