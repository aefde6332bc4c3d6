"""Find a text table's separator, header and decimal mark from its first lines."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from covary.errors import FileError
from covary.tables.files.numbers import GAP_WORDS, decimal_marks, doubt_about
from covary.tables.files.options import Options
from covary.tables.files.text import naming
from covary.tables.files.text.cells import JUDGED_CELLS, Kind, Row, kind_of, split, values
from covary.tables.files.text.headers import Body, find_header

# Commas and spaces also turn up inside cells, so they must explain more of a line to win.
_SEPARATOR_WEIGHTS = {",": 1, "\t": 3, ";": 2, "|": 2, " ": 0.7}
_DECLARED_SEPARATOR = re.compile(r'"?sep=([\t -~])"?[\s,;]*')
_OPEN_QUOTE = re.compile(r'\A(?:[^"]*+"[^"]*+")*+[^"]*+(?<![^,;|\t])"[^"]*+\Z')
_HUNDREDS = re.compile(r"[1-9]\d\d")
_SAMPLE_LINES, _SAMPLE_BYTES, _SAMPLE_CELLS = 200, 1 << 17, 1000
_FEWEST_SAMPLE_LINES = 8
_JUDGED_ROWS = 16


@dataclass(frozen=True)
class Layout:
    separator: str
    skip: int
    """The number of lines above the first row of readings."""
    head: bytes
    """Those lines."""
    names: tuple[str, ...]
    header: Row | None
    """The row that the names come from."""
    kinds: tuple[Kind, ...]
    """What each column seems to hold. The whole column has the last word."""
    decimal: str | None
    gap_word: str | None
    """The commonest spelling of a gap, which the parser can be told of."""

    @property
    def aligned(self) -> bool:
        """Whether cells are parted by runs of white space."""
        return self.separator == " "

    @cached_property
    def numeric(self) -> set[str]:
        kinds = zip(self.names, self.kinds, strict=True)
        return {name for name, kind in kinds if kind in ("number", "gap")}

    @property
    def has_labels(self) -> bool:
        return len(self.numeric) < len(self.names)

    def holds_for(self, chunk: bytes) -> bool:
        """Whether another file has the same header, and can have no other decimal mark."""
        is_plain = (self.separator, self.decimal) == (",", ".")
        return is_plain and self.header is not None and chunk.startswith(self.head)


def find_layout(chunk: bytes, options: Options, name: str) -> Layout:
    """The layout of a table that begins with this chunk."""
    sample = _sample(chunk, options.skip or 0)
    if declared := _DECLARED_SEPARATOR.fullmatch(sample.get(0, "")):
        del sample[0]
    if not sample:
        raise FileError(f"{name} is empty" + (" below the skipped lines" if options.skip else ""))
    line_numbers, lines = list(sample), list(sample.values())
    separator = options.mark or (declared[1] if declared else find_separator(lines))
    rows = [split(line, separator) for line in lines]
    body = Body.like(_last_readings(rows), aligned=separator == " ")

    top, first = find_header(rows, body, options)
    block = [row for line in lines[top:first] if (row := naming.split_names(line, separator, body))]
    header, names = naming.column_names(block, rows[first:][:_JUDGED_ROWS], body.width)
    skip = line_numbers[first - 1] + 1 if first else line_numbers[0] - lines[0].count("\n")

    readings = rows[first:]
    spaced = readings[:: len(readings) * body.width // _SAMPLE_CELLS + 1]
    cells = list(chain.from_iterable(row[:_SAMPLE_CELLS] for row in spaced))
    decimal = options.decimal or _decimal(cells, separator)
    if (
        decimal
        and not options.decimal
        and (found := _may_group_thousands(decimal, readings, names))
    ):
        at, j = found
        line = line_numbers[first + at] + 1
        raise doubt_about(f"{name}, line {line}: {readings[at][j]!r}", names[j])

    unseen: list[Kind] = ["gap"] * (len(names) - body.width)
    kinds = (*body.kinds, *unseen)[: len(names)]
    head = _first_lines(chunk, skip)
    return Layout(separator, skip, head, names, header, kinds, decimal, _gap_word(cells))


def _sample(chunk: bytes, skip: int) -> dict[int, str]:
    """The first lines that are not blank, by number. A quoted line break joins two lines."""
    lines: dict[int, str] = {}
    size, unclosed = 0, ""
    text = io.TextIOWrapper(io.BytesIO(chunk), "utf-8-sig")
    for number, fresh in islice(enumerate(text), skip, None):
        line = unclosed + fresh
        if '"' in line and line.count("\n") < 9 and _OPEN_QUOTE.search(line):
            unclosed = line
        elif line.strip():
            unclosed = ""
            lines[number] = line.rstrip("\n")
            size += len(line)
        if len(lines) >= (_SAMPLE_LINES if size < _SAMPLE_BYTES else _FEWEST_SAMPLE_LINES):
            return lines
    return lines | ({number: unclosed} if unclosed else {})


def _first_lines(chunk: bytes, count: int) -> bytes:
    """With the byte order mark, if there is one."""
    found = re.match(rb"(?:\xef\xbb\xbf)?(?:[^\r\n]*+(?:\r\n?|\n|$)){%d}+" % count, chunk)
    return found[0] if found else b""


def find_separator(lines: Sequence[str]) -> str:
    """The separator that leaves the most text in cells that are numbers or times."""
    if _is_one_column([line.strip() for line in lines]):
        return ";"  # Its numbers may hold commas and spaces.
    judged = [line[:1000] for line in lines[-_JUDGED_ROWS:]]
    present = [mark for mark in _SEPARATOR_WEIGHTS if any(mark in line for line in judged)]
    if any(_parts_words(mark, lines) for mark in present if mark != " "):
        present = [mark for mark in present if mark != " "]  # The 1 of "room 1" is no reading.
    if len(present) < 2 and present != [" "]:
        return next(iter(present), ",")

    def score(separator: str) -> tuple[float, int]:
        rows = [row for line in judged if len(row := split(line, separator)) > 1]
        explained = sum(len(cell) + 1 for row in rows for cell in values(row))
        return _SEPARATOR_WEIGHTS[separator] * explained, len(rows) * (separator != " ")

    return max(dict.fromkeys([",", *present]), key=score)


def _parts_words(mark: str, lines: Sequence[str]) -> bool:
    """Whether every line has this mark equally often, and at least once before a word."""
    before_word = re.compile(re.escape(mark) + r'[ "]*[^\W\d]')
    return all(map(before_word.search, lines)) and len({line.count(mark) for line in lines}) == 1


def _is_one_column(lines: Sequence[str]) -> bool:
    name, *cells = lines
    if re.search(r"[,;|\t]", name) or kind_of(name) != "word":
        return False
    if any(kind_of(cell) in ("word", "time") for cell in cells):
        return False
    # Under "x y", 1 500 is two numbers.
    return not (" " in name and any(re.fullmatch(r"\d+( \d{3})+", cell) for cell in cells))


def _last_readings(rows: Sequence[Row]) -> list[Row]:
    """Rows that show what the table is like, because they are the farthest from any titles."""
    return list(islice(filter(values, reversed(rows)), _JUDGED_ROWS)) or [rows[0]]


def _decimal(cells: Sequence[str], separator: str) -> str | None:
    """The decimal mark, if these cells show it or custom settles it."""
    if separator == "," and "," not in "".join(cells):
        return "."
    marked = {cell: decimal_marks(cell) for cell in cells if "." in cell or "," in cell}
    votes = Counter(mark for marks in marked.values() if len(marks) == 1 for mark in marks)
    if votes or separator == ",":
        return "," if votes[","] > votes["."] else "."
    doubtful = "".join(cell for cell, marks in marked.items() if marks)
    if "," in doubtful:
        return "," if separator == ";" else None
    return "." if doubtful else None


def _may_group_thousands(
    mark: str, rows: Sequence[Row], names: Sequence[str]
) -> tuple[int, int] | None:
    """The row and column of a 1.046 beside 955 and 987, if nothing shows it to be a fraction."""
    for j in range(min(len(names), JUDGED_CELLS)):
        marked = (row[j] for row in rows if j < len(row) and mark in row[j])
        if all(len(decimal_marks(cell)) == 2 for cell in marked):
            column = [row[j] if j < len(row) else "" for row in rows]
            at = next((at for at, cell in enumerate(column) if mark in cell), None)
            if at is not None and len(set(filter(_HUNDREDS.fullmatch, column))) > 1:
                return at, j
    return None


def _gap_word(cells: Sequence[str]) -> str | None:
    words = sorted(cell for cell in set(cells) if cell and cell.lower() in GAP_WORDS)
    return max(words, key=cells.count, default=None)
