"""A table in a file: surveyed once, then read in batches any number of times."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import polars as pl

from covary.errors import ColumnError, FileError, listed
from covary.progress import track
from covary.tables.files.extents import Codes, Extents, find_codes, find_counters, without
from covary.tables.files.headers import UNNAMED
from covary.tables.files.numbers import as_text
from covary.tables.files.options import Options
from covary.tables.files.pivot import Pivoted
from covary.tables.files.plan import EXCLUDED, Plan, Survey
from covary.tables.files.source import Source
from covary.tables.files.summary import ReadSummary
from covary.tables.sources import Spool
from covary.typing import FilePath, Name

MEMORY_BYTES = 256 << 20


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
    """A whole table as a Polars frame: floats with null gaps, the time, and labels.

    It takes the options of `scan`.
    """
    file = scan(path, **options)
    names = [name for name in file.schema if file.summary.set_aside.get(name) != EXCLUDED]
    return pl.concat(file.batches(names), how="vertical_relaxed")


class DataFile:
    """A table in one or more files. `scan` makes one."""

    def __init__(self, source: Source | Pivoted) -> None:
        self.source = source
        options = source.options
        survey, plan, extents = self._survey()
        if not extents.rows:
            raise FileError(f"{source.name} has no rows of data; check --skip and --separator")
        self._plan, self.rows = plan, extents.rows
        self.time_column = plan.timing.name if plan.timing else None
        if options.missing is None:
            self._codes = find_codes(extents.ranges(), self._cleaned)
        else:
            self._codes = dict.fromkeys(plan.numeric, plan.codes)
        gaps = dict(zip(plan.numeric, extents.gaps.tolist(), strict=True))
        codes = self._count_codes(gaps)
        unused = {name: "empty" for name in plan.numeric if gaps[name] == self.rows}
        names = list(survey.schema)
        if options.columns is None:
            filled = [name for name in plan.numeric if name not in unused]
            counters = find_counters(filled, names[0], self.rows, len(source.paths), self._cleaned)
            unused |= counters if len(counters) < len(filled) else {}
        elif len(unused) < len(plan.numeric):
            unused = {}  # They were asked for, as those of a model are.
        self._numeric = dict.fromkeys(name for name in plan.numeric if name not in unused)
        self.columns: tuple[Name, ...] = tuple(map(str if source.named else int, self._numeric))
        # A separator at the end of each line makes a column with no name and no cells.
        blank = {name for name in unused if unused[name] == "empty" and UNNAMED.fullmatch(name)}
        blank |= {names[-1]} if not source.named and unused.get(names[-1]) == "empty" else set()
        self._written = [name for name in names if name not in blank]
        in_order = iter(self._numeric)
        added = [self.time_column] if self.time_column and self.time_column not in names else []
        order = added + [
            next(in_order) if name in self._numeric else name for name in self._written
        ]
        self.schema = self._finished(next(self._cleaned(order)).clear(), order).schema
        reasons = {**plan.set_aside, **unused}
        set_aside = {name: reasons[name] for name in self._written if name in reasons}
        set_aside.pop(str(self.time_column), None)
        self.summary = ReadSummary(
            source.name,
            self.rows,
            self.columns,
            self.time_column,
            sum(gaps[name] for name in self._numeric),
            set_aside,
            codes,
            tuple(dict.fromkeys(source.notes)),
        )

    def batches(
        self, columns: Sequence[Name] | None = None, *, as_written: bool = False
    ) -> Iterator[pl.DataFrame]:
        """The rows, in order. `as_written` leaves every column but the numeric ones untouched."""
        if as_written:
            return self._as_written()
        names = list(self.schema) if columns is None else list(dict.fromkeys(map(str, columns)))
        if unknown := [name for name in names if name not in self.schema]:
            raise ColumnError(f"{self.source.name} has no column {listed(unknown)}")
        return (self._finished(frame, names) for frame in self._cleaned(names))

    def __repr__(self) -> str:
        return str(self.summary)

    def __reduce__(self) -> tuple[Any, ...]:
        return DataFile, (self.source,)

    def _survey(self) -> tuple[Survey, Plan, Extents]:
        """Parse once, by the plan that the first part suggests. Only a surprise costs a second."""
        parts = iter(track(self.source.parts(), f"Reading {self.source.name}"))
        first = next(parts)
        layout = self.source.layout
        survey = Survey(self.source.options, layout.decimal if layout else ".")
        survey.add(first)
        surveyed = (survey.add(part) or part for part in parts)  # type: ignore[func-returns-value]
        guess = refusal = None
        try:
            guess = survey.plan()
            extents = self._keep(guess, chain([first], surveyed))
        except FileError as error:
            if surveyed.gi_frame is None and guess is not None:  # type: ignore[attr-defined]
                raise
            refusal = error
            for _ in surveyed:
                pass
        if (plan := survey.plan()) != guess:
            extents = self._keep(plan, track(self.source.parts(), f"Reading {self.source.name}"))
        elif refusal is not None:
            raise refusal
        return survey, plan, extents

    def _keep(self, plan: Plan, parts: Iterable[Any]) -> Extents:
        """Clean the parts and keep them: in memory, then on disk unless reading again is as fast."""
        extents = Extents(list(plan.numeric), plan.codes)

        def cleaned() -> Iterator[pl.DataFrame]:
            for part in parts:
                extents.add(frame := plan.clean(part), part)
                yield frame

        frames, size = cleaned(), 0.0
        self._held: list[pl.DataFrame] | None = []
        self._spool = Spool(())
        for frame in frames:
            self._held.append(frame)
            if (size := size + frame.estimated_size()) > MEMORY_BYTES:
                if self.source.layout is None:
                    self._held = None
                else:
                    self._spool = Spool(frames)  # type: ignore[arg-type]
                for _ in frames if self._held is None else self._spool():
                    pass
                break
        return extents

    def _cleaned(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Frames with at least these columns, before missing codes are taken out."""
        if self._held is not None:
            return chain(self._held, self._spool())  # type: ignore[arg-type]
        timing = self._plan.timing
        if timing and timing.name in names:
            names = list({**dict.fromkeys(set(names) - {timing.name}), **timing.roles})
        return map(self._plan.clean, self.source.parts(names))

    def _finished(self, frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        frame = frame if frame.columns == names else frame[names]
        changes = [without(name, self._codes[name]) for name in names if self._codes.get(name)]
        frame = frame.with_columns(changes) if changes else frame
        # A label is text, so that a frame from `read` is modelled just as its file is.
        labels = [
            as_text(pl.col(name), kind)
            for name, kind in frame.schema.items()
            if name not in self._numeric and (kind.is_numeric() or kind in (pl.Boolean, pl.Null))
        ]
        return frame.with_columns(labels) if labels else frame

    def _as_written(self) -> Iterator[pl.DataFrame]:
        numeric = self.batches(list(self._numeric))
        if not self._numeric:
            yield from (part.cells for part in self.source.parts(verbatim=True))
            return
        if len(self._numeric) == len(self._written):
            yield from (frame[self._written] for frame in numeric)
            return
        for part, frame in zip(self.source.parts(verbatim=True), numeric, strict=True):
            yield part.cells[self._written].with_columns(frame.get_columns())

    def _count_codes(self, gaps: dict[str, int]) -> dict[Name, tuple[float, ...]]:
        """Add the cells that hold a code to `gaps`, and return the codes that occur."""
        codes: Codes = {name: codes for name, codes in self._codes.items() if codes}
        present: dict[Name, set[float]] = {}
        for frame in self._cleaned(list(codes)) if codes else ():
            for name in codes:
                for code in codes[name]:
                    if count := int((frame[name].to_numpy() == code).sum()):
                        gaps[name] += count
                        present.setdefault(name if self.source.named else int(name), set()).add(
                            code
                        )
        return {name: tuple(sorted(found)) for name, found in present.items()}
