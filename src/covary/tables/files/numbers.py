"""Numbers as people write them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from covary.errors import FileError

GAP_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "+nan", "nat", "<na>", "null", "(null)", "none"}
    | {"nil", "missing", "\\n", "-", "--", "---", "\u2013", "\u2014", "?", ".", "#n/a", "#na"}
    | {"#value!", "#div/0!", "#num!", "#ref!", "#name?", "#null!", "#nv"}
    | {"-1.#ind", "1.#qnan", "-1.#qnan", "-nan(ind)"}  # NaN, as Windows programs print it.
)
SWITCH_WORDS = {"false": 0.0, "true": 1.0, "off": 0.0, "on": 1.0}

UNIT = re.compile(
    r"[$€£¥]|.{0,4}[°%µμ‰].{0,8}|\w{1,4}/[\w/^]{1,5}|deg ?[CF]?|pp[mb]|[kMmh]?Pa|m?bar|psi"
    r"|[kM]?Wh?|[kcmn]?m|[km]?g|m?s|[km]?[VA]|[CFK]|k?Hz|rpm|lu?x|dBm?"
)

_SPACES = " '\u2019\u00a0\u2009\u202f"
_MINUS = "[\u2212\u2012\u2013\uff0d]"
_THOUSANDS_MARK = {".": ",", ",": "."}


def _pattern(decimal: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{_THOUSANDS_MARK[decimal]}{_SPACES}][0-9]{{3}})+"
    digits = rf"(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"[+-]?(?:{digits})(?:(?:[eE][+-]?|[dD][+-])[0-9]+)?"


_NUMBER = {mark: re.compile(_pattern(mark)) for mark in ".,"}
_PLAIN = re.compile(r"-?(?:[0-9]+\.?[0-9]*|(?i:inf))")
_WITH_UNIT = re.compile(
    rf"[(+-]?(?P<currency>[$€£¥]?) ?{_MINUS}?(?:{_pattern('.')}|{_pattern(',')})[)-]?"
    r"(?P<space>\s?)(?P<unit>(?:[^\W\d]|[%°‰$€£¥])(?:[^\W\d]|[%°/^·]|\d$){0,7})?"
)
_NUMBER_AND_LETTER = re.compile(r"[0-9]+[A-Z]")


def unit_of(cell: str) -> str | None:
    """The unit or currency sign of a stripped cell, "" if it has none, None if it is no number."""
    if _PLAIN.fullmatch(cell):
        return ""
    found = _WITH_UNIT.fullmatch(cell)
    if found is None or (found["unit"] and not (found["space"] or UNIT.fullmatch(found["unit"]))):
        return None  # 12 apples may be a number, but 12B is a name.
    return found["currency"] or found["unit"] or ""


def shared_unit(cells: Sequence[str]) -> str:
    """The unit or currency sign that most of a column's cells carry, or else nothing."""
    units = Counter(map(unit_of, cells))
    return next((unit for unit, count in units.items() if unit and 2 * count > len(cells)), "")


def may_be_names(cells: Sequence[str], unit: str) -> bool:
    """100A may be a room as well as a current. A fraction or a space would show a quantity."""
    return all(_NUMBER_AND_LETTER.fullmatch(cell) for cell in cells if cell.endswith(unit))


def decimal_marks(cell: str) -> set[str]:
    """The decimal marks with which a cell is a number: both, for 12 and for 1,234."""
    digits = cell.lstrip("(+-\u2212$€£¥").rstrip(")-%")
    return {mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(digits)}


def doubt_about(cell: str, column: str) -> FileError:
    return FileError(
        f"{cell} in column {column!r} may have a decimal mark or a thousands mark; "
        "pass --decimal . or --decimal , to say which is the decimal mark"
    )


@dataclass(frozen=True)
class Style:
    """How a column of text spells its numbers."""

    decimal: str = "."
    unit: str = ""
    is_switch: bool = False
    """Whether it says On and Off, or True and False."""

    def numbers(self, text: pl.Series) -> pl.Series:
        """Null where a cell is no number. A cell that fits only the other mark is read with it."""
        if not self.is_switch:
            both = readings(text, self.unit)
            return both.select(pl.coalesce(self.decimal, pl.all()).alias(text.name)).to_series()
        cells = text.unique()
        states = folded(cells).replace_strict(SWITCH_WORDS, default=None, return_dtype=pl.Float64)
        numbers = states.fill_null(Style(self.decimal).numbers(cells))
        return text.replace_strict(cells, numbers, return_dtype=pl.Float64)


def readings(text: pl.Series, unit: str) -> pl.DataFrame:
    """The cells' values with each decimal mark, in the columns "." and ",". Null if none."""
    cell = pl.first()
    bare = cell.str.replace(unit, "", literal=True) if unit else cell
    bare = bare.str.strip_chars().str.strip_chars('"').str.replace_all(_MINUS, "-")
    signed = bare.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")

    def read(decimal: str) -> pl.Expr:
        plain = {**dict.fromkeys(_THOUSANDS_MARK[decimal] + _SPACES, ""), decimal: "."}
        number = cell.str.replace_many(plain | {"d": "e", "D": "e"}).cast(pl.Float64, strict=False)
        fits = cell.str.contains(f"^(?:{_pattern(decimal)}|[+-]?(?i:inf|infinity))$")
        return pl.when(fits).then(number).alias(decimal)

    return text.to_frame().select(signed).select(read("."), read(","))


def as_numbers(column: pl.Series, decimal: str = ".") -> pl.Series:
    return Style(decimal).numbers(column) if column.dtype == pl.String else column.cast(pl.Float64)


def as_text(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """Numbers in their shortest spelling: 7, not 7.0."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if kind.is_float() else text


def text_of(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column
    return column.to_frame().select(as_text(pl.first(), column.dtype)).to_series()


def holds_numbers(kind: pl.DataType) -> bool:
    return kind.is_numeric() or kind in (pl.Boolean, pl.Null)


def folded(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase()


def is_gap(text: pl.Series, words: Sequence[str] = ()) -> pl.Series:
    return folded(text).is_in([*GAP_WORDS, *words]).fill_null(True)
