"""A large frame of numbers stands in for the array that scikit-learn would copy it to."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from covary.errors import CovaryError
from covary.kernels.cells import Cells
from covary.tables import Table, sources
from covary.tables.batches import ArrayBatch, Batch
from covary.tables.conversion import as_batch, is_frame, package_of
from covary.typing import Floats

_FEWEST_CELLS = 1 << 17  # Fewer are copied sooner than they are located.


class FrameRows(Table):
    """A frame read in place. As with an array, columns go by position and results are arrays."""

    def __init__(self, cells: Cells) -> None:
        super().__init__(sources.in_memory(_Unnamed(cells)))
        self.shape, self._cells = (cells.rows, cells.dim), cells

    def __len__(self) -> int:
        return self.rows

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self._cells.to_numpy()


def frame_rows(X: Any) -> FrameRows | None:
    """None unless X is a large frame, and holds only numbers."""
    in_memory = is_frame(X) and package_of(X) != "dask"
    shape: Sequence[int] = getattr(X, "shape", ()) if in_memory else ()
    if len(shape) == 2 and shape[0] * shape[1] >= _FEWEST_CELLS:
        with suppress(CovaryError):  # scikit-learn has its own words for what is wrong.
            batch = as_batch(X, one_row=False)
            if len(columns := batch.schema().columns) == shape[1]:
                return FrameRows(batch.cells(columns))
    return None


class _Unnamed(ArrayBatch):
    def __init__(self, cells: Cells) -> None:
        self._cells, self.flat, self.rows = cells, False, cells.rows
        self.columns = tuple(range(cells.dim))

    def pieces(self) -> Iterable[Batch]:
        return [self]

    def _all_cells(self) -> Cells:
        return self._cells

    def _dense(self) -> Floats:
        return self._cells.to_numpy()
