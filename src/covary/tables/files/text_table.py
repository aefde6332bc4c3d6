"""The readings in a text table, without its titles, blank lines, comments and totals."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import cache
from mmap import mmap
from pathlib import Path

import numpy as np
import polars as pl

from covary.tables.files import delimited
from covary.tables.files.cells import filled, kind_of, split
from covary.tables.files.layout import Layout
from covary.tables.files.numbers import as_numbers
from covary.tables.files.options import Options
from covary.tables.files.parts import Part
from covary.tables.files.streams import Text
from covary.typing import Ints

_FOOTER_LINES = 20
_TOTAL = re.compile(
    r"(?i)\W*(?:(?:grand |sub-?)?totals?(?: .*)?|sum|summe|gesamt"
    r"|average|avg|mean|median|min(?:imum)?|max(?:imum)?|count|st\.?d\.?(?: ?dev)?)\W*$"
)
_COMMENT_OR_RULE = re.compile(r"# |[\s|]*[-=_]{3}[-=_\s,;|]*$")


class TextTable:
    def __init__(self, layout: Layout, options: Options, place: str, notes: list[str]) -> None:
        self.layout, self.place, self.notes = layout, place, notes
        kinds = zip(layout.names, layout.kinds, strict=True)
        words = {name for name, kind in kinds if kind not in ("number", "gap")}
        self.labelled = "word" in layout.kinds or "time" in layout.kinds
        self.numeric = [name for name in options.chosen(layout.names) if name not in words]

    def parts(self, chunks: Iterable[tuple[bytes, bool]], verbatim: bool) -> Iterator[Part]:
        """The rows of a file's chunks. With `verbatim`, every cell is text."""
        first_line = self.layout.skip + 1
        for number, (chunk, last) in enumerate(chunks):
            if number == 0:
                chunk = chunk[self._start(chunk) :]
            cells, starts = delimited.parse(
                chunk, self.layout, self.numeric, self.place, first_line
            )
            dropped = self._not_readings(cells, starts, chunk, last, whole=last and number == 0)
            if verbatim:
                cells, _ = delimited.parse(chunk, self.layout, (), self.place, first_line)
            yield self._part(cells, first_line + starts, dropped)
            if len(starts):
                quoted = starts[-1] >= len(starts)  # Then the last row may span lines too.
                first_line += len(chunk.splitlines()) if quoted else len(starts)

    def at_once(self, path: Path, text: mmap) -> Part | None:
        """All the rows of a regular file, which Polars reads without a copy; or else None."""
        head = text[: self._start(text)]
        if self.layout.separator == " " or head.count(b"\n") != self.layout.skip:
            return None
        if (cells := delimited.natively(text, self.layout, self.numeric, path)) is None:
            return None
        starts = np.arange(len(cells)) + self.layout.skip
        dropped = self._not_readings(cells, starts, text, last=True, whole=True)
        return self._part(cells, starts + 1, dropped)

    def _start(self, text: Text) -> int:
        above = rb"(?:\xef\xbb\xbf)?(?:[^\r\n]*+(?:\r\n?|\n|$)){%d}+" % self.layout.skip
        return found.end() if (found := re.match(above, text)) else 0

    def _part(self, cells: pl.DataFrame, lines: Ints, dropped: dict[int, str]) -> Part:
        for row in [row for row in sorted(dropped) if dropped[row]][:3]:
            self.notes.append(f"Left out {dropped[row]} ({self.place} {lines[row]}).")
        if dropped:
            kept = ~np.isin(np.arange(len(cells)), list(dropped))
            cells, lines = cells.filter(kept), lines[kept]
        return Part(cells, lines, self.place)

    def _not_readings(
        self, cells: pl.DataFrame, starts: Ints, text: Text, last: bool, whole: bool
    ) -> dict[int, str]:
        """The rows to leave out, each with what it is if the user should know."""
        layout, lines = self.layout, cache(lambda: text[:].splitlines())
        dropped = {}
        for row in self._suspects(cells):
            line = lines()[starts[row]].decode()
            found = split(line, layout.separator)
            if not any(found):
                # Among bare numbers, ",," is a row of gaps and holds its place.
                if self.labelled or len(found) != cells.width:
                    dropped[row] = ""
            elif found == layout.header or _COMMENT_OR_RULE.match(line):
                dropped[row] = ""
            elif layout.kinds[0] != "word" and _TOTAL.match(found[0]):
                dropped[row] = "the totals"
        for row in reversed(range(len(cells) if last else 0)):
            if row not in dropped:
                if (what := self._footer(cells, row, text)) is None:
                    break
                dropped[row] = what
        end = next((row for row in reversed(range(len(cells))) if row not in dropped), 0)
        if whole and self._ends_in_sums(cells.head(end + 1)):
            dropped[end] = "the totals"
        return dropped

    def _suspects(self, cells: pl.DataFrame) -> list[int]:
        """The rows that deserve a look at their text, by signs that are cheap to test."""
        first, rows = cells.to_series(), []
        if cells.width > 1 and all(column.has_nulls() for column in cells[:, 1:]):
            bare = pl.all_horizontal(pl.nth(range(1, cells.width)).is_null())
            rows += cells.select(bare.arg_true()).to_series().to_list()
        if first.dtype == pl.String and len(odd := ((first < "0") | (first > ":")).arg_true()):
            labels = first.gather(odd)
            signs = labels.str.contains(f"^(?:# |{_TOTAL.pattern})")
            rows += odd.filter(signs | labels.is_in((self.layout.header or [])[:1])).to_list()
        return rows

    def _footer(self, cells: pl.DataFrame, row: int, text: Text) -> str | None:
        """What a row at the end of the table is, if it is not a reading."""
        found = ["" if cell is None else str(cell).strip() for cell in cells.row(row)]
        if not any(found):
            return "" if self.labelled or cells.width == 1 else None
        kinds = set(map(kind_of, found))
        if row < len(cells) - _FOOTER_LINES or "time" in kinds:
            return None
        for position, cell in enumerate(found):
            # A label that other rows have too is a category.
            if _TOTAL.match(cell) and (cells.to_series(position) == cell).sum() <= 1:
                return "the totals"
        label = found[0]
        if kind_of(label) != "word" or kinds - {"word", "gap"} or cells.width == 1:
            return None
        alone = label.encode() in text[-4000:].splitlines()  # Not even a separator follows.
        prose = self.layout.kinds[0] != "word" and " " in label and filled(found) <= 2
        return "a footer" if (alone or prose) and not label[0].isdigit() else None

    def _ends_in_sums(self, cells: pl.DataFrame) -> bool:
        """Whether the last row has no label, but is the sum of the others in every column."""
        if cells.is_empty():
            return False
        last = zip(cells.row(-1), self.layout.kinds, strict=True)
        labels = [cell for cell, kind in last if kind in ("word", "time")]
        if any(labels):
            return False
        # Without a blank label to go by, a few small numbers could add up by chance.
        fewest_terms, fewest_columns = (2, 1) if labels else (4, 2)
        sums = 0
        for name in self.numeric if len(cells) > fewest_terms else ():
            column = as_numbers(cells[name], self.layout.decimal or ".")
            if column[-1] is not None:
                if not math.isclose(column.sum(), 2 * column[-1], rel_tol=1e-4):
                    return False
                sums += (column != 0).sum() > fewest_terms
        return sums >= fewest_columns
