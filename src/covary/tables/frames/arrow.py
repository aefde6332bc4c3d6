"""Arrow tables and record batches as batches."""

import json
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
lazy import polars as pl

from covary.errors import DataError
from covary.kernels.cells import TYPE_CODES, Cells
from covary.tables.frames.base import FEWEST_CHUNK_ROWS, FrameBatch, Role
from covary.typing import Floats, Name
lazy from covary.kernels.arrow import arrow_cells

_CODES: dict[Hashable, int] = {
    pa.from_numpy_dtype(dtype).id: code
    for dtype, code in TYPE_CODES.items()
    if dtype != np.bool_  # Arrow packs those into bits.
}


class ArrowBatch(FrameBatch):
    def __init__(self, frame: Any, flat: bool = False) -> None:
        super().__init__(frame if isinstance(frame, pa.Table) else pa.table(frame), flat)

    def __reduce__(self) -> tuple[Any, ...]:
        # A slice would pickle its whole parent.
        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, self.frame.schema) as writer:
            writer.write_table(self.frame)
        return _read_back, (stream.getvalue(),)

    def to_polars(self, columns: Sequence[Name] | None = None) -> Any:
        wanted = self.frame if columns is None else self.frame.select(self._positions(columns))
        return pl.DataFrame(wanted)

    def _joined(self, frames: list[Any]) -> Any:
        try:
            return pa.concat_tables(frames, promote_options="permissive")
        except pa.ArrowTypeError as error:
            raise DataError(f"give each column one type in all the batches: {error}") from None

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
        codes = [_CODES.get(self._types[j], 0) for j in positions]
        everything = positions == list(range(len(self._names)))
        frame = self.frame if everything else self.frame.select(positions)
        if not all(codes):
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
        fields = list(self.frame.schema)
        notes = {field.name: field.metadata for field in fields}
        fields += (pa.field(name, "float64", metadata=notes.get(name)) for name in map(str, names))
        written = {fields[j].name for j in picks if j >= first_new}
        metadata = _without_pandas_types(self.frame.schema.metadata, written)
        return pa.table(columns, schema=pa.schema([fields[j] for j in picks], metadata))


def _read_back(stream: Any) -> ArrowBatch:
    return ArrowBatch(pa.ipc.open_stream(stream).read_all())


def _without_pandas_types(metadata: dict[bytes, Any] | None, names: set[str]) -> Any:
    """pandas notes each column's type in a table, and would cast new values back to it."""
    if not metadata or b"pandas" not in metadata:
        return metadata
    notes = json.loads(metadata[b"pandas"])
    notes["columns"] = [note for note in notes["columns"] if note.get("field_name") not in names]
    return metadata | {b"pandas": json.dumps(notes)}
