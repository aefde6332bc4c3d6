"""From a name to its files, and from a file to chunks of whole lines in UTF-8."""

import codecs
import glob
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from mmap import mmap
from pathlib import Path
from typing import IO, TypeAlias, TypeVar, cast

import numpy as np

from covary.errors import FileError, LimitError, ParameterError
from covary.typing import FilePath

T = TypeVar("T")
Text: TypeAlias = bytes | mmap

MAX_LINE_BYTES = 16 << 20
CHUNK_BYTES = 16 << 20
_TAIL_BYTES = 1 << 16


def expand(pattern: FilePath) -> list[Path]:
    """The file of that name, the Parquet files in that folder, or the files that match a glob."""
    path = Path(pattern).expanduser()
    if path.is_dir():
        paths = list(path.rglob("[!._]*.parquet"))
    elif path.exists():
        return [path]
    else:
        paths = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not (files := [path for path in paths if path.is_file()]):
        remedy = "; for a folder, give a glob such as 'data/*.csv'" if path.is_dir() else ""
        raise FileError(f"there is no file at {pattern}{remedy}")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


@contextmanager
def unpacked(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[IO[bytes]]:
    """A stream of text as UTF-8, taken out of gzip if need be."""
    if stream.peek(2)[:2] == b"\x1f\x8b":  # type: ignore[attr-defined]
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=stream))
    if encoding is not None:
        try:
            "".encode(encoding)
            stream = cast(IO[bytes], codecs.EncodedFile(stream, "utf-8", encoding))
        except LookupError:
            raise ParameterError(f"{encoding!r} is not a text encoding; try cp1252") from None
    try:
        yield stream
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise FileError(f"{name} is truncated or damaged ({error}); copy it again") from None
    except UnicodeError:
        raise FileError(
            f"{name} is not {encoding or 'UTF-8'} text; name its encoding, as in "
            "--encoding cp1252 (Windows) or --encoding utf-16"
        ) from None


def chunks(read: Callable[[int], bytes], name: str) -> Iterator[bytes]:
    """Runs of whole lines, as they come."""
    pending = b""
    while fresh := read(CHUNK_BYTES):
        end = _last_line_end(fresh, pending)
        if len(pending) + (fresh.find(b"\n") if end else len(fresh)) > MAX_LINE_BYTES:
            raise LimitError(
                f"{name} has a line of more than {MAX_LINE_BYTES >> 20} MiB; "
                "save so wide a table as Parquet or .npy"
            )
        if end:
            lines, pending = pending + fresh[:end], b""
            yield lines if b"\n" in lines else lines.replace(b"\r", b"\n")
        pending += fresh[end:]
    yield pending


def file_chunks(stream: IO[bytes], name: str) -> Iterator[tuple[bytes, bool]]:
    """Runs of whole lines, each with whether it is the last. A footer is never split."""

    def read(size: int) -> bytes:
        if isinstance(stream, io.BufferedReader):  # Ending on a line saves copying the chunk.
            start = stream.tell()
            stream.seek(start + size)
            size += len(stream.readline(_TAIL_BYTES))
            stream.seek(start)
        return stream.read(size)

    held = b""
    for chunk in chunks(read, name):
        if len(chunk) >= _TAIL_BYTES <= len(held):
            yield held, False
            held = b""
        held += chunk
    yield held, True


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each made on another thread while the one before is in use."""
    # The thread ends when the pool is collected. Joining it here could deadlock, because the
    # garbage collector closes an abandoned generator at any point, even inside `threading`.
    pool = ThreadPoolExecutor(1, "covary-reader")
    coming = pool.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = pool.submit(next, items, None)
        yield item


def count(chunk: Text, character: bytes) -> int:
    """Several times faster than `bytes.count`."""
    if chunk.find(character) < 0:
        return 0
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(character)))


def _last_line_end(fresh: bytes, before: bytes) -> int:
    """The position after the last line end outside quotes, or 0 if there is no line end."""
    last = end = fresh.rfind(b"\n") + 1 or fresh.rfind(b"\r", 0, -1) + 1
    quotes = before.count(b'"') + count(fresh[:end], b'"')
    while quotes % 2 and end > max(last - _TAIL_BYTES, 0):
        previous = fresh.rfind(b"\n", 0, end - 1) + 1
        quotes -= fresh.count(b'"', previous, end)
        end = previous
    return last if quotes % 2 else end  # The odd one out may be an inch mark.
