"""What the commands that take a saved model share."""

from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import numpy as np

from covary.cli import output
from covary.display import counted
from covary.errors import FileError
lazy from covary.api import load
lazy from covary.decomposition.explained import Explained
lazy from covary.gaussian import Gaussian
lazy from covary.sensors.monitor import Monitor

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model.")]

# What each kind is called, and the command that saves one.
_KINDS = {
    "gaussian": ("a Gaussian", "fit FILE -o MODEL"),
    "monitor": ("a monitor", "monitor FILE -o MODEL"),
    "pca": ("a PCA of a table", "pca FILE -o PREFIX"),
    "genotype_pca": ("a PCA of genotypes", "pca FILE.bed -o PREFIX"),
    "regression": ("a regression", "regress FILE --target NAME -o MODEL"),
    "image": ("a compressed picture", "image compress IN OUT"),
}
_MOST_LISTED_COLUMNS = 60
_MOST_COMPARED_COLUMNS = 2000
_LISTED_PAIRS = 10


def load_kind(path: Path, wanted: str, *also: str) -> Any:
    """A saved model of the wanted kind, or of one that will `also` do."""
    model = load(path)
    if model.kind not in (wanted, *also):
        found = _KINDS[model.kind][0] if model.kind in _KINDS else f"a {type(model).__name__}"
        words, command = _KINDS[wanted]
        raise FileError(f"{path} holds {found}, not {words}; `covary {command}` saves one")
    return model


def load_gaussian(path: Path) -> tuple[Any, Gaussian]:
    """A Gaussian, a monitor or principal components, and the Gaussian that it holds."""
    model = load_kind(path, "gaussian", "monitor", "pca")
    return model, model if model.kind == "gaussian" else model.gaussian


def monitor_record(monitor: Monitor) -> dict[str, Any]:
    """A monitor's settings and measured rates, for JSON."""
    names = "columns", "rows", "lags", "limit", "false_alarm", "measured_rate", "block_rates"
    return {name: getattr(monitor, name) for name in (*names, "notes")}


def show_variances(pca: Explained) -> None:
    percents = 100 * pca.variance_ratio
    together = [round(total, 2) for total in accumulate(percents)]
    output.show_table(
        ["component", "variance", "share %", "together %"],
        zip(pca.names, pca.variances, percents.round(2), together, strict=True),
    )


def gaussian_record(gaussian: Gaussian) -> dict[str, Any]:
    """A Gaussian for JSON, with its matrices unless they are huge."""
    names = ["rank", "columns", "mean", "std"]
    names += ["cov", "corr"] if gaussian.dim <= _MOST_COMPARED_COLUMNS else []
    return {"form": gaussian.form.kind} | {name: getattr(gaussian, name) for name in names}


def describe(gaussian: Gaussian) -> None:
    """Print the columns, and the pairs that move together most."""
    columns, mean, std = gaussian.columns, gaussian.mean, gaussian.std
    comparable = gaussian.dim <= _MOST_COMPARED_COLUMNS
    size = counted(gaussian.dim, "column")
    output.say(f"A Gaussian over {size}, {gaussian.form.kind} covariance.")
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
