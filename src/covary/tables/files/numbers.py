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

UNIT = re.compile(
    r"[$€£¥]|.{0,4}[°%µμ‰].{0,8}|\w{1,4}/[\w/^]{1,5}|deg ?[CF]?|pp[mb]|[kMmh]?Pa|m?bar|psi"
    r"|[kM]?Wh?|[kcmn]?m|[km]?g|m?s|[km]?[VA]|[CFK]|k?Hz|rpm|lu?x|dBm?"
)

_SPACES = " '\u2019\u00a0\u2009\u202f"
_MINUS = "[\u2212\u2012\u2013\uff0d]"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands}{_SPACES}][0-9]{{3}})+"
    digits = rf"(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"[+-]?(?:{digits})(?:(?:[eE][+-]?|[dD][+-])[0-9]+)?"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_COMPILED = {mark: re.compile(pattern) for mark, pattern in _PATTERNS.items()}
_PLAIN = re.compile(r"(?i)-?(?:[0-9]+\.?[0-9]*|inf)|true|false")
_DRESSED = re.compile(
    rf"[(+-]?([$€£¥]?) ?(?:{_MINUS})?(?:{'|'.join(_PATTERNS.values())})[)-]?"
    r"(\s?)((?:[^\W\d]|[%°‰$€£¥])(?:[^\W\d]|[%°/^·]|\d$){0,7})?"
)


def unit_of(cell: str) -> str | None:
    """The unit or currency sign of a stripped cell, "" if it has none, None if it is no number."""
    if _PLAIN.fullmatch(cell):
        return ""
    found = _DRESSED.fullmatch(cell)
    if found is None or (found[3] and not (found[2] or UNIT.fullmatch(found[3]))):
        return None  # 12 apples may be a number, but 12B is a name.
    return found[1] or found[3] or ""


def decimal_marks(cell: str) -> set[str]:
    """The decimal marks with which a cell is a number: both, for 12 and for 1,234."""
    digits = cell.lstrip("(+-\u2212$€£¥").rstrip(")-%")
    return {mark for mark, pattern in _COMPILED.items() if pattern.fullmatch(digits)}


def shared_unit(cells: Sequence[str]) -> str:
    """The unit or currency sign that most of a column's cells carry, or else nothing."""
    units = Counter(map(unit_of, cells))
    return next((unit for unit, count in units.items() if unit and 2 * count > len(cells)), "")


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

    def numbers(self, text: pl.Series) -> pl.Series:
        """Null where a cell is no number. A cell that fits only the other mark is read with it."""
        readings = self.readings(text)
        return readings.select(pl.coalesce(self.decimal, pl.all()).alias(text.name)).to_series()

    def readings(self, text: pl.Series) -> pl.DataFrame:
        """The cells' values with each decimal mark, and as a word that stands for a number."""
        bare = pl.first().str.replace(self.unit, "", literal=True) if self.unit else pl.first()
        bare = bare.str.strip_chars().str.strip_chars('"').str.replace_all(_MINUS, "-")
        bare = bare.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}").str.to_lowercase()
        cell = pl.first()

        def read(decimal: str, thousands: str) -> pl.Expr:
            plain = cell.str.replace_all(f"[{thousands}{_SPACES}]", "")
            plain = plain.str.replace_many([decimal, "d"], [".", "e"])
            fits = cell.str.contains(f"^{_PATTERNS[decimal]}$")
            return pl.when(fits).then(plain.cast(pl.Float64, strict=False)).alias(decimal)

        word = cell.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
        cells = text.to_frame().select(bare)
        return cells.select(read(".", ","), read(",", "."), word.fill_nan(None).alias("word"))


def as_numbers(column: pl.Series, decimal: str = ".") -> pl.Series:
    return Style(decimal).numbers(column) if column.dtype == pl.String else column.cast(pl.Float64)


def is_gap(text: pl.Expr, words: Sequence[str] = ()) -> pl.Expr:
    spelt = text.str.strip_chars().str.to_lowercase()
    return spelt.is_in([*GAP_WORDS, *words]).fill_null(True)


def as_text(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    """Numbers in their shortest spelling: 7, not 7.0."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if kind.is_float() else text
