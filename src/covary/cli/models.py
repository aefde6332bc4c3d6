"""What the commands that take a saved model share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from covary.cli import output
from covary.errors import FileError

if TYPE_CHECKING:
    from covary.gaussian import Gaussian

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]

_MOST_LISTED_COLUMNS = 60
_MOST_COMPARED_COLUMNS = 2000
_LISTED_PAIRS = 10


def gaussian_of(model: Any, path: Path) -> "Gaussian":
    """The model itself, or the Gaussian of a monitor or of principal components."""
    gaussian: Gaussian | None = (
        model if model.kind == "gaussian" else getattr(model, "gaussian", None)
    )
    if gaussian is None:
        raise FileError(f"{path} holds a {model.kind}, not a Gaussian; `covary fit` saves one")
    return gaussian


def describe(gaussian: "Gaussian", as_json: bool) -> None:
    """Print the columns, and the pairs that move together most."""
    import numpy as np

    columns, mean, std = gaussian.columns, gaussian.mean, gaussian.std
    comparable = gaussian.dim <= _MOST_COMPARED_COLUMNS
    if as_json:
        facts = {"covariance": gaussian.form.kind, "rank": gaussian.rank, "columns": columns}
        matrices = {"cov": gaussian.cov, "corr": gaussian.corr} if comparable else {}
        output.show_json({**facts, "mean": mean, "std": std, **matrices})
        return
    output.say(f"A Gaussian over {gaussian.dim:,} columns, {gaussian.form.kind} covariance.")
    if gaussian.rank < gaussian.dim:
        output.say(
            f"Its rank is {gaussian.rank:,}: some columns are constant or follow exactly from "
            "others, and rows that break those rules have no density."
        )
    output.say()
    rows = list(zip(columns, mean, std, strict=True))
    output.show_table(["column", "mean", "std"], rows[:_MOST_LISTED_COLUMNS])
    if len(rows) > _MOST_LISTED_COLUMNS:
        output.say(f"and {len(rows) - _MOST_LISTED_COLUMNS:,} more; --json gives them all")
    if comparable and (corr := np.triu(np.nan_to_num(gaussian.corr), 1)).any():
        strongest = np.argsort(-np.abs(corr), axis=None, kind="stable")[:_LISTED_PAIRS]
        pairs = zip(*np.unravel_index(strongest, corr.shape), strict=True)
        output.say()
        output.show_table(
            ["column", "moves with", "correlation"],
            [(columns[i], columns[j], round(corr[i, j], 3)) for i, j in pairs if corr[i, j]],
        )
