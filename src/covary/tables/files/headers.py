"""Where a table's header is, and one distinct name for each column."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from covary.tables.files.cells import JUDGED_CELLS, Kind, Row, filled, kind_of, split, values
from covary.tables.files.numbers import UNIT
from covary.tables.files.options import Options

UNNAMED = re.compile(r"column \d+")

_UNIT_CELL = re.compile(rf"{UNIT.pattern}|[(\[].*[)\]]|[-=_ ]+|[Uu]nits?|TS|RN|Avg|Smp")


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

    def is_sure(row: Row) -> bool:
        numbers, words = _tally(row, kinds)
        return fits(row) and numbers > words and filled(row) > half

    first = next((n for n, row in enumerate(rows) if is_sure(row)), None)
    if first is None:  # There are words among the numbers in every row.
        first = next((n for n, row in enumerate(rows) if n and values(row)), 1)
    if options.header is not False and _has_numbers_as_names(rows[first:], kinds):
        return first, first + 1
    # Between the names and the first sure row there may be rows of gaps, or with a stray word.
    end = first
    while end and _may_be_reading(rows[end - 1], kinds) and fits(rows[end - 1]):
        end -= 1
    above = rows[max(end - 3, 0) : end]
    full = any(filled(row) >= max(half, min(2, len(kinds) - 1)) for row in above)
    if options.header is not False:
        if full or (end and options.skip is not None):
            return max(end - 4, 0), end
        if first > end and filled(rows[first - 1]) > half and _tally(rows[first - 1], kinds)[1]:
            return first - 1, first  # Some of the names are numbers.
    while first > end and len(rows[first - 1]) == len(kinds):
        if _tally(rows[first - 1], kinds)[1] and filled(rows[first - 1]) <= half:
            break
        first -= 1
    return first, first + bool(options.header)


def _tally(row: Row, kinds: Sequence[Kind]) -> tuple[int, int]:
    """How many cells are values that suit their columns, and how many are words that do not."""
    found = [(kind_of(cell), kind) for cell, kind in zip(row[:JUDGED_CELLS], kinds, strict=False)]
    found = [(own, kind) for own, kind in found if own != "gap" and kind != "word"]
    suit = sum(own == kind or (own, kind) == ("number", "quantity") for own, kind in found)
    if ("time", "time") in found[:3]:
        return suit, 0
    if ("word", "time") in found or row[0].startswith("# "):
        return 0, len(found) + 1
    return suit, len(found) - suit


def _may_be_reading(row: Row, kinds: Sequence[Kind]) -> bool:
    numbers, words = _tally(row, kinds)
    rule = all(re.fullmatch("-{3,}", cell) for cell in row)
    return (numbers > 0 or words == 0) and not rule


def _has_numbers_as_names(rows: Sequence[Row], kinds: Sequence[Kind]) -> bool:
    """As in `sample,400,410,420`, or the `0,1,2` that pandas writes."""

    def rising(row: Row) -> bool:
        plain = len(row) > 1 and all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell) for cell in row)
        return plain and all(a < b for a, b in pairwise(map(float, row)))

    if len(rows) < 2 or kind_of(rows[0][0]) == "time":
        return False
    start = kind_of(rows[0][0]) != "number"
    names, *rest = (row[start:] for row in rows[:20])
    if not rising(names):
        return False
    if len(names) > 11 and not any(map(rising, rest)):
        return True
    if not "".join(names).isdecimal():
        return False
    if kind_of(rows[0][0]) == "word" and kinds[0] != "word":
        return True
    fractions = all(re.search(r"[.,]", "".join(row)) for row in rest)
    return fractions and (len(rest) > 9 < 4 * len(names) or names == [*map(str, range(len(names)))])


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

    def merit(at: int) -> tuple[bool, int, int]:
        """Titles fill few cells, and units look like units. The lower of two equals wins."""
        cells = block[at]
        units = sum(bool(_UNIT_CELL.fullmatch(cell)) for cell in cells)
        wide = 2 * filled(cells) > max(map(filled, block))
        like_names = 2 * units <= filled(cells) and len(set(cells)) > (len(cells) > 1)
        return wide, (filled(cells) - units) * like_names, at

    at = max(range(len(block)), key=merit)
    header = names = block[at]
    if at and len(block[at - 1]) == len(names) and len({*names, ""}) <= len(names):
        # The row above names groups of columns, or the columns that are blank here.
        repeats = len(set(names) - {""}) < filled(names)
        groups: Iterable[str] = accumulate(block[at - 1], lambda last, cell: cell or last)
        names = [
            f"{group} {name}".strip() if repeats else name or own
            for group, own, name in zip(groups, block[at - 1], names, strict=True)
        ]
    if len(names) == width - 1 and _has_row_names(body):
        names = ["", *names]
    if not any(any(row[len(names) :]) for row in body):
        names = names + [""] * (width - len(names))
    return header, distinct(names)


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
