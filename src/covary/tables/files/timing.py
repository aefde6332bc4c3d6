"""How one or more columns add up to each row's time."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from covary.errors import FileError, listed
from covary.tables.files import dates
from covary.tables.files.numbers import as_numbers, as_text, is_gap
from covary.tables.files.parts import Part

EPOCH_UNITS = {"epoch s": dates.SECOND, "epoch ms": 1000, "epoch us": 1, "epoch ns": 1e-3}
_MICROSECONDS = {"hour": dates.HOUR, "minute": 60 * dates.SECOND, "second": dates.SECOND}
_MICROSECONDS_OR_EPOCH = _MICROSECONDS | EPOCH_UNITS | {"hour of day": dates.HOUR}
_SERIAL_OF_1970 = 25569
_FARTHEST_MICROSECONDS = 6e16  # About 1,900 years, so that Python's datetime can hold the sum.


@dataclass(frozen=True)
class Timing:
    name: str
    roles: Mapping[str, str]
    """What each column contributes: a "date", a "clock", an "hour", and so on."""
    day_first: bool
    zoned: bool

    def times(self, part: Part) -> pl.Series:
        cells = part.cells
        if self.name in self.roles and cells[self.name].dtype == pl.Datetime:
            return cells[self.name]
        terms = pl.DataFrame(
            {role: term(cells[name], role, self.day_first) for name, role in self.roles.items()}
        )
        if "year" in terms.columns:
            calendar = ("year", "month", "day")
            midnight = dates.from_calendar(*map(pl.col, calendar))
            terms = terms.select(pl.exclude(calendar), midnight=midnight)
        times = terms.sum_horizontal(ignore_nulls=False)
        if times.has_nulls():
            self._refuse_unread(part, times)
        return times.cast(pl.Datetime("us", "UTC" if self.zoned else None)).alias(self.name)

    def _refuse_unread(self, part: Part, times: pl.Series) -> None:
        written = part.cells.select(list(self.roles))
        blank = written.select(pl.any_horizontal(is_gap(pl.all().cast(pl.String)))).to_series()
        unread = (times.is_null() & ~blank).arg_true()
        if len(unread):
            raise FileError(
                f"{part.where(unread[0])}: {listed(written.row(unread[0]))} in column "
                f"{listed(self.roles)} is not a time; mend it, pass --day-first or "
                "--month-first, or pass --time none"
            )


def term(column: pl.Series, role: str, day_first: bool) -> pl.Series:
    """A column's share of the time in microseconds, or null. A year, month or day stays as is."""
    if column.dtype == pl.Time:
        return column.to_physical() // 1000
    if column.dtype.is_temporal():
        return column.dt.epoch("us")
    if role in ("date", "clock", "digits"):
        text = column.to_frame().select(as_text(pl.first(), column.dtype)).to_series()
        if role == "date":
            return dates.parse_dates(text, day_first)
        if role == "clock":
            return dates.parse_clocks(text)
        return text.str.pad_end(14, "0").str.to_datetime("%Y%m%d%H%M%S", strict=False).to_physical()
    numbers = as_numbers(column)
    if role in ("serial", "day fraction"):
        # These are often saved with too few digits to tell fractions of a second.
        days = numbers - (_SERIAL_OF_1970 if role == "serial" else 0)
        numbers = (days * 86400).round() * dates.SECOND
    elif role == "hhmm":
        numbers = (numbers // 100 * 60 + numbers % 100) * _MICROSECONDS["minute"]
    else:
        numbers = (numbers * _MICROSECONDS_OR_EPOCH.get(role, 1)).round()
    return numbers.set(numbers.abs() > _FARTHEST_MICROSECONDS, None).cast(pl.Int64, strict=False)
