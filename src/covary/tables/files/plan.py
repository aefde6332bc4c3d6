"""Decide from whole columns which are numbers, which tell the time, and which are labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from covary.errors import FileError
from covary.tables.files.evidence import Evidence
from covary.tables.files.numbers import Style, doubt_about, is_gap
from covary.tables.files.options import Options, matching
from covary.tables.files.parts import Part
from covary.tables.files.time_columns import find_roles, is_zoned, may_be_time, time_name
from covary.tables.files.timing import Timing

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
        strays = (numbers.is_null() & ~gaps).arg_true()
        if len(strays):
            word = column[strays[0]].strip()[:60]
            raise FileError(
                f"{part.where(strays[0])}: {word!r} in column {column.name!r} is not a number; "
                f"if it marks a gap pass --missing {word!r}, or else --exclude {column.name!r}"
            )
        return numbers


class Survey:
    """Gathers evidence about each column, and makes the plan that fits it."""

    def __init__(self, options: Options, names: list[str], decimal: str | None) -> None:
        self._options, self._names, self._decimal = options, names, decimal
        self._gap_words = options.missing_marks(decimal)
        self._asked_time = matching(options.time, names)
        self._seen = {
            name: Evidence(self._gap_words, name in self._asked_time or may_be_time(name))
            for name in names
        }

    def add(self, part: Part) -> Part:
        """Look at a part on its way through."""
        for seen, column in zip(self._seen.values(), part.cells, strict=True):
            seen.add(column, part)
        return part

    def plan(self, all_numeric: bool = False) -> Plan:
        """The reading that fits all that was seen. Raises if there is more than one."""
        chosen = self._options.chosen(self._names)
        asked = set() if self._options.columns is None else set(chosen)
        examples = {name: self._seen[name].examples for name in self._time_candidates(asked)}
        roles, repeats = find_roles(examples, asked=bool(self._asked_time))
        set_aside = dict.fromkeys([*roles, *repeats], "time")
        numeric = {}
        for name in (name for name in chosen if name not in set_aside):
            seen = self._seen[name]
            if all_numeric or seen.is_numeric or (name in asked and seen.numbers):
                numeric[name] = Style(self._decimal_mark(name), seen.unit)
            else:
                set_aside[name] = "mostly text" if seen.numbers else "text"
        others = dict.fromkeys((name for name in self._names if name not in numeric), NOT_CHOSEN)
        timing = None
        if roles:
            zoned = any(is_zoned(examples[name]) for name in roles)
            day_first = self._day_first(next(iter(roles)))
            timing = Timing(time_name(roles, self._names), roles, day_first, zoned)
        return Plan(numeric, timing, others | set_aside, self._gap_words)

    def _time_candidates(self, asked: Collection[str]) -> list[str]:
        if self._options.time is not None:
            return self._asked_time
        ruled_out = {name for name in asked if self._seen[name].is_numeric}
        ruled_out.update(matching(self._options.exclude, self._names))
        if "max" in map(str.lower, self._names):  # Then "min" is no minute.
            ruled_out.update(name for name in self._names if name.lower() == "min")
        with_examples = (name for name, seen in self._seen.items() if len(seen.examples))
        return [name for name in with_examples if name not in ruled_out]

    def _decimal_mark(self, name: str) -> str:
        """By the column's own cells, else by the file's first lines, else by the other columns."""
        seen = self._seen[name]
        if seen.doubt is None or self._options.decimal:
            return self._options.decimal or "."
        marks = seen.decimal_marks or set(self._decimal or "")
        marks = marks or {mark for other in self._seen.values() for mark in other.decimal_marks}
        if len(marks) != 1:
            raise doubt_about(seen.doubt, name)
        return next(iter(marks))

    def _day_first(self, name: str) -> bool:
        if self._options.day_first is not None:
            return self._options.day_first
        seen = self._seen[name]
        leading_days = sum(first > 12 for first, _ in seen.date_pairs)
        trailing_days = sum(second > 12 for _, second in seen.date_pairs)
        if leading_days or trailing_days or all(a == b for a, b in seen.date_pairs):
            return leading_days >= trailing_days
        raise FileError(
            f"{seen.doubt} in column {name!r} may be day first or month first, and no other "
            "date tells which; pass --day-first or --month-first (day_first= in Python)"
        )
