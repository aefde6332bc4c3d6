"""What a check reports. Rows count from 0 in the table as given, and both ends are included."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

lazy import pandas as pd
lazy import polars as pl

from covary.errors import listed
from covary.typing import Name


@dataclass(frozen=True, kw_only=True)
class Episode:
    start_row: int
    end_row: int
    start: datetime | None
    end: datetime | None
    sensors: tuple[Name, ...]
    ongoing: bool = False
    """Whether it had not ended by the last row. If so, the next batch reports it again."""

    def record(self) -> dict[str, Any]:
        """The fields, with rows for `start` and `end` where the table has no times."""
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.start is None or self.end is None:
            record.update(start=self.start_row, end=self.end_row)
        return record


@dataclass(frozen=True, kw_only=True)
class Event(Episode):
    """Alarms that follow closely on each other. With no `sensors`, no few of them explain it."""

    peak_row: int
    rows: int
    """How many are in alarm."""
    severity: float
    """The highest score, over the limit."""
    share: float
    """How much of the score beyond the usual goes away without the blamed sensors."""
    observed: tuple[float, ...]
    """What each blamed sensor read where it was most wrong: the first at `peak_row`, and the
    others within two rows of it.
    """
    expected: tuple[float, ...]
    """What the other sensors say that it should have read."""


@dataclass(frozen=True, kw_only=True)
class Finding(Episode):
    """A fault of a sensor that the score does not show."""

    kind: Literal["frozen", "drift", "vanished", "duplicate"]
    detail: str


EVENT_COLUMNS = (
    *("start", "end", "severity", "sensors", "share", "observed", "expected"),
    *("rows", "start_row", "end_row", "peak_row", "ongoing"),
)
FINDING_COLUMNS = ("kind", "sensors", "start", "end", "detail", "start_row", "end_row", "ongoing")


def in_words(sensors: Sequence[Name]) -> str:
    """The sensors in a sentence, where a bare position would read as a quantity."""
    if not all(isinstance(name, int) for name in sensors):
        return listed(sensors)
    return f"column{'s' if len(sensors) > 1 else ''} {listed(sensors)}"


def as_frame(episodes: Sequence[Episode], columns: Sequence[str], package: str) -> Any:
    """A pandas or Arrow table if that is the package named, and otherwise a Polars one."""
    records = [episode.record() for episode in episodes]
    if any(episode.start is None or episode.end is None for episode in episodes):
        records = [row | {"start": row["start_row"], "end": row["end_row"]} for row in records]
    data = {
        name: [list(row[name]) if isinstance(row[name], tuple) else row[name] for row in records]
        for name in columns
    }
    if package == "pandas":
        return pd.DataFrame(data)
    frame = pl.DataFrame(data, strict=False)
    return frame.to_arrow() if package == "pyarrow" else frame
