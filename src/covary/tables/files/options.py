"""The choices that override what the reader finds."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from covary.errors import ColumnError, ParameterError
from covary.tables.names import as_names, find
from covary.typing import Name

type Names = Name | Iterable[Name]


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `scan`. None leaves a matter to the reader."""

    columns: Names = None
    exclude: Names = None
    time: Names = None
    missing: Names = None
    day_first: bool | None = None
    decimal: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip: int | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    pivot: Names = None
    transpose: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ParameterError(f"the decimal mark is {self.decimal!r}; it must be '.' or ','")
        if self.mark is not None and not re.fullmatch("[\t !#-~]", self.mark):
            raise ParameterError(
                f"the separator is {self.separator!r}; give one ASCII character, tab or space"
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ParameterError(f"{self.encoding!r} is not a text encoding; try cp1252") from None
        if (self.skip or 0) < 0:
            raise ParameterError(f"skip is {self.skip}; give the number of lines above the table")

    @property
    def mark(self) -> str | None:
        """The separator as a character. A space stands for any run of white space."""
        return {"tab": "\t", "\\t": "\t", "space": " "}.get(str(self.separator), self.separator)

    def chosen(self, available: Sequence[str]) -> list[str]:
        """The columns that may be modelled."""
        if self.columns is None and self.exclude is None:
            return list(available)
        excluded = set(matching(self.exclude, available))
        wanted = available if self.columns is None else matching(self.columns, available)
        return [name for name in wanted if name not in excluded]

    def left_out(self, names: Sequence[str]) -> set[str]:
        """Those of a model's names that are not chosen. The options may name other columns too."""
        wanted = _among(self.columns, names) or set(names)
        return set(names) - wanted | _among(self.exclude, names)

    def missing_marks(self, decimal: str | None) -> list[str]:
        """The user's gap marks. Where the decimal mark is a comma, -200,0 is one of them."""
        marks = []
        for entry in _entries(self.missing):
            whole = decimal == "," and re.fullmatch(r"-?\d+,\d+", entry)
            marks += [entry.replace(",", ".")] if whole else entry.split(",")
        return [mark.strip().lower() for mark in marks]


def matching(names: Names, available: Sequence[str]) -> list[str]:
    """The columns meant by names, comma-separated lists of them, patterns with *, or "none"."""
    known, found = set(available), []
    for entry in _entries(names):
        if entry in known:
            found.append(entry)
        elif "," in entry and entry.strip().lower() not in map(str.lower, available):
            found += matching(entry.split(","), available)
        elif "*" in entry:
            pattern = entry.strip().lower().replace("[", "[[]")
            fits = [name for name in available if fnmatchcase(name.lower(), pattern)]
            if not fits:
                raise ColumnError(f"no column of the file matches {entry!r}")
            found += fits
        elif entry.lower() != "none":
            found.append(available[find([entry], available, "the file")[0]])
    return list(dict.fromkeys(found))


def _among(names: Names, available: Sequence[str]) -> set[str]:
    """Like `matching`, but passes over what matches nothing."""
    found: set[str] = set()
    for entry in _entries(names):
        for part in [entry] if entry in available else entry.split(","):
            with suppress(ColumnError):
                found.update(matching([part], available))
    return found


def _entries(names: Names) -> list[str]:
    return [] if names is None or names is False else [str(name) for name in as_names(names)]
