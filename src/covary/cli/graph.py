"""`covary graph`: which columns depend on each other directly."""

from pathlib import Path
from typing import Annotated

import typer

from covary.cli import output
from covary.cli.reading import Reader, TableFile, reads_tables
from covary.errors import ParameterError
lazy from covary import plot
lazy from covary.estimate.lasso import best_graph, graphical_lasso_path
lazy from covary.sensors.autocorrelation import residuals as residuals_of
lazy from covary.tables import as_table


@reads_tables
def graph(
    file: TableFile,
    reader: Reader,
    penalty: Annotated[
        float | None,
        typer.Option(help="From 0 to 1; the larger, the fewer edges. Default: the best by BIC."),
    ] = None,
    out: Annotated[
        Path, typer.Option("-o", "--out", help="The page on which the network is drawn.")
    ] = Path("graph.html"),
    save: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Also save the sparse Gaussian.")
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that weighs the rows.")
    ] = None,
    residuals: Annotated[
        bool | None,
        typer.Option(
            "--residuals/--no-residuals",
            help="Link what each column's own past leaves unexplained, or the values themselves. "
            "Default: residuals if the file has times, and no --penalty, --weights or --save.",
        ),
    ] = None,
    as_json: output.AsJson = False,
    overwrite: output.Overwrite = False,
) -> None:
    """Print and draw the direct dependencies between columns."""
    if residuals and (weights or save):
        raise ParameterError("--weights and --save apply to the values; leave out --residuals")
    for path in (out, save):
        output.guard(path, file, overwrite=overwrite)

    table = as_table(reader.scan(file), weights)
    if residuals is None:
        residuals = table.time_column is not None and (penalty, weights, save) == (None,) * 3
    if residuals:
        output.note(
            "Linking residuals, since unrelated series share slow swings (see --no-residuals)."
        )
        table = residuals_of(table)
    point = best_graph(table) if penalty is None else graphical_lasso_path(table, [penalty])[0]
    edges = point.gaussian.edges()

    heading = f"{len(edges):,} edges among {table.dim:,} columns"
    heading += f", {'pruned from' if penalty is None else 'at'} penalty {point.penalty:.3g}"
    figures = {heading: plot.network(point.gaussian)}
    plot.write_page(out, figures, f"Direct dependencies in {Path(file).name}")
    if save:
        point.gaussian.save(save)
    output.note(f"{heading}. Wrote {out}" + (f" and {save}" if save else ""))
    if as_json:
        facts = {"penalty": point.penalty, "duality_gap": point.gap, "residuals": residuals}
        output.show_json({**facts, "columns": table.columns, "edges": edges})
    else:
        output.show_table(edges.columns, edges.rows())
