"""`covary pca`: principal components of a table or of PLINK genotypes."""

from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from covary.cli import output
from covary.cli.reading import Reader, reads_tables
from covary.errors import FileError, ParameterError, listed

if TYPE_CHECKING:
    from covary.decomposition import PCA
    from covary.tables import Table
    from covary.tables.files import DataFile

_USUAL_COUNT = 10
_MOST_PLOTTED_ROWS = 200_000
_MOST_COLORS = 20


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
    model: Annotated[
        Path | None, typer.Option(help="Project onto the components saved in this PREFIX.covary.")
    ] = None,
    as_json: output.AsJson = False,
    overwrite: output.Overwrite = False,
) -> None:
    """Find the principal components of a table, or of genotypes."""
    from covary.api import is_genotypes, load

    bed = is_genotypes(file)
    if bed and (reader.options or whiten or weights):
        raise ParameterError("a .bed file takes only -k, -o, --labels and --model")
    if model and (components is not None or standardize or weights or out is None):
        raise ParameterError("--model needs -o, and already fixes -k, --standardize and --weights")
    suffixes = ("eigenvec", "eigenval") if bed else ("scores.csv", "loadings.csv")
    for suffix in (*suffixes, "html") + ("covary",) * (model is None) if out is not None else ():
        output.guard(f"{out}.{suffix}", file, labels, model, overwrite=overwrite)
    saved = model and load(model)
    if saved and saved.kind != ("genotype_pca" if bed else "pca"):
        raise FileError(f"{model} is not a PCA of {'genotypes' if bed else 'a table'}")
    if components is not None and components.is_integer():
        components = int(components)
    if bed:
        fitted, facts = _genotypes(file, components, saved, out, labels)
    else:
        if labels is not None and not saved:
            reader = replace(reader, exclude=[*(reader.exclude or ()), labels])
        fitted, facts = _table(
            reader.scan(file), components, saved, out, labels, standardize, whiten, weights
        )
    if out is not None:
        if not saved:
            fitted.save(f"{out}.covary")
        written = (*suffixes, "html", "covary") if not saved else (suffixes[0], "html")
        output.note("Wrote " + ", ".join(f"{out}.{suffix}" for suffix in written))
    _summarise(fitted, facts, as_json)


def _genotypes(
    path: str, components: float | None, saved: Any, out: str | None, labels: str | None
) -> tuple[Any, dict[str, Any]]:
    from covary.genotypes import Fileset, genotype_pca, read_labels

    files = Fileset(path)
    groups = None if labels is None else read_labels(labels, files.samples)
    output.note(f"Read {len(files.samples):,} samples and {len(files.markers):,} markers.")
    if saved:
        fitted, result = saved, saved.project(files)
        output.note(f"Matched {result.matched:,} of the model's {len(saved.markers):,} markers.")
        facts = {"markers": result.matched}
    else:
        usual = _usual_count(len(files.samples), len(files.markers))
        fitted = result = genotype_pca(files, usual if components is None else components)
        if dropped := fitted.dropped:
            output.note(f"Dropped {len(dropped):,} markers that do not vary: {listed(dropped)}.")
        if fitted.non_autosomal:
            output.note(f"Left out {fitted.non_autosomal:,} markers on X, Y and MT.")
        facts = {"markers": len(fitted.markers), "dropped": dropped}
    if out is not None:
        from covary import plot

        result.write(out)
        figures = {"Samples": plot.scores(result.scores, groups), "Variance": plot.scree(fitted)}
        plot.write_page(f"{out}.html", figures, f"Principal components of {Path(path).name}")
    return fitted, {"samples": len(files.samples), **facts}


def _table(
    data: "DataFile",
    components: float | None,
    saved: Any,
    out: str | None,
    labels: str | None,
    standardize: bool,
    whiten: bool,
    weights: str | None,
) -> tuple[Any, dict[str, Any]]:
    from covary import decomposition
    from covary.tables import as_table

    table = as_table(data, weights)
    label = None if labels is None else table.select([labels]).columns[0]
    usual = _usual_count(table.rows, table.dim)
    fitted: PCA = saved or decomposition.pca(
        table, usual if components is None else components, standardize=standardize
    )
    if out is not None:
        from covary import plot
        from covary.tables.files import write

        fitted.scores(table, whiten, out=f"{out}.scores.csv")
        if not saved:
            write([fitted.loadings], f"{out}.loadings.csv")
        figures = {"Variance": plot.scree(fitted), **_score_figure(table, fitted, label, whiten)}
        figures["Loadings"] = plot.loadings(fitted)
        plot.write_page(f"{out}.html", figures, "Principal components")
    loadings = {"columns": fitted.columns, "components": fitted.components}
    return fitted, {"rows": data.rows, **loadings}


def _score_figure(table: "Table", fitted: "PCA", label: Any, whiten: bool) -> dict[str, Any]:
    """Unless a label is named, the first text column with only a few values gives the colours."""
    import numpy as np
    import polars as pl

    from covary import plot

    step = -(-table.rows // _MOST_PLOTTED_ROWS)
    parts = []
    for batch in (batch.gather_every(step) for batch in table.source.file.batches()):
        tags = batch.select(pl.selectors.string() if label is None else str(label))
        parts.append((fitted.transform(batch[[*map(str, table.columns)]], whiten)[:, :2], tags))
    candidates = pl.concat(tags for _, tags in parts)
    few = (tags for tags in candidates if label is not None or 1 < tags.n_unique() <= _MOST_COLORS)
    scores = np.vstack([scores for scores, _ in parts])
    heading = "Scores" if step == 1 else f"Scores of one row in {step:,}"
    colors = next(few, None)
    if colors is not None and colors.n_unique() > _MOST_COLORS:  # Perhaps a quantity, not groups.
        numbers = colors.cast(pl.Float64, strict=False)
        colors = numbers.fill_null(np.nan) if numbers.count() == colors.count() else colors
    return {heading: plot.scores(scores, colors)}


def _usual_count(rows: int, columns: int) -> int:
    return max(min(_USUAL_COUNT, rows - 1, columns), 1)


def _summarise(fitted: Any, facts: dict[str, Any], as_json: bool) -> None:
    variances, shares = fitted.variances, fitted.variance_ratio
    if as_json:
        output.show_json({"variances": variances, "variance_ratio": shares, **facts})
        return
    rows = enumerate(zip(variances, shares, accumulate(shares), strict=True), 1)
    output.show_table(
        ["component", "variance", "share %", "together %"],
        [
            (f"PC{n}", value, round(100 * own, 2), round(100 * all_, 2))
            for n, (value, own, all_) in rows
        ],
    )
