"""Rows at the end of a table that are no readings: totals, other statistics, and remarks."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from covary.tables.files.extents import Extent
from covary.tables.files.numbers import as_numbers
from covary.tables.files.parts import Part
from covary.tables.files.text.cells import Row, filled, kind_of
from covary.tables.files.text.clutter import STATISTIC, SUMMARY, is_word
from covary.tables.files.text.layout import Layout

_MOST_ROWS = 20


def without_footer(parts: Sequence[Part], layout: Layout, notes: list[str]) -> list[Part]:
    """A footer lies within the last part. What is left out is added to `notes`."""
    ending = _Ending(parts, layout)
    *earlier, last = parts
    start, labelled = last.rows, []
    while start > max(last.rows - _MOST_ROWS, 0) and not ending.has_time(start - 1):
        if ending.labels(start - 1):
            labelled.append(start - 1)
        elif not ending.is_remark(start - 1):
            if not labelled and ending.adds_up(start - 1):
                start -= 1
            break
        start -= 1
    # Max or Total protein may be a row's own name, unless the row's numbers bear it out.
    if len(labelled) == 1 and not ending.summarises(labelled[0]):
        start = labelled[0] + 1
    if start == last.rows:
        return list(parts)
    what = "a footer" if ending.is_remark(start) else "the totals"
    notes.append(f"Left out {what} ({last.where(start)}).")
    return [*earlier, last.without(range(start, last.rows))]


class _Ending:
    """Questions about a row of the last part."""

    def __init__(self, parts: Sequence[Part], layout: Layout) -> None:
        self._earlier, self._cells, self._layout = parts[:-1], parts[-1].cells, layout

    def has_time(self, row: int) -> bool:
        return "time" in map(kind_of, self._words(row))

    def labels(self, row: int) -> Row:
        """The cells that name a statistic. One that other rows have too is a category."""
        named = ((j, word) for j, word in enumerate(self._words(row)) if STATISTIC.match(word))
        return [word for j, word in named if (self._cells.to_series(j) == word).sum() <= 1]

    def is_remark(self, row: int) -> bool:
        """Words alone, in place of a time or as a sentence in place of the numbers."""
        words, leading = self._words(row), self._layout.kinds[0]
        if leading == "word" or len(words) == 1 or not is_word(words[0]):
            return False
        has_numbers = any(self._numbers(row))
        return not has_numbers and (leading == "time" or (" " in words[0] and filled(words) <= 2))

    def summarises(self, row: int) -> bool:
        """Whether the row is plainly labelled a summary, or holds a statistic of every column."""
        if any(map(SUMMARY.match, self.labels(row))):
            return True
        pairs = list(self._numbers(row))
        return bool(pairs) and (
            all(_is_sum(value, above) or _is_near(value, above.mean) for value, above in pairs)
            or all(_is_near(value, above.low) for value, above in pairs)
            or all(_is_near(value, above.high) for value, above in pairs)
        )

    def adds_up(self, row: int) -> bool:
        """Whether a row with no time holds the sums of the columns, or the means of some."""
        kinds = self._layout.kinds
        labels = [
            word for word, kind in zip(self._words(row), kinds, strict=True) if kind == "word"
        ]
        # Without a missing label or time to go by, a few small numbers could add up by chance.
        stands_out = "time" in kinds or (bool(labels) and not any(labels))
        fewest_terms, fewest_sums = (2, 1) if stands_out else (4, 2)
        sums = 0
        for value, above in self._numbers(row):
            if _is_sum(value, above):
                sums += bool(above.count >= fewest_terms and value not in (above.low, above.high))
            elif above.count < 3 or not _is_near(value, above.mean):
                return False
        return sums >= fewest_sums

    def _words(self, row: int) -> Row:
        """The row's cells that were not parsed as numbers, with "" for the others."""
        return [cell.strip() if isinstance(cell, str) else "" for cell in self._cells.row(row)]

    def _numbers(self, row: int) -> Iterator[tuple[float, Extent]]:
        """Each number in the row, with the extent of all those above it."""
        decimal = self._layout.decimal or "."
        for name in filter(self._layout.numeric.__contains__, self._layout.names):
            own = as_numbers(self._cells[name], decimal).to_numpy()
            if not math.isnan(own[row]):
                earlier = (as_numbers(part.column(name), decimal) for part in self._earlier)
                extents = (Extent.of(column.to_numpy()) for column in earlier)
                yield float(own[row]), sum(extents, Extent.of(own[:row]))


def _is_sum(value: float, terms: Extent) -> bool:
    return math.isclose(value, terms.total, rel_tol=2e-4)


def _is_near(value: float, exact: float) -> bool:
    """Whether a value is the exact one, rounded to the decimals that it shows."""
    decimals = len(np.format_float_positional(value).partition(".")[2])
    return math.isclose(value, exact, abs_tol=0.51 * 0.1**decimals)
