"""A text file as parts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import numpy as np
import polars as pl

from covary.progress import track
from covary.tables.files.options import Options
from covary.tables.files.parts import Part, Store
from covary.tables.files.text.chunks import file_chunks, unpacked
from covary.tables.files.text.clutter import without_clutter
from covary.tables.files.text.delimited import parse_irregular, parse_regular
from covary.tables.files.text.footer import without_footer
from covary.tables.files.text.layout import Layout, find_layout
from covary.threads import thread_map

type Mapper = Callable[[Any, Iterable[bytes]], Iterator[Any]]
"""`thread_map`, which reads ahead, or `map`, which does not wait for later chunks."""


class TextFile:
    """A file, parsed at once. `line_word` is what messages call a line: in a sheet, a row."""

    def __init__(
        self,
        open_bytes: Callable[[], IO[bytes]],
        name: str,
        line_word: str,
        options: Options,
        store: Store,
        before: Layout | None = None,
    ) -> None:
        """`before` is another file's layout, which may hold here too."""
        self._open, self._name, self._encoding = open_bytes, name, options.encoding
        self._place = f"{name}, {line_word}"
        self.notes: list[str] = []
        with open_bytes() as file, unpacked(file, name, options.encoding) as stream:
            rest = file_chunks(stream, name, options.encoding)
            first = next(rest)
            if before is not None and before.holds_for(first):
                self.layout = before
            else:
                self.layout = find_layout(first, options, name)
            self.named = self.layout.header is not None
            if before is None and self.layout.skip > self.named:
                self.notes.append(f"The readings begin on {line_word} {self.layout.skip + 1}.")
            text = chain([first], rest)
            parts = parse_chunks(text, self.layout, options, self._place, self.notes, thread_map)
            tracked = track(parts, f"Reading {name}")
            kept = [replace(part, load=store.keep(part.cells)) for part in tracked]
        self.parts = without_footer(kept, self.layout, self.notes)

    def verbatim(self) -> Iterator[pl.DataFrame]:
        """The rows of each part, parsed again with every cell as text."""
        with self._open() as file, unpacked(file, self._name, self._encoding) as stream:
            text = file_chunks(stream, self._name, self._encoding)
            parsed = _parsed(text, self.layout, [], self._place, thread_map)
            for (_, whole), part in zip(parsed, self.parts, strict=True):
                cells = whole.cells
                if whole.rows > part.rows:
                    cells = cells.filter(np.isin(whole.offsets, part.offsets))
                yield cells


def parse_chunks(
    chunks: Iterable[bytes],
    layout: Layout,
    options: Options,
    place: str,
    notes: list[str],
    mapper: Mapper,
) -> Iterator[Part]:
    """The readings in each chunk. What is left out, and worth a mention, is added to `notes`."""
    numeric = [name for name in options.chosen(layout.names) if name in layout.numeric]
    for chunk, part in _parsed(chunks, layout, numeric, place, mapper):
        yield without_clutter(part, chunk, layout, notes)


def _parsed(
    chunks: Iterable[bytes], layout: Layout, numeric: list[str], place: str, mapper: Mapper
) -> Iterator[tuple[bytes, Part]]:
    """Each chunk below the header, and all its rows."""

    def attempt(chunk: bytes) -> tuple[bytes, pl.DataFrame | None]:
        return chunk, parse_regular(chunk, layout, numeric)

    line, rest = layout.skip + 1, iter(chunks)
    for chunk, cells in mapper(attempt, chain([next(rest).removeprefix(layout.head)], rest)):
        if cells is None:
            part = parse_irregular(chunk, layout, numeric, place, line)
        else:
            part = Part.of(cells, place, line)
        line += part.rows + len(part.skipped)
        yield chunk, part
