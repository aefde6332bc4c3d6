from pathlib import Path
from typing import Annotated

import typer

from covary.cli import output
from covary.cli.reading import Reader, TableFile, reads_tables
from covary.errors import ParameterError


@reads_tables
def fill(
    file: TableFile,
    reader: Reader,
    out: Annotated[Path, typer.Option("-o", "--out", help="The table with its gaps filled.")],
    cells: Annotated[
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
    import covary

    if cells is None:
        suffix = "".join(out.suffixes[-2:]) if out.suffix == ".gz" else out.suffix
        kind = suffix if suffix in (".parquet", ".arrow") else ".csv"
        cells = out.parent / f"{out.name.removesuffix(suffix)}.cells{kind}"
    if cells.resolve() == out.resolve():
        raise ParameterError(f"--cells and --out are both {out}; name two files")
    for path in (out, cells):
        output.guard(path, file, overwrite=overwrite)
    filled = covary.fill(reader.scan(file), out=out, cells_out=cells)
    accuracy = filled.accuracy
    header = "column", "gaps", "hidden", "rmse", "baseline_rmse"
    each = accuracy.columns, accuracy.gaps, accuracy.hidden, accuracy.rmse, accuracy.baseline_rmse
    rows = [row for row in zip(*each, strict=True) if row[1]]
    if as_json:
        pooled = "error", "baseline", "baseline_error", "coverage", "uses_time"
        output.show_json(
            {"out": out, "cells": cells, "filled": accuracy.gaps.sum()}
            | {name: getattr(accuracy, name) for name in pooled}
            | {"columns": [dict(zip(header, row, strict=True)) for row in rows]}
        )
    else:
        output.say(str(filled))
        if rows:
            output.say()
            output.show_table((*header[:3], "RMSE", f"RMSE of {accuracy.baseline}"), rows)
    output.note(f"Wrote {out}. {cells} lists the filled cells and their intervals.")
