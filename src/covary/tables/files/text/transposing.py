"""A text table that has a line for each sensor, rewritten with a line for each time."""

import csv
import io
from typing import IO

from covary.errors import FileError, LimitError
from covary.tables.files.options import Options
from covary.tables.files.text.cells import Row, split
from covary.tables.files.text.chunks import unpacked
from covary.tables.files.text.layout import find_separator

MAX_BYTES = 64 << 20


def transposed(file: IO[bytes], name: str, options: Options) -> tuple[bytes, str]:
    """The new text, in UTF-8, and its separator. Every cell keeps its spelling."""
    lines = _lines(file, name, options)
    separator = options.mark or find_separator(list(lines.values()))
    rows: list[Row] = []
    for number, line in lines.items():
        rows.append(split(line, separator))
        if len(rows[-1]) != len(rows[0]):
            raise FileError(
                f"{name}, line {number} has {len(rows[-1]):,} cells, and the first has "
                f"{len(rows[0]):,}; --transpose needs equal lines, so pass over titles with --skip"
            )
    separator = "\t" if separator == " " else separator
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(zip(*rows, strict=True))
    return text.getvalue().encode(), separator


def _lines(file: IO[bytes], name: str, options: Options) -> dict[int, str]:
    """The lines that are neither skipped nor blank, by their numbers from 1."""
    with unpacked(file, name, options.encoding) as stream:
        content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise LimitError(
                f"{name} has more than the {MAX_BYTES >> 20} MiB of text that can be transposed; "
                "save it with a row for each time"
            )
        text = content.decode(options.encoding or "utf-8").removeprefix("\ufeff")
    numbered = list(enumerate(io.StringIO(text, newline=None), 1))[options.skip :]
    if not (lines := {number: line.rstrip("\n") for number, line in numbered if line.strip()}):
        raise FileError(f"{name} is empty" + (" below the skipped lines" if options.skip else ""))
    return lines
