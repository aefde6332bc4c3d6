"""A long table (time, sensor, value) as a wide one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from covary.errors import FileError, LimitError, ParameterError
from covary.tables.files.cleaned import Cleaned
from covary.tables.files.headers import distinct
from covary.tables.files.layout import Layout
from covary.tables.files.numbers import as_text
from covary.tables.files.options import Options, matching
from covary.tables.files.parts import Part
from covary.tables.files.source import Source

MAX_CELLS = 250_000_000


class Pivoted:
    """A source with a row for each time, in order, and a column for each sensor."""

    layout: Layout | None = None
    named = True

    def __init__(self, long: Source, options: Options) -> None:
        names = next(long.parts()).cells.columns
        asked = matching(options.pivot, names)
        if len(asked) not in (2, 3):
            raise ParameterError("--pivot takes two columns: the sensor's name, then its value")
        *time, sensor, value = asked
        long.options = replace(long.options, columns=[value], time=time or options.time)
        cleaned = Cleaned(long)
        if (timing := cleaned.plan.timing) is None:
            raise FileError(f"{long.name} has no time to pivot on; name its column with --time")
        if value not in cleaned.plan.numeric:
            raise ParameterError(f"column {value!r} holds no numbers; --pivot takes SENSOR,VALUE")
        self.name, self.paths, self.notes = long.name, long.paths[:1], long.notes
        self.options = replace(options, time=timing.name)
        picked = (
            frame.select(
                time=timing.name,
                sensor=as_text(pl.col(sensor), frame[sensor].dtype).cast(pl.Categorical),
                value=pl.col(value).cast(pl.Float64),
            )
            for frame in cleaned.frames([timing.name, sensor, value])
        )
        rows = pl.concat(picked).drop_nulls(["time", "sensor"]).unique(maintain_order=True)
        if lost := cleaned.extents.rows - len(rows):
            self.notes.append(f"Left out {lost:,} rows that repeat another or lack a time or name.")
        sensors = rows["sensor"].unique(maintain_order=True).cast(pl.String).to_list()
        names = list(distinct([timing.name, *sensors]))
        if len(sensors) * rows["time"].n_unique() > MAX_CELLS:
            raise LimitError(
                f"{len(sensors):,} sensors would pivot to more than {MAX_CELLS:,} cells; "
                "check that --pivot names the sensor first, or round the times to a common step"
            )
        # A second reading at one time, as when the clocks go back, gets a row of its own.
        rows = rows.with_columns(
            pl.col("sensor").cast(pl.String).replace_strict(sensors, range(len(sensors))),
            repeat=pl.int_range(pl.len()).over("time", "sensor"),
        )
        wide = rows.pivot("sensor", on_columns=range(len(sensors)), index=["time", "repeat"])
        self._wide = wide.sort("time", "repeat").drop("repeat")
        self._wide.columns = names

    def parts(
        self, columns: Sequence[str] | None = None, verbatim: bool = False, start: int = 0
    ) -> Iterator[Part]:
        rows = range(start + 1, len(self._wide) + 1)
        yield Part(self._wide[start:], rows, f"{self.name}, pivoted, row")
