"""When each row was taken, and how to say so."""

from datetime import datetime, timedelta

import numpy as np

from covary.display import counted
from covary.plot.places import Places
from covary.reporting.wording import duration
from covary.sensors.monitor import Episode, Event
from covary.sensors.timeline import carried_forward, sampling_step, time_order
from covary.tables import Table
from covary.tables.batches import NO_TIME
from covary.typing import Ints

_DAY, _MINUTE = 86_400_000_000, 60_000_000
_PAUSE_STEPS = 3
_MOST_TURNS_AROUND = 300
_LEAST_MARGIN_ROWS = 24


class Clock:
    """A table's rows in time order. A *row* is a position in the table, a *turn* one in time.

    `places` holds each turn's time, or its row number (from 1) when the table has no times.
    """

    def __init__(self, table: Table) -> None:
        self.places: Places = np.arange(1, table.rows + 1)
        self.step: timedelta | None = None
        self.remarks: list[str] = []
        self._rows: Ints | None = None
        self._turns: Ints | None = None
        self._time_format = ""
        times = table.times()
        if times is not None and ((times > NO_TIME) & (times < times.max())).any():
            self._set_times(times)
            self.remarks += ["All times are UTC."] if _has_zone(table) else []

    def _set_times(self, times: Ints) -> None:
        undated = times == NO_TIME
        if undated.any():
            times = carried_forward(times)
            self.remarks.append(f"Rows without a time ({undated.sum():,}) follow the row before.")
        self._rows = time_order(times)
        if self._rows is not None:
            self._turns = np.argsort(self._rows)
            times = times[self._rows]
            self.remarks.append("The rows are not in time order, but are shown in it.")
        self.places = times.view("datetime64[us]")
        self.step = timedelta(microseconds=sampling_step(times))
        if (times % _DAY).any():
            self._time_format = "%H:%M:%S" if (times % _MINUTE).any() else "%H:%M"

        steps = np.diff(self.places)
        if repeats := np.count_nonzero(times[1:] == times[:-1]) - undated.sum():
            self.remarks.append(f"Rows that repeat an earlier time: {repeats:,}.")
        if pauses := np.count_nonzero(steps > _PAUSE_STEPS * self.step):
            often = "once, for" if pauses == 1 else f"{pauses:,} times, for up to"
            self.remarks.append(f"The record pauses {often} {duration(steps.max().item())}.")

    def rows(self, turns: Ints) -> Ints:
        return turns if self._rows is None else self._rows[turns]

    def turns(self, rows: Ints) -> Ints:
        return rows if self._turns is None else self._turns[rows]

    def turn(self, row: int) -> int:
        return row if self._turns is None else int(self._turns[row])

    def span(self, episode: Episode) -> Ints:
        """The first and last turn of an event or finding."""
        return np.sort(self.turns(np.array([episode.start_row, episode.end_row])))

    def around(self, episode: Episode) -> Ints:
        """Turns spread over an episode and some time either side, with its start and its peak."""
        first, last = self.span(episode)
        margin = max(_LEAST_MARGIN_ROWS, (last - first) // 2)
        low, high = max(first - margin, 0), min(last + margin, len(self.places) - 1)
        turns = np.linspace(low, high, _MOST_TURNS_AROUND).round().astype(np.int64)
        peak = self.turn(episode.peak_row) if isinstance(episode, Event) else first
        return np.union1d(turns, [first, peak])

    def moment(self, turn: int) -> str:
        """'6 Mar 2026 14:20', or 'row 5'."""
        if self.step is None:
            return f"row {turn + 1:,}"
        time = self._time(turn)
        return f"{time.day} {time:%b %Y {self._time_format}}".strip()

    def period(self, first: int, last: int) -> str:
        """'6 Mar 2026 14:20 to 15:00', or 'rows 5 to 9'."""
        if self.moment(first) == self.moment(last):
            return self.moment(first)
        if self.step is None:
            return f"rows {first + 1:,} to {last + 1:,}"
        if self._time(first).date() == self._time(last).date():
            return f"{self.moment(first)} to {self._time(last):{self._time_format}}"
        return f"{self.moment(first)} to {self.moment(last)}"

    def length(self, first: int, last: int) -> str:
        """'40 minutes', or '4 rows'."""
        if self.step is None:
            return counted(last - first + 1, "row")
        return duration(self._time(last) - self._time(first) + self.step)

    def _time(self, turn: int) -> datetime:
        time: datetime = self.places[turn].item()
        return time


def _has_zone(table: Table) -> bool:
    batch = next(iter(table.source.batches([table.time_column])))
    (kind,) = batch.to_polars([table.time_column]).dtypes
    return getattr(kind, "time_zone", None) is not None
