"""`covary whatif`: what the other columns would read."""

from typing import Annotated

import typer

from covary.cli import output
from covary.cli.models import ModelFile, gaussian_of
from covary.errors import ColumnError, ParameterError

_UNUSUAL_DEVIATIONS = 4


def whatif(
    model: ModelFile,
    given: Annotated[
        list[str], typer.Option(metavar="NAME=VALUE", help="A column's value. Repeat for more.")
    ],
    level: Annotated[float, typer.Option(help="The share that each interval holds.")] = 0.95,
    as_json: output.AsJson = False,
) -> None:
    """Show what the other columns would read, if some took given values."""
    from covary.api import load

    saved, values = load(model), _values(given)
    gaussian = gaussian_of(saved, model)
    if saved.kind == "monitor":
        columns, mean, std, lower, upper = saved.whatif(values, level)
    else:
        rest = gaussian.condition(values)
        columns, mean, std, (lower, upper) = rest.columns, rest.mean, rest.std, rest.interval(level)
    for name, value in values.items():
        distance = gaussian.marginal([name]).squared_mahalanobis(value) ** 0.5
        if distance > _UNUSUAL_DEVIATIONS:
            output.note(
                f"{name} = {value:g} is {distance:.1f} standard deviations from its mean, "
                "so this is an extrapolation."
            )
    usual = gaussian.marginal(columns).mean
    if as_json:
        figures = {"mean": mean, "std": std, "lower": lower, "upper": upper, "usual": usual}
        output.show_json({"given": values, "level": level, "columns": columns, **figures})
    else:
        header = ["column", "expected", f"{level * 100:g}% from", "to", "usually"]
        output.show_table(header, zip(columns, mean, lower, upper, usual, strict=True))


def _values(given: list[str]) -> dict[str, float]:
    values: dict[str, float] = {}
    for text in given:
        name, _, number = text.rpartition("=")
        if name in values:
            raise ColumnError(f"{name!r} is given twice")
        try:
            values[name] = float(number if name else "")
        except ValueError:
            raise ParameterError(
                f'cannot read --given {text!r}; write a name and a number, as in "room 1=2.7", '
                "and repeat --given for each column"
            ) from None
    return values
