"""What has been seen of one column, over all the parts so far."""

import re
from collections.abc import Sequence

import polars as pl

from covary.tables.files import dates
from covary.tables.files.numbers import Style, is_gap, shared_unit
from covary.tables.files.parts import Part

_EXAMPLES = 100
_NO_EXAMPLES = pl.Series(dtype=pl.String)
_MANY_WORDS = 50
_MAY_BE_NUMBER = r"^[^0-9A-Za-z]*(?:[0-9]|(?i-u:inf|true|false))"


class Evidence:
    def __init__(self, gap_words: Sequence[str], may_be_time: bool) -> None:
        self._gap_words, self._may_be_time = gap_words, may_be_time
        self.examples = _NO_EXAMPLES
        """The first values, kept for a column that holds text or may be the time."""
        self.unit = ""
        self.numbers = self._words = 0
        self._distinct_words: set[str] = set()
        self.decimal_marks: set[str] = set()
        self.date_pairs: set[tuple[int, int]] = set()
        self.doubt: str | None = None
        """The first cell that can be read in two ways, and where it is."""

    @property
    def is_numeric(self) -> bool:
        """A sensor may say "offline" for most of the time, and still be a sensor."""
        few_words = len(self._distinct_words) < min(_MANY_WORDS, self.numbers / 10)
        return self.numbers >= self._words or few_words

    def add(self, column: pl.Series, part: Part) -> None:
        kind = column.dtype
        if kind == pl.String:
            self._add_text(column, part)
            return
        numeric = kind.is_numeric() or kind in (pl.Boolean, pl.Null)
        if numeric:
            self.numbers += len(column) - column.null_count()
        else:
            self._words += max(len(column), 1)
        if (self._may_be_time or not numeric) and self.examples.is_empty():
            self.examples = column.drop_nulls().head(_EXAMPLES)

    def _add_text(self, column: pl.Series, part: Part) -> None:
        if len(self.examples) < _EXAMPLES and self.examples.dtype == pl.String:
            self._add_examples(column)
        first = [str(cell).strip() for cell in self.examples.head(9)]
        if 2 * sum(dates.is_date(cell) or dates.is_clock(cell) for cell in first) > len(first):
            self._words += column.count()
            if any(re.match(r"\D*\d\d?[/ -]\d", cell) for cell in first):
                self.date_pairs |= dates.leading_pairs(column)
                self.doubt = self.doubt or f"{part.where(0)}: {first[0]!r}"
            return
        # Most labels are ruled out by their first letters, which is far cheaper than parsing.
        candidates = column.str.contains(_MAY_BE_NUMBER)
        if first and not self.numbers and not candidates.any():
            self._words += column.count()
            self._distinct_words.update(self.examples)
        else:
            self._add_words(column.filter(~candidates))
            self._add_numbers(column, candidates.arg_true(), part)

    def _add_examples(self, column: pl.Series) -> None:
        fresh = self._without_gaps(column.head(2 * _EXAMPLES))
        if len(fresh) < _EXAMPLES:
            fresh = self._without_gaps(column)
        self.examples = pl.concat([self.examples, fresh.alias("")]).head(_EXAMPLES)
        self.unit = shared_unit([cell.strip() for cell in self.examples])

    def _add_words(self, cells: pl.Series) -> None:
        words = self._without_gaps(cells)
        self._words += len(words)
        if len(self._distinct_words) < _MANY_WORDS:
            self._distinct_words.update(words.unique().head(_MANY_WORDS))

    def _add_numbers(self, column: pl.Series, rows: pl.Series, part: Part) -> None:
        cells = column.gather(rows)
        readings = Style(unit=self.unit).readings(cells)
        unread = readings.select(pl.all_horizontal(pl.all().is_null())).to_series()
        self.numbers += len(cells) - int(unread.sum())
        self._add_words(cells.filter(unread))
        for mark, other in (".,", ",."):
            if (readings[mark].is_not_null() & readings[other].is_null()).any():
                self.decimal_marks.add(mark)
        doubtful = rows.filter(readings["."] != readings[","])
        if len(doubtful) and self.doubt is None:
            self.doubt = f"{part.where(doubtful[0])}: {column[doubtful[0]]!r}"

    def _without_gaps(self, cells: pl.Series) -> pl.Series:
        return cells.to_frame().filter(~is_gap(pl.first(), self._gap_words)).to_series()
