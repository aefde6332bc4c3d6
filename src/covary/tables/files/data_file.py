"""A table in a file: surveyed once, then read in batches any number of times."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from covary.errors import ColumnError, FileError, listed
from covary.tables.files.cleaned import Cleaned
from covary.tables.files.codes import count_codes, find_codes, without
from covary.tables.files.extents import find_counters
from covary.tables.files.headers import UNNAMED
from covary.tables.files.numbers import as_text
from covary.tables.files.options import Options
from covary.tables.files.parts import PartSource, Recut
from covary.tables.files.pivot import Pivoted
from covary.tables.files.plan import NOT_CHOSEN
from covary.tables.files.source import Source
from covary.tables.files.summary import ReadSummary
from covary.typing import FilePath, Name


def scan(path: FilePath, **options: Any) -> "DataFile":
    """Open a table of any size. The result is accepted wherever `data` is.

    `path` is a file, a glob, a folder of Parquet files, or "-" for standard input. The options
    are `columns`, `exclude`, `time`, `missing`, `day_first`, `decimal`, `separator`, `header`,
    `skip`, `encoding`, `sheet` and `pivot`, as in docs/files.md. `.summary` says what was read.
    """
    chosen = Options(**options)
    if chosen.pivot is None:
        return DataFile(Source(path, chosen))
    return DataFile(Pivoted(Source(path, replace(chosen, columns=None, exclude=None)), chosen))


def read(path: FilePath, **options: Any) -> pl.DataFrame:
    """A whole table as a Polars frame: floats with null gaps, the time, and labels as text.

    It takes the options of `scan`.
    """
    file = scan(path, **options)
    names = [name for name in file.schema if file.summary.set_aside.get(name) != NOT_CHOSEN]
    frame = pl.concat(file.batches(names), how="vertical_relaxed")
    return frame.fill_nan(None) if file.summary.gaps else frame


class DataFile:
    """A table in one or more files. `scan` makes one."""

    columns: tuple[Name, ...]
    """The numeric columns. Without a header, they are known by their positions."""
    time_column: str | None
    rows: int
    schema: pl.Schema
    summary: ReadSummary
    gaps: dict[str, int]
    """How many each numeric column has."""
    units: dict[str, str]
    """The unit or currency sign in the cells of each column that has one."""
    remote: Any = None
    """The `Table` that stands in for this file, once its rows have been sent to a cluster."""

    def __init__(self, source: PartSource) -> None:
        self.source = source
        self._cleaned = cleaned = Cleaned(source)
        plan, extents = cleaned.plan, cleaned.extents
        self.rows, self.time_column = extents.rows, plan.timing.name if plan.timing else None
        if not self.rows:
            raise FileError(f"{source.name} has no rows of data; check --skip and --separator")
        if source.options.missing is None:
            codes = find_codes(extents.ranges, cleaned.frames, source.notes)
        else:
            codes = {name: list(plan.codes) for name in plan.numeric}
        self._codes = count_codes(codes, cleaned.frames)
        gaps = {name: gaps + self._codes[name].total() for name, gaps in extents.gaps.items()}
        reasons = {**plan.set_aside, **self._without_readings(gaps)}
        self._numeric = dict.fromkeys(name for name in plan.numeric if name not in reasons)
        # A separator at the end of each line makes a column with no name and no cells.
        nameless = filter(UNNAMED.fullmatch, reasons) if source.named else cleaned.names[-1:]
        blank = {name for name in nameless if reasons.get(name) == "empty"}
        self._written = [name for name in cleaned.names if name not in blank]
        self.schema = self._schema()
        self.gaps = {name: gaps[name] for name in self._numeric}
        self.units = {name: style.unit for name, style in plan.numeric.items() if style.unit}
        public = str if source.named else int
        self.columns = tuple(map(public, self._numeric))
        labels = [name for name in self._written if name in reasons and name != self.time_column]
        self.summary = ReadSummary(
            source.name,
            self.rows,
            self.columns,
            self.time_column,
            gaps=sum(self.gaps.values()),
            set_aside={name: reasons[name] for name in labels},
            missing_codes={
                public(name): tuple(sorted(found)) for name, found in self._codes.items() if found
            },
            notes=tuple(dict.fromkeys(source.notes + self._pivot_hint(reasons))),
        )

    def batches(
        self, columns: Sequence[Name] | None = None, *, as_written: bool = False
    ) -> Iterator[pl.DataFrame]:
        """The rows, in order. `as_written` leaves every column but the numeric ones untouched."""
        if as_written:
            return self._as_written()
        names = list(self.schema if columns is None else dict.fromkeys(map(str, columns)))
        if unknown := [name for name in names if name not in self.schema]:
            raise ColumnError(f"{self.source.name} has no column {listed(unknown)}")
        return (self._finished(frame, names) for frame in self._cleaned.frames(names))

    def __repr__(self) -> str:
        return str(self.summary)

    def __reduce__(self) -> tuple[Any, ...]:
        return DataFile, (self.source,)

    def _without_readings(self, gaps: dict[str, int]) -> dict[str, str]:
        """The numeric columns that are no sensors, and why. The user's choice has none."""
        empty = {name: "empty" for name in gaps if gaps[name] == self.rows}
        ranges = self._cleaned.extents.ranges
        filled = {name: ranges[name] for name in gaps if name not in empty}
        if self.source.options.columns is not None:
            return {} if filled else empty
        first, files = self._cleaned.names[0], len(self.source.paths)
        counters = find_counters(filled, first, self.rows, files, self._cleaned.frames)
        return empty | (counters if len(counters) < len(filled) else {})

    def _pivot_hint(self, reasons: dict[str, str]) -> list[str]:
        """One column of numbers beside a few names that recur may be a long table."""
        if self.time_column is None or len(self.columns) != 1:
            return []
        tags = [name for name, why in reasons.items() if why == "text"]
        for tag in next(self.batches(tags)) if tags else ():
            if 1 < tag.n_unique() <= len(tag) / 2:
                pivot = f"{tag.name},{self.columns[0]}"
                return [f"If {tag.name!r} names sensors, pass --pivot {pivot!r}."]
        return []

    def _schema(self) -> pl.Schema:
        """The file's columns in its order, but for the numeric ones if the user ordered them."""
        numeric = iter(self._numeric)
        names = [next(numeric) if name in self._numeric else name for name in self._written]
        if self.time_column is not None and self.time_column not in names:
            names.insert(0, self.time_column)
        return self._finished(next(self._cleaned.frames(names)).clear(), names).schema

    def _finished(self, frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        frame = frame if frame.columns == names else frame.select(names)
        changes = [without(name, self._codes[name]) for name in names if self._codes.get(name)]
        frame = frame.with_columns(changes) if changes else frame
        # A label is text, so that a frame from `read` is modelled just as its file is.
        labels = [
            as_text(pl.col(name), kind)
            for name, kind in zip(names, frame.dtypes, strict=True)
            if name not in self._numeric and (kind.is_numeric() or kind in (pl.Boolean, pl.Null))
        ]
        return frame.with_columns(labels) if labels else frame

    def _as_written(self) -> Iterator[pl.DataFrame]:
        if len(self._numeric) == len(self._written):
            return self.batches(self._written)
        numbers = Recut(self.batches(list(self._numeric)))
        return (
            part.cells.select(self._written).with_columns(numbers.take(len(part.cells)))
            for part in self.source.parts(verbatim=True)
        )
