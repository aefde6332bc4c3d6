"""Which columns hold the time, and how they add up to it."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import polars as pl

from covary.errors import FileError, ParameterError, listed
from covary.tables.files import dates
from covary.tables.files.numbers import Style, as_text, is_gap
from covary.tables.files.parts import Part

_WORDS = r"(?:date|time|date.?time|time.?stamp|epoch|unix|ts|utc|datum|zeit|fecha)"
_CALENDAR = {
    "year": "years?|yr|yyyy",
    "month": "months?|mo|mon",
    "day": "days?|dy|dd",
    "hour": "hours?|hr|hh",
    "minute": "minutes?|min",
    "second": "seconds?|sec|ss",
}
_TICKS = {"seconds": dates.SECOND, "milliseconds": 1000, "microseconds": 1, "nanoseconds": 1e-3}
_STEPS = _TICKS | {"hour": dates.HOUR, "minute": 60 * dates.SECOND, "second": dates.SECOND}
_STEPS |= {"serial": dates.DAY, "day fraction": dates.DAY}
_SERIAL_OF_1970 = 25569


def may_be_time(name: str) -> bool:
    """Whether a column of numbers is named like the time, or like a part of it."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return bool(re.search(rf"(?<![a-z]){_WORDS}(?![a-z])", spaced) or _calendar_role(name))


@dataclass(frozen=True)
class Timing:
    name: str
    roles: Mapping[str, str]
    """What each column contributes: a "date", a "clock", an "hour", and so on."""
    day_first: bool
    zoned: bool

    def times(self, part: Part) -> pl.Series:
        cells = part.cells
        if cells.schema.get(self.name) == pl.Datetime and len(self.roles) == 1:
            return cells[self.name]
        terms = pl.DataFrame(
            {role: self._term(cells[name], role) for name, role in self.roles.items()}
        )
        if "year" in terms.columns:
            calendar = ("year", "month", "day")
            midnight = dates.from_calendar(*map(pl.col, calendar))
            terms = terms.select(pl.exclude(calendar), midnight=midnight)
        times = terms.sum_horizontal(ignore_nulls=False)
        if times.has_nulls():
            gaps = (is_gap(pl.col(name).cast(pl.String)) for name in self.roles)
            unread = times.is_null() & ~cells.select(pl.any_horizontal(gaps)).to_series()
            for row in unread.arg_true().head(1):
                raise FileError(
                    f"{part.where(row)}: {listed(cells[list(self.roles)].row(row))} in column "
                    f"{listed(self.roles)} is not a time; mend it, pass --day-first or "
                    "--month-first, or pass --time none"
                )
        return times.cast(pl.Datetime("us", "UTC" if self.zoned else None)).alias(self.name)

    def _term(self, column: pl.Series, role: str) -> pl.Series:
        if column.dtype == pl.Time:
            return column.to_physical() // 1000
        if column.dtype.is_temporal():
            return column.dt.epoch("us")
        if role in ("date", "clock", "digits"):
            text = column.to_frame().select(as_text(pl.first(), column.dtype)).to_series()
            if role == "digits":
                text = text.str.pad_end(14, "0")
                return text.str.to_datetime("%Y%m%d%H%M%S", strict=False).dt.epoch("us")
            if role == "date":
                return dates.parse_dates(text, self.day_first)
            return dates.parse_clocks(text)
        numbers = _numbers(column) - (_SERIAL_OF_1970 if role == "serial" else 0)
        # A serial is often saved with too few digits to tell fractions of a second.
        grain = dates.SECOND if _STEPS.get(role) == dates.DAY else 1
        ticks = (numbers * (_STEPS.get(role, 1) / grain)).round()
        return (ticks * grain).set(ticks.abs() * grain > 2e17, None).cast(pl.Int64, strict=False)


def find_timing(
    examples: Mapping[str, pl.Series],
    asked: bool,
    day_first: Callable[[str], bool],
    taken: Collection[str],
) -> tuple[Timing | None, list[str]]:
    """The time, and all the columns that tell it, from the first values of the candidates.

    With `asked`, the user named exactly these columns.
    """
    roles = {name: _role(name, values, asked) for name, values in examples.items()}
    if asked and len(roles) > 2 and "date" not in roles.values():
        roles = dict(zip(roles, _CALENDAR, strict=False))
    first = {role: name for name, role in reversed(roles.items())}
    stamps = [name for name, role in roles.items() if role in ("date", "digits", "serial", *_TICKS)]
    stamps.sort(key=lambda name: roles[name] != "date")
    calendar = {first[role]: role for role in _CALENDAR if role in first}
    whole_calendar = {"year", "month", "day"} <= first.keys()
    if stamps:
        used = {stamps[0]: str(roles[stamps[0]])}
    elif whole_calendar:
        used = {first[role]: role for role in ("year", "month", "day")}
    elif asked and len(roles) == 1:
        used = {name: "clock" if role == "clock" else "seconds" for name, role in roles.items()}
    else:
        used = {}
    if used and _all_midnight(used, examples):
        clocks = [role for role in ("clock", "day fraction") if role in first][:1]
        fields = [role for role in ("hour", "minute", "second") if {"hour", role} <= first.keys()]
        used |= {first[role]: role for role in clocks or fields}
    if asked and used.keys() != examples.keys():
        raise ParameterError(
            f"{listed(examples)} cannot be read as a time; give --time a date, a date and a time "
            "of day, or the year, month, day and hour"
        )
    if not used:
        return None, []
    name = next(iter(used))
    if len(used) > 1:
        names = ("time", "timestamp", *(f"time {number}" for number in range(len(taken) + 1)))
        name = next(name for name in names if name not in map(str.lower, taken))
    zoned = any(
        getattr(examples[column].dtype, "time_zone", None)
        or dates.has_zone(str(examples[column].first()).strip())
        for column, role in used.items()
        if role in ("date", "clock")
    )
    timing = Timing(name, used, day_first(next(iter(used))), zoned)
    return timing, [*used, *stamps, *(calendar if whole_calendar else ())]


def _all_midnight(used: Mapping[str, str], examples: Mapping[str, pl.Series]) -> bool:
    (name, role), *rest = used.items()
    times = Timing(name, used, True, False)._term(examples[name], role)
    return bool(rest) or not (times % dates.DAY != 0).any()


def _numbers(column: pl.Series) -> pl.Series:
    return Style().numbers(column) if column.dtype == pl.String else column.cast(pl.Float64)


def _calendar_role(name: str) -> str | None:
    return next(
        (role for role, names in _CALENDAR.items() if re.fullmatch(names, name, re.I)), None
    )


def _role(name: str, values: pl.Series, asked: bool) -> str | None:
    if values.dtype in (pl.Datetime, pl.Date, pl.Time):
        return "clock" if values.dtype == pl.Time else "date"
    if values.is_empty() or not (values.dtype == pl.String or values.dtype.is_numeric()):
        return None
    if values.dtype == pl.String:
        cells = [cell.strip().removeprefix("1899-12-31 ") for cell in values]
        days, clocks = (sum(map(test, cells)) for test in (dates.is_date, dates.is_clock))
        # 10.03.04 is both.
        if 2 * clocks > len(cells) and (days < clocks or name.lower() in ("time", "zeit")):
            return "clock"
        if 2 * days > len(cells):
            return "date"
    if not (asked or may_be_time(name)):
        return None
    numbers = _numbers(values).drop_nulls().to_numpy()
    if 2 * len(numbers) <= len(values):
        return None
    low, high, whole = numbers.min(), numbers.max(), not (numbers.round() != numbers).any()
    if role := _calendar_role(name):
        return role if role == "second" or (whole and (role != "year" or low > 1000)) else None
    if low >= 0 and high < 1 and re.fullmatch("time|zeit", name, re.I):
        return "day fraction"
    # A response time can be as large as a date, but does not keep rising.
    rising = (numbers[1:] >= numbers[:-1]).mean() > 0.9 if len(numbers) > 1 else True
    if not (asked or rising or re.fullmatch("date.?(time)?|time.?stamp|epoch", name, re.I)):
        return None
    if whole and any(19 * 10**digits < low <= high < 21 * 10**digits for digits in (6, 10, 12)):
        return "digits"
    if 20_000 < low <= high < 80_000:
        return "serial"
    in_range = (unit for unit, tick in _TICKS.items() if 3e14 < low * tick <= high * tick < 5e15)
    return next(in_range, None)
