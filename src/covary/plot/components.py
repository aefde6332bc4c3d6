"""Pictures of a PCA: the scree, the scores and the loadings."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from covary.display import natural_order
from covary.errors import ParameterError
from covary.plot import style
from covary.plot.style import Trace, figure, text
from covary.tables import Table, as_table
from covary.typing import Data, Floats, Ints
lazy from covary.decomposition import PCA
lazy from covary.decomposition.explained import Explained

MOST_GROUPS = 27
_CROWD = 2_000  # More points than this are drawn smaller.
_SYMBOLS = ("circle", "diamond", "square")


def scree(pca: Explained) -> Figure:
    """Each component's share of the variance, and the running total."""
    shares = pca.variance_ratio
    common = {"x": np.arange(1, len(shares) + 1), "hovertemplate": "PC%{x}: %{y:.1%}"}
    return figure(
        [
            {"type": "bar", "y": shares, "name": "each", **common},
            {"y": np.cumsum(shares), "name": "together", "line": {"color": style.GREY}, **common},
        ],
        340,
        legend=style.LEGEND_ABOVE,
        xaxis={"title": "component", "dtick": 1 if len(shares) <= 20 else None},
        yaxis={"title": "share of variance", "tickformat": ".1~%", "rangemode": "tozero"},
    )


def scores(
    scores: Data,
    labels: Iterable[object] | None = None,
    components: tuple[int, int] = (1, 2),
    *,
    names: Sequence[object] | None = None,
    shares: Floats | None = None,
    hollow: Sequence[bool] | None = None,
) -> Figure:
    """Rows in the plane of two `components` (counted from 1), coloured by a label for each row.

    Labels are groups; numbers with many distinct values get a colour scale instead. The pointer
    shows a row's entry in `names`, and the axes show the components' `shares` of the variance.
    Rows marked in `hollow` are drawn in outline. A single component is drawn against the row
    number.
    """
    points, titles = _plane(as_table(scores), components, shares)
    tags = None if labels is None else np.fromiter(labels, dtype=object)
    for what, given in (("labels", tags), ("names", names), ("hollow marks", hollow)):
        if given is not None and len(given) != len(points):
            raise ParameterError(f"there are {len(given):,} {what} for {len(points):,} rows")

    share = style.MOST_POINTS / max(len(points), 1)
    shown = style.thinned_cloud(points, share)
    groups = [("", slice(None), {"color": style.BLUE})] if tags is None else _groups(tags[shown])
    look = {"size": 4 if len(shown) > _CROWD else 7, "opacity": 0.7}
    traces = []
    for name, members, marker in groups:
        rows = shown[members]
        x, y = points[rows].astype(np.float32).T
        if hollow is not None:
            shape = marker.get("symbol", "circle")
            marker |= {"symbol": [f"{shape}-open" if hollow[row] else shape for row in rows]}
        trace = {"x": x, "y": y, "mode": "markers", "name": name, "marker": look | marker}
        traces.append(trace | _hover(rows, names))
    return figure(
        traces,
        520,
        title=style.sample_note(len(shown), len(points)) if share < 1 else {},
        legend={"itemsizing": "constant"},
        xaxis_title=titles[0],
        yaxis_title=titles[1],
    )


def _plane(
    table: Table, components: tuple[int, int], shares: Floats | None
) -> tuple[Floats, list[str]]:
    """The points' two coordinates, and the titles of their axes."""
    count = table.dim
    if count == 1:
        points = np.column_stack([np.arange(1, table.rows + 1), table.to_numpy()])
        return points, ["row", _title(1, shares)]
    if len(components) != 2 or min(components) < 1 or max(components) > count:
        raise ParameterError(f"give two components, numbered 1 to {count}; got {components}")
    chosen = np.subtract(components, 1)
    points = table.per_row(lambda block: block.cells.take(chosen).to_numpy())
    return points, [_title(number, shares) for number in components]


def _title(number: int, shares: Floats | None) -> str:
    return f"PC{number}" if shares is None else f"PC{number} ({shares[number - 1]:.1%})"


def _hover(rows: Ints, names: Sequence[object] | None) -> Trace:
    if names is None:
        return {"customdata": rows + 1, "hovertemplate": "row %{customdata:,}"}
    words = np.asarray(names, dtype=object)[rows]
    return {"hovertext": [text(word) for word in words], "hovertemplate": "%{hovertext}"}


def _groups(tags: np.ndarray[Any, Any]) -> Iterable[tuple[str, Any, Trace]]:
    """For each trace: its name, which points it has, and how they look."""
    words = np.array([style.shortened(tag, 200) for tag in tags], dtype=str)
    names, group, counts = np.unique(words, return_inverse=True, return_counts=True)
    if len(names) > MOST_GROUPS and all(isinstance(tag, int | float | np.number) for tag in tags):
        scale = {"colorscale": "Viridis", "colorbar": {"thickness": 12, "outlinewidth": 0}}
        yield "", slice(None), {"color": tags.astype(np.float64), **scale}
        return
    largest = np.argsort(-counts, kind="stable")[:MOST_GROUPS].tolist()
    largest.sort(key=lambda number: natural_order(names[number]))
    if len(names) > MOST_GROUPS:
        yield "others", ~np.isin(group, largest), {"color": "#c4cad1"}
    for order, number in enumerate(largest):
        lap, color = divmod(order, len(style.PALETTE))
        look = {"color": style.PALETTE[color], "symbol": _SYMBOLS[lap]}
        yield text(names[number], 40), group == number, look


def loadings(pca: PCA, components: int = 3, most: int = 25) -> Figure:
    """The weights in the first `components`, for the `most` columns that weigh most in them."""
    if components < 1 or most < 1:
        raise ParameterError(f"components and most must be 1 or more; got {components}, {most}")
    weights = pca.components[:components]
    # Ranked within each component, so that one with a few heavy columns can't crowd out the rest.
    ranks = np.argsort(-np.abs(weights), axis=1, kind="stable")[:, :most]
    chosen = sorted(list(dict.fromkeys(ranks.T.ravel().tolist()))[:most])
    names = [pca.columns[position] for position in chosen]
    reach = 1.05 * np.abs(weights).max()
    traces, axes = [], {}
    for order, row in enumerate(weights[:, chosen]):
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                "x": row,
                "xaxis": f"x{order + 1}",
                "marker": {"color": np.where(row < 0, style.RED, style.BLUE)},
                "hovertext": [text(name) for name in names],
                "hovertemplate": "%{hovertext}: %{x:.3f}<extra></extra>",
            }
        )
        axes[f"xaxis{order + 1}"] = {
            "title": _title(order + 1, pca.variance_ratio),
            "domain": [(order + 0.04) / len(weights), (order + 0.96) / len(weights)],
            "range": [-reach, reach],
        }
    heaviest = f"the {len(names)} heaviest of {len(pca.columns):,} columns"
    return figure(
        traces,
        110 + 20 * len(names),
        title={"text": heaviest if len(names) < len(pca.columns) else ""},
        showlegend=False,
        yaxis=style.name_axis(names, most, autorange="reversed"),
        **axes,
    )
