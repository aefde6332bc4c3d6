"""`covary whatif`: what the other columns would read."""

from typing import Annotated

import typer

from covary.cli import output
from covary.cli.models import ModelFile, load_gaussian
from covary.errors import ColumnError, ParameterError

_UNUSUAL_DEVIATIONS = 4


def whatif(
    model: ModelFile,
    given: Annotated[
        list[str], typer.Option(metavar="NAME=VALUE", help="A column's value: a=1 or a=1,b=2.")
    ],
    level: Annotated[float, typer.Option(help="The share that each interval holds.")] = 0.95,
    as_json: output.AsJson = False,
) -> None:
    """Show what the other columns would read, if some took given values."""
    saved, gaussian = load_gaussian(model)
    values = _values(given, {str(name) for name in gaussian.columns})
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


def _values(given: list[str], columns: set[str]) -> dict[str, float]:
    values: dict[str, float] = {}
    for text in (pair for entry in given for pair in _pairs(entry, columns)):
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


def _pairs(entry: str, columns: set[str]) -> list[str]:
    """One NAME=VALUE, or several with commas between. A column's name may hold either mark."""
    name, parts = entry.rpartition("=")[0], entry.split(",")
    several = name not in columns and all("=" in part for part in parts)
    return [part.strip() for part in parts] if several else [entry]
