"""`covary sample`: random rows from a model."""

from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl

from covary.cli import output
from covary.cli.models import ModelFile, load_gaussian
lazy from covary.gaussian.sampling import batches_of_draws
lazy from covary.tables.files import write


def sample(
    model: ModelFile,
    count: Annotated[int, typer.Option("-n", "--rows", min=1, help="How many rows.")] = 1000,
    seed: Annotated[int | None, typer.Option(min=0, help="Makes the draws repeatable.")] = None,
    out: Annotated[
        Path | None,
        typer.Option("-o", "--out", help="The file to write. Default: CSV on standard output."),
    ] = None,
    as_json: output.AsJson = False,
    overwrite: output.Overwrite = False,
) -> None:
    """Draw random rows from a model."""
    output.guard(out, model, overwrite=overwrite)

    _, gaussian = load_gaussian(model)
    names = [str(name) for name in gaussian.columns]
    batches = batches_of_draws(gaussian.form, gaussian.mean, count, seed)
    if as_json and out is None:
        rows = [row for batch in batches for row in batch.tolist()]
        output.show_json({"columns": gaussian.columns, "rows": rows})
        return
    write((pl.from_numpy(batch, names, orient="row") for batch in batches), out or "-")
    if out is not None:
        output.note(f"Wrote {count:,} rows to {out}")
    if as_json and str(out) != "-":
        output.show_json({"columns": gaussian.columns, "path": out})
