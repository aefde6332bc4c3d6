"""PCA from the n x n Gram matrix of the rows, which is summed over slabs of columns."""

import operator
from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np

from covary.decomposition import spectrum
from covary.decomposition.choice import Choice
from covary.decomposition.model import PCA
from covary.decomposition.scaling import divisor, scales, weighed_rows
from covary.estimate.columns import ColumnMoments
from covary.progress import track
from covary.tables import Table
from covary.threads import even_slices, thread_map
from covary.typing import Floats

_FEWEST_SHARED_CELLS = 1 << 17  # Fewer are not worth sharing among threads.
_SLAB_CELLS = 1 << 21
_FEWEST_SLAB_COLUMNS = 2000  # A slab must outweigh its n x n result.
_SAMPLED_ROWS = 8
_NEAR = 10  # A mean whose square is less than so many variances costs a digit at most.
_UNDERFLOW = 1e-280


def fit(table: Table, components: float | None, standardize: bool) -> PCA | None:
    """None if a cell is not finite."""
    rows = _Rows(table, standardize)
    choice = Choice.of(components, len(rows.roots), table.dim)
    if (gram := rows.centred_gram()) is None:
        return None
    if gram.trace() > _UNDERFLOW and (found := spectrum.of_gram(gram, choice, len(gram) - 1)):
        mean, axes = rows.mean_and_mixes(found.vectors / np.sqrt(found.values)[:, None])
    else:
        mean = ColumnMoments.of(table).mean
        found = spectrum.of_root(rows.centred(mean), choice, exact_rank=False)
        axes = found.vectors
    variances, rest = found.values / rows.freedom, found.rest / rows.freedom
    return PCA(table.columns, mean, rows.scale, axes, variances, rest)


class _Rows:
    """Z = roots * (row - origin) / scale, where `roots` are those of the rows' weights.

    The origin is only near the mean. What is left of the mean is taken off Z's products.
    """

    def __init__(self, table: Table, standardize: bool) -> None:
        blocks = [
            weighed_rows(block) for block in table.in_blocks_of(table.rows * table.dim).blocks()
        ]
        weights = np.concatenate([weights for _, weights in blocks])
        self.freedom, self.roots = divisor(weights.sum()), np.sqrt(weights)
        self.scale = np.ones(table.dim)
        self._averaging = self.roots / weights.sum()  # Times Z, this gives the mean row.
        self._parts = [block.cells for block, weights in blocks if len(weights)]
        self._scaled = standardize or table.weighted
        if self._scaled:
            columns = ColumnMoments.of(table)
            self._origin: Floats | None = columns.mean
            self.scale = scales(columns.scatter / self.freedom, standardize)
        else:
            self._origin = _origin_for(self._parts[0].between(0, _SAMPLED_ROWS).to_numpy())

    def centred_gram(self) -> Floats | None:
        """Z Z' of the centred rows. None if a cell is not finite."""
        if self._origin is not None and not np.isfinite(self._origin).all():
            return None
        with np.errstate(invalid="ignore", over="ignore"):
            gram = reduce(operator.iadd, self._map(lambda slab: slab @ slab.T, "Comparing rows"))
        return self._less_mean(self._less_mean(gram).T) if np.isfinite(gram.trace()) else None

    def mean_and_mixes(self, mixes: Floats) -> tuple[Floats, Floats]:
        """The mean, and `mixes` (k, n) times the centred rows."""
        both = np.vstack([self._averaging, self._less_mean(mixes.T).T])
        products = np.hstack([*self._map(lambda slab: both @ slab, "Finding components")])
        offset = products[0] * self.scale
        return offset if self._origin is None else self._origin + offset, products[1:]

    def centred(self, mean: Floats) -> Floats:
        """All the centred rows, with every digit that they have."""
        return self._less_mean(self._slab(slice(None), mean))

    def _less_mean(self, matrix: Floats) -> Floats:
        """Centre a matrix that has a row for each of Z's."""
        return np.asarray(matrix - np.outer(self._averaging, self.roots @ matrix))

    def _map(self, function: Callable[[Floats], Floats], description: str) -> Iterable[Floats]:
        def of_columns(columns: slice) -> Floats:
            with np.errstate(invalid="ignore", over="ignore"):
                return function(self._slab(columns, self._origin))

        rows, dim = len(self.roots), len(self.scale)
        half = -(-dim // 2) if rows * dim >= _FEWEST_SHARED_CELLS else dim
        slabs = even_slices(dim, min(max(_SLAB_CELLS // rows, _FEWEST_SLAB_COLUMNS), half))
        return track(thread_map(of_columns, slabs), description, len(slabs))

    def _slab(self, columns: slice, origin: Floats | None) -> Floats:
        """Some columns of Z. Without an origin, they may be the user's own memory."""
        parts = [cells.take(columns).to_numpy() for cells in self._parts]
        slab = parts[0] if len(parts) == 1 else np.vstack(parts)
        if origin is not None:
            slab = slab - origin[columns]
        elif min(slab.strides) != slab.itemsize:  # BLAS reads only runs of cells.
            slab = slab.copy()
        if self._scaled:
            slab *= self.roots[:, None]
            slab /= self.scale[columns]
        return slab


@np.errstate(invalid="ignore", over="ignore")
def _origin_for(sample: Floats) -> Floats | None:
    """The mean of a few rows, exact in a constant column; or None if zero is near enough to it."""
    steps = sample - sample[0]
    offset = steps.mean(axis=0)
    mean, variance = sample[0] + offset, np.vdot(steps, steps) / len(steps) - offset @ offset
    return None if mean @ mean < _NEAR * variance else mean
