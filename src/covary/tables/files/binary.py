"""Parquet, Arrow and .npy files, whose columns have types already."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from covary.errors import FileError
from covary.tables.files.parts import Part, Store, picked
from covary.tables.files.text import distinct

PART_CELLS = 6 << 20

_POLARS_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_NUMPY_DAMAGE = (ValueError, TypeError, SyntaxError, TokenError)


class BinaryFile:
    """A file too large for memory is read again on each pass, which is as quick as a copy."""

    def __init__(self, path: Path, name: str, kind: str, store: Store) -> None:
        self._path, self._name, self._kind = path, name, kind
        self._table: pl.LazyFrame | None = None
        with self._explaining_damage():
            if kind == "npy":
                array = _mapped(path)
                rows, self.named = len(array), array.dtype.names is not None
                types = _as_frame(array[:0]).schema
            else:
                self._table = _scanned(path, kind)
                rows, self.named = self._table.select(pl.len()).collect().item(), True
                types = self._table.collect_schema()
        self._whole: pl.DataFrame | None = None
        if store.reserve(8 * rows * len(types)):
            self._whole = self._load(0, rows, types.names())
        # Slices hold far less memory than Polars' own batches. Row groups are often a power of two.
        step = 1 << (PART_CELLS // max(len(types), 1) // 2).bit_length()
        place = f"{name}, row"
        self.parts = [
            Part(partial(self._load, start, step), types, min(step, rows - start), place, start + 1)
            for start in range(0, max(rows, 1), step)
        ]

    def _load(self, start: int, rows: int, names: Sequence[str]) -> pl.DataFrame:
        if self._whole is not None:
            return picked(self._whole, names).slice(start, rows)
        with self._explaining_damage():
            if self._table is not None:
                return self._table.slice(start, rows).select(pl.selectors.by_name(names)).collect()
            # Mapping afresh lets go of the pages that have been read.
            return _as_frame(_mapped(self._path)[start : start + rows]).select(names)

    @contextmanager
    def _explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except _POLARS_DAMAGE + _NUMPY_DAMAGE as error:
            reason = str(error).partition("\n")[0]
            raise FileError(
                f"{self._name} cannot be read as {self._kind} ({reason}); save it again"
            ) from error


def _scanned(path: Path, kind: str) -> pl.LazyFrame:
    if kind == "an Arrow stream":
        table = pl.read_ipc_stream(path).lazy()
    else:
        table = (pl.scan_parquet if kind == "Parquet" else pl.scan_ipc)(path, glob=False)
    written = tuple(table.collect_schema())
    names = distinct(written)
    return table if names == written else table.rename(dict(zip(written, names, strict=True)))


def _mapped(path: Path) -> NDArray[Any]:
    array: NDArray[Any] = np.load(path, mmap_mode="r")
    if array.ndim not in (1, 2) or not (array.dtype.names or array.dtype.kind in "fiub"):
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not rows of numbers")
    return array


def _as_frame(rows: NDArray[Any]) -> pl.DataFrame:
    rows = np.array(rows, rows.dtype.newbyteorder("="), order="F")
    if rows.dtype.names:
        return pl.DataFrame({name: rows[name] for name in rows.dtype.names})
    columns = rows[None] if rows.ndim == 1 else rows.T
    return pl.DataFrame({str(position): column for position, column in enumerate(columns)})
