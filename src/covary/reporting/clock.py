"""When each row was taken, and how to say so."""

from datetime import datetime, timedelta

import numpy as np

from covary.plot.series import Places
from covary.reporting.wording import duration
from covary.tables import Table
from covary.tables.batches import NO_TIME
from covary.typing import Ints

_DAY, _MINUTE = 86_400_000_000, 60_000_000


class Clock:
    """A table's rows in time order. A *row* is a position in the table, a *turn* one in time.

    `places` holds each turn's time, or its row number (from 1) when the table has no times.
    """

    def __init__(self, table: Table) -> None:
        times = table.times()
        self.timed = times is not None and bool(((times != NO_TIME) & (times < times.max())).any())
        self.step: timedelta | None = None
        self.zoned = False
        self.remarks: list[str] = []
        self._rows: Ints | None = None
        self._turns: Ints | None = None
        self.places: Places
        if times is None or not self.timed:
            self.places = np.arange(1, table.rows + 1)
            return
        first_batch = next(iter(table.source.batches([table.time_column])))
        self.zoned = bool(
            getattr(first_batch.to_polars([table.time_column]).dtypes[0], "time_zone", None)
        )
        if (undated := times == NO_TIME).any():
            first = undated.argmin()
            times = times[np.maximum.accumulate(np.where(undated, first, np.arange(len(times))))]
            self.remarks.append(f"Rows without a time ({undated.sum():,}) follow the row before.")
        if (times[1:] < times[:-1]).any():
            self._rows = np.argsort(times, kind="stable")
            self._turns = np.argsort(self._rows)
            times = times[self._rows]
            self.remarks.append("The rows are not in time order, and were sorted.")
        self.places = times.view("datetime64[us]")
        self._describe_steps(np.diff(times), int(undated.sum()))
        self._format = "" if not (times % _DAY).any() else " %H:%M"
        self._format += ":%S" if (times % _MINUTE).any() else ""

    def _describe_steps(self, steps: Ints, undated: int) -> None:
        if (repeats := int((steps == 0).sum()) - undated) > 0:
            self.remarks.append(f"Rows that repeat an earlier time: {repeats:,}.")
        step = np.quantile(steps[steps > 0], 0.5, method="lower")
        self.step = timedelta(microseconds=int(step))
        if pauses := int((steps > 3 * step).sum()):
            longest = duration(timedelta(microseconds=int(steps.max())))
            times = "once, for" if pauses == 1 else f"{pauses:,} times, for up to"
            self.remarks.append(f"The record pauses {times} {longest}.")

    def rows(self, turns: Ints) -> Ints:
        return turns if self._rows is None else self._rows[turns]

    def turns(self, rows: Ints) -> Ints:
        return rows if self._turns is None else self._turns[rows]

    def turn(self, row: int) -> int:
        return int(self.turns(np.array([row]))[0])

    def moment(self, row: int) -> str:
        """'6 Mar 2026 14:20', or 'row 5'."""
        if not self.timed:
            return f"row {row + 1:,}"
        time = self._time(row)
        return f"{time.day} {time:%b %Y{self._format}}"

    def period(self, first: int, last: int) -> str:
        """'6 Mar 2026 14:20 to 15:00', or 'rows 5 to 9'."""
        if not self.timed:
            return self.moment(first) if first == last else f"rows {first + 1:,} to {last + 1:,}"
        start, end = self._time(first), self._time(last)
        if self.moment(first) == self.moment(last):
            return self.moment(first)
        same_day = start.date() == end.date()
        until = f"{end:{self._format}}".strip() if same_day else self.moment(last)
        return f"{self.moment(first)} to {until}"

    def length(self, first: int, last: int) -> str:
        """How long the rows from `first` to `last` cover: '40 minutes', or '4 rows'."""
        if self.step is not None:
            return duration(self._time(last) - self._time(first) + self.step)
        rows = self.turn(last) - self.turn(first) + 1
        return "1 row" if rows == 1 else f"{rows:,} rows"

    def _time(self, row: int) -> datetime:
        time: datetime = self.places[self.turn(row)].item()
        return time
