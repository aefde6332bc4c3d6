"""From a name to its files, and from files of any format to parts."""

import glob
import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

import polars as pl

from covary.display import natural_order
from covary.errors import ColumnError, FileError, ParameterError, listed
from covary.progress import track
from covary.tables.files.binary import BinaryFile
from covary.tables.files.options import Options
from covary.tables.files.parts import Part, Store
from covary.tables.files.text import Layout, TextFile, transposed
from covary.threads import thread_map
from covary.typing import FilePath
lazy from covary.tables.files.workbook import sheet_as_text

_FIRST_BYTES = {
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"\xff\xff\xff\xff": "an Arrow stream",
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "xlsx",
}
_NO_TABLES = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted workbook; save it as xlsx or CSV",
    b"l\x1b\x01": "PLINK genotypes, not a table; `covary pca` reads them",
    b"\x89PNG": "a picture, not a table; `covary image compress` reads it",
    b"\xff\xd8\xff": "a picture, not a table; `covary image compress` reads it",
    b"%PDF-": "a PDF, not a table; export the readings as CSV",
    b"<!DOCTYPE": "a web page, not a table; export the readings as CSV",
    b"<!doctype": "a web page, not a table; export the readings as CSV",
}


@dataclass(frozen=True)
class Source:
    """The rows of one or more files, before any decision about their columns."""

    parts: list[Part]
    texts: Sequence[TextFile] = ()
    """The files, if they are text or workbooks."""
    named: bool = True
    """Whether the columns have names."""
    notes: Sequence[str] = ()
    files: int = 1

    @property
    def names(self) -> list[str]:
        return list(self.parts[0].types)

    @property
    def layout(self) -> Layout | None:
        return self.texts[0].layout if self.texts else None

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if the first lines show it."""
        return self.layout.decimal if self.layout else "."

    def verbatim(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """These columns of each part as they are in the file: as text, if the file is text."""
        if len(self.texts) < self.files:
            return (part.load(names) for part in self.parts)
        return (cells[list(names)] for text in self.texts for cells in text.verbatim())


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
    return sorted(files, key=natural_order)


def name_of(path: FilePath) -> str:
    return "standard input" if path == "-" else str(path)


def opened(path: FilePath) -> IO[bytes] | nullcontext[IO[bytes]]:
    """A file, or standard input for "-", to use in a `with` statement."""
    return nullcontext(sys.stdin.buffer) if path == "-" else Path(path).expanduser().open("rb")


def is_pipe(path: FilePath) -> bool:
    given = Path(path).expanduser()
    return path == "-" or (given.exists() and not (given.is_file() or given.is_dir()))


def copy_of(pipe: FilePath) -> IO[bytes]:
    """A temporary file with the content of a pipe, which can itself be read only once."""
    copy = tempfile.NamedTemporaryFile(prefix="covary-")  # noqa: SIM115
    with opened(pipe) as stream:
        shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy


def parse_files(name: str, paths: Sequence[Path], options: Options, store: Store) -> Source:
    """The first file goes ahead, since its layout may serve the others."""
    first = _parse(paths[0], name if len(paths) == 1 else str(paths[0]), options, store, None)
    layout = first.layout if isinstance(first, TextFile) else None
    others = thread_map(lambda path: _parse(path, str(path), options, store, layout), paths[1:])
    files = [first, *track(others, f"Reading {name}", len(paths) - 1)]
    texts = [file for file in files if isinstance(file, TextFile)]
    for path, file in zip(paths, files, strict=True):
        if differing := file.parts[0].types.keys() ^ first.parts[0].types.keys():
            raise ColumnError(
                f"{path} and {paths[0]} differ in column {listed(sorted(differing))}; "
                "files that are read together need the same columns"
            )
    parts = [part for file in files for part in file.parts]
    notes = [note for text in texts for note in text.notes]
    return Source(parts, texts, first.named, notes, len(files))


def _parse(
    path: Path, name: str, options: Options, store: Store, before: Layout | None
) -> TextFile | BinaryFile:
    kind = _format(path, name)
    if kind == "text":
        return _parse_text(lambda: path.open("rb"), name, "line", options, store, before)
    if kind != "xlsx":
        if options.transpose:
            raise ParameterError(f"{name} is {kind}; only text and xlsx can be transposed")
        return BinaryFile(path, name, kind, store)
    text, notes = sheet_as_text(path, name, options.sheet)
    as_csv = replace(options, separator=",", encoding=None)
    sheet = _parse_text(partial(_in_memory, text), name, "row", as_csv, store, None)
    sheet.notes[:0] = notes
    return sheet


def _parse_text(
    open_bytes: Callable[[], IO[bytes]],
    name: str,
    line_word: str,
    options: Options,
    store: Store,
    before: Layout | None,
) -> TextFile:
    if not options.transpose:
        return TextFile(open_bytes, name, line_word, options, store, before)
    with open_bytes() as file:
        text, separator = transposed(file, name, options)
    upright = replace(options, separator=separator, skip=None, encoding=None)
    return TextFile(partial(_in_memory, text), name, "transposed row", upright, store)


def _in_memory(text: bytes) -> IO[bytes]:
    return io.BufferedReader(io.BytesIO(text))


def _format(path: Path, name: str) -> str:
    """By the file's first bytes. What is plainly something other than a table is refused."""
    with path.open("rb") as file:
        head = file.read(16)
    for magic, words in _NO_TABLES.items():
        if head.startswith(magic):
            raise FileError(f"{name} is {words}")
    return next((kind for magic, kind in _FIRST_BYTES.items() if head.startswith(magic)), "text")
