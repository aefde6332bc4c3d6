"""Dates and times of day in text, as microseconds."""

import re

import polars as pl

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONE_HOURS |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7}
_ZONE_HOURS |= {"pdt": -7, "pst": -8}
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4])(?:[:.h](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-6]\d(?:[.,]\d+)?))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>z|[a-z]{3,4})?"
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?:\s*[\[(].*)?"
)
# The patterns are read by both Python and Polars, and are matched against lower case.
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?(?P<b>\d\d?|{_MONTH})"
    rf"(?:(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{{4}}|\d\d?)(?:(?:[t_]|,?\s+(?:at )?){_CLOCK})?)?$"
)
_USUAL = re.compile(
    r"(?:\d{4}(?P<iso_mark>[-/])\d\d?(?P=iso_mark)\d\d?|\d\d?(?P<mark>[-/.])\d\d?(?P=mark)\d{4})"
    r"(?:(?P<gap>[ T])\d\d?:\d\d(?P<seconds>:\d\d(?:\.\d+)?)?(?P<zone>Z|[+-]\d\d:?\d\d)?)?"
)


def is_date(cell: str) -> bool:
    found = re.match(_DATE, cell.lower())
    if found is None or found["c"] is None:  # Only 2024-01 may leave out its day.
        return bool(found and re.fullmatch(r"[12]\d{3}[-/](0[1-9]|1[0-2])", cell))
    month_and_day = (found["b"], found["c" if len(found["a"]) == 4 else "a"])
    low, high = sorted(int(field) if field.isdecimal() else 1 for field in month_and_day)
    return 1 <= low <= 12 and high <= 31 and max(len(found["a"]), len(found["c"])) > 1


def is_clock(cell: str) -> bool:
    return bool(re.match(r"\d\d?(:|\.\d\d\.)", cell) and re.fullmatch(_CLOCK, cell.lower()))


def has_zone(cell: str) -> bool:
    found = re.match(_DATE, cell.lower()) or re.fullmatch(_CLOCK, cell.lower())
    return bool(found and (found["sign"] or found["zone"] in _ZONE_HOURS))


def leading_numbers(text: pl.Series) -> list[pl.Series]:
    """The first and second numbers of dates that may be day first or month first, or else null."""
    pairs = text.str.extract_groups(r"^\D*([0-9]{1,2})[/ -]([0-9]{1,2})[/ -]")
    return pairs.struct.unnest().cast(pl.Int64).get_columns()


def parse_dates(text: pl.Series, day_first: bool) -> pl.Series:
    """Microseconds since 1970 (UTC, where a cell has a zone), or null."""
    for spelling in _spellings(str(text.first(ignore_nulls=True)), day_first):
        parsed = pl.first().str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        times = text.to_frame().lazy().select(parsed).collect().to_series()
        if times.null_count() == text.null_count():
            return times.to_physical()
    return _parse_any_dates(text, day_first)


def _spellings(cell: str, day_first: bool) -> list[str]:
    """Formats for a date of a usual kind. They are many times faster, if every cell fits one."""
    if (usual := _USUAL.fullmatch(cell)) is None:
        return []
    mark = usual["iso_mark"] or usual["mark"]
    fields = "Ymd" if usual["iso_mark"] else "dmY" if day_first or mark == "." else "mdY"
    spelling = mark.join(f"%{field}" for field in fields)
    if usual["gap"]:
        spelling += f"{usual['gap']}%H:%M"
    endings = [":%S", ":%S%.f"] if usual["seconds"] else [""]
    return [spelling + ending + ("%#z" if usual["zone"] else "") for ending in endings]


def _parse_any_dates(text: pl.Series, day_first: bool) -> pl.Series:
    """A date has three fields, a, b and c, whose meaning follows from their form."""
    a, b, c = _whole("a"), _whole("b"), _whole("c")
    year_first = pl.col("a").str.contains(r"^\d{4}")
    day_leads = a.is_not_null() & (b.is_null() | (pl.col("mark") == ".") | day_first)
    year = pl.when(c >= 100).then(c).otherwise(1969 + (c - 69) % 100)
    month = pl.when(year_first | day_leads).then("b").otherwise("a")
    named = month.str.head(3).replace_strict(_MONTHS, range(1, 13), default=None)
    midnight = from_calendar(
        pl.when(year_first).then(a).otherwise(year),
        pl.coalesce(month.cast(pl.Int64, strict=False), named),
        pl.when(year_first).then(c.fill_null(1)).when(day_leads).then(a).otherwise(b),
    )
    return _groups(text, _DATE).select(midnight + _clock().fill_null(0)).to_series()


def parse_clocks(text: pl.Series) -> pl.Series:
    """Microseconds since midnight. Spreadsheets put a time of day on a date in 1899."""
    distinct = text.unique()  # A day has few of them.
    groups = _groups(distinct, rf"^(?:1899-12-3\d |1900-01-00 )?{_CLOCK}$")
    return text.replace_strict(distinct, groups.select(_clock()).to_series(), return_dtype=pl.Int64)


def from_calendar(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    """Microseconds from 1970 to a date, or null if there is no such date."""
    valid = year.is_between(1, 9999) & month.is_between(1, 12) & day.is_between(1, 31)
    first = pl.date(pl.when(valid).then(year), pl.when(valid).then(month), 1)
    days = first.cast(pl.Int64) + day - 1
    return pl.when(day <= first.dt.days_in_month()).then(days * DAY)


def _groups(text: pl.Series, pattern: str) -> pl.DataFrame:
    return text.str.strip_chars().str.to_lowercase().str.extract_groups(pattern).struct.unnest()


def _whole(group: str) -> pl.Expr:
    return pl.col(group).cast(pl.Int64, strict=False)


def _clock() -> pl.Expr:
    half, hour = pl.col("half"), _whole("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    seconds = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    offset = 60 * _whole("hours") + _whole("minutes").fill_null(0)
    offset = pl.coalesce(
        pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset),
        60 * pl.col("zone").replace_strict(_ZONE_HOURS, default=0),
    )
    minutes = 60 * hour + _whole("minute").fill_null(0) - offset
    return minutes * MINUTE + (seconds * SECOND).round().cast(pl.Int64)
