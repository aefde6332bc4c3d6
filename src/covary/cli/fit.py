"""`covary fit`: a Gaussian from a table."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from covary.cli import output
from covary.cli.models import describe, gaussian_record
from covary.cli.reading import Reader, TableFile, reads_tables
lazy from covary.estimate.fit import fit as fit_gaussian


@reads_tables
def fit(
    file: TableFile,
    reader: Reader,
    out: Annotated[
        Path | None, typer.Option("-o", "--out", metavar="MODEL", help="Save the Gaussian.")
    ] = None,
    covariance: Annotated[
        Literal["full", "diagonal", "isotropic"], typer.Option(help="Its structure.")
    ] = "full",
    weights: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that weighs the rows.")
    ] = None,
    ddof: Annotated[float, typer.Option(help="Divide by n minus this.")] = 0,
    ridge: Annotated[float, typer.Option(help="Add this to each variance.")] = 0,
    shrinkage: Annotated[
        str | None,
        typer.Option(metavar="AMOUNT", help="Weaken correlations: 0 to 1, ledoit-wolf or oas."),
    ] = None,
    standardize: Annotated[
        bool, typer.Option(help="Shrink only the correlations, so that units don't matter.")
    ] = True,
    robust: Annotated[bool, typer.Option("--robust", help="Ignore outlying rows.")] = False,
    as_json: output.AsJson = False,
    overwrite: output.Overwrite = False,
) -> None:
    """Fit a Gaussian to a table, gaps and all."""
    output.guard(out, file, overwrite=overwrite)

    gaussian = fit_gaussian(
        reader.scan(file),
        covariance,
        weights=weights,
        ddof=ddof,
        ridge=ridge,
        shrinkage=_number_or_word(shrinkage),
        standardize=standardize,
        robust=robust,
    )
    if out is not None:
        gaussian.save(out)
        output.note(f"Wrote {out}")
    if as_json:
        output.show_json(gaussian_record(gaussian))
    else:
        describe(gaussian)


def _number_or_word(text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
