"""Row order and time. Times are microseconds since 1970, or `NO_TIME`."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import numpy as np

from covary.errors import ParameterError
from covary.tables import Block, Table, sources
from covary.tables.batches import NO_TIME, ArrayBatch, Batch, Schema
from covary.typing import Bools, Floats, Ints, Name

BREAK = 1.5
"""Rows further apart than this many sampling steps are not neighbours."""

_MOST_SORTED_CELLS = 1 << 25
_FEWEST_STRETCHES = 10
_STRETCH_ROWS = 2_000
_SEPARATORS = 3
_TIME = "covary.time"
_EPOCH = datetime(1970, 1, 1)


def as_datetime(time: int) -> datetime | None:
    return None if time == NO_TIME else _EPOCH + timedelta(microseconds=int(time))


def microseconds(moment: datetime) -> int:
    since = moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta()) - _EPOCH
    return since // timedelta(microseconds=1)


def sampling_step(times: Ints | None) -> int:
    """The usual time from one row to the next, or 0 if there is none."""
    steps = np.zeros(0) if times is None else np.diff(times[times != NO_TIME])
    steps = steps[steps > 0]
    return int(np.median(steps)) if len(steps) else 0


def breaks(times: Ints, step: int) -> Bools:
    """True where a row does not follow the one before. A repeated or unknown time is no break."""
    known, elapsed = times != NO_TIME, np.diff(times)
    broken = np.ones(len(times), bool)
    broken[1:] = known[1:] & known[:-1] & (step > 0) & ((elapsed < 0) | (elapsed > BREAK * step))
    return broken


def carried_forward(times: Ints) -> Ints:
    """A row with no time gets that of the row before, or at the start the first that is known."""
    if not (undated := times == NO_TIME).any():
        return times
    return times[np.maximum.accumulate(np.where(undated, undated.argmin(), np.arange(len(times))))]


def time_order(times: Ints) -> Ints | None:
    """The stable order by time, or None if the rows are in it."""
    times = carried_forward(times)
    return None if (times[1:] >= times[:-1]).all() else np.argsort(times, kind="stable")


def in_time_order(table: Table) -> tuple[Table, Ints | None]:
    """The table sorted by time, and where each of its rows came from (None if none moved).

    A table too large for memory keeps its order, and each step back in time is then a break.
    """
    if table.time_column is None or table.rows * table.dim > _MOST_SORTED_CELLS:
        return table, None
    times = table.times()
    if times is None or (order := time_order(times)) is None:
        return table, None
    batch = _TimedBatch(table.to_numpy()[order], table.columns, times[order])
    return Table(sources.in_memory(batch)).with_times(), order


def runs_at(table: Table, starts: Sequence[int], length: int) -> list[tuple[Floats, Ints]]:
    """The values and times of the `length` rows from each start."""

    def pieces(block: Block) -> list[tuple[int, Floats, Ints]]:
        found = []
        for start in starts:
            first, end = start - block.start, start + length - block.start
            if first <= block.cells.rows and end >= 0:
                part = block.between(max(first, 0), min(end, block.cells.rows))
                part.require_finite(table.columns)
                found.append((start, part.values.copy(), part.times.copy()))
        return found

    found = table.with_times().reduce(pieces)
    parts = (zip(*(piece for piece in found if piece[0] == at), strict=True) for at in starts)
    return [(np.concatenate(values), np.concatenate(times)) for _, values, times in parts]


def stretches(table: Table, rows: int) -> tuple[Floats, Ints]:
    """The values and times of about this many rows: all, or ten or more runs spread over the table.

    Empty rows part the runs, so that no lag joins two of them.
    """
    count = 1 if table.rows <= rows else max(rows // _STRETCH_ROWS, _FEWEST_STRETCHES)
    length = min(table.rows, rows // count)
    starts = np.linspace(0, table.rows - length, count).astype(int).tolist()
    gap = np.full((_SEPARATORS, table.dim), np.nan), np.full(_SEPARATORS, NO_TIME)
    pieces = [piece for run in runs_at(table, starts, length) for piece in (gap, run)]
    values, times = zip(*pieces[1:], strict=True)
    return np.concatenate(values), np.concatenate(times)


def during(table: Table, period: str) -> Table:
    """The rows within `START..END`: ISO dates or times, or row numbers counted from 1.

    Both ends are included, a date with its whole day. Either may be left out.
    """
    by_row = bool(re.fullmatch(r"[\d\s]*\.\.[\d\s]*", period))
    if not by_row and table.time_column is None:
        raise ParameterError("the table has no time column; give the period as rows, like 1..400")
    try:
        first, last = (end.strip() for end in period.split(".."))
        low = NO_TIME + 1 if not first else int(first) if by_row else _time_of(first)
        high = -(NO_TIME + 1) if not last else int(last) if by_row else _time_of(last, end=True)
    except ValueError, OverflowError:
        raise ParameterError(
            f"cannot read the period {period!r}; write it like 2024-01-08..2024-02-04 or 1..400"
        ) from None

    def batches(_: Sequence[Name] | None) -> Iterator[Batch]:
        for block in table.with_times().blocks():
            times = block.times
            keys = np.arange(len(times)) + block.start + 1 if by_row else times
            if (inside := (keys >= low) & (keys <= high)).any():
                yield _TimedBatch(block.values[inside], table.columns, times[inside])

    chosen = Table(sources.Source(Schema(table.columns, (_TIME,), _TIME), batches))
    if not chosen.rows:
        raise ParameterError(f"no row falls within {period!r}; choose a period inside the table")
    return chosen


def run_lengths(series: Floats | Bools) -> Ints:
    """The length of each run of equal values."""
    return np.diff(np.flatnonzero(series[1:] != series[:-1]), prepend=-1, append=len(series) - 1)


def _time_of(text: str, end: bool = False) -> int:
    whole_day = end and len(text) <= len("2024-01-08")
    moment = datetime.fromisoformat(text)
    return microseconds(moment + timedelta(days=1)) - 1 if whole_day else microseconds(moment)


class _TimedBatch(ArrayBatch):
    def __init__(self, values: Floats, columns: Sequence[Name], times: Ints) -> None:
        super().__init__(values, columns)
        self._times = times

    def schema(self) -> Schema:
        return Schema(self.columns, (_TIME,), _TIME)

    def times(self, column: Name) -> Ints:
        return self._times
