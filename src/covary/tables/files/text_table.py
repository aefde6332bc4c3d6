"""The readings in a text table, without its titles, blank lines, comments and totals."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from mmap import mmap
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from covary.tables.files import delimited
from covary.tables.files.cells import Row, filled, kind_of, split
from covary.tables.files.layout import Layout
from covary.tables.files.numbers import as_numbers
from covary.tables.files.options import Options
from covary.tables.files.parts import Part
from covary.tables.files.streams import Text
from covary.typing import Ints

_FOOTER_LINES = 20
_SUBTOTAL = re.compile(r"(?i)\W*(?:grand |sub-?)totals?\W*$")
_SUM = re.compile(rf"{_SUBTOTAL.pattern}|\W*(?:total[se]?|sum|summe|gesamt)\W*$")
_TOTAL = re.compile(rf"{_SUM.pattern}|\W*(?:average|avg)\W*$")
# These may also be a row's own name, like Max and Total protein.
_STATISTIC = re.compile(
    rf"{_TOTAL.pattern}|(?:\w+ )?totals?(?:\W.*)?$"
    r"|\W*(?:mean|median|min(?:imum)?|max(?:imum)?|count|st\.?d\.?(?: ?dev)?)\W*$"
)
_STATISTICS = (pl.Series.min, pl.Series.max, pl.Series.median, pl.Series.std, pl.Series.count)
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
            elif self._is_totals_row(found):
                dropped[row] = "the totals"
        if last:
            self._drop_footer(cells, text, dropped, whole)
        return dropped

    def _is_totals_row(self, row: Row) -> bool:
        """Anywhere in the table. Among names, it takes a plainer label than among numbers."""
        if self.layout.kinds[0] != "word":
            return bool(_STATISTIC.match(row[0]))
        return bool(_SUM.match(row[0])) and "time" not in map(kind_of, row)

    def _suspects(self, cells: pl.DataFrame) -> list[int]:
        """The rows that deserve a look at their text, by signs that are cheap to test."""
        first, rows = cells.to_series(), []
        if cells.width > 1 and all(column.has_nulls() for column in cells[:, 1:]):
            bare = pl.all_horizontal(pl.nth(range(1, cells.width)).is_null())
            rows += cells.select(bare.arg_true()).to_series().to_list()
        if first.dtype == pl.String and len(odd := ((first < "0") | (first > ":")).arg_true()):
            labels = first.gather(odd)
            signs = labels.str.contains(f"^(?:# |{_STATISTIC.pattern})")
            if self.layout.kinds[0] == "word" and signs.any():
                # A name that recurs is a category.
                signs &= labels.is_unique() | labels.str.contains(f"^(?:# |{_SUBTOTAL.pattern})")
            rows += odd.filter(signs | labels.is_in((self.layout.header or [])[:1])).to_list()
        return rows

    def _drop_footer(
        self, cells: pl.DataFrame, text: Text, dropped: dict[int, str], whole: bool
    ) -> None:
        """Add the rows at the table's end that are not readings. `whole` allows adding it up."""
        end, labelled = len(cells) - 1, []
        while end >= 0:
            found = ["" if cell is None else str(cell).strip() for cell in cells.row(end)]
            if end in dropped:
                pass
            elif not any(found) and (self.labelled or cells.width == 1):
                dropped[end] = ""
            elif end < len(cells) - _FOOTER_LINES or "time" in map(kind_of, found):
                break
            elif _has_statistic_label(cells, found):
                labelled.append(end)
            elif self._is_prose(found, text):
                dropped[end] = "a footer"
            else:
                break
            end -= 1
        # One such label may be a name or a note, unless its numbers bear it out.
        alone = whole and len(labelled) == 1 and "the totals" not in dropped.values()
        if not alone or self._summarises(cells, labelled[0], dropped):
            dropped.update(dict.fromkeys(labelled, "the totals"))
        if whole and not labelled and end > 0 and self._adds_up(cells, end, dropped):
            dropped[end] = "the totals"

    def _is_prose(self, row: Row, text: Text) -> bool:
        label, kinds = row[0], set(map(kind_of, row))
        if kind_of(label) != "word" or kinds - {"word", "gap"} or len(row) == 1:
            return False
        alone = label.encode() in text[-4000:].splitlines()  # Not even a separator follows.
        sentence = self.layout.kinds[0] != "word" and " " in label and filled(row) <= 2
        return (alone or sentence) and not label[0].isdigit()

    def _summarises(self, cells: pl.DataFrame, row: int, dropped: Collection[int]) -> bool:
        """Whether a row is plainly labelled a total, or holds one statistic of every column."""
        if any(_TOTAL.match(str(cell)) for cell in cells.row(row)):
            return True
        columns = list(self._against_those_above(cells, row, dropped))
        if not columns:
            return False
        return all(_is_sum(*each) or _is_near(each[0], each[1].mean()) for each in columns) or any(
            all(_is_near(value, statistic(above)) for value, above in columns)
            for statistic in _STATISTICS
        )

    def _adds_up(self, cells: pl.DataFrame, row: int, dropped: Collection[int]) -> bool:
        """Whether a row with no time holds the sums of the columns, or the means of some."""
        last = list(zip(cells.row(row), self.layout.kinds, strict=True))
        if any(cell for cell, kind in last if kind == "time"):
            return False
        labels = [cell for cell, kind in last if kind in ("word", "time")]
        # Without a blank label to go by, a few small numbers could add up by chance.
        fewest_terms, fewest_sums = (2, 1) if labels and not any(labels) else (4, 2)
        sums = 0
        for value, above in self._against_those_above(cells, row, dropped):
            if _is_sum(value, above):
                sums += (above != 0).sum() >= fewest_terms
            elif above.count() < 3 or not _is_near(value, above.mean()):
                return False
        return sums >= fewest_sums

    def _against_those_above(
        self, cells: pl.DataFrame, row: int, dropped: Collection[int]
    ) -> Iterator[tuple[float, pl.Series]]:
        """Each number in a row, with the readings above it."""
        for name in self.numeric:
            column = as_numbers(cells[name], self.layout.decimal or ".")
            if column[row] is not None:
                above = column.clone().scatter(list(dropped), None) if dropped else column
                yield column[row], above.head(row)


def _has_statistic_label(cells: pl.DataFrame, row: Row) -> bool:
    """A label that other rows have too is a category."""
    labels = ((position, cell) for position, cell in enumerate(row) if _STATISTIC.match(cell))
    return any((cells.to_series(position) == cell).sum() <= 1 for position, cell in labels)


def _is_sum(value: float, terms: pl.Series) -> bool:
    return math.isclose(value, terms.sum(), rel_tol=2e-4)


def _is_near(value: float, exact: Any) -> bool:
    """Whether a value is the exact one, rounded to the decimals that it shows."""
    decimals = len(np.format_float_positional(value).partition(".")[2])
    return exact is not None and math.isclose(value, exact, abs_tol=0.51 * 0.1**decimals)
