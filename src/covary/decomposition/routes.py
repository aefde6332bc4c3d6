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
lazy from covary.decomposition import sparse

_NARROW = 100  # Up to here the columns' moments are cheap, so the rows need not be counted first.
_GRAM_SIDE = 800  # Up to here a Gram matrix costs no more than the passes of the Krylov solver,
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
        return sparse.fit(data, table, components, standardize)
    found = _route(table, components)(table, components, standardize)
    return found or gappy.fit(table, components, standardize, pca)


def _route(table: Table, components: float | None) -> Callable[..., PCA | None]:
    """Each route gives None if it meets a gap."""
    if table.dim <= _NARROW:
        return tall.fit
    choice = Choice.of(components, table.rows, table.dim)
    in_memory = table.source.file is None and table.source.rows is not None
    largest_gram = _GRAM_SIDE if in_memory and choice.share is None else _SLOW_GRAM_SIDE
    if choice.share is None:
        check_size(choice.count, table.dim)
        largest_gram += _SIDE_PER_COMPONENT * choice.count
    if min(table.rows, table.dim) > largest_gram:
        return large.fit
    if table.dim <= table.rows:
        return tall.fit
    return wide.fit if in_memory or table.rows * table.dim <= _WIDE_CELLS else large.fit
