"""`covary regress`: Bayesian linear regression of one column on the others."""

from pathlib import Path
from typing import Annotated, Any

import typer

from covary.cli import output
from covary.cli.reading import Reader, TableFile, reads_tables
lazy from covary import bayes
lazy from covary.gaussian.arguments import require_level


@reads_tables
def regress(
    file: TableFile,
    reader: Reader,
    target: Annotated[str, typer.Option(metavar="NAME", help="The column to predict.")],
    prior: Annotated[
        str, typer.Option(help="evidence (tuned), flat (least squares), or a ridge strength.")
    ] = "evidence",
    noise_variance: Annotated[
        float | None, typer.Option(help="If it is known; otherwise it is estimated.")
    ] = None,
    intercept: Annotated[bool, typer.Option(help="Fit an intercept.")] = True,
    weights: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that weighs the rows.")
    ] = None,
    level: Annotated[float, typer.Option(help="The probability in each interval.")] = 0.95,
    out: Annotated[Path | None, typer.Option("-o", "--out", help="Save the model.")] = None,
    as_json: output.AsJson = False,
    overwrite: output.Overwrite = False,
) -> None:
    """Regress one column on the others, with an interval for each coefficient."""
    require_level(level)
    output.guard(out, file, overwrite=overwrite)
    model = bayes.regress(
        reader.scan(file),
        target,
        _number_or_word(prior),
        noise_variance=noise_variance,
        intercept=intercept,
        weights=weights,
    )
    if out is not None:
        model.save(out)
        output.note(f"Wrote {out}")
    rows = list(zip(model.names, model.mean, model.std, *model.interval(level), strict=True))
    if as_json:
        facts = "target", "prior", "ridge", "count", "noise_variance", "dof", "r_squared"
        result = {name: getattr(model, name) for name in (*facts, "log_evidence", "notes")}
        keys = "name", "mean", "std", "lower", "upper"
        coefficients = [dict(zip(keys, row, strict=True)) for row in rows]
        output.show_json(result | {"level": level, "coefficients": coefficients})
    else:
        output.say(model.caption + "\n")
        ends = f"{50 * (1 - level):g}%", f"{50 * (1 + level):g}%"
        output.show_table(("coefficient", "mean", "std", *ends), rows)


def _number_or_word(prior: str) -> Any:
    try:
        return float(prior)
    except ValueError:
        return prior
