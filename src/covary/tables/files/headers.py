"""Where a table's header is, and one distinct name for each column."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from covary.tables.files.cells import JUDGED_CELLS, Kind, Row, filled, kind_of, split, values
from covary.tables.files.numbers import UNIT
from covary.tables.files.options import Options

_MOST_HEADER_ROWS = 4
_FEWEST_ORDERED_NAMES = 12
UNNAMED = re.compile(r"column \d+")

_UNIT_CELL = re.compile(
    rf"{UNIT.pattern}|[(\[].*[)\]]|[-=_ ]+|TS|RN|Avg|Smp|k?N"
    r"|(?i:units?|sec|seconds?|volts?|amps?|amperes?|watts?|ohms?|celsius|percent)"
)
_NO_READING = re.compile(
    r"(?i)err(or)?|bad|fail(ed)?|fault|offline|invalid|n\.?d\.?|bdl|<?lo[dq]|[<>] ?[\d.,]+"
)


def locate(
    rows: Sequence[Row],
    kinds: Sequence[Kind],
    readings: Sequence[Row],
    options: Options,
    aligned: bool,
) -> tuple[int, int]:
    """Where the rows that may name the columns begin, and where the readings do."""
    if options.header is False and options.skip is not None:
        return 0, 0
    if not any(map(values, readings)):
        return 0, int(options.header is not False)
    half = max(map(filled, readings)) / 2

    def fits(row: Row) -> bool:
        return len(row) == len(kinds) or not aligned

    sure = [n for n, row in enumerate(rows) if fits(row) and _is_reading(row, kinds, half)]
    # Failing that, there are words among the numbers in every row.
    sure = sure or [n for n, row in enumerate(rows) if n and values(row)] or [1]
    first = _below_details(rows, sure, kinds, half)
    # Between the names and the first sure row there may be rows of gaps, or with a stray word.
    start = first
    while start and fits(rows[start - 1]) and _may_be_reading(rows[:start], kinds):
        start -= 1
    if options.header is not False:
        just_above = rows[first - 1] if first else []
        if filled(just_above) < 2 * half and _has_numbers_as_names(rows[first:], kinds):
            return first, first + 1
        top = max(start - _MOST_HEADER_ROWS, 0)
        fewest_names = 1 if options.skip is not None else max(half, min(2, len(kinds) - 1))
        if any(filled(row) >= fewest_names for row in rows[top:start]):
            return top, start
        if filled(just_above) > half and _tally(just_above, kinds).words:
            return first - 1, first  # Some of the names are numbers.
    # There is no header, but there may be a title with a number in it.
    for number in range(start, first):
        row = rows[number]
        if len(row) != len(kinds) or (_tally(row, kinds).words and filled(row) <= half):
            start = number + 1
    return start, start + bool(options.header)


class _Tally(NamedTuple):
    values: int
    """Cells that suit their columns."""
    words: int
    """Cells that do not."""


def _tally(row: Row, kinds: Sequence[Kind]) -> _Tally:
    found = [(kind_of(cell), kind) for cell, kind in zip(row[:JUDGED_CELLS], kinds, strict=False)]
    found = [(own, kind) for own, kind in found if own != "gap" and kind != "word"]
    suit = sum(own == kind or (own, kind) == ("number", "quantity") for own, kind in found)
    undated = ("word", "time") in found and ("time", "time") not in found
    if undated or row[0].startswith("# "):
        return _Tally(0, len(found) + 1)
    return _Tally(suit, len(found) - suit)


def _is_reading(row: Row, kinds: Sequence[Kind], half: float) -> bool:
    numbers, words = _tally(row, kinds)
    return numbers > words and filled(row) > half


def _below_details(
    rows: Sequence[Row], sure: Sequence[int], kinds: Sequence[Kind], half: float
) -> int:
    """The first sure row that is not an instrument's setting, such as `Offset,0,0`.

    Settings have a word where the table has none, and the names follow them.
    """
    named_already = any(filled(row) >= len(kinds) and not values(row) for row in rows[: sure[0]])
    if kinds[0] == "word" or named_already:
        return sure[0]
    unlabelled = next((n for n in sure if kind_of(rows[n][0]) != "word"), 0)
    for number in reversed(range(sure[0], unlabelled)):
        if filled(rows[number]) > half and not values(rows[number]):
            return next(n for n in sure if n > number)
    return sure[0]


def _may_be_reading(rows: Sequence[Row], kinds: Sequence[Kind]) -> bool:
    """Whether the last of these rows belongs with the readings below it."""
    row = rows[-1]
    if set("".join(row)) == {"-"}:  # A rule, or units for columns that have none.
        return False
    numbers, words = _tally(row, kinds)
    # `ERR,ERR` under the names is a failed reading, and must not pass for a row of units.
    under_names = len(rows) > 1 and filled(rows[-2]) >= filled(row) > 1
    failures = sum(bool(_NO_READING.fullmatch(cell)) for cell in row) if under_names else 0
    return numbers > 0 or words == 0 or (failures >= words and len(rows[-2]) == len(row))


def _has_numbers_as_names(rows: Sequence[Row], kinds: Sequence[Kind]) -> bool:
    """As in `sample,400,410,420`, `,305,101,204`, or the `0,1,2` that pandas writes."""
    if len(rows) < 2 or (corner := kind_of(rows[0][0])) == "time":
        return False
    names, *rest = (row if corner == "number" else row[1:] for row in rows[:20])
    if len(names) >= _FEWEST_ORDERED_NAMES and _in_order(names) and not any(map(_in_order, rest)):
        return True
    if len(set(names)) < max(len(names), 2) or not all(map(str.isdecimal, names)):
        return False
    if corner == "word" and kinds[0] != "word" and _in_order(names):
        return True
    if not all(re.search(r"[.,]", "".join(row)) for row in rest):
        return False
    # Whole numbers over fractions, if there are enough of both to rule out chance.
    if names == [str(position) for position in range(len(names))]:
        return True
    if len(names) < 3 or len(rest) < 10:
        return False
    evenly_spaced = len({b - a for a, b in pairwise(map(float, names))}) == 1
    return evenly_spaced or all(map(_stands_out, names, zip(*rest, strict=False)))


def _in_order(row: Row) -> bool:
    if len(row) < 2 or not all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell) for cell in row):
        return False
    steps = [b - a for a, b in pairwise(map(float, row))]
    return min(steps) > 0 or max(steps) < 0


def _stands_out(name: str, column: Sequence[str]) -> bool:
    """Whether a whole number is well outside the range of the cells below it."""
    plain = (cell for cell in column if re.fullmatch(r"-?[0-9]+([.,][0-9]+)?", cell))
    numbers = [float(cell.replace(",", ".")) for cell in plain] or [float(name)]
    low, high = min(numbers), max(numbers)
    return not low - 3 * (high - low) <= float(name) <= high + 3 * (high - low)


def split_names(line: str, separator: str, kinds: Sequence[Kind]) -> Row:
    """A row of names. One aligned by spaces must name every column, or else it is a title."""
    line = re.sub(r"^# +|^#(?=[^\W\d])", "", line)
    row = split(line, separator)
    if separator != " " or len(row) == len(kinds):
        return row
    for cells in (re.split(r"\s{2,}|\t", line.strip()), row):
        stamped = list(kinds[:2]) == ["time", "time"]
        if len(cells) == len(kinds) - 1 and (stamped or len(cells) > 1):
            cells.insert(stamped, "")  # A date and a time share a name; R leaves out the first.
        if len(cells) == len(kinds):
            return cells
    return []


def column_names(
    block: Sequence[Row], body: Sequence[Row], width: int
) -> tuple[Row | None, tuple[str, ...]]:
    """The row of the block that names the columns, and the names. Without one, "0", "1", ..."""
    if not block:
        return None, tuple(map(str, range(max([width, *map(len, body)]))))

    at = max(range(len(block)), key=lambda at: _merit(block, at, width))
    if _has_repeats(block[at]) and block[at + 1 :] and _like_names(block[at + 1]):
        at += 1  # That row names groups of columns.
    header = names = block[at]
    if at and len(above := block[at - 1]) == len(names):
        if _has_repeats(names):
            groups: Iterable[str] = accumulate(above, lambda last, cell: cell or last)
            names = [f"{group} {name}".strip() for group, name in zip(groups, names, strict=True)]
        elif filled(above) > 1:
            names = [name or upper for upper, name in zip(above, names, strict=True)]
    if len(names) == width - 1 and _has_row_names(body):
        names = ["", *names]
    if not any(any(row[len(names) :]) for row in body):
        names = names + [""] * (width - len(names))
    return header, distinct(names)


def _merit(block: Sequence[Row], at: int, width: int) -> tuple[bool, bool, int, int]:
    """The names fill the table's width, as titles and details do not, and are unlike units."""
    row = block[at]
    spans = 2 * filled(row) > min(max(map(filled, block)), width) and not any(row[width + 1 :])
    # Of two equals the upper has the names, unless it may be a detail such as "Site,North".
    return spans, _like_names(row), filled(row) - len(values(row)) // 2, -at if width > 2 else at


def _like_names(row: Row) -> bool:
    units = sum(bool(_UNIT_CELL.fullmatch(cell)) for cell in row)
    all_alike = len(row) > 1 and len(set(row)) == 1
    return 2 * units <= filled(row) and not all_alike


def _has_repeats(row: Row) -> bool:
    return len(set(row) - {""}) < filled(row)


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with a number for each that is blank or repeated."""
    found: dict[str, None] = {}
    for position, written in enumerate(names, 1):
        name = (
            re.sub(r"^'(?=[=+@-])", "", re.sub(r"\s*\n\s*", " ", written.strip()))
            or f"column {position}"
        )
        # Polars reads these as selectors.
        while name in found or name == "*" or (name.startswith("^") and name.endswith("$")):
            name = f"{name} ({position})"
        found[name] = None
    return tuple(found)


def _has_row_names(body: Sequence[Row]) -> bool:
    """R writes them in a first column that has no place in the header."""
    first = [row[0] for row in body]
    counted = first == [str(number + 1) for number in range(len(body))]
    named = len(set(first)) == len(body) and all(cell[:1].isalpha() for cell in first)
    return (counted or named) and any(row[-1] for row in body)
