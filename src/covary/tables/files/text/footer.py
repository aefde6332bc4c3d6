"""Rows at the end of a table that are no readings: totals, other statistics, and remarks."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from covary.tables.files.extents import Extent
from covary.tables.files.numbers import as_numbers
from covary.tables.files.parts import Part
from covary.tables.files.text.cells import Row, filled, kind_of
from covary.tables.files.text.clutter import STATISTIC, SUMMARY, is_word
from covary.tables.files.text.layout import Layout

_MOST_ROWS = 20


class _LateRow(NamedTuple):
    part: Part
    position: int
    cells: pl.DataFrame
    """Those of the whole part."""
    words: Row
    """The row's cells that were not parsed as numbers, with "" for the others."""


def without_footer(parts: list[Part], layout: Layout, notes: list[str]) -> list[Part]:
    """What is left out is added to `notes`."""
    footer: list[_LateRow] = []
    for row in islice(_from_the_end(parts), _MOST_ROWS):
        if "time" in map(kind_of, filter(None, row.words)):
            break
        if not (_labels(row) or _is_remark(row, layout)):
            if not any(map(_labels, footer)) and _adds_up(row, parts, len(footer), layout):
                footer.append(row)
            break
        footer.append(row)
    # Max or Total protein may be a row's own name, unless the row's numbers bear it out.
    labelled = [below for below, row in enumerate(footer) if _labels(row)]
    if len(labelled) == 1 and not _summarises(footer[labelled[0]], parts, labelled[0], layout):
        del footer[labelled[0] :]
    if footer:
        what = "a footer" if all(_is_remark(row, layout) for row in footer) else "the totals"
        notes.append(f"Left out {what} ({footer[-1].part.where(footer[-1].position)}).")
    return _without_last(len(footer), parts)


def _from_the_end(parts: Sequence[Part]) -> Iterator[_LateRow]:
    for part in reversed(parts):
        cells = part.cells
        for position in reversed(range(part.rows)):
            words = [cell.strip() if isinstance(cell, str) else "" for cell in cells.row(position)]
            yield _LateRow(part, position, cells, words)


def _without_last(rows: int, parts: Sequence[Part]) -> list[Part]:
    shortened = []
    for part in reversed(parts):
        cut = min(rows, part.rows)
        shortened.append(part.head(part.rows - cut) if cut else part)
        rows -= cut
    return shortened[::-1]


def _labels(row: _LateRow) -> Row:
    """A row's cells that name a statistic. One that other rows have too is a category."""
    named = ((j, word) for j, word in enumerate(row.words) if word and STATISTIC.match(word))
    return [word for j, word in named if (row.cells.to_series(j) == word).sum() <= 1]


def _is_remark(row: _LateRow, layout: Layout) -> bool:
    """A word in place of the time, or a sentence in place of the numbers."""
    first = row.words[0]
    if layout.kinds[0] == "word" or len(row.words) == 1 or not is_word(first):
        return False
    cells = ["" if cell is None else str(cell).strip() for cell in row.cells.row(row.position)]
    has_numbers = any(kind_of(cell) not in ("word", "gap") for cell in cells)
    return not has_numbers and (layout.kinds[0] == "time" or (" " in first and filled(cells) <= 2))


def _summarises(row: _LateRow, parts: Sequence[Part], below: int, layout: Layout) -> bool:
    """Whether a row is plainly labelled a summary, or holds one statistic of every column."""
    if any(map(SUMMARY.match, _labels(row))):
        return True
    pairs = list(_against_those_above(row, parts, below, layout))
    return bool(pairs) and (
        all(_is_sum(value, above) or _is_near(value, above.mean) for value, above in pairs)
        or all(_is_near(value, above.low) for value, above in pairs)
        or all(_is_near(value, above.high) for value, above in pairs)
    )


def _adds_up(row: _LateRow, parts: Sequence[Part], below: int, layout: Layout) -> bool:
    """Whether a row with no time holds the sums of the columns, or the means of some."""
    labels = [word for word, kind in zip(row.words, layout.kinds, strict=True) if kind == "word"]
    # Without a missing label or time to go by, a few small numbers could add up by chance.
    stands_out = "time" in layout.kinds or (bool(labels) and not any(labels))
    fewest_terms, fewest_sums = (2, 1) if stands_out else (4, 2)
    sums = 0
    for value, above in _against_those_above(row, parts, below, layout):
        if _is_sum(value, above):
            sums += above.count >= fewest_terms and value not in (above.low, above.high)
        elif above.count < 3 or not _is_near(value, above.mean):
            return False
    return sums >= fewest_sums


def _against_those_above(
    row: _LateRow, parts: Sequence[Part], below: int, layout: Layout
) -> Iterator[tuple[float, Extent]]:
    """Each number in a row that has so many rows `below` it, and the extent of those above."""
    above, decimal = _without_last(below + 1, parts), layout.decimal or "."
    for name in filter(layout.numeric.__contains__, layout.names):
        value = as_numbers(row.cells[name].slice(row.position, 1), decimal).item()
        if value is not None:
            columns = (as_numbers(part.column(name), decimal).to_numpy() for part in above)
            yield value, sum(map(Extent.of, columns), Extent())


def _is_sum(value: float, terms: Extent) -> bool:
    return math.isclose(value, terms.total, rel_tol=2e-4)


def _is_near(value: float, exact: float) -> bool:
    """Whether a value is the exact one, rounded to the decimals that it shows."""
    decimals = len(np.format_float_positional(value).partition(".")[2])
    return math.isclose(value, exact, abs_tol=0.51 * 0.1**decimals)
