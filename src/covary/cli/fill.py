import sys
from contextlib import redirect_stdout
from itertools import compress
from pathlib import Path
from typing import Annotated

import typer

from covary.cli import output
from covary.cli.reading import Reader, TableFile, reads_tables
from covary.errors import ParameterError
lazy from covary.sensors import fill as filling
lazy from covary.sensors.fill import Filled
lazy from covary.tables.files import format_of


@reads_tables
def fill(
    file: TableFile,
    reader: Reader,
    out: Annotated[Path, typer.Option("-o", "--out", help="The table with its gaps filled.")],
    cells_out: Annotated[
        Path | None,
        typer.Option(
            help="The list of filled cells, with their 95% intervals. "
            "Default: beside the table, as NAME.cells.csv for NAME.csv."
        ),
    ] = None,
    as_json: output.AsJson = False,
    overwrite: output.Overwrite = False,
) -> None:
    """Fill the gaps from the other columns and the neighbouring times."""
    piped = str(out) == "-"
    if cells_out is None and not piped:
        cells_out = _beside(out)
    if cells_out and cells_out.resolve() == out.resolve():
        raise ParameterError(f"--cells-out and --out are both {out}; name two files")
    for path in filter(None, (out, cells_out)):
        format_of(path)
        output.guard(path, file, overwrite=overwrite)
    filled = filling.fill(reader.scan(file), out=out, cells_out=cells_out)
    with redirect_stdout(sys.stderr if piped else sys.stdout):
        _show(filled, as_json)
    if cells_out:
        output.note(f"Wrote {out}. {cells_out} lists the filled cells and their intervals.")


def _beside(out: Path) -> Path:
    """The default place for the list of filled cells."""
    suffix = "".join(out.suffixes[-2:]) if out.suffix == ".gz" else out.suffix
    kind = suffix if suffix in (".parquet", ".arrow") else ".csv"
    return out.parent / f"{out.name.removesuffix(suffix)}.cells{kind}"


def _show(filled: Filled, as_json: bool) -> None:
    """The accuracy, with a line for each column that had gaps."""
    accuracy = filled.accuracy
    figures = accuracy.by_column()
    rows = list(compress(zip(*figures.values(), strict=True), accuracy.gaps))
    if as_json:
        pooled = "error", "baseline", "baseline_error", "coverage", "uses_time"
        output.show_json(
            {"filled": accuracy.gaps.sum()}
            | {name: getattr(accuracy, name) for name in pooled}
            | {"columns": [dict(zip(figures, row, strict=True)) for row in rows]}
        )
        return
    output.say(f"{filled}\n")
    if rows:
        headings = "column", "gaps", "hidden", "RMSE", f"RMSE of {accuracy.baseline}"
        output.show_table(headings, rows)
