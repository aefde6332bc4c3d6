"""A table in a file: parsed and judged once, then read in batches any number of times."""

import re
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from covary.errors import ColumnError, FileError, listed
from covary.tables.files.codes import Codes, count_codes, find_codes, without
from covary.tables.files.counters import find_counters
from covary.tables.files.dates import is_date
from covary.tables.files.extents import Extent, find_extents
from covary.tables.files.numbers import holds_numbers, text_of
from covary.tables.files.options import Options
from covary.tables.files.parts import Part, Store
from covary.tables.files.pivot import pivot_hint, pivoted
from covary.tables.files.plan import NOT_CHOSEN, Plan, make_plan
from covary.tables.files.source import Source, copy_of, expand, is_pipe, name_of, parse_files
from covary.tables.files.summary import ReadSummary
from covary.typing import FilePath, Name

FEWEST_BATCH_CELLS = 1 << 18
_FEWEST_SIDEWAYS_COLUMNS = 20


def scan(path: FilePath, **options: Any) -> DataFile:
    """Open a table of any size. The result is accepted wherever `data` is.

    `path` is a file, a glob, a folder of Parquet files, or "-" for standard input. The options
    are `columns`, `exclude`, `time`, `missing`, `day_first`, `decimal`, `separator`, `header`,
    `skip`, `encoding`, `sheet`, `pivot` and `transpose`, as in docs/files.md. `.summary` says what
    was read.
    """
    chosen = Options(**options)
    if not is_pipe(path):
        return DataFile(name_of(path), expand(path), chosen)
    copy = copy_of(path)
    file = DataFile(name_of(path), [Path(copy.name)], chosen)
    weakref.finalize(file, copy.close)
    return file


def read(path: FilePath, **options: Any) -> pl.DataFrame:
    """A whole table as a Polars frame: floats with null gaps, the time, and labels as text.

    It takes the options of `scan`.
    """
    file = scan(path, **options)
    names = [name for name in file.names if name not in file.excluded]
    frame = pl.concat(file.batches(names), how="vertical_relaxed")
    return frame.fill_nan(None) if file.summary.gaps else frame


class DataFile:
    """A table in one or more files. `scan` makes one."""

    paths: Sequence[Path]
    names: tuple[str, ...]
    """All the columns of a batch, in order."""
    columns: tuple[Name, ...]
    """The numeric columns. Without a header, they are known by their positions."""
    time_column: str | None
    rows: int
    summary: ReadSummary
    gaps: dict[str, int]
    """How many each numeric column has."""
    source: Source
    plan: Plan
    remote: Any = None
    """The `Table` that stands in for this file, once its rows have been sent to a cluster."""

    def __init__(self, name: str, paths: Sequence[Path], options: Options) -> None:
        self.paths, self._arguments, self._store = paths, (name, paths, options), Store()
        if options.pivot is None:
            self.source, self._options = parse_files(name, paths, options, self._store), options
        else:
            self.source, self._options = pivoted(name, paths, options)
        self.rows = sum(part.rows for part in self.source.parts)
        if not self.rows:
            raise FileError(f"{name} has no rows of data; check --skip and --separator")

        self.plan = make_plan(self.source.parts, self._options, self.source.decimal)
        self.time_column = self.plan.timing.name if self.plan.timing else None
        self._parts = [self.plan.with_floats(part, self._store) for part in self.source.parts]

        extents = find_extents(self._parts, list(self.plan.numeric), self.plan.codes)
        self._codes, doubts = self._find_codes(extents)
        gaps = {column: self._count_gaps(column, extents[column]) for column in extents}
        reasons = {**self.plan.set_aside, **self._without_readings(extents, gaps)}

        self.gaps = {column: gaps[column] for column in gaps if column not in reasons}
        self.columns = tuple(map(self._public, self.gaps))
        self._written = [each for each in self.source.names if not self._is_padding(each, reasons)]
        self.names = self._in_order()
        self.summary = self._summary(name, reasons, doubts)

    @cached_property
    def excluded(self) -> set[str]:
        """The columns that the options `columns` and `exclude` leave out."""
        return {name for name, why in self.summary.set_aside.items() if why == NOT_CHOSEN}

    def batches(
        self, columns: Sequence[Name] | None = None, *, as_written: bool = False
    ) -> Iterator[pl.DataFrame]:
        """The rows, in order. `as_written` leaves every column but the numeric ones untouched.

        Times are parsed when they are first asked for.
        """
        if as_written:
            return self._as_written()
        names = list(self.names if columns is None else dict.fromkeys(map(str, columns)))
        if unknown := set(names).difference(self.names):
            raise ColumnError(f"{self.summary.name} has no column {listed(sorted(unknown))}")
        parts = self._timed_parts if self.time_column in names else self._parts
        return _joined(self._batch(part, names) for part in parts if part.rows)

    def originals(
        self, numeric: list[str], written: list[str]
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """For each run of rows: the `numeric` columns as numbers, and the `written` ones as is."""
        for part, cells in zip(self._parts, self.source.verbatim(written), strict=True):
            if part.rows:
                yield self._batch(part, numeric), cells

    def __repr__(self) -> str:
        return str(self.summary)

    def __reduce__(self) -> tuple[Any, ...]:
        return DataFile, self._arguments

    @cached_property
    def _timed_parts(self) -> list[Part]:
        assert self.plan.timing is not None
        return self.plan.timing.added_to(self._parts, self._options.day_first, self._store)

    def _batch(self, part: Part, names: list[str]) -> pl.DataFrame:
        frame = part.load(names)
        changes = [without(name, self._codes[name]) for name in names if name in self._codes]
        frame = frame.with_columns(changes) if changes else frame
        # A label is text, so that a frame from `read` is modelled just as its file is.
        labels = [frame[name] for name in names if name not in self.gaps]
        texts = [text_of(label) for label in labels if holds_numbers(label.dtype)]
        return frame.with_columns(texts) if texts else frame

    def _as_written(self) -> Iterator[pl.DataFrame]:
        if not (labels := [name for name in self._written if name not in self.gaps]):
            return self.batches(self._written)
        pairs = self.originals(list(self.gaps), labels)
        return (cells.with_columns(numbers)[self._written] for numbers, cells in pairs)

    def _public(self, column: str) -> Name:
        return column if self.source.named else int(column)

    def _find_codes(self, extents: Mapping[str, Extent]) -> tuple[Codes, list[str]]:
        if self._options.missing is None:
            return find_codes(self._parts, extents)
        return count_codes(self._parts, list(extents), self.plan.codes), []

    def _count_gaps(self, column: str, extent: Extent) -> int:
        return self.rows - int(extent.count) + sum(self._codes.get(column, {}).values())

    def _without_readings(
        self, extents: Mapping[str, Extent], gaps: Mapping[str, int]
    ) -> dict[str, str]:
        """The numeric columns that are no sensors, and why. The user's choice has none."""
        empty = {name: "empty" for name in gaps if gaps[name] == self.rows}
        filled = {name: extents[name] for name in gaps if name not in empty}
        if self._options.columns is not None:
            return {} if filled else empty
        counters = find_counters(self._parts, filled, self.source.files)
        return empty | (counters if len(counters) < len(filled) else {})

    def _is_padding(self, column: str, reasons: Mapping[str, str]) -> bool:
        """Whether a column has no name and no cells, as a separator at each line's end makes."""
        if reasons.get(column) != "empty":
            return False
        if self.source.named:
            return bool(re.fullmatch(r"column \d+", column))
        return int(column) == len(self.source.parts[0].types) - 1

    def _in_order(self) -> tuple[str, ...]:
        """The file's order, but for the numeric columns if the user ordered them."""
        numeric = iter(self.gaps)
        names = tuple(next(numeric) if name in self.gaps else name for name in self._written)
        if self.time_column is None or self.time_column in names:
            return names
        return (self.time_column, *names)

    def _may_lie_on_its_side(self) -> bool:
        """Whether it is wide text without times, whose columns have no names or are dates."""
        if self.time_column or self._options.transpose or not self.source.texts:
            return False
        is_wide = len(self.gaps) > max(2 * self.rows, _FEWEST_SIDEWAYS_COLUMNS)
        return is_wide and (not self.source.named or is_date(str(self.columns[-1])))

    def _summary(self, name: str, reasons: Mapping[str, str], doubts: list[str]) -> ReadSummary:
        notes = [*self.source.notes, *doubts]
        if switches := [each for each in self.gaps if self.plan.numeric[each].is_switch]:
            notes.append(f"Read {listed(switches)} as 1 for on or true, and 0 for off or false.")
        if self.time_column is not None and len(self.gaps) == 1:
            labels = [each for each, why in reasons.items() if why == "text"]
            notes += pivot_hint(self._parts[0].load(labels), *self.gaps)
        if self._may_lie_on_its_side():
            notes.append("If each line is a sensor, pass --transpose.")
        return ReadSummary(
            name,
            self.rows,
            self.columns,
            self.time_column,
            gaps=sum(self.gaps.values()),
            set_aside={
                each: reasons[each]
                for each in self._written
                if each in reasons and each != self.time_column
            },
            missing_codes={
                self._public(each): tuple(sorted(codes)) for each, codes in self._codes.items()
            },
            notes=tuple(dict.fromkeys(notes)),
        )


def _joined(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Short frames, as many small files give, joined into ones that are worth passing on."""
    held, cells = [], 0
    for frame in frames:
        held.append(frame)
        if (cells := cells + frame.height * frame.width) >= FEWEST_BATCH_CELLS:
            yield pl.concat(held, how="vertical_relaxed", rechunk=True)
            held, cells = [], 0
    if held:
        yield pl.concat(held, how="vertical_relaxed", rechunk=True)
