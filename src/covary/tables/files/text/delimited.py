"""Parse a chunk of a text table. Polars does the work wherever the text is regular."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from covary.errors import FileError
from covary.tables.files.numbers import is_gap
from covary.tables.files.parts import Part
from covary.tables.files.text.cells import split
from covary.tables.files.text.chunks import count
from covary.tables.files.text.layout import Layout

_THOUSANDS_POINT = r"\.[0-9]{3}(?:[^0-9]|$)"
_COMMENT_OR_PROSE = re.compile(r"\s*(# |[^\d,;\t]*$)")
_SPACE, _LINE_FEED = b" \n"


def parse_regular(chunk: bytes, layout: Layout, numeric: Collection[str]) -> pl.DataFrame | None:
    """The cells of a chunk that has one row to a line, or else None.

    A column in `numeric` is Float64 if all its cells are plain numbers or gaps.
    """
    # Polars reads 1.046 as a fraction even when it is told that the decimal mark is a comma.
    if layout.decimal == "." or b"." not in chunk or not _has_thousands_point(chunk):
        # Looking for a word slows the parser, so NA is tried only once it is known to be needed.
        for gap_word in dict.fromkeys([layout.gap_word, "NA"]):
            if (cells := _by_polars(chunk, layout, numeric, gap_word)) is not None:
                return cells.rechunk()  # The parser leaves many short runs of cells.
    cells = _by_polars(chunk, layout, (), None)
    return None if cells is None else _with_floats(cells, numeric, layout.decimal).rechunk()


def parse_irregular(
    chunk: bytes, layout: Layout, numeric: Collection[str], place: str, first_line: int
) -> Part:
    """The slow way, which allows stray quotes and line breaks, and can say which line is wrong."""
    lines = [line.decode() for line in chunk.splitlines()]
    records = dict(_records(lines, layout, place, first_line))
    schema = dict.fromkeys(layout.names, pl.String)
    text = pl.DataFrame(list(records.values()), schema, orient="row")
    part = Part.of(_with_floats(text, numeric, layout.decimal), place, first_line)
    return replace(part, skipped=np.delete(np.arange(len(lines)), list(records)))


def _by_polars(
    chunk: bytes, layout: Layout, numeric: Collection[str], gap_word: str | None
) -> pl.DataFrame | None:
    """None unless there is one row to a line, with only plain numbers and gaps in `numeric`."""
    text = _single_spaced(chunk, len(layout.names)) if layout.aligned else chunk
    if not text:
        return None
    try:
        cells = pl.read_csv(
            text,
            has_header=False,
            schema=dict.fromkeys(layout.names, pl.String()) | dict.fromkeys(numeric, pl.Float64()),
            separator=layout.separator,
            decimal_comma=layout.decimal == ",",
            null_values=dict.fromkeys(numeric, gap_word) if gap_word else None,
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        return None
    # A quote may join lines into one row. In a table of one column, so may an old Mac line end.
    if b'"' in text and len(cells) != count(text, b"\n"):
        return None
    return None if cells.width == 1 and not numeric and b"\r" in text else cells


def _has_thousands_point(chunk: bytes) -> bool:
    """Whether `_THOUSANDS_POINT` occurs. The points in dates make a search for it slow."""
    codes = np.frombuffer(chunk, np.uint8)
    points = np.flatnonzero(codes == ord("."))
    for step in (4, 3, 2, 1):
        is_digit = codes.take(points + step, mode="clip") - ord("0") < 10
        points = points[is_digit == (step < 4)]
    return len(points) > 0


def _single_spaced(chunk: bytes, width: int) -> bytes:
    """Aligned text with one space between cells, or nothing if it is not that simple."""
    if b'"' in chunk:  # A quoted cell may hold spaces.
        return b""
    codes = np.frombuffer(b"\n" + chunk.replace(b"\t", b" "), np.uint8)
    codes = _without(codes, (codes == _SPACE) & (np.roll(codes, -1) <= _SPACE))
    codes = _without(codes, (codes == _SPACE) & (np.roll(codes, 1) == _LINE_FEED))
    rows = np.count_nonzero((codes[:-1] == _LINE_FEED) & (codes[1:] > _SPACE))
    return codes[1:].tobytes() if np.count_nonzero(codes == _SPACE) == rows * (width - 1) else b""


def _without(codes: NDArray[np.uint8], unwanted: NDArray[np.bool_]) -> NDArray[np.uint8]:
    return codes[~unwanted] if unwanted.any() else codes


def _records(
    lines: list[str], layout: Layout, place: str, first_line: int
) -> Iterator[tuple[int, list[str | None]]]:
    """Each row, after the position of the line on which it begins."""
    width, aligned = len(layout.names), layout.aligned
    ended = (line.rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=layout.separator, skipinitialspace=True, strict=True)
    line = 0
    try:
        for row in (split(text, " ") for text in lines) if aligned else reader:
            misfit = len(row) not in (0, width) if aligned else any(map(str.strip, row[width:]))
            if misfit and not _COMMENT_OR_PROSE.match(lines[line]):
                raise FileError(
                    f"{place} {first_line + line}: there are {len(row)} cells, but the table has "
                    f"{width} columns; mend the line, or pass --separator or --skip"
                )
            cells = [lines[line].strip()] if misfit else row[:width]
            yield line, [cell or None for cell in cells] + [None] * (width - len(cells))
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

    def lost_only_gaps(column: pl.Series) -> bool:
        written = cells[column.name]
        no_loss = column.null_count() == written.null_count()
        return no_loss or is_gap(written.filter(column.is_null())).all()

    return cells.with_columns(column for column in floats if lost_only_gaps(column))
