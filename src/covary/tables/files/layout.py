"""Find a text table's separator, header and decimal mark from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from covary.errors import FileError
from covary.tables.files import dates
from covary.tables.files.headers import Row, column_names
from covary.tables.files.numbers import GAP_WORDS, decimal_marks, is_number
from covary.tables.files.options import Options

# Commas and spaces also turn up inside cells, so they need to explain more of a line to win.
_SEPARATOR_WEIGHTS = {"\t": 3, ";": 2, "|": 2, ",": 1, " ": 0.7}
_JUDGED_ROWS = 20
_JUDGED_CELLS = 64
_WORD = re.compile(r'"(?:[^"]|"")*"(?!\S)|\S+')


@dataclass(frozen=True)
class Layout:
    separator: str
    """A space stands for any run of white space."""
    skip: int
    """The number of lines above the first row of readings."""
    names: tuple[str, ...]
    header: Row | None
    decimal: str | None
    labels: frozenset[int]
    """The positions of the columns that begin with words."""
    times: frozenset[int]
    gap_word: str | None


def split(line: str, separator: str) -> Row:
    if separator == " ":
        words = _WORD.findall(line)
        return [word[1:-1].replace('""', '"') if word[0] == '"' else word for word in words]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> str:
    if cell.lower() in GAP_WORDS:
        return "gap"
    if len(cell) > 400:
        return "word"
    if is_number(cell):
        return "number"
    return "time" if dates.is_date(cell) or dates.is_clock(cell) else "word"


def find_layout(lines: Sequence[str], options: Options, name: str) -> Layout:
    """The layout of a table that begins with these lines."""
    start = options.skip or 0
    declared = re.fullmatch(r'"?sep=([\t -~])"?[\s,;]*', lines[0]) if lines else None
    numbers = [n for n in range(max(start, bool(declared)), len(lines)) if lines[n].strip()]
    if not numbers:
        raise FileError(f"{name} is empty" + (f" below line {start}" if start else ""))
    separator = (
        options.mark or (declared and declared[1]) or _separator([lines[n] for n in numbers])
    )
    rows = [split(lines[number], separator) for number in numbers]
    readings = [row for row in rows if _values(row)][-_JUDGED_ROWS:] or rows[-_JUDGED_ROWS:]
    width = Counter(map(len, readings)).most_common(1)[0][0]
    kinds = _column_kinds(readings, width)
    top, first = _header_rows(rows, kinds, readings, options)
    block = [
        _header_cells(lines[numbers[n]], separator, kinds, readings) for n in range(top, first)
    ]
    body = rows[first:]
    header, names = column_names([row for row in block if row], body[:_JUDGED_ROWS], width)
    cells = Counter(cell for row in body[:: -max(len(body) * width // 2000, 1)] for cell in row)
    gap_words = (cell for cell, _ in cells.most_common() if cell and cell.lower() in GAP_WORDS)
    return Layout(
        separator,
        numbers[first - 1] + 1 if first else numbers[0],
        names,
        header,
        options.decimal or _decimal(cells, body, separator),
        frozenset(j for j, kind in enumerate(kinds) if kind == "word"),
        frozenset(j for j, kind in enumerate(kinds) if kind == "time"),
        next(gap_words, None),
    )


def _values(row: Row) -> Row:
    return [cell for cell in row[:_JUDGED_CELLS] if kind_of(cell) in ("number", "time")]


def _separator(lines: Sequence[str]) -> str:
    """The separator that leaves the most text in cells that are numbers or times."""
    if "," not in lines[0] and kind_of(lines[0].strip()) == "word" and len(lines[0].split()) < 3:
        cells = [line.strip() for line in lines[1:]]
        if all(kind_of(cell) != "word" for cell in cells) and len(lines[0].split(";")) == 1:
            return "\t"  # A name over one column, whose numbers may have decimal commas.
    judged = [line[:2000] for line in lines[-_JUDGED_ROWS:]]

    def score(separator: str) -> tuple[float, int]:
        rows = [split(line, separator) for line in judged if separator in line.replace("\t", "\t ")]
        rows = [row for row in rows if len(row) > 1]
        explained = sum(len(cell) + 1 for row in rows for cell in _values(row))
        return _SEPARATOR_WEIGHTS[separator] * explained, len(rows) * (separator != " ")

    return max(_SEPARATOR_WEIGHTS, key=score)


def _column_kinds(rows: Sequence[Row], width: int) -> list[str]:
    """What most of each column's cells are. A very wide table is judged by fewer rows."""
    step = max(len(rows) * width // 5000, 1)
    judged = [row for row in rows[::-step] if 2 * len(row) > width]
    kinds = []
    for j in range(width):
        found = [kind_of(row[j]) for row in judged if j < len(row)]
        kinds.append(max(("number", "time", "word"), key=found.count))
    return kinds


def _header_rows(
    rows: Sequence[Row], kinds: Sequence[str], readings: Sequence[Row], options: Options
) -> tuple[int, int]:
    """Where the header's rows begin, and where the readings do."""
    if options.skip is not None and options.header is False:
        return 0, 0
    if not any(map(_values, readings)):
        return 0, int(options.header is not False)
    half = max(_filled(row) for row in readings) / 2
    dated = "time" in kinds and sum(
        kind_of(cell) == "time" for row in readings for cell in row[kinds.index("time") :][:1]
    )

    def is_reading(row: Row) -> bool:
        pairs = [
            (kind_of(cell), kind) for cell, kind in zip(row[:_JUDGED_CELLS], kinds, strict=False)
        ]
        if dated and ("time", "time") in pairs:
            return True
        found = [own for own, kind in pairs if kind != "word"]
        if ("word", "time") in pairs or row[0].startswith("# "):
            return False
        return found.count("word") < found.count("number") or "word" not in found

    def is_sure(row: Row) -> bool:
        return is_reading(row) and _filled(row) > half and bool(_values(row))

    first = next((n for n, row in enumerate(rows) if is_sure(row)), len(rows))
    if options.header is not False and _has_numbers_as_names(rows[first:], first, options):
        return first, first + 1
    # Above the first full row there may be rows of gaps, or with a stray word, and then names.
    end = first
    while end and (is_reading(rows[end - 1]) or _values(rows[end - 1])) and any(rows[end - 1]):
        end -= 1
    wide = [n for n in range(end) if _filled(rows[n]) >= max(half, min(2, len(kinds) - 1))]
    if wide and wide[-1] >= end - 2 and options.header is not False:
        while end < first and not any(map(str.isalnum, "".join(rows[end]))):
            end += 1  # A rule under the header.
        return max(end - 4, 0), end
    if first and _filled(rows[first - 1]) > half and options.header is not False:
        if not is_reading(rows[first - 1]):
            return first - 1, first  # Some of the names are numbers.
    if options.header:
        return 0, 1
    while first and is_reading(rows[first - 1]) and len(rows[first - 1]) == len(kinds):
        first -= 1
    return first, first


def _has_numbers_as_names(rows: Sequence[Row], above: int, options: Options) -> bool:
    """As in `sample,400,410,420`, or the `0,1,2` that pandas writes."""
    if above or len(rows) < 2:
        return False
    first, second = (
        [float(cell) for cell in row if re.fullmatch(r"[0-9.]*[0-9]", cell) and cell.count(".") < 2]
        for row in rows[:2]
    )
    if len(first) < max(len(rows[0]) - 1, 2) or any(a >= b for a, b in pairwise(first)):
        return False
    fractions = any(not re.fullmatch(r"-?\d*", cell) for cell in rows[1][1:])
    if rows[0][-len(first) :] == [str(n) for n in range(len(first))]:
        return fractions
    return (
        len(first) == len(rows[0]) - 1 > 2
        and kind_of(rows[0][0]) in ("word", "gap")
        and (second != sorted(second) or fractions)
        and all(n.is_integer() for n in first)
    )


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _header_cells(line: str, separator: str, kinds: Sequence[str], readings: Sequence[Row]) -> Row:
    """A row of names. If it is aligned by spaces, it must give each column one, or it is a title."""
    line = re.sub(r"^# +|^#(?=[^\W\d])", "", line)
    row = split(line, separator)
    if separator != " " or len(row) == len(kinds):
        return row
    for cells in (re.split(r"\s{2,}|\t", line.strip()), row):
        if len(cells) == len(kinds) - 1:  # A date and a time share a name; R leaves out the first.
            cells.insert(list(kinds[:2]) == ["time", "time"], "")
        if len(cells) == len(kinds):
            return cells
    return []


def _decimal(cells: Iterable[str], body: Sequence[Row], separator: str) -> str | None:
    """The decimal mark, if these cells show it or leave no room for doubt."""
    marked = [(cell, decimal_marks(cell)) for cell in cells if "." in cell or "," in cell]
    votes = Counter(mark for _, marks in marked if len(marks) == 1 for mark in marks)
    if votes or separator == ",":
        return "," if votes[","] > votes["."] else "."
    doubtful = {cell for cell, marks in marked if marks}
    columns = {j for row in body for j, cell in enumerate(row) if cell in doubtful}
    # Beside 955, the cell 1.046 is as likely to be a thousand and more.
    beside = (cell for row in body for j, cell in enumerate(row) if j in columns)
    if not doubtful or any(re.fullmatch(r"-?\d{3}", cell) for cell in beside):
        return None
    if not any("," in cell for cell in doubtful):
        return "."
    return "," if separator == ";" else None
