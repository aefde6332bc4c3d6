"""Arrow tables and record batches as batches."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from covary.kernels.cells import TYPE_CODES, Cells
from covary.tables.frames.base import FEWEST_CHUNK_ROWS, FrameBatch, Role
from covary.typing import Floats, Name

_CODES: dict[Hashable, int] = {
    pa.from_numpy_dtype(dtype).id: code
    for dtype, code in TYPE_CODES.items()
    if dtype != np.bool_  # Arrow packs those into bits.
}


class ArrowBatch(FrameBatch):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame if isinstance(frame, pa.Table) else pa.table(frame))

    def __reduce__(self) -> tuple[Any, ...]:
        # A slice would pickle its whole parent.
        return ArrowBatch, (self.frame.take(np.arange(self.rows)),)

    def concatenated(self, others: Sequence[FrameBatch]) -> Any:
        frames = [self.frame, *(other.frame for other in others)]
        return pa.concat_tables(frames, promote_options="permissive") if others else self.frame

    def to_polars(self, columns: Sequence[Name] | None = None) -> Any:
        import polars as pl

        wanted = self.frame if columns is None else self.frame.select(self._positions(columns))
        return pl.DataFrame(wanted)

    def _read_names(self) -> list[Name]:
        return list(self.frame.schema.names)

    def _read_types(self) -> list[Hashable]:
        return [kind.id for kind in self.frame.schema.types]

    def _role_of(self, position: int) -> Role:
        kind, of = self.frame.field(position).type, pa.types
        numeric = of.is_floating, of.is_integer, of.is_decimal, of.is_boolean, of.is_null
        if any(test(kind) for test in numeric):
            return Role.FLOAT64 if of.is_float64(kind) else Role.OTHER_NUMBER
        return Role.TIME if of.is_timestamp(kind) or of.is_date(kind) else Role.LABEL

    def _numbers(self, positions: list[int]) -> Cells:
        from covary.kernels.arrow import arrow_cells

        codes = [_CODES.get(self._types[j]) for j in positions]
        everything = positions == list(range(len(self._names)))
        frame = self.frame if everything else self.frame.select(positions)
        if None in codes:
            columns = [
                self.frame.column(j) if code else self._cast(j)
                for j, code in zip(positions, codes, strict=True)
            ]
            frame = pa.table(columns, frame.schema.names)
            codes = [_CODES[column.type.id] for column in columns]
        crumbled = frame.column(0).num_chunks > 1 + self.rows // FEWEST_CHUNK_ROWS
        return arrow_cells(frame.combine_chunks() if crumbled else frame, codes)

    def _cast(self, position: int) -> Any:
        column = self.frame.column(position)
        try:
            return column.cast(pa.uint8() if pa.types.is_boolean(column.type) else pa.float64())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise self._not_numbers(position, error) from None

    def _assembled(self, values: Floats, names: list[Name], picks: list[int]) -> Any:
        first_new, new = len(self._names), values.T
        columns = [self.frame.column(j) if j < first_new else new[j - first_new] for j in picks]
        every_name = [*self._names, *map(str, names)]
        return pa.table(
            columns, [every_name[j] for j in picks], metadata=self.frame.schema.metadata
        )
