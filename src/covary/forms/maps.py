"""Applying one matrix to many blocks of rows, by whichever of NumPy and a kernel is quicker."""

from functools import cached_property

import numpy as np

from covary.kernels.cells import Cells
from covary.typing import Floats
lazy from covary.kernels.project import Projection

FEWEST_KERNEL_CELLS = 1 << 13
"""Fewer cells than this are done by NumPy in less time than it takes to set a kernel up."""

_FEWEST_KERNEL_ROWS = 16


class LinearMap:
    """row -> matrix @ (row - origin), for a (k, d) matrix. A gap gives NaN wherever it matters."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    def apply(
        self, cells: Cells, origin: Floats, offset: Floats | None = None, out: Floats | None = None
    ) -> Floats:
        """(n, k), plus any `offset`, and in a C-ordered `out` if one is given."""
        if _suits_kernel(cells):
            return self._projection.apply(cells, origin, offset, out)
        with np.errstate(invalid="ignore", over="ignore"):
            images: Floats = np.matmul(cells.to_numpy() - origin, self.matrix.T, out=out)
        return images if offset is None else np.add(images, offset, out=images)

    def squared_norms(self, cells: Cells, origin: Floats) -> Floats:
        """Of each row's image."""
        if _suits_kernel(cells):
            return self._projection.squared_norms(cells, origin)
        return squared_norms(self.apply(cells, origin))

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self.matrix)


def squared_norms(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _suits_kernel(cells: Cells) -> bool:
    return cells.rows >= _FEWEST_KERNEL_ROWS and cells.rows * cells.dim >= FEWEST_KERNEL_CELLS
