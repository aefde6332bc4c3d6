"""Results go to stdout and notes to stderr. Users' text is never read as markup or escape codes."""

import dataclasses
import datetime
import json
import math
import numbers
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from rich.cells import cell_len

from covary.errors import FileError
lazy from covary.tables.files import expand
lazy from covary.typing import FilePath

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Let an output replace an input.")]

# Control characters but the line feed, and the marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text, with whatever a terminal would obey spelt out as an escape."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "") -> None:
    """Print part of the result."""
    print(printable(text), flush=True)


def say_each(sentences: Iterable[str]) -> None:
    """Print each on one line, even if it holds a column name with a line break."""
    for sentence in sentences:
        say(cell(sentence))


def note(text: str) -> None:
    """Print a remark that is not part of the result."""
    print(printable(text), file=sys.stderr, flush=True)


def cell(value: object) -> str:
    """A value as a person reads it: numbers to six digits, gaps blank, on one line."""
    if value is None or value != value:
        return ""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{float(value):.6g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    return printable(str(value)).replace("\n", "\\n")


def show_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, numbers to the right. For a Polars frame: `columns, rows()`."""
    columns = []
    for name, *values in zip(header, *rows, strict=True):
        texts = [cell(value) for value in (name, *values)]
        width = max(map(cell_len, texts))
        texts.insert(1, "-" * width)
        right = any(isinstance(value, numbers.Real) for value in values)
        padded = ((text, " " * (width - cell_len(text))) for text in texts)
        columns.append([space + text if right else text + space for text, space in padded])
    say("\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True)))


def show_json(result: object) -> None:
    """Print one line of strict JSON. Frames become lists of rows; NaN and infinity become null."""
    print(json.dumps(_plain(result), allow_nan=False), flush=True)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {
            field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
    for method in ("to_dicts", "to_list", "tolist"):  # Polars frames and series; NumPy.
        if hasattr(value, method):
            return _plain(getattr(value, method)())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return value if value is None or isinstance(value, int | str) else str(value)


def guard(out: FilePath | None, *inputs: FilePath | None, overwrite: bool = False) -> None:
    """Refuse, before any work, an output that cannot be written or is one of the inputs."""
    if out is None:
        return
    target = Path(out).expanduser()
    if not target.resolve().parent.is_dir():
        raise FileError(f"cannot write {out}: its folder does not exist")
    if overwrite or not target.is_file():
        return
    for given in filter(None, inputs):
        try:
            paths = expand("/dev/stdin" if given == "-" else given)
        except FileError:  # The command will say so in its own words.
            continue
        if any(path.samefile(target) for path in paths):
            raise FileError(f"{out} is also an input; write elsewhere, or pass --overwrite")
