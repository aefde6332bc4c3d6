"""Which columns hold the time, judged by their names and their first values."""

import re
from collections.abc import Collection, Mapping
from itertools import count, pairwise, takewhile
from typing import NamedTuple

import polars as pl

from covary.errors import ParameterError, listed
from covary.tables.files import dates
from covary.tables.files.numbers import as_numbers
from covary.tables.files.timing import EPOCH_UNITS, Timing, term


class _Field(NamedTuple):
    names: str
    lowest: int
    highest: int


_CALENDAR = {
    "year": _Field("year yr yyyy yy", 1000, 2999),
    "month": _Field("month mo mon mm", 1, 12),
    "day": _Field("day dy dd", 1, 31),
    "hour": _Field("hour hr hh", 0, 24),
    "minute": _Field("minute min", 0, 59),
    "second": _Field("second sec ss", 0, 60),
}
_FIELD_NAMED = {name: role for role, field in _CALENDAR.items() for name in field.names.split()}
_DAY_FIELDS = ("year", "month", "day")
_STAMPS = ("date", "digits", "serial", *EPOCH_UNITS)
"""The roles that give a whole date, best first."""
_TIME_WORD = re.compile(
    r"(?<![a-z])(date|time|date.?time|time.?stamp|epoch|unix|ts|utc|datum|zeit|fecha|yyyymmdd\w*)"
    r"(?![a-z])"
)
# Hours run and seconds up can be of the size of a spreadsheet's serials, and they rise too.
_DURATION = re.compile(
    r"\b(run|running|up|on|operating|operation|working|idle|elapsed|total|s|sec|ms|min|h|hours)\b"
)
_WORD_BREAK = re.compile("(?<=[a-z])(?=[A-Z])|_")
_CLOCK_NAMES = ("time", "zeit")
_JUDGED_TEXTS = 20
_SERIALS = (20_000, 80_000)  # 1954 to 2119
_EPOCH_MICROSECONDS = (3e14, 5e15)  # 1979 to 2128


def may_be_time(name: str) -> bool:
    """Whether a column of numbers is named like the time, or like a part of it."""
    return bool(_TIME_WORD.search(_words(name)) or _calendar_field(name))


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower()


def find_timing(
    examples: Mapping[str, pl.Series], names: Collection[str], asked: bool
) -> tuple[Timing | None, list[str]]:
    """The table's time, and all the columns that make it up or only repeat it.

    `examples` are the first values of the columns that may tell the time, and `names` are all the
    table's. With `asked`, the user named exactly the columns in `examples`.
    """
    roles = _roles(examples, asked)
    holder = {role: name for name, role in reversed(roles.items())}
    calendar = list(takewhile(holder.__contains__, _CALENDAR))
    calendar = calendar if len(calendar) >= len(_DAY_FIELDS) else []
    stamps = [role for role in _STAMPS if role in holder]
    used = {holder[role]: role for role in stamps[:1] or calendar[: len(_DAY_FIELDS)]}
    if used:
        last, role = list(used.items())[-1]
        clock = _time_of_day(holder, days_repeat=examples[last].n_unique() < len(examples[last]))
        if clock and (not stamps or _all_midnight(examples[last], role)):
            used |= {holder[role]: role for role in clock}
    elif asked and len(roles) == 1:  # A time of day, or seconds since some start.
        used = {name: "clock" if role == "clock" else "epoch s" for name, role in roles.items()}
    if asked and used.keys() != examples.keys():
        raise ParameterError(
            f"{listed(examples)} cannot be read as a time; give --time a date, a date and a time "
            "of day, or the year, month, day and hour"
        )
    if not used:
        return None, []
    zoned = any(_is_zoned(examples[name]) for name in used)
    timing = Timing(_time_name(used, names), used, examples[next(iter(used))].first(), zoned)
    repeats = [name for name in roles if roles[name] in _STAMPS]
    return timing, [*used, *repeats, *(holder[role] for role in calendar)]


def _roles(examples: Mapping[str, pl.Series], asked: bool) -> dict[str, str | None]:
    """What each column could contribute to a time."""
    roles = {name: _role(name, values, asked) for name, values in examples.items()}
    if asked and len(roles) > 2 and "date" not in roles.values():
        return dict(zip(roles, _CALENDAR, strict=False))
    for before, name in pairwise(examples):
        if (before.lower(), name.lower()) == ("hh", "mm") and _are_minutes(examples[name]):
            roles[name] = "minute"
    return roles


def _time_of_day(roles: Collection[str | None], days_repeat: bool) -> list[str]:
    """The roles that say when in the day a row is."""
    clocks = ["clock", "day fraction"]
    if days_repeat:  # Otherwise whole numbers under "Time" may be a duration.
        clocks += ["hhmm", "hour of day"]
    present = [role for role in clocks if role in roles]
    return present[:1] or list(takewhile(roles.__contains__, ("hour", "minute", "second")))


def _time_name(roles: Mapping[str, str], taken: Collection[str]) -> str:
    """One column keeps its name; a time that is made of several gets a new one."""
    if len(roles) == 1:
        return next(iter(roles))
    lowered = {name.lower() for name in taken}
    numbered = next(name for number in count(2) if (name := f"time {number}") not in lowered)
    return next(name for name in ("time", "timestamp", numbered) if name not in lowered)


def _is_zoned(values: pl.Series) -> bool:
    if values.dtype == pl.String:
        return dates.has_zone(str(values.first()))
    return getattr(values.dtype, "time_zone", None) is not None


def _all_midnight(values: pl.Series, role: str) -> bool:
    return not (term(values, role, day_first=True) % dates.DAY != 0).any()


def _are_minutes(values: pl.Series) -> bool:
    numbers = as_numbers(values)
    return _are_whole(numbers) and numbers.is_between(0, 59).all()


def _calendar_field(name: str) -> str | None:
    return _FIELD_NAMED.get(name.lower())


def _role(name: str, values: pl.Series, asked: bool) -> str | None:
    if values.dtype in (pl.Datetime, pl.Date, pl.Time):
        return "clock" if values.dtype == pl.Time else "date"
    if values.dtype == pl.String and (role := _role_of_text(name, values)):
        return role
    if (values.dtype == pl.String or values.dtype.is_numeric()) and (asked or may_be_time(name)):
        numbers = as_numbers(values).drop_nulls().drop_nans()
        if 2 * len(numbers) > len(values):
            return _role_of_numbers(name, numbers, asked)
    return None


def _role_of_text(name: str, values: pl.Series) -> str | None:
    # Spreadsheets put a time of day on their day zero.
    cells = [cell.removeprefix("1899-12-31 ") for cell in values.head(_JUDGED_TEXTS).to_list()]
    days, clocks = sum(map(dates.is_date, cells)), sum(map(dates.is_clock, cells))
    # 10.03.04 passes for both.
    if 2 * clocks > len(cells) and (days < clocks or name.lower() in _CLOCK_NAMES):
        return "clock"
    return "date" if 2 * days > len(cells) else None


def _role_of_numbers(name: str, numbers: pl.Series, asked: bool) -> str | None:
    if role := _calendar_field(name):
        field = _CALENDAR[role]
        fits = numbers.is_between(field.lowest, field.highest).all()
        return role if fits and (role == "second" or _are_whole(numbers)) else None
    if name.lower() in _CLOCK_NAMES and numbers.is_between(0, 2400).all():
        return _clock_role(numbers)
    # A response time can be as large as a date, but it does not keep rising.
    plainly_named = re.fullmatch("date.?(time)?|time.?stamp|epoch", name.lower())
    if not (asked or plainly_named or _share_falling(numbers) < 0.1):
        return None
    role = _stamp_role(numbers)
    return None if role == "serial" and not asked and _DURATION.search(_words(name)) else role


def _clock_role(numbers: pl.Series) -> str | None:
    """Half past nine may be 0.396 or 930, and nine o'clock just 9."""
    if (numbers <= 1).all():
        return "day fraction"
    # A clock falls only at midnight.
    if not (_are_whole(numbers) and (numbers % 100 < 60).all()) or _share_falling(numbers) > 1 / 3:
        return None
    if (numbers >= 100).any():
        return "hhmm"
    return "hour of day" if numbers.max() in (23, 24) else None


def _stamp_role(numbers: pl.Series) -> str | None:
    def within(low: float, high: float) -> bool:
        return numbers.is_between(low, high).all()

    # 20240131, perhaps followed by the hour, minute and second; or a Unix time in the 2030s.
    led_by_year = any(within(1900 * 10**digits, 2100 * 10**digits) for digits in (4, 6, 8, 10))
    if led_by_year and _are_whole(numbers):
        real_dates = term(numbers, "digits", day_first=False).count()
        if real_dates > 0.9 * len(numbers):
            return "digits"
    if within(*_SERIALS):
        return "serial"
    earliest, latest = _EPOCH_MICROSECONDS
    units = (role for role, unit in EPOCH_UNITS.items() if within(earliest / unit, latest / unit))
    return next(units, None)


def _are_whole(numbers: pl.Series) -> bool:
    return (numbers.round() == numbers).all()


def _share_falling(numbers: pl.Series) -> float:
    return int((numbers.diff() < 0).sum()) / len(numbers)
