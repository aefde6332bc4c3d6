"""Follow a stream of text as its rows arrive."""

import math
import select
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import polars as pl

from covary.errors import ColumnError, FileError, ParameterError
from covary.tables.files import streams
from covary.tables.files.extents import is_far, is_usual_code, without
from covary.tables.files.layout import Layout
from covary.tables.files.options import Options
from covary.tables.files.plan import Survey
from covary.tables.files.text_table import TextTable, sample_layout

_NAME = "standard input"
_LULL_SECONDS = 0.02
_MOST_TITLE_LINES = 30


def follow(stream: IO[bytes] | None = None, **options: Any) -> Iterator[pl.DataFrame]:
    """Frames of the time and the numeric columns, for whatever rows have arrived.

    The stream is standard input by default. Decisions rest on the rows so far.
    """
    chosen, stream = Options(**options), stream or sys.stdin.buffer
    if chosen.pivot is not None:
        raise ParameterError("a live stream cannot be pivoted; save it to a file first")
    with streams.unpacked(stream, _NAME, chosen.encoding) as text:
        read = (
            (lambda size: _arrived(stream, size)) if text is stream else lambda _: text.readline()
        )
        chunks = streams.chunks(read, _NAME, live=True)
        layout, first = _await_table(chunks, chosen)
        survey = Survey(chosen, layout.decimal)
        ranges: dict[str, tuple[float, float]] = {}
        table = TextTable(layout, chosen, f"{_NAME}, line", [])
        for part in table.parts(chain([first], chunks), verbatim=False):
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


def _await_table(
    chunks: Iterator[tuple[bytes, bool]], options: Options
) -> tuple[Layout, tuple[bytes, bool]]:
    """Read until there is a row of readings under the wanted columns."""
    head = b""
    while True:
        chunk, last = next(chunks)
        head += chunk
        lines = head.splitlines()
        final = last or len(lines) > _MOST_TITLE_LINES + (options.skip or 0)
        with suppress(*(() if final else (FileError, ColumnError))):
            layout = sample_layout(head, options, _NAME)
            options.chosen(layout.names)
            if final or any(lines[layout.skip :]):
                return layout, (head, last)


def _codes(values: pl.Series, ranges: dict[str, tuple[float, float]]) -> list[float]:
    """The usual codes that lie far from all readings so far. There is no waiting for a repeat."""
    distinct = values.drop_nulls().drop_nans().unique().sort().to_list()
    suspects = [value for value in {*distinct[:3], *distinct[-3:]} if is_usual_code(value)]
    rest = [*(value for value in distinct if value not in suspects), *ranges.get(values.name, ())]
    if rest:
        ranges[values.name] = min(rest), max(rest)
    return [code for code in suspects if is_far(code, *ranges.get(values.name, (math.nan,) * 2))]
