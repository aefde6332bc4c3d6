"""Follow a stream of text as its rows arrive."""

import select
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from covary.errors import ColumnError, FileError, ParameterError
from covary.tables.files.codes import Tails, is_usual, without
from covary.tables.files.options import Options, matching
from covary.tables.files.parts import Part, Store
from covary.tables.files.plan import make_plan
from covary.tables.files.source import name_of, opened
from covary.tables.files.text import Layout, find_layout, parse_chunks
from covary.tables.files.text.chunks import CHUNK_BYTES, chunks, unpacked
from covary.tables.names import as_names
from covary.typing import FilePath

_LULL_SECONDS = 0.02
_LARGE_PIECE_BYTES = 4096
_MOST_TITLE_LINES = 30
_REMEMBERED_ROWS = 100


def follow(path: FilePath, **options: Any) -> Iterator[pl.DataFrame]:
    """Frames of the time and the numeric columns, for whatever rows have arrived.

    `path` is a pipe, or "-" for standard input. Decisions rest on the first rows and the latest.
    """
    chosen, name = Options(**options), name_of(path)
    if chosen.pivot is not None or chosen.transpose:
        raise ParameterError("a live stream cannot be pivoted or transposed; save it to a file")
    with opened(path) as pipe, unpacked(pipe, name, chosen.encoding) as stream:
        text = chunks(partial(_arrived, stream), name, chosen.encoding)
        layout, head = _await_table(text, chosen, name)
        chosen = _for_layout(chosen, layout)
        parts = parse_chunks(chain([head], text), layout, chosen, f"{name}, line", [], map)
        yield from _frames((part for part in parts if part.rows), chosen, layout.decimal)


def _frames(parts: Iterable[Part], options: Options, decimal: str | None) -> Iterator[pl.DataFrame]:
    remembered: list[Part] = []
    tails: dict[str, Tails] = defaultdict(Tails)
    day_first = options.day_first
    for part in parts:
        plan = make_plan([*remembered, part], options, decimal, options.columns is not None)
        remembered = _first_rows(remembered, part)
        part, time = plan.with_floats(part, Store()), []
        if plan.timing:
            day_first = plan.timing.find_day_first([part]) if day_first is None else day_first
            (part,), time = plan.timing.added_to([part], day_first, Store()), [plan.timing.name]
        frame = part.load([*time, *plan.numeric])
        codes = {
            name: _codes(frame[name], tails[name]) if options.missing is None else plan.codes
            for name in plan.numeric
        }
        yield frame.with_columns(without(name, codes[name]) for name in codes if codes[name])


def _first_rows(remembered: list[Part], part: Part) -> list[Part]:
    """One part with the stream's first rows, for as long as they are parsed alike."""
    room = _REMEMBERED_ROWS - sum(each.rows for each in remembered)
    if room <= 0 or any(each.types != part.types for each in remembered):
        return remembered
    rows = pl.concat([*(each.cells for each in remembered), part.cells.head(room)], rechunk=True)
    return [Part.of(rows, part.place, (remembered or [part])[0].first_line)]


def _codes(column: pl.Series, tails: Tails) -> list[float]:
    """The usual codes that lie far from all readings so far. There is no waiting for a repeat."""
    tails.add(column)
    return list(filter(is_usual, tails.far()))


def _arrived(stream: Any) -> bytes:
    """Wait for some bytes, then take all that follow without a lull."""
    pieces = [stream.read1(CHUNK_BYTES)]
    room = CHUNK_BYTES - len(pieces[0])
    with suppress(OSError):  # Not every stream can be polled.
        while pieces[-1] and room:
            # A large piece comes from a writer in a hurry, who is worth a moment's wait.
            patience = _LULL_SECONDS if len(pieces[-1]) >= _LARGE_PIECE_BYTES else 0
            if not select.select([stream], [], [], patience)[0]:
                break
            pieces.append(stream.read1(room))
            room -= len(pieces[-1])
    return b"".join(pieces)


def _await_table(text: Iterator[bytes], options: Options, name: str) -> tuple[Layout, bytes]:
    """Read until there is a row of readings under the wanted columns."""
    head = b""
    for chunk in text:
        head += chunk
        if head.count(b"\n") > _MOST_TITLE_LINES + (options.skip or 0):
            break
        with suppress(FileError, ColumnError):
            layout = find_layout(head, options, name)
            has_rows = head.removeprefix(layout.head).strip()
            if has_rows and _for_layout(options, layout).chosen(layout.names):
                break
    return find_layout(head, options, name), head


def _for_layout(options: Options, layout: Layout) -> Options:
    """The options, with only those wanted columns that the stream has.

    When only one side has names, all columns are passed on, for the caller to match by position.
    """
    wanted = () if options.columns is None else as_names(options.columns)
    numbered = all(isinstance(name, int) for name in wanted)
    by_position = numbered == (layout.header is not None)
    if by_position and layout.kinds.count("number") >= len(wanted):
        return replace(options, columns=None)
    present = []
    for name in wanted:
        with suppress(ColumnError):
            present += matching([name], layout.names)
    return replace(options, columns=present) if present else options
