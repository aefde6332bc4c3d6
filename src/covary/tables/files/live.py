"""Follow a stream of text as its rows arrive."""

import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from covary.errors import ColumnError, FileError, ParameterError
from covary.tables.files import streams
from covary.tables.files.codes import is_far, is_usual, without
from covary.tables.files.extents import NO_RANGE, Range, widened
from covary.tables.files.layout import Layout, find_layout
from covary.tables.files.options import Options, matching
from covary.tables.files.plan import Survey
from covary.tables.files.text_table import TextTable
from covary.tables.names import as_names
from covary.typing import FilePath

_LULL_SECONDS = 0.02
_LARGE_PIECE_BYTES = 4096
_MOST_TITLE_LINES = 30


def follow(path: FilePath, **options: Any) -> Iterator[pl.DataFrame]:
    """Frames of the time and the numeric columns, for whatever rows have arrived.

    `path` is a pipe, or "-" for standard input. Decisions rest on the rows so far.
    """
    chosen = Options(**options)
    name = "standard input" if path == "-" else str(path)
    if chosen.pivot is not None:
        raise ParameterError("a live stream cannot be pivoted; save it to a file first")
    with ExitStack() as stack:
        stream = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        text = stack.enter_context(streams.unpacked(stream, name, chosen.encoding))
        read = partial(_arrived, stream) if text is stream else lambda _: text.readline()
        yield from _frames(streams.chunks(read, name), chosen, name)


def _frames(chunks: Iterator[bytes], options: Options, name: str) -> Iterator[pl.DataFrame]:
    layout, head = _await_table(chunks, options, name)
    options = _for_layout(options, layout)
    table = TextTable(layout, options, f"{name}, line", [])
    survey = Survey(options, list(layout.names), layout.decimal)
    ranges: dict[str, Range] = {}
    never_last = ((chunk, False) for chunk in chain([head], chunks))
    for part in table.parts(never_last, verbatim=False):
        if part.cells.is_empty():
            continue
        survey.add(part)
        plan = survey.plan(all_numeric=options.columns is not None)
        frame = plan.clean(part)
        numbers = (
            without(name, _codes(frame[name], ranges) if options.missing is None else plan.codes)
            for name in plan.numeric
        )
        yield frame.select(*([plan.timing.name] if plan.timing else []), *numbers)


def _for_layout(options: Options, layout: Layout) -> Options:
    """When only one side has names, columns go by position, and the caller matches them. It also
    deals with any wanted columns that the stream lacks.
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


def _arrived(stream: Any, size: int) -> bytes:
    """Wait for some bytes, then take all that follow without a lull."""
    pieces = [stream.read1(size)]
    room = size - len(pieces[0])
    with suppress(OSError):  # Not every stream can be polled.
        while pieces[-1] and room:
            # A large piece comes from a writer in a hurry, who is worth a moment's wait.
            patience = _LULL_SECONDS if len(pieces[-1]) >= _LARGE_PIECE_BYTES else 0
            if not select.select([stream], [], [], patience)[0]:
                break
            pieces.append(stream.read1(room))
            room -= len(pieces[-1])
    return b"".join(pieces)


def _await_table(chunks: Iterator[bytes], options: Options, name: str) -> tuple[Layout, bytes]:
    """Read until there is a row of readings under the wanted columns."""
    head = b""
    for chunk in chunks:
        lines = (head := head + chunk).splitlines()
        if len(lines) > _MOST_TITLE_LINES + (options.skip or 0):
            break
        with suppress(FileError, ColumnError):
            layout = find_layout(head, options, name)
            if _for_layout(options, layout).chosen(layout.names) and any(lines[layout.skip :]):
                break
    return find_layout(head, options, name), head


def _codes(values: pl.Series, ranges: dict[str, Range]) -> list[float]:
    """The usual codes that lie far from all readings so far. There is no waiting for a repeat."""
    distinct = np.unique(values.drop_nans().drop_nulls().to_numpy())
    suspects = list(filter(is_usual, {*distinct[:3].tolist(), *distinct[-3:].tolist()}))
    rest = ranges[values.name] = widened(
        ranges.get(values.name, NO_RANGE), np.setdiff1d(distinct, suspects)
    )
    return [code for code in suspects if is_far(code, *rest)]
