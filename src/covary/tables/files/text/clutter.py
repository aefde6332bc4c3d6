"""Rows that are no readings, anywhere in a table: blanks, comments, repeated headers, totals."""

import re

import polars as pl

from covary.tables.files.parts import Part
from covary.tables.files.text.cells import Row, kind_of, split
from covary.tables.files.text.layout import Layout

# Each of these labels includes those before it, and is more often a row's own name.
_SUBTOTAL = r"\W*(?:grand |sub-?)totals?\W*$"
_SUM = rf"{_SUBTOTAL}|\W*(?:total[se]?|sum|summe|gesamt)\W*$"
_SUMMARY = rf"{_SUM}|\W*(?:average|avg|mean|median|count|st\.?d\.?(?: ?dev)?)\W*$"
_STATISTIC = rf"{_SUMMARY}|\W*(?:min|max)(?:imum)?\W*$|(?:\w+ )?totals?(?:\W.*)?$"

SUMMARY = re.compile(_SUMMARY, re.IGNORECASE)
STATISTIC = re.compile(_STATISTIC, re.IGNORECASE)
"""Also labels such as Max and Total protein."""

_COMMENT_OR_RULE = re.compile(r"# |[\s|]*[-=_]{3}[-=_\s,;|]*$")
_PROSE = re.compile(r"\D*$|\s*\S+ ")  # A single word with a digit in it may be a damaged row.
_MOST_NOTES = 3


def without_clutter(part: Part, chunk: bytes, layout: Layout, notes: list[str]) -> Part:
    """`chunk` is the text of the part. What the user should know of is added to `notes`."""
    cells = part.cells
    suspects = sorted({*_nearly_empty(cells), *_labelled(cells.to_series(), layout)})
    if not suspects:
        return part
    lines, offsets = chunk.splitlines(), part.offsets
    if len(lines) > part.rows + len(part.skipped):  # A stray carriage return stayed in its cell.
        lines = chunk.split(b"\n")
    verdicts = {row: _verdict(lines[offsets[row]].decode(), layout) for row in suspects}
    mentioned = [row for row in suspects if verdicts[row]][:_MOST_NOTES]
    notes += [f"Left out {verdicts[row]} ({part.where(row)})." for row in mentioned]
    clutter = [row for row in suspects if verdicts[row] is not None]
    return part.without(clutter) if clutter else part


def _verdict(line: str, layout: Layout) -> str | None:
    """None for a reading. Otherwise what the line is, or "" if that is not worth a mention."""
    row = split(line, layout.separator)
    if not any(row):
        # Among bare numbers, ",," is a row of gaps and holds its place.
        return "" if layout.has_labels or len(row) != len(layout.names) else None
    if row == layout.header or _COMMENT_OR_RULE.match(line):
        return ""
    if _is_totals(row, layout):
        return "the totals"
    # A heading or a remark has no separators. In aligned text it has the wrong number of them.
    is_loose = len(row) != len(layout.names) and (layout.aligned or len(row) == 1)
    return "a line of text" if is_loose and is_word(row[0]) and _PROSE.match(line) else None


def is_word(cell: str) -> bool:
    """Text that cannot be the start of a number or a date that was cut off."""
    return kind_of(cell) == "word" and not cell[0].isdigit()


def _is_totals(row: Row, layout: Layout) -> bool:
    """In a column of names, it takes a plainer label than in one of numbers or dates."""
    if layout.kinds[0] != "word":
        return bool(STATISTIC.match(row[0]))
    return bool(re.match(_SUM, row[0], re.IGNORECASE)) and "time" not in map(kind_of, row)


def _nearly_empty(cells: pl.DataFrame) -> list[int]:
    """The rows that have nothing beyond their first cell."""
    others = cells.get_columns()[1:]
    if not others or not all(column.has_nulls() for column in others if column.dtype != pl.String):
        return []
    texts = pl.col([column.name for column in others if column.dtype == pl.String])
    floats = pl.col([column.name for column in others if column.dtype != pl.String])
    is_empty = pl.all_horizontal(floats.is_null(), texts.fill_null("") == "")
    return cells.select(is_empty.arg_true()).to_series().to_list()


def _labelled(first: pl.Series, layout: Layout) -> list[int]:
    """The rows that begin like a comment, a row of totals or the header."""
    if first.dtype != pl.String or not (is_text := (first < "0") | (first > ":")).any():
        return []
    labels = first.filter(is_text).unique()
    marked = labels.filter(labels.str.contains(f"(?i)^(?:# |{_STATISTIC})"))
    if layout.kinds[0] == "word" and len(marked):  # Here a name that recurs is a category.
        recurring = first.filter(first.is_in(marked.implode()) & first.is_duplicated())
        is_plain = marked.str.contains(f"(?i)^(?:# |{_SUBTOTAL})")
        marked = marked.filter(is_plain | ~marked.is_in(recurring.implode()))
    suspects = [*marked, *(name for name in (layout.header or [])[:1] if name in labels)]
    return first.is_in(suspects).arg_true().to_list() if suspects else []
