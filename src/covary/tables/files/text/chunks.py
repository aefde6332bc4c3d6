"""From a stream of bytes to chunks of whole lines in UTF-8."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from covary.errors import FileError, LimitError

MAX_LINE_BYTES = 16 << 20
CHUNK_BYTES = 4 << 20

_LONG_LINE_BYTES = 1500
_LONGEST_QUOTE_BYTES = 1 << 16
_BLANK = b",;|\t \r\n"
_SEVERAL_LINES = re.compile(rb"(?:[^\r\n]*+(?:\r\n?|\n)){20}")
_LINE_END = re.compile(rb"\r\n?|\n")


@contextmanager
def unpacked(stream: Any, name: str, encoding: str | None) -> Iterator[Any]:
    """A buffered stream, taken out of gzip if it is in it. Failures to read it are explained."""
    try:
        yield gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise FileError(f"{name} is truncated or damaged ({error}); copy it again") from None
    except UnicodeError:
        raise FileError(
            f"{name} is not {encoding or 'UTF-8'} text; name its encoding, as in "
            "--encoding cp1252 (Windows) or --encoding utf-16"
        ) from None


def chunks(read: Callable[[], bytes], name: str, encoding: str | None) -> Iterator[bytes]:
    """Runs of whole lines, as they come. Each has a line end at its end."""
    pieces: Iterator[bytes] = iter(read, b"")
    if encoding is not None:
        pieces = map(str.encode, codecs.iterdecode(pieces, encoding))
    pending = b""
    for fresh in pieces:
        end = _last_line_end(fresh, pending)
        if len(pending) + (fresh.find(b"\n") if end else len(fresh)) > MAX_LINE_BYTES:
            raise LimitError(
                f"{name} has a line of more than {MAX_LINE_BYTES >> 20} MiB; "
                "save so wide a table as Parquet or .npy"
            )
        if end:
            yield pending + fresh[:end]
            pending = b""
        pending += fresh[end:]
    if pending:
        yield pending + b"\n"


def file_chunks(stream: Any, name: str, encoding: str | None) -> Iterator[bytes]:
    """The chunks of a file, without the empty rows that spreadsheets leave at its end.

    Short ones are joined, so that the first shows the layout and the last holds any footer.
    """
    held = short = b""
    for chunk in chunks(partial(_read_lines, stream, _chunk_size(stream)), name, encoding):
        short += chunk
        if 2 * len(short) > CHUNK_BYTES and _SEVERAL_LINES.match(short):
            if held:
                yield held
            held, short = short, b""
    held += short
    last_line_end = _LINE_END.search(held, len(held.rstrip(_BLANK)))
    yield held[: last_line_end.end()] if last_line_end else held


def count(chunk: bytes, character: bytes, end: int = -1) -> int:
    """Several times faster than `bytes.count`."""
    if character not in chunk:
        return 0
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8, end) == ord(character)))


def _chunk_size(stream: Any) -> int:
    """Parsing a chunk has a cost for each column, so long lines get larger chunks."""
    start = stream.peek(io.DEFAULT_BUFFER_SIZE)
    is_wide = len(start) > _LONG_LINE_BYTES * len(start.splitlines())
    return 3 * CHUNK_BYTES if is_wide else CHUNK_BYTES


def _read_lines(stream: Any, size: int) -> bytes:
    """About so many bytes. In a plain file they end on a line, which saves copying them."""
    if isinstance(stream, io.BufferedReader):
        start = stream.tell()
        stream.seek(start + size)
        size += len(stream.readline(size))
        stream.seek(start)
    return stream.read(size)  # type: ignore[no-any-return]


def _last_line_end(fresh: bytes, before: bytes) -> int:
    """The position after the last line end outside quotes, or 0 if there is no line end."""
    last = end = fresh.rfind(b"\n") + 1 or fresh.rfind(b"\r", 0, -1) + 1
    quotes = before.count(b'"') + count(fresh, b'"', end)
    while quotes % 2 and end > max(last - _LONGEST_QUOTE_BYTES, 0):
        previous = fresh.rfind(b"\n", 0, end - 1) + 1
        quotes -= fresh.count(b'"', previous, end)
        end = previous
    return last if quotes % 2 else end  # The odd one out may be an inch mark.
