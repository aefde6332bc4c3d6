"""Pictures of a PCA: the scree, the scores and the loadings."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from plotly.graph_objects import Figure

from covary.errors import ParameterError
from covary.plot import style
from covary.plot.style import Trace, figure, text
from covary.typing import Floats

if TYPE_CHECKING:
    from covary.decomposition import PCA

MOST_GROUPS = 27
_SYMBOLS = ("circle", "diamond", "square")


def scree(pca: PCA) -> Figure:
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
    scores: Any, labels: Iterable[object] | None = None, components: tuple[int, int] = (1, 2)
) -> Figure:
    """Rows in the plane of two `components` (counted from 1), coloured by a label for each row.

    Labels are groups; floats with many distinct values get a colour scale instead. A single
    component is drawn against the row number.
    """
    values = np.asarray(scores, dtype=np.float64).reshape(len(scores), -1)
    points: Floats
    titles = [f"PC{number}" for number in components]
    if values.shape[1] == 1:
        points, titles = np.column_stack([np.arange(1, len(values) + 1), values]), ["row", "PC1"]
    elif min(components) < 1 or max(components) > values.shape[1]:
        raise ParameterError(f"components are numbered 1 to {values.shape[1]}; got {components}")
    else:
        points = values[:, np.subtract(components, 1)]
    tags = np.array([""] * len(points) if labels is None else list(labels), dtype=object)
    if len(tags) != len(points):
        raise ParameterError(f"there are {len(tags):,} labels for {len(points):,} rows of scores")

    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    share = style.MOST_POINTS / max(len(rows), 1)
    kept = rows[style.thinned_cloud(points[rows], share)]
    traces = []
    for name, members, marker in _groups(tags[kept]):
        x, y = points[kept[members]].astype(np.float32).T
        look = {"size": 4 if len(kept) > 2_000 else 7, "opacity": 0.7, **marker}
        hover = {"customdata": kept[members] + 1, "hovertemplate": "row %{customdata:,}"}
        traces.append({"x": x, "y": y, "mode": "markers", "name": name, "marker": look, **hover})
    return figure(
        traces,
        520,
        title=style.sample_note(len(kept), len(rows)),
        legend={"itemsizing": "constant"},
        xaxis_title=titles[0],
        yaxis_title=titles[1],
    )


def _groups(tags: np.ndarray[Any, Any]) -> Iterable[tuple[str, Any, Trace]]:
    """For each trace: its name, which points it has, and how they look."""
    words = np.array([style.shortened(tag, 200) for tag in tags], dtype=str)
    names, group, counts = np.unique(words, return_inverse=True, return_counts=True)
    if len(names) > MOST_GROUPS and all(isinstance(tag, int | float | np.number) for tag in tags):
        scale = {"colorscale": "Viridis", "colorbar": {"thickness": 12, "outlinewidth": 0}}
        yield "", slice(None), {"color": tags.astype(np.float64), **scale}
        return
    largest = np.argsort(-counts, kind="stable")[:MOST_GROUPS].tolist()
    largest.sort(key=lambda number: re.sub(r"\d+", lambda run: run[0].zfill(20), names[number]))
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
            "title": f"PC{order + 1} ({pca.variance_ratio[order]:.1%})",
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
