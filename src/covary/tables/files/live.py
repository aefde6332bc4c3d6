"""Follow a stream of text as its rows arrive."""

import select
import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress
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
from covary.tables.files.options import Options
from covary.tables.files.plan import Survey
from covary.tables.files.text_table import TextTable
from covary.typing import FilePath

_LULL_SECONDS = 0.02
_MOST_TITLE_LINES = 30


def follow(path: FilePath, **options: Any) -> Iterator[pl.DataFrame]:
    """Frames of the time and the numeric columns, for whatever rows have arrived.

    `path` is a pipe, or "-" for standard input. Decisions rest on the rows so far.
    """
    chosen = Options(**options)
    name = "standard input" if path == "-" else str(path)
    if chosen.pivot is not None:
        raise ParameterError("a live stream cannot be pivoted; save it to a file first")
    opened = nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb")  # noqa: SIM115
    with opened as stream, streams.unpacked(stream, name, chosen.encoding) as text:
        read = (
            (lambda size: _arrived(stream, size)) if text is stream else lambda _: text.readline()
        )
        chunks = streams.chunks(read, name)
        layout, first = _await_table(chunks, chosen, name)
        survey = Survey(chosen, layout.decimal)
        ranges: dict[str, Range] = {}
        table = TextTable(layout, chosen, f"{name}, line", [])
        for part in table.parts(((chunk, False) for chunk in chain([first], chunks)), False):
            if part.cells.is_empty():
                continue
            survey.add(part)
            plan = survey.plan(all_numeric=chosen.columns is not None)
            frame = plan.clean(part)
            numbers = (
                without(name, _codes(frame[name], ranges) if chosen.missing is None else plan.codes)
                for name in plan.numeric
            )
            yield frame.select(*([plan.timing.name] if plan.timing else []), *numbers)


def _arrived(stream: Any, size: int) -> bytes:
    """Wait for some bytes, then take all that follow without a lull."""
    pieces = [stream.read1(size)]
    with suppress(OSError):  # Not every stream can be polled.
        while pieces[-1] and (size := size - len(pieces[-1])):
            if not select.select([stream], [], [], _LULL_SECONDS * (len(pieces[-1]) > 4000))[0]:
                break
            pieces.append(stream.read1(size))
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
            if options.chosen(layout.names) and any(lines[layout.skip :]):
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
