"""Polars frames as batches. Frames of other libraries that export Arrow data become these."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from covary.kernels.cells import TYPE_CODES, Cells
from covary.tables.frames.base import FEWEST_CHUNK_ROWS, FrameBatch, Role
from covary.typing import Floats, Name
lazy from covary.kernels.arrow import arrow_cells

_CODES: dict[object, int] = {
    type(pl.Series(np.empty(0, dtype)).dtype): code
    for dtype, code in TYPE_CODES.items()
    if dtype != np.bool_  # Arrow packs those into bits.
}


class PolarsBatch(FrameBatch):
    def __init__(self, frame: Any, flat: bool = False) -> None:
        super().__init__(frame if isinstance(frame, pl.DataFrame) else pl.DataFrame(frame), flat)

    def to_polars(self, columns: Sequence[Name] | None = None) -> Any:
        return self.frame if columns is None else self._picked(self._positions(columns))

    def _joined(self, frames: list[Any]) -> Any:
        return pl.concat(aligned(frames), how="vertical_relaxed")

    def _as_series(self, frame: Any) -> Any:
        return frame.to_series()

    def _read_names(self) -> list[Name]:
        return list(self.frame.columns)

    def _read_types(self) -> list[type]:
        return list(map(type, self.frame.dtypes))  # Classes compare far faster than instances.

    def _role_of(self, position: int) -> Role:
        kind: Any = self._types[position]
        if kind.is_numeric() or kind in (pl.Boolean, pl.Null):
            return Role.FLOAT64 if kind == pl.Float64 else Role.OTHER_NUMBER
        return Role.TIME if kind in (pl.Datetime, pl.Date) else Role.LABEL

    def _numbers(self, positions: list[int]) -> Cells:
        codes = [_CODES.get(self._types[j], 0) for j in positions]
        frame = self._picked(positions)
        if not all(codes):
            cast = [self._cast(j) for j, code in zip(positions, codes, strict=True) if not code]
            frame = frame.with_columns(cast)
            codes = [_CODES[type(kind)] for kind in frame.dtypes]
        crumbled = frame.n_chunks() > 1 + self.rows // FEWEST_CHUNK_ROWS
        # To export itself, a frame would first join its chunks. As one column, it leaves them be.
        return arrow_cells((frame.rechunk() if crumbled else frame).to_struct(), codes)

    def _cast(self, position: int) -> pl.Series:
        column: pl.Series = self.frame.to_series(position)
        if column.dtype.is_temporal() or column.dtype.is_nested():
            raise self._not_numbers(position, f"its type is {column.dtype}")
        try:
            return column.cast(pl.UInt8 if column.dtype == pl.Boolean else pl.Float64)
        except pl.exceptions.PolarsError as error:
            raise self._not_numbers(position, str(error).splitlines()[0]) from None

    def _assembled(self, values: Floats, names: list[Name], picks: list[int]) -> Any:
        old, new = self.frame.get_columns(), values.T
        columns = (
            old[j] if j < len(old) else pl.Series(str(names[j - len(old)]), new[j - len(old)])
            for j in picks
        )
        # From a list, Polars would rename a column whose name is empty.
        return pl.DataFrame({column.name: column for column in columns})

    def _picked(self, positions: list[int]) -> Any:
        if positions == list(range(len(self._names))):
            return self.frame
        return self.frame[[self._names[j] for j in positions]]


def aligned(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each frame with its columns in the order of the first."""
    names: list[str] = []
    for frame in frames:
        names = names or frame.columns
        yield frame if frame.columns == names else frame[names]
