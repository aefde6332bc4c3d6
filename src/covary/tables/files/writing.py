"""Write frames to a file, in the format that its name asks for."""

import gzip
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from covary.atomic import replacing
from covary.errors import FileError, LimitError
from covary.tables.files.data_file import DataFile
from covary.tables.files.numbers import as_text
from covary.tables.files.parts import Recut
from covary.typing import FilePath

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", ".dat": "\t", "": ","}
_ARROW = (".arrow", ".feather", ".ipc")
_SHEET_ROWS, _SHEET_COLUMNS = 1 << 20, 1 << 14
_CELLS_AT_ONCE = 1 << 21


def write(frames: Iterable[pl.DataFrame], path: FilePath, like: DataFile | None = None) -> None:
    """Write CSV, TSV, either with .gz, xlsx, Parquet, Arrow or .npy; "-" is CSV on stdout.

    The file is complete or absent. `like` is the file whose rows these are: text keeps its
    separator, decimal mark, lack of a header, and the spelling of each number that is unchanged.
    """
    name, suffix = Path(path).name.lower(), format_of(path)
    if like is not None and like.source.layout is None and len(like.source.paths) == 1:
        frames = _with_own_types(frames, like)
    if str(path) == "-":
        sys.stdout.flush()
        _text(frames, sys.stdout.buffer, suffix, like)
        return
    with replacing(path) as scratch, scratch.open("wb") as file:
        if name.endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed:
                _text(frames, packed, suffix, like)
        elif suffix in _SEPARATORS:
            _text(frames, file, suffix, like)
        elif suffix == ".xlsx":
            _workbook(frames, file)
        elif suffix == ".npy":
            _array(frames, file)
        else:
            _typed(iter(frames), file, suffix)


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


def _with_originals(
    frames: Iterable[pl.DataFrame], like: DataFile
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Each frame, and the file's own cells for the numbers that have not changed, or else null.

    So 02100, 1.50, TRUE and a 19-digit serial number can go back as they were.
    """
    names = list(like.gaps)
    numbers = Recut(like.batches(names))
    cells = Recut(part.cells[names] for part in like.source.parts(verbatim=True))
    for frame in frames:
        old, own = numbers.take(len(frame)), cells.take(len(frame))
        yield frame, own.select(pl.when(frame[name] == old[name]).then(name) for name in names)


def _with_own_types(frames: Iterable[pl.DataFrame], like: DataFile) -> Iterator[pl.DataFrame]:
    """A typed file's untouched columns stay integers, flags or decimals."""
    untouched = None
    for frame, own in _with_originals(frames, like):
        if untouched is None:
            untouched = [
                each.name for each in own if not (like.gaps[each.name] or each.has_nulls())
            ]
        yield frame.with_columns(own[name] for name in untouched if not own[name].has_nulls())


def _text(frames: Iterable[pl.DataFrame], file: Any, suffix: str, like: DataFile | None) -> None:
    separator, decimal, units = _SEPARATORS[suffix], ".", {}
    pairs: Iterable[tuple[pl.DataFrame, pl.DataFrame]] = ((each, pl.DataFrame()) for each in frames)
    if like is not None and (layout := like.source.layout):
        pairs, decimal, units = _with_originals(frames, like), layout.decimal or ".", like.units
        if suffix != ".tsv" and layout.separator in (",;|" if suffix == ".csv" else ",;|\t"):
            separator = layout.separator
    header = like is None or like.source.named
    for frame, spelt in pairs:
        if header:
            names = pl.DataFrame({"name": frame.columns}).select(_inert(pl.first())).transpose()
            file.write(names.write_csv(include_header=False, separator=separator).encode())
            header = False
        originals = spelt.to_dict()
        step = max(_CELLS_AT_ONCE // max(frame.width, 1), 1)
        for start in range(0, len(frame), step):
            rows, cells = frame[start : start + step], []
            for position, (name, kind) in enumerate(rows.schema.items()):
                column = pl.nth(position)
                if name in originals:  # Only the changed numbers need spelling.
                    kept = pl.lit(originals[name][start : start + step])
                    fresh = _cells(pl.when(kept.is_null()).then(column), name, kind, decimal)
                    cells.append(pl.coalesce(kept, fresh + units.get(name, "")))
                else:
                    cells.append(_cells(column, name, kind, decimal))
            text = rows.select(cells).write_csv(include_header=False, separator=separator)
            file.write(text.encode())


def _cells(column: pl.Expr, name: str, kind: pl.DataType, decimal: str) -> pl.Expr:
    if kind.is_float():
        text = as_text(column.fill_nan(None), kind)
        return text if decimal == "." else text.str.replace(".", decimal, literal=True)
    if kind in (pl.String, pl.Categorical, pl.Enum):
        return _inert(column.cast(pl.String))
    if isinstance(kind, pl.Datetime):
        return column.dt.to_string("%F %T%.f%:z" if kind.time_zone else "%F %T%.f")
    if kind.is_nested() or kind in (pl.Duration, pl.Binary):
        raise FileError(f"text cannot hold column {name!r}; use .parquet")
    return column


def _inert(text: pl.Expr) -> pl.Expr:
    """A spreadsheet shows text that begins with an apostrophe, and never runs it."""
    number = text.str.contains(r"^\s*[+-][\d.,]*(?:[eE][+-]?\d+)?\s*$")
    return pl.when(number).then(text).otherwise(text.str.replace(r"^\s*[=+@-]|^[\t\r]", "'${0}"))


def _typed(frames: Iterator[pl.DataFrame], file: IO[bytes], suffix: str) -> None:
    first = next(frames)
    failures: list[BaseException] = []

    def batches(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from (frame.cast(first.schema) for frame in chain([first], frames))
        except BaseException as error:  # Polars would wrap it in an error of its own.
            failures.append(error)

    table = register_io_source(batches, schema=first.schema)
    try:
        table.sink_ipc(file) if suffix in _ARROW else table.sink_parquet(file)
    except pl.exceptions.PolarsError as error:
        raise OSError(str(error)) from error
    if failures:
        raise failures[0]


def _array(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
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


def _workbook(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    import xlsxwriter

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
            for row in chain([] if line else [frame.columns], frame.fill_nan(None).iter_rows()):
                sheet.write_row(line, 0, row)
                line += 1
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        with packed.open("rb") as written:
            shutil.copyfileobj(written, file)
