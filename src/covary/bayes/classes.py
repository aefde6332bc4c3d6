"""A table's rows, grouped by their labels and summarised in one pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covary.bayes.common import merged
from covary.bayes.labels import encode
from covary.errors import DataError
from covary.estimate.columns import ColumnMoments
from covary.forms.limits import require_dense
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Bools, Floats, Ints, Name


@dataclass(frozen=True)
class Tally:
    """The rows of one class."""

    weight: float
    columns: ColumnMoments
    moments: Any  # Moments, or 0 where only the diagonal is wanted.

    def __add__(self, other: "Tally") -> "Tally":
        weight = self.weight + other.weight
        return Tally(weight, self.columns + other.columns, self.moments + other.moments)


class Classes:
    """`labels` is a column's name, or one label for each row. `dense` asks for cross products."""

    def __init__(self, table: Table, labels: Any, *, dense: bool) -> None:
        if not np.ndim(labels):
            table, labels = _split_off(table, labels)
        self.table = table
        self._names, self._codes = encode(labels)
        if len(self._codes) != table.rows:
            raise DataError(
                f"give a label for each of the {table.rows:,} rows, not {len(self._codes):,}"
            )
        found = sorted(_tallies(table, self._codes, dense).items())
        self.tallies = {self._names[code]: tally for code, tally in found if tally.weight}
        if not self.tallies:
            raise DataError("no row has both a label and a positive weight")
        for name, tally in self.tallies.items():
            if not tally.columns.weight.all():
                empty = table.columns[tally.columns.weight.argmin()]
                raise DataError(f"in class {name!r}, column {empty!r} has no values; leave it out")

    @property
    def counts(self) -> dict[Name, float]:
        return {name: tally.weight for name, tally in self.tallies.items()}

    def rows_of(self, name: Name) -> Table:
        return _chosen(self.table, self._codes == self._names.index(name))

    def labelled_rows(self) -> Table:
        labelled = self._codes >= 0
        return self.table if labelled.all() else _chosen(self.table, labelled)


def _split_off(table: Table, name: Name) -> tuple[Table, Any]:
    column = table.select([name])
    rest = table.select([other for other in table.columns if other not in column.columns])
    if column.columns[0] in table.label_columns:
        return rest, table.labels()[str(column.columns[0])]
    numbers = column.to_numpy()
    whole = np.isfinite(numbers).all() and (numbers == numbers.round()).all()
    return rest, numbers.astype(np.int64) if whole else numbers


def _tallies(table: Table, codes: Ints, dense: bool) -> dict[int, Tally]:
    if dense:
        require_dense(table.dim)
    compact = np.min_scalar_type(-1 - codes.max(initial=0))  # Short integers sort in linear time.

    def tally(block: Block) -> dict[int, Tally]:
        block.require_finite(table.columns)  # Before its rows lose their numbers.
        own, tallies = codes[block.start : block.start + block.cells.rows], {}
        order = np.argsort(own.astype(compact), kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(own[order])) + 1):
            if not len(rows) or own[rows[0]] < 0:
                continue
            weights = None if block.weights is None else block.weights[rows]
            part = Block(block.values.take(rows, axis=0), weights)
            tallies[int(own[rows[0]])] = Tally(
                len(rows) if weights is None else weights.sum(),
                ColumnMoments.of_block(part, table.columns),
                Moments.of_block(part, table.columns) if dense else 0,
            )
        return tallies

    return table.reduce(tally, merged)


def _chosen(table: Table, chosen: Bools) -> Table:
    def pick(block: Block) -> tuple[Floats, Floats | None]:
        own = chosen[block.start : block.start + block.cells.rows]
        return block.values[own], None if block.weights is None else block.weights[own]

    return table.derive(pick, table.columns)
