"""Pictures of a Gaussian: its density, its ellipses over data, its correlations."""

from collections.abc import Sequence

import numpy as np
from plotly.graph_objects import Figure

from covary.errors import ParameterError, SingularError, listed
from covary.gaussian import Gaussian
from covary.plot import style
from covary.plot.style import Trace, figure, text
from covary.typing import Data, Floats, Ints, Name
lazy from covary.tables import Block, rows_for

MOST_HEAT_MAP_COLUMNS = 1_000
_MOST_NUMBERED_COLUMNS = 14
_PALER = {style.RED: "#ea977a", style.WHITE: style.WHITE, style.BLUE: "#7badde"}  # Behind numbers.


def require_gaussian(given: object) -> None:
    if not isinstance(given, Gaussian):
        raise ParameterError(
            f"this draws a Gaussian, not a {type(given).__name__}; "
            "give covary.fit(data), or a model's .gaussian"
        )


def density(gaussian: Gaussian, columns: Sequence[Name] | None = None) -> Figure:
    """The marginal density of one column as a curve, or of two (the first two) as contours."""
    require_gaussian(gaussian)
    shown = gaussian.marginal(gaussian.columns[:2] if columns is None else columns)
    if shown.dim > 2:
        raise ParameterError(f"a density is drawn over one or two columns, not {shown.dim}")
    if shown.rank < shown.dim:
        raise SingularError(
            f"there is no density to draw over {listed(shown.columns)}, for lack of spread in "
            "some direction; choose other columns, or use plot.ellipses"
        )
    names = [text(name) for name in shown.columns]
    x, *others = (shown.mean + np.linspace(-3.6, 3.6, 161)[:, None] * shown.std).T
    if not others:
        curve = {"x": x, "y": shown.pdf(x[:, None]), "fill": "tozeroy", "hoverinfo": "x+y"}
        curve["fillcolor"] = style.PALE_BLUE
        return figure([curve], xaxis_title=names[0], yaxis_title="density")
    grid = np.stack(np.meshgrid(x, others[0]), axis=-1)
    heights = np.reshape(shown.pdf(grid.reshape(-1, 2)), grid.shape[:2])
    step = heights.max() / 10
    contours = {
        "type": "contour",
        "x": x,
        "y": others[0],
        "z": heights,
        "contours": {"start": step / 2, "end": heights.max(), "size": step},
        "colorscale": [[0, style.WHITE], [1, style.BLUE]],
        "line": {"color": "white"},
        "colorbar": {
            "title": {"text": "density"},
            "thickness": 12,
            "tickformat": ".2~g",
            "outlinewidth": 0,
        },
        "hoverinfo": "x+y+z",
    }
    return figure([contours], 480, xaxis_title=names[0], yaxis_title=names[1])


def ellipses(
    gaussian: Gaussian,
    rows: Data = None,
    columns: Sequence[Name] | None = None,
    levels: Sequence[float] = (0.5, 0.95, 0.99),
) -> Figure:
    """The ellipses that hold each of `levels` of the probability, over the `rows`.

    They are drawn for two `columns`, the first two by default.
    """
    require_gaussian(gaussian)
    pair = gaussian.marginal(gaussian.columns[:2] if columns is None else columns).columns
    if len(pair) != 2:
        raise ParameterError(f"ellipses are drawn over two columns, not {len(pair)}")
    traces: list[Trace] = []
    for order, level in enumerate(sorted(levels)):
        x, y = gaussian.ellipse(pair, level).T
        line = {"color": style.RED, "width": 1.5, "dash": ("solid", "dash", "dot")[order % 3]}
        traces.append({"x": x, "y": y, "mode": "lines", "name": f"{100 * level:g}%", "line": line})
    note = {}
    if rows is not None:
        table = rows_for(rows, gaussian.columns)[0]
        table = table.select(table.columns[gaussian.columns.index(name)] for name in pair)
        share = style.MOST_POINTS / max(table.rows, 1)

        def sample(block: Block) -> Floats:
            return block.values[style.thinned_cloud(block.values, share)]

        x, y = np.concatenate(list(table.map(sample))).T
        marker = {"color": style.BLUE, "size": 4, "opacity": 0.35 if len(x) > 300 else 0.8}
        traces.insert(0, {"x": x, "y": y, "mode": "markers", "name": "data", "marker": marker})
        note = style.sample_note(len(x), table.rows) if share < 1 else {}
    titles = {"xaxis_title": text(pair[0]), "yaxis_title": text(pair[1])}
    return figure(traces, 480, title=note, legend=style.LEGEND_ABOVE, **titles)


def correlation(gaussian: Gaussian, cluster: bool = False) -> Figure:
    """A heat map of the correlations. `cluster` puts columns that move together side by side."""
    require_gaussian(gaussian)
    if gaussian.dim > MOST_HEAT_MAP_COLUMNS:
        raise ParameterError(
            f"a heat map shows at most {MOST_HEAT_MAP_COLUMNS:,} columns, not {gaussian.dim:,}; "
            "choose some with .marginal(columns)"
        )
    order = _chained(gaussian.corr) if cluster else np.arange(gaussian.dim)
    names = [gaussian.columns[position] for position in order]
    labels = style.categories(names)
    corr = gaussian.corr[np.ix_(order, order)]
    cells: Trace = {
        "type": "heatmap",
        "x": labels,
        "y": labels,
        "z": corr.astype(np.float32),
        "zmin": -1,
        "zmax": 1,
        "colorscale": [[0, style.RED], [0.5, style.WHITE], [1, style.BLUE]],
        "colorbar": {"thickness": 12, "outlinewidth": 0, "len": 0.6},
        "hovertemplate": "%{y}<br>%{x}<br>correlation %{z:.3f}<extra></extra>",
    }
    lowest = np.nanmin(corr, initial=0.9)
    if lowest >= 0.5:  # The whole scale would show one colour.
        cells |= {"zmin": lowest, "colorscale": [[0, style.WHITE], [1, style.BLUE]]}
    if gaussian.dim <= _MOST_NUMBERED_COLUMNS:
        cells |= {"texttemplate": "%{z:.2f}", "textfont": {"color": "black"}, "showscale": False}
        cells["colorscale"] = [[at, _PALER[color]] for at, color in cells["colorscale"]]
    axis = style.name_axis(names, 40, type="category", constrain="domain")
    return figure(
        [cells],
        min(130 + 38 * gaussian.dim, 760),
        xaxis={**axis, "tickangle": -45 if gaussian.dim <= 20 else -90},
        yaxis={**axis, "autorange": "reversed", "scaleanchor": "x"},
    )


def _chained(corr: Floats) -> Ints:
    """An order in which each column is the one most like the few before it."""
    likeness = np.abs(np.nan_to_num(corr))
    order = [int(likeness.sum(axis=1).argmax())]
    pull = np.zeros(len(corr))
    for _ in range(len(corr) - 1):
        pull = 0.7 * pull + likeness[order[-1]]
        pull[order[-1]] = -np.inf
        order.append(int(pull.argmax()))
    return np.array(order)
