"""How one or more columns add up to each row's time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from covary.errors import FileError, listed
from covary.tables.files import dates
from covary.tables.files.numbers import as_numbers, is_gap, text_of
from covary.tables.files.parts import Part, Store

EPOCH_UNITS = {"epoch s": dates.SECOND, "epoch ms": 1000, "epoch us": 1, "epoch ns": 1e-3}
_CLOCK_UNITS = {"hour": dates.HOUR, "minute": dates.MINUTE, "second": dates.SECOND}
_MICROSECONDS = {**_CLOCK_UNITS, "hour of day": dates.HOUR, **EPOCH_UNITS}
_SERIAL_OF_1970 = 25569
_FARTHEST_MICROSECONDS = 6e16  # About 1,900 years, so that Python's datetime can hold the sum.


@dataclass(frozen=True)
class Timing:
    name: str
    roles: Mapping[str, str]
    """What each column contributes: a "date", a "clock", an "hour", and so on. The day leads."""
    example: object
    """The first value in the leading column."""
    zoned: bool

    def added_to(self, parts: Sequence[Part], day_first: bool | None, store: Store) -> list[Part]:
        """The parts with their times, in the column `name`."""
        if self.name in self.roles and all(part.types[self.name] == pl.Datetime for part in parts):
            return list(parts)
        day_first = self.find_day_first(parts) if day_first is None else day_first
        return [part.with_columns([self._times(part, bool(day_first))], store) for part in parts]

    def find_day_first(self, parts: Sequence[Part]) -> bool | None:
        """How to read 01/02/2024, by the first date that tells. None if it makes no difference."""
        name, role = next(iter(self.roles.items()))
        if role != "date" or not re.match(r"\D*\d\d?[/ -]\d", str(self.example)):
            return None
        doubt = None
        for part in parts:
            text = text_of(part.column(name))
            # A few thousand dates nearly always tell, and spare the search through the rest.
            for sample in (text.gather_every(len(text) // 5000 + 1), text):
                first, second = dates.leading_numbers(sample)
                days_first, days_second = int((first > 12).sum()), int((second > 12).sum())
                if days_first or days_second:
                    return days_first >= days_second
            if doubt is None and len(rows := (first != second).arg_true()):
                doubt = f"{part.where(rows[0])}: {text[rows[0]]!r}"
        if doubt is not None:
            raise FileError(
                f"{doubt} in column {name!r} may be day first or month first, and no other "
                "date tells which; pass --day-first or --month-first (day_first= in Python)"
            )
        return None

    def refuse_words(self, parts: Sequence[Part]) -> None:
        """A row with a word for its date may be no reading. Finding one takes no parsing."""
        name = next(iter(self.roles))
        if not str(self.example)[0].isdigit():
            return
        for part in (part for part in parts if part.types[name] == pl.String):
            text = part.column(name)
            if (text.str.len_bytes() != len(str(self.example))).any():
                rows = (text > ":").arg_true()
                self._refuse(part, rows.filter(~is_gap(text.gather(rows))))

    def _times(self, part: Part, day_first: bool) -> pl.Series:
        cells = part.load(list(self.roles))
        terms = pl.DataFrame(
            {role: term(cells[name], role, day_first) for name, role in self.roles.items()}
        )
        if "year" in terms.columns:
            calendar = ("year", "month", "day")
            midnight = dates.from_calendar(*map(pl.col, calendar))
            terms = terms.select(pl.exclude(calendar), midnight=midnight)
        times = terms.sum_horizontal(ignore_nulls=False)
        unread = times.is_null().arg_true()
        for column in cells if len(unread) else ():
            unread = unread.filter(~is_gap(text_of(column.gather(unread))))
        self._refuse(part, unread)
        return times.cast(pl.Datetime("us", "UTC" if self.zoned else None)).alias(self.name)

    def _refuse(self, part: Part, rows: pl.Series) -> None:
        if len(rows):
            written = part.load(list(self.roles)).row(rows[0])
            raise FileError(
                f"{part.where(rows[0])}: {listed(written)} in column {listed(self.roles)} is not "
                "a time; mend it, pass --day-first or --month-first, or pass --time none"
            )


def term(column: pl.Series, role: str, day_first: bool) -> pl.Series:
    """A column's share of the time in microseconds, or null. A year, month or day stays as is."""
    if column.dtype == pl.Time:
        return column.to_physical() // 1000
    if column.dtype.is_temporal():
        return column.dt.epoch("us")
    if role == "date":
        return dates.parse_dates(text_of(column), day_first)
    if role == "clock":
        return dates.parse_clocks(text_of(column))
    if role == "digits":
        digits = text_of(column).str.pad_end(14, "0")
        return digits.str.to_datetime("%Y%m%d%H%M%S", strict=False).to_physical()
    numbers = as_numbers(column)
    if role in ("serial", "day fraction"):
        # These are often saved with too few digits to tell fractions of a second.
        days = numbers - (_SERIAL_OF_1970 if role == "serial" else 0)
        numbers = (days * 86400).round() * dates.SECOND
    elif role == "hhmm":
        numbers = numbers // 100 * dates.HOUR + numbers % 100 * dates.MINUTE
    else:
        numbers = (numbers * _MICROSECONDS.get(role, 1)).round()
    return numbers.set(numbers.abs() > _FARTHEST_MICROSECONDS, None).cast(pl.Int64, strict=False)
