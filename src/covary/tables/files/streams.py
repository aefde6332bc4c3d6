"""From a name to its files, and from a file to chunks of whole lines in UTF-8."""

import codecs
import glob
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from covary.errors import FileError, LimitError, ParameterError
from covary.typing import FilePath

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


def chunks(read: Callable[[int], bytes], name: str, live: bool) -> Iterator[tuple[bytes, bool]]:
    """Runs of whole lines, each with whether it is the last. A footer is never split."""
    pending = b""
    while fresh := read(CHUNK_BYTES):
        ahead = b"" if live else read(_TAIL_BYTES)
        if not live and len(ahead) < _TAIL_BYTES and not (more := read(1)):
            pending += fresh + ahead
            break
        if not live and len(ahead) < _TAIL_BYTES:
            ahead += more
        end = _last_line_end(fresh, pending)
        if len(pending) + (fresh.find(b"\n") if end else len(fresh)) > MAX_LINE_BYTES:
            raise LimitError(
                f"{name} has a line of more than {MAX_LINE_BYTES >> 20} MiB; "
                "save so wide a table as Parquet or .npy"
            )
        if end:
            yield _with_line_feeds(b"".join((pending, memoryview(fresh)[:end]))), False
            pending = b""
        pending += fresh[end:] + ahead
    yield _with_line_feeds(pending), True


def _last_line_end(fresh: bytes, before: bytes) -> int:
    """The position after the last line end outside quotes, or 0 if there is no line end."""
    last = end = fresh.rfind(b"\n") + 1 or fresh.rfind(b"\r", 0, -1) + 1
    quotes = before.count(b'"') + (fresh.count(b'"', 0, end) if b'"' in fresh else 0)
    while quotes % 2 and end > max(last - _TAIL_BYTES, 0):
        previous = fresh.rfind(b"\n", 0, end - 1) + 1
        quotes -= fresh.count(b'"', previous, end)
        end = previous
    return last if quotes % 2 else end  # The odd one out may be an inch mark.


def _with_line_feeds(chunk: bytes) -> bytes:
    return chunk if b"\n" in chunk else chunk.replace(b"\r", b"\n")
