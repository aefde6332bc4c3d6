"""Where, among a file's first rows, the header is and the readings begin."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from covary.tables.files.options import Options
from covary.tables.files.text.cells import JUDGED_CELLS, Kind, Row, filled, kind_of, values

_MOST_HEADER_ROWS = 4
_FEWEST_ORDERED_NAMES = 12
_FAILED_READING = re.compile(
    r"(?i)err(or)?|bad|fail(ed)?|fault|offline|invalid|n\.?d\.?|bdl|<?lo[dq]|[<>] ?[\d.,]+"
)


@dataclass(frozen=True)
class Body:
    """What a table's rows of readings look like."""

    kinds: Sequence[Kind]
    half: float
    """Half the number of cells that such a row fills."""
    aligned: bool
    has_values: bool

    @classmethod
    def like(cls, rows: Sequence[Row], aligned: bool) -> Body:
        width = Counter(map(len, rows)).most_common(1)[0][0]
        long = [row for row in rows if 2 * len(row) > width]
        # Far to the right, one row has to tell.
        kinds = [_usual_kind(long if j < JUDGED_CELLS else long[:1], j) for j in range(width)]
        return cls(kinds, max(map(filled, rows)) / 2, aligned, any(map(values, rows)))

    @property
    def width(self) -> int:
        return len(self.kinds)

    def has_room_for(self, row: Row) -> bool:
        """Aligned text has no empty cells, so there a row must have every cell."""
        return len(row) == self.width or not self.aligned

    def is_reading(self, row: Row) -> bool:
        fitting, odd = self.tally(row)
        return fitting > odd and filled(row) > self.half and self.has_room_for(row)

    def tally(self, row: Row) -> tuple[int, int]:
        """Of a row's cells in columns of numbers or times: how many fit, and how many do not."""
        pairs = zip(map(kind_of, row[:JUDGED_CELLS]), self.kinds, strict=False)
        judged = [(own, kind) for own, kind in pairs if own != "gap" and kind != "word"]
        is_undated = ("word", "time") in judged and ("time", "time") not in judged
        if is_undated or row[0].startswith("# "):
            return 0, len(judged) + 1
        fitting = sum(own == kind or (own, kind) == ("number", "quantity") for own, kind in judged)
        return fitting, len(judged) - fitting

    def has_odd_cells(self, row: Row) -> bool:
        return self.tally(row)[1] > 0


def _usual_kind(rows: Sequence[Row], position: int) -> Kind:
    found = [kind_of(row[position]) for row in rows if position < len(row)]
    kinds: tuple[Kind, ...] = ("number", "quantity", "time", "word")
    return max(kinds, key=found.count)


def find_header(rows: Sequence[Row], body: Body, options: Options) -> tuple[int, int]:
    """Where the rows that may name the columns begin, and where the readings do."""
    if options.header is False and options.skip is not None:
        return 0, 0
    if not body.has_values:
        return 0, int(options.header is not False)
    sure = _first_sure_reading(rows, body)
    # Between the names and that row there may be rows of gaps, or with a stray word.
    start = sure
    while start and _may_be_reading(rows[:start], body):
        start -= 1
    if options.header is not False:
        just_above = rows[sure - 1] if sure else []
        if filled(just_above) < 2 * body.half and _has_numbers_as_names(rows[sure:], body):
            return sure, sure + 1
        top = max(start - _MOST_HEADER_ROWS, 0)
        fewest_names = 1 if options.skip is not None else max(body.half, min(2, body.width - 1))
        if any(filled(row) >= fewest_names for row in rows[top:start]):
            return top, start
        if filled(just_above) > body.half and body.has_odd_cells(just_above):
            return sure - 1, sure  # Some of the names are numbers.
    # There is no header, but there may be a title with a number in it.
    for number in range(start, sure):
        row = rows[number]
        if len(row) != body.width or (body.has_odd_cells(row) and filled(row) <= body.half):
            start = number + 1
    return start, start + bool(options.header)


def _first_sure_reading(rows: Sequence[Row], body: Body) -> int:
    def readings(start: int = 0) -> Iterator[int]:
        return (n for n in range(start, len(rows)) if body.is_reading(rows[n]))

    if (first := next(readings(), None)) is None:  # Every row has words among its numbers.
        return next((n for n in range(1, len(rows)) if values(rows[n])), 1)
    is_named = any(filled(row) >= body.width and not values(row) for row in rows[:first])
    if body.kinds[0] == "word" or is_named:
        return first
    # An instrument's settings, such as `Offset,0,0`, begin with a word, and the names follow them.
    unlabelled = next((n for n in readings(first) if kind_of(rows[n][0]) != "word"), 0)
    for number in reversed(range(first, unlabelled)):
        if filled(rows[number]) > body.half and not values(rows[number]):
            return next(readings(number + 1))
    return first


def _may_be_reading(rows: Sequence[Row], body: Body) -> bool:
    """Whether the last of these rows belongs with the readings below it."""
    row = rows[-1]
    # Dashes are a rule, or units for columns that have none.
    if not body.has_room_for(row) or set("".join(row)) == {"-"}:
        return False
    fitting, odd = body.tally(row)
    if fitting or not odd:
        return True
    # `ERR,ERR` under the names is a failed reading, and must not pass for a row of units.
    above = rows[-2] if len(rows) > 1 else []
    is_under_names = len(above) == len(row) and filled(above) >= filled(row) > 1
    return is_under_names and sum(bool(_FAILED_READING.fullmatch(cell)) for cell in row) >= odd


def _has_numbers_as_names(rows: Sequence[Row], body: Body) -> bool:
    """As in `sample,400,410,420`, `,305,101,204`, or the `0,1,2` that pandas writes."""
    if len(rows) < 2 or (corner := kind_of(rows[0][0])) == "time":
        return False
    names, *below = (row if corner == "number" else row[1:] for row in rows[:20])
    if len(names) >= _FEWEST_ORDERED_NAMES and _in_order(names) and not any(map(_in_order, below)):
        return True
    if len(set(names)) < max(len(names), 2) or not all(map(str.isdecimal, names)):
        return False
    if corner == "word" and body.kinds[0] != "word" and _in_order(names):
        return True
    has_fractions_below = all(re.search(r"[.,]", "".join(row)) for row in below)
    return has_fractions_below and _are_no_chance(names, below)


def _are_no_chance(names: Row, below: Sequence[Row]) -> bool:
    """Whether whole numbers over fractions are more than readings that happen to be whole."""
    if names == [str(position) for position in range(len(names))]:
        return True
    if len(names) < 3 or len(below) < 10:
        return False
    evenly_spaced = len({b - a for a, b in pairwise(map(float, names))}) == 1
    return evenly_spaced or all(map(_stands_out, names, zip(*below, strict=False), strict=False))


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
