"""PCA from the n x n Gram matrix of the rows, built from slabs of columns."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import pairwise

import numpy as np

from covary.decomposition import spectrum
from covary.decomposition.choice import Choice
from covary.decomposition.model import PCA
from covary.decomposition.scaling import counted, divisor, scales
from covary.estimate.columns import ColumnMoments
from covary.progress import track
from covary.tables import Table
from covary.threads import thread_map
from covary.typing import Floats

_SLAB_CELLS = 1 << 19  # A slab this size stays in the cache while it is centred,
_FEWEST_SLAB_COLUMNS = 1000  # but it must also outweigh its n x n result.
_UNDERFLOW = 1e-280


def fit(table: Table, components: float | None, standardize: bool) -> PCA | None:
    """None if a cell is not finite."""
    slabs = _Slabs(table, standardize)
    choice = Choice.of(components, slabs.rows, table.dim)
    gram = reduce(operator.iadd, slabs.map(slabs.row_products, "Comparing rows"))
    if not np.isfinite(gram.trace()):
        return None
    if gram.trace() < _UNDERFLOW:
        ColumnMoments.of(table)  # It names a column that is too small to square.
    if found := spectrum.of_gram(gram, choice, slabs.rows - 1):
        axes = slabs.mixed_rows(found.vectors / np.sqrt(found.values)[:, None])
    else:
        root = np.vstack([*slabs.map(slabs.centred, "Centring columns")]).T
        found = spectrum.of_root(root, choice, exact_rank=False)
        axes = found.vectors
    variances, rest = found.values / slabs.freedom, found.rest / slabs.freedom
    return PCA(table.columns, slabs.mean, slabs.scale, axes, variances, rest)


class _Slabs:
    """Z = sqrt(weight) (row - mean) / scale, a few columns at a time. Each slab is transposed."""

    def __init__(self, table: Table, standardize: bool) -> None:
        blocks = [counted(block) for block in table.blocks()]
        self._weights = np.concatenate([weights for _, weights in blocks])
        self._cells = [block.cells.readable() for block, weights in blocks if len(weights)]
        self._weighted, self._standardize = table.weighted, standardize
        self.rows = len(self._weights)
        self.freedom = divisor(self._weights.sum())
        # Shifting by a row first keeps a far mean from costing digits.
        self._origin = self._cells[0].between(0, 1).to_numpy()[0].copy()
        self.mean = np.empty(table.dim)
        """Filled in as the slabs are centred."""
        self.scale = np.ones(table.dim)
        if standardize:
            self.scale = scales(ColumnMoments.of(table).scatter / self.freedom, standardize)

    def map(self, function: Callable[[slice], Floats], description: str) -> Iterator[Floats]:
        dim = len(self.mean)
        count = -(-dim // max(_SLAB_CELLS // self.rows, _FEWEST_SLAB_COLUMNS))
        if count > 1:
            count += count % 2  # An odd slab out would leave a thread idle.
        edges = [dim * number // count for number in range(count + 1)]
        slabs = [slice(start, stop) for start, stop in pairwise(edges)]
        return iter(track(thread_map(function, slabs), description, count))

    def centred(self, slab: slice) -> Floats:
        columns = self._shifted(slab)
        offset = columns @ self._weights / self._weights.sum()
        self.mean[slab] = self._origin[slab] + offset
        columns -= offset[:, None]
        if self._weighted:
            columns *= np.sqrt(self._weights)
        if self._standardize:
            columns /= self.scale[slab, None]
        return columns

    @np.errstate(invalid="ignore", over="ignore")
    def row_products(self, slab: slice) -> Floats:
        columns = self.centred(slab)
        return columns.T @ columns

    def mixed_rows(self, mixes: Floats) -> Floats:
        """mixes @ Z, for eigenvectors of Z Z'. They take the mean off by themselves."""
        weighted = (mixes * np.sqrt(self._weights)).T
        parts = self.map(lambda slab: self._shifted(slab) @ weighted, "Finding components")
        return np.vstack([*parts]).T / self.scale

    def _shifted(self, slab: slice) -> Floats:
        from covary.kernels.tiles import load_tile

        positions = np.arange(slab.start, slab.stop)
        size = len(positions) * self.rows
        memory, first = np.empty(size + self.rows), 0
        for cells in self._cells:
            # A tile that starts `first` cells late puts a block's rows after the earlier ones.
            tile = memory[first : first + size].reshape(-1, self.rows)
            load_tile(cells.take(positions).layout(), 0, cells.rows, self._origin[slab], tile)
            first += cells.rows
        return memory[:size].reshape(-1, self.rows)
