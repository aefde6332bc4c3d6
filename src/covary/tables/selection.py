"""Which of a batch's columns a table reads, and as what."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from covary.errors import DataError
from covary.kernels.cells import Cells, Columns
from covary.tables.batches import NO_TIME, NOT_ASKED_FOR, Batch, Block
from covary.typing import Floats, Ints, Name


@dataclass(frozen=True)
class Selection:
    """Turns a batch into a block. Arrays here have an entry for each row of the whole table."""

    columns: tuple[Name, ...]
    time_column: Name | None
    weight_column: Name | None = None
    weights: Floats | None = None
    added: dict[Name, Floats] = field(default_factory=dict)
    """Those of the columns that do not come from the source."""
    required: Name | None = None
    """A row with a gap in this column has no weight."""
    timed: bool = False

    @property
    def weighted(self) -> bool:
        return any(part is not None for part in (self.weights, self.weight_column, self.required))

    @property
    def wanted(self) -> tuple[Name, ...]:
        """All that is read from the source."""
        others = self.time_column if self.timed else None, self.weight_column
        return *self._stored, *(name for name in others if name is not None)

    def block_of(self, batch: Batch, start: int) -> Block:
        """A whole batch as one block, given the position of its first row."""
        cells, weights = self._cells(batch, start), self._weights(batch, start)
        if self.required is not None:
            column = cells.take(np.array([self.columns.index(self.required)])).to_numpy()[:, 0]
            weights = np.where(np.isnan(column), 0.0, 1.0 if weights is None else weights)
        return Block(cells, weights, self._times(batch), start)

    def _cells(self, batch: Batch, start: int) -> Cells:
        if not self.added:
            return batch.cells(self.columns)
        added = Columns.of(list(self.added.values())).between(start, start + batch.rows)
        cells, names = batch.cells(self._stored).beside(added), (*self._stored, *self.added)
        if names == self.columns:
            return cells
        position = {name: j for j, name in enumerate(names)}
        return cells.take(np.array([position[name] for name in self.columns]))

    def _weights(self, batch: Batch, start: int) -> Floats | None:
        if self.weight_column is not None:
            weights = batch.cells((self.weight_column,)).to_numpy()[:, 0]
        elif self.weights is not None:
            weights = self.weights[start : start + batch.rows]
        else:
            return None
        if len(weights) and not 0 <= weights.min() <= weights.max() < np.inf:
            row = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[0]
            raise DataError(
                f"the weight of row {start + row} is {weights[row]}; "
                "weights must be finite and not negative"
            )
        return weights

    def _times(self, batch: Batch) -> Ints:
        if not self.timed:
            return NOT_ASKED_FOR
        if self.time_column is None:
            return np.broadcast_to(NO_TIME, batch.rows)
        return batch.times(self.time_column)

    @cached_property
    def _stored(self) -> tuple[Name, ...]:
        return tuple([name for name in self.columns if name not in self.added])
