"""A long table (time, sensor, value) as a wide one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from covary.errors import FileError, LimitError, ParameterError
from covary.tables.files.numbers import text_of
from covary.tables.files.options import Options, matching
from covary.tables.files.parts import Part, Store
from covary.tables.files.plan import make_plan
from covary.tables.files.source import Source, parse_files
from covary.tables.files.text import distinct

MAX_CELLS = 250_000_000


def pivoted(name: str, paths: Sequence[Path], options: Options) -> tuple[Source, Options]:
    """A source with a row for each time and a column for each sensor, and the options for it."""
    whole = replace(options, columns=None, exclude=None)
    long = parse_files(name, paths, whole, store := Store())
    time, readings = _readings(name, long, whole, store)
    rows = readings.drop_nulls(["time", "sensor"]).unique(maintain_order=True)
    notes = list(long.notes)
    if lost := len(readings) - len(rows):
        notes.append(f"Left out {lost:,} rows that repeat another or lack a time or name.")
    wide = Part.of(_wide(rows, time), f"{name}, pivoted, row")
    return Source([wide], notes=notes), replace(options, time=time)


def pivot_hint(labels: pl.DataFrame, value: str) -> list[str]:
    """One column of numbers beside a few names that recur may be a long table."""
    tags = [tag.name for tag in labels if 1 < tag.n_unique() <= len(tag) / 2]
    return [f"If {tag!r} names sensors, pass --pivot {f'{tag},{value}'!r}." for tag in tags[:1]]


def _readings(name: str, long: Source, options: Options, store: Store) -> tuple[str, pl.DataFrame]:
    """The name of the time, and the columns time, sensor and value."""
    asked = matching(options.pivot, long.names)
    if len(asked) not in (2, 3):
        raise ParameterError("--pivot takes two columns: the sensor's name, then its value")
    *time, sensor, value = asked
    options = replace(options, columns=[value], time=time or options.time)
    plan = make_plan(long.parts, options, long.decimal)
    if plan.timing is None:
        raise FileError(f"{name} has no time to pivot on; name its column with --time")
    if value not in plan.numeric:
        raise ParameterError(f"column {value!r} holds no numbers; --pivot takes SENSOR,VALUE")
    parts = [plan.with_floats(part, store) for part in long.parts]
    frames = (
        pl.select(
            time=part.column(plan.timing.name),
            sensor=text_of(part.column(sensor)).cast(pl.Categorical),
            value=part.column(value).cast(pl.Float64),
        )
        for part in plan.timing.added_to(parts, options.day_first, store)
    )
    return plan.timing.name, pl.concat(frames)


def _wide(rows: pl.DataFrame, time: str) -> pl.DataFrame:
    sensors = rows["sensor"].unique(maintain_order=True).cast(pl.String).to_list()
    if len(sensors) * rows["time"].n_unique() > MAX_CELLS:
        raise LimitError(
            f"{len(sensors):,} sensors would pivot to more than {MAX_CELLS:,} cells; "
            "check that --pivot names the sensor first, or round the times to a common step"
        )
    # A second reading at one time, as when the clocks go back, gets a row of its own.
    numbered = rows.with_columns(
        pl.col("sensor").cast(pl.String).replace_strict(sensors, range(len(sensors))),
        repeat=pl.int_range(pl.len()).over("time", "sensor"),
    )
    wide = numbered.pivot("sensor", on_columns=range(len(sensors)), index=["time", "repeat"])
    wide = wide.sort("time", "repeat").drop("repeat")
    wide.columns = list(distinct([time, *sensors]))
    return wide
