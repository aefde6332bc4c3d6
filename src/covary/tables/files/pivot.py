"""A long table (time, sensor, value) as a wide one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from covary.errors import FileError, ParameterError
from covary.tables.files.headers import distinct
from covary.tables.files.options import Options, matching
from covary.tables.files.parts import Part
from covary.tables.files.source import Source


class Pivoted:
    """A source with a row for each time, in order, and a column for each sensor."""

    layout = None
    named = True

    def __init__(self, long: Source, options: Options) -> None:
        from covary.tables.files.data_file import DataFile

        names = next(long.parts()).cells.columns
        asked = matching(options.pivot, names)
        if len(asked) not in (2, 3):
            raise ParameterError("--pivot takes two columns: the sensor's name, then its value")
        *time, sensor, value = asked
        # Missing codes stand out only among the values of one sensor, so they are found later.
        long.options = replace(long.options, columns=[value], time=time or options.time)
        long.options = replace(long.options, missing=options.missing or "none")
        file = DataFile(long)
        if file.time_column is None:
            raise FileError(f"{long.name} has no time to pivot on; name its column with --time")
        self.name, self.paths, self.notes = long.name, long.paths[:1], long.notes
        self.options = replace(options, time=None if options.time is None else file.time_column)
        picked = (
            frame.select(
                time=file.time_column,
                sensor=pl.col(sensor).cast(pl.String).str.strip_chars().cast(pl.Categorical),
                value=value,
            )
            for frame in file.batches([file.time_column, sensor, value])
        )
        rows = pl.concat(picked).drop_nulls(["time", "sensor"]).unique(maintain_order=True)
        if file.rows > len(rows):
            self.notes.append(f"Left out {file.rows - len(rows):,} repeated or unlabelled rows.")
        sensors = rows["sensor"].unique(maintain_order=True).cast(pl.String).to_list()
        names = list(distinct([file.time_column, *sensors]))
        # A second reading at one time, as when the clocks go back, gets a row of its own.
        rows = rows.with_columns(
            pl.col("sensor").cast(pl.String).replace_strict(sensors, range(len(sensors))),
            repeat=pl.int_range(pl.len()).over("time", "sensor"),
        )
        wide = rows.pivot("sensor", on_columns=range(len(sensors)), index=["time", "repeat"])
        self._wide = wide.sort("time", "repeat").drop("repeat")
        self._wide.columns = names

    def parts(self, columns: Sequence[str] | None = None, verbatim: bool = False) -> Iterator[Part]:
        yield Part(self._wide, range(1, len(self._wide) + 1), f"{self.name}, pivoted, row")
