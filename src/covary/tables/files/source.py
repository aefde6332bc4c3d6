"""The files behind a name, of whatever format, as a repeatable run of parts."""

import io
import mmap
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
import polars as pl

from covary.errors import ColumnError, FileError, listed
from covary.tables.files import streams
from covary.tables.files.headers import distinct
from covary.tables.files.layout import Layout, find_layout
from covary.tables.files.options import Options
from covary.tables.files.parts import Part
from covary.tables.files.text_table import TextTable
from covary.typing import FilePath

_AT_ONCE_BYTES = 128 << 20
_HEAD_BYTES = 1 << 20
_PART_CELLS = 6 << 20
_FORMATS = {b"PAR1": "parquet", b"ARROW1": "arrow", b"\xff" * 4: "arrow stream"}
_FORMATS |= {b"\x93NUMPY": "npy", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xls"}
_POLARS_DAMAGE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_NUMPY_DAMAGE = (ValueError, TypeError, SyntaxError, TokenError)


class Source:
    def __init__(self, pattern: FilePath, options: Options) -> None:
        self.name = "standard input" if pattern == "-" else str(pattern)
        self.options = options
        self.notes: list[str] = []
        self.layout: Layout | None = None
        self.named = True
        self._rows: dict[Path, int] = {}
        self.paths = [] if pattern == "-" else streams.expand(pattern)
        if not self.paths:
            self.paths = [self._copied(sys.stdin.buffer)]
        elif not self.paths[0].is_file():  # A pipe, which can be read only once.
            with self.paths[0].open("rb") as pipe:
                self.paths = [self._copied(pipe)]

    def parts(
        self, columns: Sequence[str] | None = None, verbatim: bool = False, start: int = 0
    ) -> Iterator[Part]:
        names = None
        for path in self.paths:
            if start and start >= self._rows[path]:
                start -= self._rows[path]
                continue
            name = self.name if len(self.paths) == 1 else str(path)
            rows, start = start, 0
            for part in self._parts_of(path, name, columns, verbatim, rows):
                rows += len(part.cells)
                names = names or part.cells.columns
                if differing := set(names) ^ set(part.cells.columns):
                    raise ColumnError(
                        f"{path} and {self.paths[0]} differ in column {listed(sorted(differing))}; "
                        "files that are read together need the same columns"
                    )
                same = part.cells.columns == names
                yield part if same else replace(part, cells=part.cells[names])
            self._rows[path] = rows

    def _parts_of(
        self, path: Path, name: str, columns: Sequence[str] | None, verbatim: bool, start: int
    ) -> Iterator[Part]:
        with path.open("rb") as file:
            head = file.peek(8)
            kind = next((kind for magic, kind in _FORMATS.items() if head.startswith(magic)), None)
            if kind is None:
                with streams.unpacked(file, name, self.options.encoding) as stream:
                    yield from self._text(stream, self.options, name, "line", verbatim)
                return
        if kind == "xls":
            raise FileError(f"{name} is an old or encrypted workbook; save it as xlsx or CSV")
        if kind == "xlsx":
            from covary.tables.files.workbook import sheet_as_text

            text = sheet_as_text(path, name, self.options.sheet, self.notes)
            options = replace(self.options, separator=",")
            yield from self._text(io.BytesIO(text), options, name, "row", verbatim)
            return
        try:
            first = start + 1
            frames = (
                self._array(path, start) if kind == "npy" else _typed(path, kind, columns, start)
            )
            for cells in streams.read_ahead(frames):
                yield Part(cells, range(first, first + len(cells)), f"{name}, row")
                first += len(cells)
        except _POLARS_DAMAGE + _NUMPY_DAMAGE as error:
            reason = str(error).partition("\n")[0]
            raise FileError(f"{name} cannot be read as {kind} ({reason}); save it again") from error

    def _text(
        self, stream: IO[bytes], options: Options, name: str, unit: str, verbatim: bool
    ) -> Iterator[Part]:
        if not verbatim and (text := _mapped(stream)):
            head = text[: text.rfind(b"\n", 0, _HEAD_BYTES) + 1]
            if streams.count(head, b"\n") > 8 + (options.skip or 0):
                table = self._table(head, options, name, unit)
                if part := table.at_once(Path(stream.name), text):
                    return iter([part])
        chunks = streams.read_ahead(streams.file_chunks(stream, name))
        first = next(chunks)
        table = self._table(first[0], options, name, unit)
        return streams.read_ahead(table.parts(chain([first], chunks), verbatim))

    def _table(self, head: bytes, options: Options, name: str, unit: str) -> TextTable:
        layout = find_layout(head, options, name)
        if self.layout is None:
            self.layout, self.named = layout, layout.header is not None
            if layout.skip > (1 if self.named else 0):
                self.notes.append(f"The readings begin on {unit} {layout.skip + 1}.")
        return TextTable(layout, options, f"{name}, {unit}", self.notes)

    def _array(self, path: Path, first: int) -> Iterator[pl.DataFrame]:
        array = np.load(path, mmap_mode="r")
        self.named = array.dtype.names is not None
        if array.ndim not in (1, 2) or not (self.named or array.dtype.kind in "fiub"):
            raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not rows of numbers")
        step = max(_PART_CELLS * 8 // max(array[:1].nbytes, 1), 1)
        for start in range(first, len(array) or 1, step):
            # Mapping afresh lets go of the pages that have been read.
            rows = np.load(path, mmap_mode="r")[start : start + step]
            rows = np.array(rows, rows.dtype.newbyteorder("="), order="F")
            if rows.dtype.names:
                yield pl.DataFrame({name: rows[name] for name in rows.dtype.names})
            else:
                rows = rows[:, None] if rows.ndim == 1 else rows
                yield pl.DataFrame(rows, list(map(str, range(rows.shape[1]))), orient="row")

    def _copied(self, stream: IO[bytes]) -> Path:
        copy = tempfile.NamedTemporaryFile(prefix="covary-")  # noqa: SIM115
        weakref.finalize(self, copy.close)
        shutil.copyfileobj(stream, copy)
        copy.flush()
        return Path(copy.name)


def _mapped(stream: IO[bytes]) -> mmap.mmap | None:
    """The text of a plain file, if it is of a size to be parsed at once."""
    plain = isinstance(stream, io.BufferedReader)
    if plain and _HEAD_BYTES < Path(stream.name).stat().st_size <= _AT_ONCE_BYTES:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    return None


def _typed(
    path: Path, kind: str, columns: Sequence[str] | None, first: int
) -> Iterator[pl.DataFrame]:
    if kind == "arrow stream":
        table = pl.read_ipc_stream(path).lazy()
    else:
        table = (pl.scan_parquet if kind == "parquet" else pl.scan_ipc)(path, glob=False)
    written = table.collect_schema().names()
    if tuple(written) != (names := distinct(written)):
        table = table.rename(dict(zip(written, names, strict=True)))
    rows = table.select(pl.len()).collect().item()
    table = table if columns is None else table.select(columns)
    # Slices hold far less memory than Polars' own batches. Row groups are often a power of two.
    step = 1 << (_PART_CELLS // max(len(written), 1) // 2).bit_length()
    for start in range(first, rows or 1, step):
        yield table.slice(start, step).collect()
