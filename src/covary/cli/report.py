"""`covary report`"""

import shutil
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from covary.cli import output
from covary.cli.precompile import compiling_ahead
from covary.cli.reading import Reader, TableFile, reads_tables
lazy from covary.reporting import report as reporting
lazy from covary.reporting.analysis import is_period
lazy from covary.reporting.report import Report

Page = Annotated[Path, typer.Option("-o", "--out", metavar="PAGE", help="The HTML page to write.")]


@reads_tables
@compiling_ahead()
def report(
    file: TableFile,
    reader: Reader,
    out: Page = Path("report.html"),
    normal: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|PERIOD",
            help="What is known to be normal: another file, or a period of this one, such as "
            "2024-01-08..2024-02-04 or, in rows, 1..400.",
        ),
    ] = None,
    false_alarm: Annotated[
        float, typer.Option(metavar="RATE", help="The share of normal rows that may alarm.")
    ] = 0.01,
    title: Annotated[str | None, typer.Option(help="The page's heading.")] = None,
    as_json: output.AsJson = False,
    overwrite: output.Overwrite = False,
) -> None:
    """Find what is abnormal in a table of sensors, and write an offline page about it."""
    output.guard(out, file, normal, overwrite=overwrite)
    data = reader.scan(file)
    if reader.exclude:  # The normal file need not have them: a column that labels faults, say.
        reader = replace(reader, columns=[str(name) for name in data.columns], exclude=None)
    known = normal if normal is None or is_period(normal) else reader.scan(normal)
    written = reporting.report(data, out, normal=known, false_alarm=false_alarm, title=title)
    if as_json:
        output.show_json(as_record(written))
    else:
        show_verdict(written)
    output.note(f"Wrote {out}.")


def as_record(written: Report) -> dict[str, Any]:
    verdict = {"headline": written.headline, "verdict": dict(written.verdict)}
    return {"path": written.path, **verdict, **written.facts}


def show_verdict(written: Report) -> None:
    output.say(written.headline)
    indent = 4 + max(len(topic) for topic, _ in written.verdict)
    width = max(min(shutil.get_terminal_size((100, 0)).columns, 110), 60)
    for topic, text in written.verdict:
        lead, hang = f"  {topic}".ljust(indent), " " * indent
        output.say(textwrap.fill(text, width, initial_indent=lead, subsequent_indent=hang))
