"""Find a text table's separator, header and decimal mark from its first lines."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from covary.errors import FileError
from covary.tables.files import headers
from covary.tables.files.cells import JUDGED_CELLS, Kind, Row, kind_of, split, values
from covary.tables.files.numbers import GAP_WORDS, decimal_marks, doubt_about
from covary.tables.files.options import Options

# Commas and spaces also turn up inside cells, so they must explain more of a line to win.
_SEPARATOR_WEIGHTS = {",": 1, "\t": 3, ";": 2, "|": 2, " ": 0.7}
_OPEN_QUOTE = re.compile(r'\A(?:[^"]*+"[^"]*+")*+[^"]*+(?<![^,;|\t])"[^"]*+\Z')
_SAMPLE_LINES = 200
_SAMPLE_BYTES = 1 << 17
_JUDGED_ROWS = 16


@dataclass(frozen=True)
class Layout:
    separator: str
    skip: int
    """The number of lines above the first row of readings."""
    names: tuple[str, ...]
    header: Row | None
    kinds: tuple[Kind, ...]
    """What each column seems to hold. The whole column has the last word."""
    decimal: str | None
    gap_word: str | None


def find_layout(chunk: bytes, options: Options, name: str) -> Layout:
    """The layout of a table that begins with this chunk."""
    lines = _sample(chunk, options.skip or 0)
    declared = re.fullmatch(r'"?sep=([\t -~])"?[\s,;]*', lines.get(0, ""))
    lines = {number: line for number, line in lines.items() if number or not declared}
    if not lines:
        raise FileError(f"{name} is empty" + (" below the skipped lines" if options.skip else ""))
    numbers, texts = list(lines), list(lines.values())
    separator = options.mark or (declared[1] if declared else _separator(texts))
    rows = [split(text, separator) for text in texts]
    readings = list(islice(filter(values, reversed(rows)), _JUDGED_ROWS)) or rows[:1]
    width = Counter(map(len, readings)).most_common(1)[0][0]
    kinds = _column_kinds([row for row in readings if 2 * len(row) > width], width)
    top, first = headers.locate(rows, kinds, readings, options, aligned=separator == " ")
    block = [headers.split_names(text, separator, kinds) for text in texts[top:first]]
    body = rows[first:]
    header, names = headers.column_names(list(filter(None, block)), body[:_JUDGED_ROWS], width)
    cells = Counter(cell for row in body[:: len(body) * width // 1000 + 1] for cell in row[:1000])
    decimal = options.decimal or _decimal(list(cells), separator)
    for j in range(min(len(names), JUDGED_CELLS)) if not options.decimal else ():
        column = [row[j] if j < len(row) else "" for row in body]
        if (at := _grouped_by(decimal, column)) is not None:
            raise doubt_about(f"{name}, line {numbers[first + at] + 1}: {column[at]!r}", names[j])
    return Layout(
        separator,
        numbers[first - 1] + 1 if first else numbers[0] - texts[0].count("\n"),
        names,
        header,
        (*kinds, *["gap"] * len(names))[: len(names)],  # type: ignore[arg-type]
        decimal,
        next((cell for cell, _ in cells.most_common() if cell and cell.lower() in GAP_WORDS), None),
    )


def _sample(chunk: bytes, skip: int) -> dict[int, str]:
    """The first lines that are not blank, by number. A quoted line break joins two lines."""
    lines: dict[int, str] = {}
    size, unclosed = 0, ""
    text = io.TextIOWrapper(io.BytesIO(chunk), "utf-8-sig")
    for number, line in islice(enumerate(text), skip, None):
        if "\0" in line and not lines:
            raise UnicodeError
        if (line := unclosed + line).count("\n") < 9 and _OPEN_QUOTE.search(line):
            unclosed = line
        elif line.strip():
            unclosed = ""
            lines[number] = line.rstrip("\n")
            size += len(line)
        if len(lines) >= (_SAMPLE_LINES if size < _SAMPLE_BYTES else 8):
            return lines
    return lines | ({number: unclosed} if unclosed else {})


def _separator(lines: Sequence[str]) -> str:
    """The separator that leaves the most text in cells that are numbers or times."""
    name, *cells = (line.strip() for line in lines)
    one_name = kind_of(name) == "word" and not re.search(r"[,;|\t]", name)
    if one_name and all(kind_of(cell) not in ("word", "time") for cell in cells):
        grouped = any(re.fullmatch(r"\d+( \d{3})+", cell) for cell in cells)
        if not (grouped and " " in name):
            return ";"  # One column, whose numbers may hold commas.
    judged = [line[:1000] for line in lines[-_JUDGED_ROWS:]]

    def score(separator: str) -> tuple[float, int]:
        rows = [row for line in judged if len(row := split(line, separator)) > 1]
        explained = sum(len(cell) + 1 for row in rows for cell in values(row))
        return _SEPARATOR_WEIGHTS[separator] * explained, len(rows) * (separator != " ")

    return max(_SEPARATOR_WEIGHTS, key=score)


def _column_kinds(rows: Sequence[Row], width: int) -> list[Kind]:
    """What most of each column's cells are. Far to the right, one row has to tell."""
    kinds: list[Kind] = []
    for j in range(width):
        found = [kind_of(row[j]) for row in rows[: None if j < JUDGED_CELLS else 1] if j < len(row)]
        options: tuple[Kind, ...] = ("number", "quantity", "time", "word")
        kinds.append(max(options, key=found.count))
    return kinds


def _decimal(cells: Sequence[str], separator: str) -> str | None:
    """The decimal mark, if these cells show it or custom settles it."""
    if separator == "," and "," not in "".join(cells):
        return "."
    marked = {cell: decimal_marks(cell) for cell in cells if "." in cell or "," in cell}
    votes = Counter(mark for marks in marked.values() if len(marks) == 1 for mark in marks)
    doubtful = "".join(cell for cell, marks in marked.items() if marks)
    if votes or separator == ",":
        return "," if votes[","] > votes["."] else "."
    if "," in doubtful:
        return "," if separator == ";" else None
    return "." if doubtful else None


def _grouped_by(mark: str | None, column: Sequence[str]) -> int | None:
    """Where a column has 1.046 beside 955 and 987, and nothing to show that it is a fraction."""
    marked = [at for at, cell in enumerate(column) if mark and mark in cell]
    if marked and all(len(decimal_marks(column[at])) == 2 for at in marked):
        hundreds = {cell for cell in column if re.fullmatch(r"[1-9]\d\d", cell)}
        return marked[0] if len(hundreds) > 1 else None
    return None
