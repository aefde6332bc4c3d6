"""A table with a class for each row, and the summaries of each class."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from covary.bayes.columns import split_off
from covary.bayes.labels import encode
from covary.errors import DataError
from covary.estimate.columns import ColumnMoments
from covary.forms.limits import require_dense
from covary.moments import Moments, require_squarable
from covary.tables import Block, Table, add_each
from covary.threads import thread_map
from covary.typing import Floats, Ints, Name
lazy from covary.kernels.classes import class_sums

_FEWEST_THREADED_COLUMNS = 64
# A block has a summary for each class, and must be large enough to outweigh the cost of those.
_BLOCK_CELLS, _MOST_BLOCK_CELLS = 1 << 19, 1 << 23
_CELLS_PER_CLASS = 1 << 16
_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class Classes:
    table: Table
    names: tuple[Name, ...]
    codes: Ints
    """Each row's position in `names`, or -1 if it has no label."""

    @classmethod
    def of(cls, table: Table, labels: Any) -> Classes:
        """`labels` is a column's name, or one label for each row."""
        if not np.ndim(labels):
            name, rest = split_off(table, labels)
            table, labels = table.select(rest), _labels_in(table, name)
        names, codes = encode(labels)
        if len(codes) != table.rows:
            raise DataError(f"give a label for each of the {table.rows:,} rows, not {len(codes):,}")
        return cls(table.in_blocks_of(_BLOCK_CELLS), names, codes)

    def in_block(self, block: Block) -> tuple[Ints, Floats]:
        """The codes and the weights of a block's rows. A row without a label weighs nothing."""
        codes = self.codes[block.start : block.start + block.cells.rows]
        labelled = codes >= 0
        return codes, labelled.astype(float) if block.weights is None else labelled * block.weights

    def tally(self) -> tuple[Floats, ColumnMoments]:
        """Each class's weight, and the moments of its columns, as (classes, columns) arrays."""
        count, columns = len(self.names), self.table.columns

        def tally_block(block: Block) -> tuple[Floats, ColumnMoments]:
            codes, weights = self.in_block(block)
            weight, origin, offset, scatter = sums = class_sums(block.cells, codes, weights, count)
            if not np.isfinite(sums).all():
                block.require_finite(columns)
            require_squarable(scatter.sum(axis=0), offset.any(axis=0), columns)
            totals = np.bincount(codes + 1, weights, count + 1)[1:].astype(float)
            return totals, ColumnMoments(weight, origin, offset, scatter, len(codes))

        return self.table.reduce(tally_block, add_each)

    def moments(self, columns: list[Name]) -> tuple[Moments, ...]:
        """For each class, the moments of its complete rows."""
        require_dense(len(columns))

        def summarise(block: Block) -> tuple[Moments, ...]:
            of_class = partial(Moments.of_block, columns=columns)
            return tuple(over_classes(of_class, self._split(block), len(columns)))

        wanted = len(self.names) * max(_CELLS_PER_CLASS, 4 * len(columns) ** 2)
        cells = min(max(wanted, _BLOCK_CELLS), _MOST_BLOCK_CELLS)
        return self.table.select(columns).in_blocks_of(cells).reduce(summarise, add_each)

    def rows_of(self, code: int) -> Table:
        """A copy of one class's rows."""

        def pick(block: Block) -> tuple[Floats, Floats | None]:
            own = self.in_block(block)[0] == code
            return block.values[own], None if block.weights is None else block.weights[own]

        return self.table.derive(pick, self.table.columns)

    def _split(self, block: Block) -> Iterator[Block]:
        """The block's rows of each class in turn."""
        codes, values = self.in_block(block)[0] + 1, block.values
        # The shortest integers sort in linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(len(self.names))), kind="stable")
        for start, stop in pairwise(np.bincount(codes, minlength=len(self.names) + 1).cumsum()):
            rows = order[start:stop]
            own = values.take(rows, axis=0) if values.flags.c_contiguous else values.T[:, rows].T
            yield Block(own, None if block.weights is None else block.weights[rows])


def over_classes[T](function: Callable[[Any], T], items: Iterable[Any], dim: int) -> Iterator[T]:
    """`map`, on the thread pool if each class's dim x dim matrix is enough work for that."""
    return thread_map(function, items) if dim >= _FEWEST_THREADED_COLUMNS else map(function, items)


def _labels_in(table: Table, name: Name) -> Any:
    """A column of text or of numbers. Whole numbers come back as integers."""
    if name in table.label_columns:
        return table.labels()[str(name)]
    numbers = table.select([name]).to_numpy()
    if (np.abs(numbers) >= _LARGEST_EXACT).any():
        raise DataError(f"the numbers in {name!r} are too long to tell apart; give them as text")
    whole = np.isfinite(numbers).all() and (numbers == numbers.round()).all()
    return numbers.astype(np.int64) if whole else numbers
