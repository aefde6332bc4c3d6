"""A table in a file, read in batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from covary.tables.files.summary import ReadSummary
from covary.typing import FilePath, Name


class DataFile:
    def __init__(self, path: FilePath) -> None:
        if str(path).endswith(".parquet"):
            frame = pl.read_parquet(str(path))
        else:
            frame = pl.read_csv(
                str(path), try_parse_dates=True, null_values=["NA"], infer_schema_length=None
            )
        self._frame = frame.cast({pl.selectors.numeric(): pl.Float64, pl.Date: pl.Datetime("us")})
        self.schema = self._frame.schema
        self.columns: tuple[Name, ...] = tuple(self._frame.select(pl.col(pl.Float64)).columns)
        self.time_column = next(iter(self._frame.select(pl.selectors.datetime()).columns), None)
        self.rows = frame.height
        gaps = sum(frame[str(name)].null_count() for name in self.columns)
        self.summary = ReadSummary(
            str(path), self.rows, self.columns, self.time_column, gaps, {}, {}, ()
        )

    def batches(self, columns: Sequence[Name] | None = None) -> Iterator[pl.DataFrame]:
        frame = self._frame if columns is None else self._frame[[str(name) for name in columns]]
        return frame.iter_slices(100_000)


def scan(path: FilePath, **options: Any) -> DataFile:
    return DataFile(path)


def read(path: FilePath, **options: Any) -> pl.DataFrame:
    return pl.concat(scan(path, **options).batches())
