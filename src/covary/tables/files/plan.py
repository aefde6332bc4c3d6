"""Decide from whole columns which are numbers, which tell the time, and which are labels."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from covary.errors import FileError
from covary.tables.files import dates
from covary.tables.files.numbers import Style, doubt_about, is_gap, shared_unit
from covary.tables.files.options import Options, matching
from covary.tables.files.parts import Part
from covary.tables.files.timing import Timing, find_timing, may_be_time

_EXAMPLES = 100
_NO_EXAMPLES = pl.Series(dtype=pl.String)
_MANY_WORDS = 50
NOT_CHOSEN = "not chosen"


@dataclass(frozen=True)
class Plan:
    numeric: Mapping[str, Style]
    timing: Timing | None
    set_aside: Mapping[str, str]
    gap_words: Sequence[str]

    @property
    def codes(self) -> tuple[float, ...]:
        """The numbers among the user's gap marks."""
        numbers = pl.Series(self.gap_words, dtype=pl.String).cast(pl.Float64, strict=False)
        return tuple(numbers.drop_nulls())

    def clean(self, part: Part) -> pl.DataFrame:
        """The part's columns with numbers as floats, and the time if its columns are there."""
        cells = part.cells
        changed = [
            self._floats(part, cells[name])
            for name, kind in cells.schema.items()
            if name in self.numeric and kind not in (pl.Float64, pl.Float32)
        ]
        if self.timing and self.timing.roles.keys() <= set(cells.columns):
            changed.append(self.timing.times(part))
        return cells.with_columns(changed) if changed else cells

    def _floats(self, part: Part, column: pl.Series) -> pl.Series:
        if column.dtype != pl.String:
            return column.cast(pl.Float64)
        numbers = self.numeric[column.name].numbers(column)
        gaps = column.to_frame().select(is_gap(pl.first(), self.gap_words)).to_series()
        for row in (numbers.is_null() & ~gaps).arg_true().head(1):
            word = column[row].strip()[:60]
            raise FileError(
                f"{part.where(row)}: {word!r} in column {column.name!r} is not a number; "
                f"if it marks a gap pass --missing {word!r}, or else --exclude {column.name!r}"
            )
        return numbers


@dataclass
class _Evidence:
    """What has been seen of one column."""

    examples: pl.Series = field(default_factory=lambda: _NO_EXAMPLES)
    unit: str = ""
    numbers: int = 0
    words: int = 0
    distinct_words: set[str] = field(default_factory=set)
    decimal_marks: set[str] = field(default_factory=set)
    date_pairs: set[tuple[int, int]] = field(default_factory=set)
    doubt: str | None = None
    """The first cell that can be read in two ways, and where it is."""

    @property
    def is_numeric(self) -> bool:
        """A sensor may say "offline" for most of the time, and still be a sensor."""
        few_words = len(self.distinct_words) < min(_MANY_WORDS, self.numbers / 10)
        return self.numbers >= self.words or few_words


class Survey:
    def __init__(self, options: Options, decimal: str | None) -> None:
        self.options, self.decimal = options, decimal
        self.gap_words = options.missing_marks(decimal)
        self.names: list[str] = []
        self.seen: dict[str, _Evidence] = defaultdict(_Evidence)

    def add(self, part: Part) -> Part:
        """Look at a part on its way through."""
        if not self.names:
            self.names = part.cells.columns
            self.asked_time = matching(self.options.time, self.names)
            self.timelike = {*filter(may_be_time, self.names), *self.asked_time}
        for column, kind in zip(part.cells, part.cells.dtypes, strict=True):
            seen = self.seen[column.name]
            if kind == pl.Float64 and column.name not in self.timelike:
                seen.numbers += len(column) - column.null_count()
                continue
            if kind == pl.String:
                self._add_text(seen, column, part)
                continue
            if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
                seen.numbers += len(column) - column.null_count()
            else:
                seen.words += len(column) or 1
            if seen.examples.is_empty() and (seen.words or column.name in self.timelike):
                seen.examples = column.drop_nulls().head(_EXAMPLES)
        return part

    def _add_text(self, seen: _Evidence, column: pl.Series, part: Part) -> None:
        def written(cells: pl.Series) -> pl.Series:
            return cells.to_frame().filter(~is_gap(pl.first(), self.gap_words)).to_series()

        if len(seen.examples) < _EXAMPLES:
            fresh = written(column.head(2 * _EXAMPLES))
            fresh = (fresh if 2 * len(fresh) > _EXAMPLES else written(column)).head(_EXAMPLES)
            seen.examples = pl.Series([*seen.examples.cast(pl.String), *fresh], dtype=pl.String)
            seen.unit = shared_unit([cell.strip() for cell in seen.examples])
        cells = [cell.strip() for cell in seen.examples.cast(pl.String)[:9]]
        if 2 * sum(dates.is_date(cell) or dates.is_clock(cell) for cell in cells) > len(cells):
            seen.words += column.count()
            if any(re.match(r"\D*\d\d?[/ -]\d", cell) for cell in cells):
                seen.date_pairs |= dates.leading_pairs(column)
                seen.doubt = seen.doubt or f"{part.where(0)}: {cells[0]!r}"
            return
        # Most labels are ruled out by their first letters, which is far cheaper than parsing.
        likely = column.str.contains(r"^[^0-9A-Za-z]*(?:[0-9]|(?i-u:inf|true|false))")
        if cells and not (seen.numbers or likely.any()):
            seen.words += column.count()
            seen.distinct_words.update(seen.examples)
            return
        text, words = column.filter(likely), written(column.filter(~likely))
        readings = Style(unit=seen.unit).readings(text)
        point, comma = readings["."], readings[","]
        unread = readings.select(pl.all_horizontal(pl.all().is_null())).to_series()
        seen.numbers += len(text) - int(unread.sum())
        words = pl.concat([words, written(text.filter(unread))])
        seen.words += len(words)
        if len(seen.distinct_words) < _MANY_WORDS:
            seen.distinct_words.update(words.head(10_000).unique().head(_MANY_WORDS))
        for mark, own, other in ((".", point, comma), (",", comma, point)):
            if (own.is_not_null() & other.is_null()).any():
                seen.decimal_marks.add(mark)
        for index in (point != comma).arg_true().head(seen.doubt is None):
            seen.doubt = f"{part.where(likely.arg_true()[index])}: {text[index]!r}"

    def plan(self, all_numeric: bool = False) -> Plan:
        """The reading that fits all that was seen. Raises if there is more than one."""
        names = self.names
        chosen = self.options.chosen(names)
        asked = set(chosen) if self.options.columns is not None else set()
        candidates = self.asked_time
        if self.options.time is None:
            excluded = set(matching(self.options.exclude, names))
            candidates = [
                name
                for name in names
                if name not in excluded and not (name in asked and self.seen[name].is_numeric)
                if len(self.seen[name].examples)
            ]
        examples = {name: self.seen[name].examples for name in candidates}
        timing, told = find_timing(examples, bool(self.asked_time), self._day_first, names)
        set_aside = dict.fromkeys(told, "time")
        numeric = {}
        for name in (name for name in chosen if name not in set_aside):
            seen = self.seen[name]
            if all_numeric or seen.is_numeric or (name in asked and seen.numbers):
                numeric[name] = Style(self._decimal(name), seen.unit)
            else:
                set_aside[name] = "mostly text" if seen.numbers else "text"
        for name in names:
            if name not in numeric:
                set_aside.setdefault(name, NOT_CHOSEN)
        return Plan(numeric, timing, set_aside, self.gap_words)

    def _decimal(self, name: str) -> str:
        seen = self.seen[name]
        if seen.doubt is None or self.options.decimal:
            return self.options.decimal or "."
        elsewhere = {mark for other in self.seen.values() for mark in other.decimal_marks}
        clues: list[Collection[str]] = [seen.decimal_marks, self.decimal or "", elsewhere]
        if len(marks := next(filter(None, clues), "")) == 1:
            return next(iter(marks))
        raise doubt_about(seen.doubt, name)

    def _day_first(self, name: str) -> bool:
        seen = self.seen[name]
        if self.options.day_first is not None:
            return self.options.day_first
        days_first, days_second = (sum(pair[n] > 12 for pair in seen.date_pairs) for n in (0, 1))
        if days_first or days_second or all(a == b for a, b in seen.date_pairs):
            return days_first >= days_second
        raise FileError(
            f"{seen.doubt} in column {name!r} may be day first or month first, and no other "
            "date tells which; pass --day-first or --month-first (day_first= in Python)"
        )
