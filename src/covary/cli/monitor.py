"""`covary monitor`: learn what is normal."""

from pathlib import Path
from typing import Annotated

import typer

from covary.cli import output
from covary.cli.models import monitor_record
from covary.cli.reading import Reader, TableFile, reads_tables
lazy from covary.sensors.monitor import Monitor
lazy from covary.sensors.timeline import during
lazy from covary.tables import as_table


@reads_tables
def monitor(
    file: TableFile,
    reader: Reader,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="MODEL", help="The file to write.")],
    false_alarm: Annotated[
        float, typer.Option(metavar="RATE", help="The share of normal rows that may alarm.")
    ] = 0.01,
    normal: Annotated[
        str | None,
        typer.Option(metavar="PERIOD", help="Learn only from 2024-01-08..2024-02-04, or 1..400."),
    ] = None,
    robust: Annotated[bool, typer.Option("--robust", help="The rows may include faults.")] = False,
    as_json: output.AsJson = False,
    overwrite: output.Overwrite = False,
) -> None:
    """Learn what is normal from a table of sensors, for `covary check`."""
    output.guard(out, file, overwrite=overwrite)
    table = as_table(reader.scan(file))
    learnt = Monitor.fit(during(table, normal) if normal else table, false_alarm, robust=robust)
    learnt.save(out)
    if as_json:
        output.show_json(monitor_record(learnt))
        return
    output.say(f"Learnt {len(learnt.columns):,} columns from {learnt.rows:,} rows; wrote {out}.")
    output.say(
        f"Alarms: {100 * false_alarm:.3g}% promised, {learnt.measured_rate:.1%} measured on "
        f"held-out blocks ({', '.join(f'{rate:.1%}' for rate in learnt.block_rates)})"
        f"{', the faults included' if robust else ''}."
    )
    output.say_each(learnt.notes)
