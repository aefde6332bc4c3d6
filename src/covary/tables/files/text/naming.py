"""From the rows above a table to one distinct name for each column."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

from covary.tables.files.numbers import UNIT
from covary.tables.files.text.cells import Row, filled, split, values
from covary.tables.files.text.headers import Body

_UNIT_CELL = re.compile(
    rf"{UNIT.pattern}|[(\[].*[)\]]|[-=_ ]+|TS|RN|Avg|Smp|k?N"
    r"|(?i:units?|sec|seconds?|volts?|amps?|amperes?|watts?|ohms?|celsius|percent)"
)
_COMMENT_SIGN = re.compile(r"^# +|^#(?=[^\W\d])")
_LINE_BREAK = re.compile(r"\s*\n\s*")
_GUARDED_FORMULA = ("'=", "'+", "'@", "'-")


def split_names(line: str, separator: str, body: Body) -> Row:
    """A row of names. One aligned by spaces must name every column, or else it is a title."""
    line = _COMMENT_SIGN.sub("", line)
    row = split(line, separator)
    if body.has_room_for(row):
        return row
    is_stamped = list(body.kinds[:2]) == ["time", "time"]
    for cells in (re.split(r"\s{2,}|\t", line.strip()), row):
        if len(cells) == body.width - 1 and (is_stamped or len(cells) > 1):
            # A date and a time may share a name, and R leaves out the first.
            cells.insert(1 if is_stamped else 0, "")
        if len(cells) == body.width:
            return cells
    return []


def column_names(
    block: Sequence[Row], readings: Sequence[Row], width: int
) -> tuple[Row | None, tuple[str, ...]]:
    """The row of the block that names the columns, and the names. Without one, "0", "1", ..."""
    if not block:
        return None, tuple(map(str, range(max([width, *map(len, readings)]))))
    at = _header_position(block, width)
    names = _with_groups(block[at], block[at - 1]) if at else block[at]
    if len(names) == width - 1 and _has_row_names(readings):
        names = ["", *names]
    if not any(any(row[len(names) :]) for row in readings):
        names = names + [""] * (width - len(names))
    return block[at], distinct(names)


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with a number for each that is blank or repeated."""
    found: dict[str, None] = {}
    for position, written in enumerate(names, 1):
        name = _LINE_BREAK.sub(" ", written.strip()) or f"column {position}"
        name = name[1:] if name.startswith(_GUARDED_FORMULA) else name
        # Polars reads the last two as selectors.
        while name in found or name == "*" or (name.startswith("^") and name.endswith("$")):
            name = f"{name} ({position})"
        found[name] = None
    return tuple(found)


def _header_position(block: Sequence[Row], width: int) -> int:
    """The names fill the table's width, as titles and details do not, and are unlike units."""
    if len(block) == 1:
        return 0
    fullest = min(max(map(filled, block)), width)

    def merit(at: int) -> tuple[bool, bool, int, int]:
        row = block[at]
        spans = 2 * filled(row) > fullest and not any(row[width + 1 :])
        # Of two equals the upper has the names, unless it may be a detail such as "Site,North".
        height = -at if width > 2 else at
        return spans, _like_names(row), filled(row) - len(values(row)) // 2, height

    at = max(range(len(block)), key=merit)
    names_groups = _has_repeats(block[at]) and at + 1 < len(block) and _like_names(block[at + 1])
    return at + 1 if names_groups else at


def _with_groups(names: Row, above: Row) -> Row:
    """Names that repeat get that of their group from the row above, and blank ones are filled."""
    if len(above) != len(names):
        return names
    if _has_repeats(names):
        groups: Iterable[str] = accumulate(above, lambda last, cell: cell or last)
        return [f"{group} {name}".strip() for group, name in zip(groups, names, strict=True)]
    if filled(above) > 1:
        return [name or upper for upper, name in zip(above, names, strict=True)]
    return names


def _like_names(row: Row) -> bool:
    units = sum(bool(_UNIT_CELL.fullmatch(cell)) for cell in row)
    all_alike = len(row) > 1 and len(set(row)) == 1
    return 2 * units <= filled(row) and not all_alike


def _has_repeats(row: Row) -> bool:
    return len(set(row) - {""}) < filled(row)


def _has_row_names(readings: Sequence[Row]) -> bool:
    """R writes them in a first column that has no place in the header."""
    first = [row[0] for row in readings]
    counted = first == [str(number + 1) for number in range(len(readings))]
    named = len(set(first)) == len(readings) and all(cell[:1].isalpha() for cell in first)
    return (counted or named) and any(row[-1] for row in readings)
