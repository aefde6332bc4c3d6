"""The readings in a text table, without its titles, blank lines, comments and totals."""

import codecs
import io
import math
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

import numpy as np
import polars as pl

from covary.tables.files import delimited
from covary.tables.files.layout import Layout, find_layout, kind_of, split
from covary.tables.files.numbers import Style
from covary.tables.files.options import Options
from covary.tables.files.parts import Part
from covary.typing import Ints

_SAMPLE_LINES = 200
_SAMPLE_BYTES = 1 << 17
_FOOTER_LINES = 20
_TOTAL = (
    r"(?i)^\W*(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|average|avg|mean|median|min(?:imum)?"
    r"|max(?:imum)?|count|st\.?d\.?(?: ?dev)?)\W*$"
)


def sample_layout(chunk: bytes, options: Options, name: str) -> Layout:
    """The layout of a table that begins with this chunk."""
    text = io.TextIOWrapper(io.BytesIO(chunk), "utf-8-sig")
    lines = [""] * len(list(islice(text, options.skip or 0)))
    size = 0
    for number, line in enumerate(islice(text, _SAMPLE_LINES), 1):
        if "\0" in line:
            raise UnicodeError
        lines.append(line.rstrip("\n"))
        size += len(line)
        if size > _SAMPLE_BYTES and number > 8:
            break
    return find_layout(lines, options, name)


class TextTable:
    def __init__(self, layout: Layout, options: Options, place: str, notes: list[str]) -> None:
        self.layout, self.place, self.notes = layout, place, notes
        words = {layout.names[j] for j in layout.labels | layout.times if j < len(layout.names)}
        self.numeric = [name for name in options.chosen(layout.names) if name not in words]

    def parts(self, chunks: Iterable[tuple[bytes, bool]], verbatim: bool) -> Iterator[Part]:
        """The rows of a file's chunks. With `verbatim`, every cell is text."""
        first_line = self.layout.skip + 1
        for number, (chunk, last) in enumerate(chunks):
            if number == 0:
                above = rb"(?:%b)?(?:[^\r\n]*(?:\r\n?|\n|$)){%d}" % (
                    codecs.BOM_UTF8,
                    first_line - 1,
                )
                chunk = chunk[re.match(above, chunk).end() :]  # type: ignore[union-attr]
            cells, lines = delimited.parse(chunk, self.layout, self.numeric, self.place, first_line)
            dropped = self._not_readings(cells, lines, chunk, last, first_line)
            if last and number == 0 and not dropped and self._ends_in_sums(cells):
                self.notes.append(f"Left out the totals ({self.place} {first_line + lines[-1]}).")
                dropped = [len(cells) - 1]
            if verbatim:
                cells, _ = delimited.parse(chunk, self.layout, (), self.place, first_line)
            kept = np.ones(len(cells), bool)
            kept[dropped] = False
            yield Part(
                cells.filter(kept) if dropped else cells, first_line + lines[kept], self.place
            )
            first_line += int(lines[-1]) + 1 if len(lines) else 0

    def _not_readings(
        self, cells: pl.DataFrame, lines: Ints, chunk: bytes, last: bool, first_line: int
    ) -> list[int]:
        layout, first = self.layout, cells.to_series()
        texts = cache(chunk.splitlines)
        only_numbers = not (layout.labels or layout.times)
        # The cheap signs of a row that deserves a look at its text.
        signs = [pl.lit(False)]
        if cells.width > 1 and min(cells.null_count().row(0)[1:]):
            signs.append(pl.all_horizontal(pl.exclude(first.name).is_null()))
        if first.dtype == pl.String:
            signs.append(pl.first().str.contains(_TOTAL + r"|^# "))
            signs.append(pl.first().is_in((layout.header or [])[:1]))
        suspects = cells.select(pl.any_horizontal(signs)).to_series().arg_true()
        dropped = set()
        for row in suspects:
            text = texts()[lines[row]].decode()
            found = split(text, layout.separator)
            if not any(found):  # Among bare numbers, ",," is a row of gaps and holds its place.
                junk = not (only_numbers and len(found) == cells.width)
            else:
                junk = found == layout.header or bool(re.match(r"# |[-=_]{4}[-=_\s,;|]*$", text))
                if 0 not in layout.labels and re.match(_TOTAL, found[0]):
                    self.notes.append(
                        f"Left out the totals ({self.place} {first_line + lines[row]})."
                    )
                    junk = True
            if junk:
                dropped.add(row)
        for row in range(len(cells) - 1, -1, -1) if last else ():
            if row not in dropped and not self._is_footer(cells, row, first_line + lines[row]):
                break
            dropped.add(row)
        return sorted(dropped)

    def _is_footer(self, cells: pl.DataFrame, row: int, line: int) -> bool:
        filled = {j: str(cell).strip() for j, cell in enumerate(cells.row(row)) if cell is not None}
        filled = {j: cell for j, cell in filled.items() if cell}
        if not filled:
            return bool(self.layout.labels or self.layout.times) or cells.width == 1
        position, label = next(iter(filled.items()))
        kinds = {kind_of(cell) for cell in filled.values()}
        if row < len(cells) - _FOOTER_LINES or kind_of(label) != "word" or "time" in kinds:
            return False
        if re.match(_TOTAL, label) and (cells.to_series(position) == label).sum() <= 1:
            self.notes.append(f"Left out the totals ({self.place} {line}).")
            return True
        remark = "number" not in kinds and 2 * len(filled) <= cells.width + (len(filled) > 1)
        if remark := remark and position == 0 and (" " in label or 0 not in self.layout.labels):
            self.notes.append(f"Left out a footer ({self.place} {line}).")
        return remark

    def _ends_in_sums(self, cells: pl.DataFrame) -> bool:
        """Whether the last row has no label, but is the sum of the others in every column."""
        matches = 0
        for name in self.numeric if len(cells) > 4 else ():
            column = cells[name]
            if column.dtype == pl.String:
                column = Style(self.layout.decimal or ".").numbers(column)
            if column[-1] is not None:
                if not math.isclose(column.sum(), 2 * column[-1], rel_tol=1e-4):
                    return False
                matches += (column != 0).sum() > 4
        return matches > 1
