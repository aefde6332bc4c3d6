"""`covary pca`: principal components of a table or of PLINK genotypes."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from covary.cli import output
from covary.cli.models import load_kind, show_variances
from covary.cli.reading import Reader, reads_tables
from covary.errors import ParameterError, listed
lazy from covary import decomposition
lazy from covary.api import is_genotypes
lazy from covary.decomposition.explained import Explained
lazy from covary.genotypes import Fileset, genotype_pca, read_labels
lazy from covary.plot import write_population_page
lazy from covary.plot.component_pages import write_table_page
lazy from covary.tables import as_table
lazy from covary.tables.files import write

_USUAL_COUNT = 10


@reads_tables
def pca(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A table, or a PLINK 1 .bed file.")],
    reader: Reader,
    components: Annotated[
        float | None,
        typer.Option("-k", "--components", help="A count, or a share such as 0.9. Default: 10."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option("-o", "--out", metavar="PREFIX", help="Write the results, plots and model."),
    ] = None,
    standardize: Annotated[
        bool, typer.Option("--standardize", help="Give every column unit variance first.")
    ] = False,
    whiten: Annotated[
        bool, typer.Option("--whiten", help="Give the scores unit variance.")
    ] = False,
    weights: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that weighs the rows.")
    ] = None,
    labels: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Colour by a column; for a .bed, by a file of labels."),
    ] = None,
    label_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Which column of that file. Default: the last."),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Project onto the components saved in this PREFIX.covary.")
    ] = None,
    as_json: output.AsJson = False,
    overwrite: output.Overwrite = False,
) -> None:
    """Find the principal components of a table, or of genotypes."""
    if model and out is None:
        raise ParameterError("--model needs -o PREFIX, for the scores of the new rows")
    if model and (components is not None or standardize or weights):
        raise ParameterError("--model already fixes -k, --standardize and --weights")
    job = _Job(_bed_for(file) or file, components, out, labels, model, overwrite)
    if label_column is not None and not (labels and is_genotypes(job.file)):
        raise ParameterError("--label-column goes with a .bed file and --labels FILE")
    if not is_genotypes(job.file):
        fitted, facts = _of_table(job, reader, standardize, whiten, weights)
    elif reader.options or whiten or weights:
        raise ParameterError("a .bed file takes only -k, -o, --labels, --label-column and --model")
    else:
        fitted, facts = _of_genotypes(job, label_column)
    if as_json:
        shares = fitted.variance_ratio
        output.show_json({"variances": fitted.variances, "variance_ratio": shares, **facts})
        return
    show_variances(fitted)
    if out is None:
        output.note("Add -o PREFIX to write the scores, their plots and the model.")


@dataclass(frozen=True)
class _Job:
    """The options that tables and genotypes share."""

    file: str
    components: float | None
    out: str | None
    labels: str | None
    model: Path | None
    overwrite: bool

    @property
    def title(self) -> str:
        return f"Principal components of {Path(self.file).name}"

    def outputs(self, scores: str, of_the_fit: str) -> list[str]:
        """The files to be written, given two suffixes. A bad one is refused before any work."""
        if self.out is None:
            return []
        suffixes = (scores, "html") if self.model else (scores, of_the_fit, "html", "covary")
        paths = [f"{self.out}.{suffix}" for suffix in suffixes]
        for path in paths:
            output.guard(path, self.file, self.labels, self.model, overwrite=self.overwrite)
        return paths

    def saved(self, kind: str) -> Any:
        return None if self.model is None else load_kind(self.model, kind)

    def wanted(self, rows: int, columns: int) -> float:
        """The count or the share of components."""
        if self.components is None:
            return max(min(_USUAL_COUNT, rows - 1, columns), 1)
        return int(self.components) if self.components.is_integer() else self.components


def _bed_for(file: str) -> str | None:
    """PLINK's users name a set of files by its prefix, or by any one of the three."""
    prefix = re.sub(r"\.(bim|fam)$", "", file)
    if prefix == file and Path(file).exists():
        return None
    return f"{prefix}.bed" if Path(f"{prefix}.bed").is_file() else None


def _of_genotypes(job: _Job, label_column: str | None) -> tuple[Explained, dict[str, Any]]:
    outputs = job.outputs("eigenvec", "eigenval")
    fitted = job.saved("genotype_pca")
    files = Fileset(job.file)
    output.note(f"Read {len(files.samples):,} samples and {len(files.markers):,} markers.")
    labels = None
    if job.labels is not None:
        plotted = (fitted.samples if fitted else ()) + files.samples
        labels = read_labels(job.labels, plotted, label_column)
        if lacking := labels.count(None):
            output.note(f"{job.labels} has no label for {lacking:,} of {len(labels):,} samples.")

    projection = None
    facts: dict[str, Any] = {"samples": len(files.samples)}
    if fitted:
        projection = fitted.project(files)
        output.note(f"Matched {projection.matched:,} of {len(fitted.markers):,} saved markers.")
        facts |= {"markers": projection.matched}
    else:
        fitted = genotype_pca(files, job.wanted(len(files.samples), len(files.markers)))
        if dropped := fitted.dropped:
            output.note(f"Dropped {len(dropped):,} markers that do not vary: {listed(dropped)}.")
        if fitted.non_autosomal:
            output.note(f"Left out {fitted.non_autosomal:,} markers on X, Y and MT.")
        facts |= {"markers": len(fitted.markers), "dropped": dropped}

    if outputs:
        (projection or fitted).write(job.out)
        if projection is None:
            fitted.save(f"{job.out}.covary")
        write_population_page(f"{job.out}.html", fitted, labels, projection, job.title)
        output.note("Wrote " + ", ".join(outputs))
    return fitted, facts


def _of_table(
    job: _Job, reader: Reader, standardize: bool, whiten: bool, weights: str | None
) -> tuple[Explained, dict[str, Any]]:
    outputs = job.outputs("scores.csv", "loadings.csv")
    saved = job.saved("pca")
    if job.labels is not None and not saved:
        reader = replace(reader, exclude=[*(reader.exclude or ()), job.labels])
    table = as_table(reader.scan(job.file), weights)
    label = None if job.labels is None else table.select([job.labels]).columns[0]
    fitted = saved or decomposition.pca(
        table, job.wanted(table.rows, table.dim), standardize=standardize
    )

    if outputs:
        fitted.scores(table, whiten, out=f"{job.out}.scores.csv")
        if not saved:
            write([fitted.loadings], f"{job.out}.loadings.csv")
            fitted.save(f"{job.out}.covary")
        write_table_page(f"{job.out}.html", fitted, table, label, whiten, job.title)
        output.note("Wrote " + ", ".join(outputs))
    return fitted, {"rows": table.rows, "columns": fitted.columns, "components": fitted.components}
