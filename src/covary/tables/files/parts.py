"""A part is a run of a file's rows. It may lie in memory, in a temporary file or in its source."""

import io
import tempfile
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO

import numpy as np
import polars as pl

from covary.typing import Ints

type Load = Callable[[Sequence[str]], pl.DataFrame]
"""Fetches the named columns, in that order."""

MEMORY_BYTES = 192 << 20

_FLOATS = {pl.Float64, pl.Float32}


@dataclass(frozen=True)
class Part:
    load: Load
    types: Mapping[str, pl.DataType]
    """In a text file, a column is Float64 if its cells here are plain numbers, and else String."""
    rows: int
    place: str
    """What stands before a line's number in a message: "rooms.csv, line"."""
    first_line: int = 1
    skipped: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The lines on which no row begins, counted from the first line."""

    @classmethod
    def of(cls, cells: pl.DataFrame, place: str, first_line: int = 1) -> Part:
        """A part in memory."""
        types = dict(zip(cells.columns, cells.dtypes, strict=True))
        return cls(partial(picked, cells), types, len(cells), place, first_line)

    @property
    def cells(self) -> pl.DataFrame:
        return self.load(list(self.types))

    @property
    def other_types(self) -> dict[str, pl.DataType]:
        """Those of the columns that do not hold floats, which are few even in a wide table."""
        return {name: kind for name, kind in self.types.items() if type(kind) not in _FLOATS}

    @property
    def offsets(self) -> Ints:
        """The line on which each row begins, counted from the first line."""
        return np.delete(np.arange(self.rows + len(self.skipped)), self.skipped)

    def column(self, name: str) -> pl.Series:
        return self.load([name]).to_series()

    def where(self, row: int) -> str:
        return f"{self.place} {self.first_line + self.offsets[row]}"

    def without(self, rows: Sequence[int]) -> Part:
        """Without the rows at these positions, which are distinct."""

        def load(names: Sequence[str]) -> pl.DataFrame:
            return self.load(names).filter(~pl.int_range(pl.len()).is_in(list(rows)))

        skipped = np.union1d(self.skipped, self.offsets[list(rows)])
        return replace(self, load=load, rows=self.rows - len(rows), skipped=skipped)

    def with_columns(self, columns: Sequence[pl.Series], store: Store) -> Part:
        """With these columns added, or in place of those that have their names."""
        if not columns:
            return self
        added = {column.name: column.dtype for column in columns}
        load_added = store.keep(pl.DataFrame(columns))

        def load(names: Sequence[str]) -> pl.DataFrame:
            new = load_added([name for name in names if name in added])
            own = self.load([name for name in names if name not in added])
            return picked(pl.DataFrame([*new, *own]), names)

        return replace(self, load=load, types={**self.types, **added})

    def as_floats(self, names: Collection[str]) -> Part:
        """With these columns of integers or flags cast as they are loaded."""
        if not names:
            return self
        floats = dict.fromkeys(names, pl.Float64())

        def load(names: Sequence[str]) -> pl.DataFrame:
            return self.load(names).cast({name: pl.Float64 for name in names if name in floats})

        return replace(self, load=load, types={**self.types, **floats})


def picked(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    if frame.columns == list(names):
        return frame
    return frame[list(names)] if names else pl.DataFrame()


class Store:
    """Keeps frames in memory, and then in a temporary file that has no name to leave behind."""

    def __init__(self) -> None:
        self._room = MEMORY_BYTES
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def reserve(self, size: float) -> bool:
        """Take so many bytes of the memory that is left, if there are enough."""
        with self._lock:
            fits = size <= self._room
            self._room -= int(size) if fits else 0
        return fits

    def keep(self, frame: pl.DataFrame) -> Load:
        if self.reserve(frame.estimated_size()):
            return partial(picked, frame)
        readers = {column.name: self._spill(column) for column in frame}
        return lambda names: pl.DataFrame([readers[name]() for name in names])

    def _spill(self, column: pl.Series) -> Callable[[], pl.Series]:
        """Floats go as bare bytes, because Arrow's framing is slow for thousands of columns."""
        name = column.name
        if column.dtype == pl.Float64:
            read = self._write(column.to_numpy().data)
            return lambda: pl.Series(name, np.frombuffer(read()), nan_to_null=True)
        column.to_frame().write_ipc(arrow := io.BytesIO())
        read = self._write(arrow.getbuffer())
        return lambda: pl.read_ipc(read()).to_series()

    def _write(self, content: memoryview) -> Callable[[], bytes]:
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.raw.close)
            start = self._file.seek(0, io.SEEK_END)
            try:
                size = self._file.write(content)
                self._file.flush()
            except OSError as error:
                raise OSError(
                    f"cannot keep the parsed rows in {tempfile.gettempdir()} ({error}); "
                    "set TMPDIR to a folder with more room"
                ) from error
            return partial(self._read, self._file, start, size)

    def _read(self, file: IO[bytes], start: int, size: int) -> bytes:
        with self._lock:
            file.seek(start)
            return file.read(size)
