"""Write frames to a file, in the format that its name asks for."""

import io
import math
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source
lazy import xlsxwriter

from covary.atomic import replacing
from covary.errors import FileError, LimitError
from covary.tables.files.data_file import DataFile
from covary.tables.files.originals import with_own_spelling, with_own_types
from covary.typing import FilePath

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", ".dat": "\t", "": ","}
_ARROW = (".arrow", ".feather", ".ipc")
_SHEET_ROWS, _SHEET_COLUMNS = 1 << 20, 1 << 14
_CELLS_AT_ONCE = 1 << 20
_TIME_FORMAT = "%F %T%.f"


def write(frames: Iterable[pl.DataFrame], path: FilePath, like: DataFile | None = None) -> None:
    """Write CSV, TSV, either with .gz, xlsx, Parquet, Arrow or .npy; "-" is CSV on stdout.

    The file is complete or absent. `like` is the file whose rows these are: text keeps its
    separator, decimal mark, lack of a header, and the spelling of each number that is unchanged.
    """
    suffix = format_of(path)
    if like is not None and not like.source.texts and like.source.files == 1:
        frames = with_own_types(frames, like)
    if str(path) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.writelines(_text(frames, suffix, like, packed=False))
        return
    with replacing(path) as scratch, scratch.open("wb") as file:
        if suffix in _SEPARATORS:
            file.writelines(_text(frames, suffix, like, str(path).lower().endswith(".gz")))
        elif suffix == ".xlsx":
            _write_workbook(frames, file)
        elif suffix == ".npy":
            _write_array(frames, file)
        else:
            _write_columns(iter(frames), file, suffix)


def format_of(path: FilePath) -> str:
    """The suffix that decides how a table is written, which must be one that `write` knows."""
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and not name.endswith((".parquet", ".xlsx", ".npy", *_ARROW)):
        raise FileError(
            f"cannot tell which format {path} should have; "
            "end its name in .csv, .tsv, .csv.gz, .xlsx, .parquet, .arrow or .npy"
        )
    return suffix


def _text(
    frames: Iterable[pl.DataFrame], suffix: str, like: DataFile | None, packed: bool
) -> Iterator[memoryview]:
    """The file, a piece at a time. Pieces in gzip join up to a file in gzip."""
    separator, decimal, spelt = _SEPARATORS[suffix], ".", set()
    if like is not None and (layout := like.source.layout):
        frames, spelt = with_own_spelling(frames, like), set(like.gaps)
        decimal = layout.decimal or "."
        if suffix != ".tsv" and layout.separator in (",;|" if suffix == ".csv" else ",;|\t"):
            separator = layout.separator

    def piece(cells: pl.DataFrame) -> memoryview:
        cells.write_csv(
            text := io.BytesIO(),
            include_header=False,
            separator=separator,
            decimal_comma=decimal == ",",
            datetime_format=_TIME_FORMAT,
            compression="gzip" if packed else "uncompressed",
            compression_level=4 if packed else None,
        )
        return text.getbuffer()

    for number, frame in enumerate(frames):
        if number == 0 and (like is None or like.source.named):
            yield piece(pl.DataFrame({"": frame.columns}).select(_inert(pl.first())).transpose())
        changes = [
            cells
            for position, column in enumerate(frame)
            if column.name not in spelt and (cells := _cells(position, column)) is not None
        ]
        for rows in frame.iter_slices(max(_CELLS_AT_ONCE // max(frame.width, 1), 1)):
            yield piece(rows.with_columns(changes))


def _cells(position: int, column: pl.Series) -> pl.Expr | None:
    """The column as text should show it, or None if Polars' own way will do."""
    kind, cells = column.dtype, pl.nth(position)
    if kind.is_float():
        return cells.fill_nan(None) if math.isnan(column.sum()) else None
    if kind in (pl.String, pl.Categorical, pl.Enum):
        return _inert(cells.cast(pl.String))
    if isinstance(kind, pl.Datetime) and kind.time_zone:
        return cells.dt.to_string(f"{_TIME_FORMAT}%:z")
    if kind.is_nested() or kind in (pl.Duration, pl.Binary):
        raise FileError(f"text cannot hold column {column.name!r}; use .parquet")
    return None


def _inert(text: pl.Expr) -> pl.Expr:
    """A spreadsheet shows text that begins with an apostrophe, and never runs it."""
    number = text.str.contains(r"^\s*[+-][\d.,]*(?:[eE][+-]?\d+)?\s*$")
    return pl.when(number).then(text).otherwise(text.str.replace(r"^\s*[=+@-]|^[\t\r]", "'${0}"))


def _write_columns(frames: Iterator[pl.DataFrame], file: IO[bytes], suffix: str) -> None:
    first = next(frames)
    failures: list[BaseException] = []

    def batches(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from (_typed_like(first, frame) for frame in chain([first], frames))
        except BaseException as error:  # Polars would wrap it in an error of its own.
            failures.append(error)

    table = register_io_source(batches, schema=first.schema)
    try:
        table.sink_ipc(file) if suffix in _ARROW else table.sink_parquet(file)
    except pl.exceptions.PolarsError as error:
        raise OSError(str(error)) from error
    if failures:
        raise failures[0]


def _typed_like(first: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
    """Column by column, since Polars would take a name such as * for a pattern."""
    if frame.dtypes == first.dtypes:
        return frame
    pairs = zip(frame, first.dtypes, strict=True)
    return pl.DataFrame({column.name: column.cast(kind) for column, kind in pairs})


def _write_array(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    """Only the numbers. The header comes first but needs their count, so they wait on disk."""
    rows = width = 0
    with tempfile.TemporaryFile() as body:
        for frame in frames:
            values = frame.select(pl.selectors.numeric().cast(pl.Float64)).to_numpy(order="c")
            rows, width = rows + len(values), values.shape[1]
            body.write(values.astype("<f8", copy=False).data)
        header = {"descr": "<f8", "fortran_order": False, "shape": (rows, width)}
        np.lib.format.write_array_header_1_0(file, header)
        body.seek(0)
        shutil.copyfileobj(body, file)


def _write_workbook(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    with tempfile.TemporaryDirectory(prefix="covary-") as folder:
        settings = {"strings_to_formulas": False, "strings_to_urls": False, "remove_timezone": True}
        settings |= {"constant_memory": True, "nan_inf_to_errors": True, "use_zip64": True}
        book = xlsxwriter.Workbook(
            packed := Path(folder, "book.xlsx"),
            {**settings, "default_date_format": "yyyy-mm-dd hh:mm:ss", "tmpdir": folder},
        )
        sheet, line = book.add_worksheet(), 0
        # Even with formulas off, `write` runs text of the form {=...}.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for frame in frames:
            if max(line, 1) + len(frame) > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
                raise LimitError(
                    f"a sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns; "
                    "write .csv or .parquet"
                )
            # Polars would take a name such as * for a pattern.
            cells = frame.rename({name: str(j) for j, name in enumerate(frame.columns)})
            for row in chain([] if line else [frame.columns], cells.fill_nan(None).iter_rows()):
                sheet.write_row(line, 0, row)
                line += 1
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        with packed.open("rb") as written:
            shutil.copyfileobj(written, file)
