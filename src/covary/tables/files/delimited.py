"""Parse a text table, a chunk at a time. Polars does the work wherever the text is regular."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from covary.errors import FileError
from covary.tables.files.cells import split
from covary.tables.files.layout import Layout
from covary.tables.files.numbers import is_gap
from covary.tables.files.streams import Text, count
from covary.typing import Ints

_THOUSANDS_POINT = r"\.[0-9]{3}(?:[^0-9]|$)"
# Polars would take text that begins with these for a compressed file, and unpack it.
_MAGIC = (b"x\x01", b"x^", b"x\x9c", b"x\xda", b"\x1f\x8b", b"(\xb5")


def parse(
    chunk: bytes, layout: Layout, numeric: Collection[str], place: str, first_line: int
) -> tuple[pl.DataFrame, Ints]:
    """The rows, and the line in the chunk on which each begins.

    A column in `numeric` is Float64 if all its cells are plain numbers or gaps.
    """
    regular = _tabbed(chunk) if layout.separator == " " else chunk
    if (cells := natively(regular, layout, numeric)) is not None:
        return cells, np.arange(len(cells))
    if (cells := natively(regular, layout, ())) is not None:
        lines = np.arange(len(cells))
    else:
        records = list(_records(chunk, layout, place, first_line))
        cells = pl.DataFrame(
            [row for _, row in records], dict.fromkeys(layout.names, pl.String), orient="row"
        )
        lines = np.array([line for line, _ in records], np.int64)
    return _with_floats(cells, numeric, layout.decimal), lines


def _tabbed(chunk: bytes) -> bytes:
    """Aligned text with one tab between cells, or nothing if it is not that simple."""
    rows = [line.split() for line in chunk.splitlines()]
    if b'"' in chunk or len({*map(len, rows)} - {0}) > 1:
        return b""
    return b"\n".join([*map(b"\t".join, rows), b""])


def natively(
    text: Text, layout: Layout, numeric: Collection[str], path: Path | None = None
) -> pl.DataFrame | None:
    """None unless the text is regular: one row to a line, and plain numbers in `numeric`.

    With `path`, the text is the whole of that file.
    """
    quotes, skip = count(text, b'"'), layout.skip if path else 0
    if not text or text[:2] in _MAGIC or quotes % 2:
        return None
    # Polars reads 1.046 as a fraction even when it is told that the decimal mark is a comma.
    if numeric and layout.decimal != "." and re.search(_THOUSANDS_POINT.encode(), text):
        return None
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
        cells = pl.read_csv(
            path or text[:],
            has_header=False,
            skip_lines=skip,
            schema=dict.fromkeys(layout.names, pl.String) | dict.fromkeys(numeric, pl.Float64),
            separator=layout.separator.replace(" ", "\t"),
            decimal_comma=layout.decimal == ",",
            null_values=dict.fromkeys(numeric, layout.gap_word) if layout.gap_word else None,
            missing_columns="raise" if layout.separator == " " else "insert",
            glob=False,
        )
        if not quotes or skip + len(cells) == count(text, b"\n") + (text[-1:] != b"\n"):
            return cells
    return None


def _records(
    chunk: bytes, layout: Layout, place: str, first_line: int
) -> Iterator[tuple[int, list[str | None]]]:
    """The slow way, which allows stray quotes and can say which line is wrong."""
    width, aligned = len(layout.names), layout.separator == " "
    lines = [line.rstrip(" \n") + "\n" for line in io.StringIO(chunk.decode(), newline=None)]
    reader = csv.reader(
        lines, delimiter=layout.separator, skipinitialspace=not aligned, strict=True
    )
    line = 0
    try:
        for row in (split(text, " ") for text in lines) if aligned else reader:
            misfit = len(row) not in (0, width) if aligned else any(map(str.strip, row[width:]))
            if misfit and re.match(r"\s*(# |[^\d,;\t]*$)", lines[line]):
                row = [lines[line].strip()]  # A comment or a footer.
            elif misfit:
                raise FileError(
                    f"{place} {first_line + line}: there are {len(row)} cells, but the table has "
                    f"{width} columns; mend the line, or pass --separator or --skip"
                )
            yield line, [cell or None for cell in row[:width]] + [None] * (width - len(row))
            line = line + 1 if aligned else reader.line_num
    except csv.Error as error:
        raise FileError(
            f"{place} {first_line + line}: a quote is out of place, or a cell is too long ({error})"
        ) from None


def _with_floats(cells: pl.DataFrame, names: Collection[str], decimal: str | None) -> pl.DataFrame:
    """Convert the columns that hold only padded numbers and words for a gap."""
    if not names:
        return cells
    text = pl.col(names)
    plain = text.str.strip_chars()
    if decimal != ".":
        plain = pl.when(~text.str.contains(_THOUSANDS_POINT)).then(plain)
    if decimal == ",":
        plain = plain.str.replace(",", ".", literal=True)
    floats = cells.select(plain.cast(pl.Float64, strict=False))
    failed = [each.name for each in floats if each.null_count() > cells[each.name].null_count()]
    gaps = cells.select(is_gap(pl.col(failed)).sum())
    words = [name for name in failed if gaps[name].item() < floats[name].null_count()]
    return cells.with_columns(floats.drop(words))
