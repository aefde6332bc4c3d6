"""Pictures of sensors: observed against expected, their levels and their gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from plotly.graph_objects import Figure

from covary.plot import style
from covary.plot.places import Places, line, place_axis
from covary.plot.style import Trace, figure, text
from covary.typing import Floats

_PANEL_GAP = 0.1


class Panel(NamedTuple):
    """What one sensor read, and the values that it is held against."""

    name: str
    observed: Floats
    reference: Floats


class Peak(NamedTuple):
    """Where the first panel's sensor was most wrong, and what it should have read there."""

    position: int
    reference: float


def comparison(
    places: Places, panels: Sequence[Panel], reference: str, span: Places, peak: Peak | None
) -> Figure:
    """Panels one above another, with a `span` shaded. `reference` names the dotted lines."""
    traces: list[Trace] = []
    titles, axes = [], {}
    pitch = (1 + _PANEL_GAP) / len(panels)
    for order, panel in enumerate(panels):
        shared = {"yaxis": f"y{order + 1}", "showlegend": order == 0, "yhoverformat": ".6~r"}
        dotted = {"mode": "lines", "line": {"color": style.GREY, "width": 1.5, "dash": "dot"}}
        traces.append({**line(places, panel.reference), "name": reference, **dotted, **shared})
        traces.append(_readings(places, panel.observed) | shared)
        top = 1 - order * pitch
        axes[f"yaxis{order + 1}"] = {"domain": [max(top - pitch + _PANEL_GAP, 0), top], "nticks": 5}
        titles.append({"text": text(panel.name, 56), "x": 0, "y": top, "yanchor": "bottom"})
    if peak is not None:
        traces.append(
            _shortfall(places[peak.position], peak.reference, panels[0].observed[peak.position])
        )
    shade = {"type": "rect", "x0": span[0], "x1": span[1], "yref": "paper", "y0": 0, "y1": 1}
    shade |= {"fillcolor": style.PALE_RED, "line": {"color": style.PALE_RED, "width": 4}}
    return figure(
        traces,
        90 + 90 * len(panels),
        hovermode="x unified",
        annotations=titles,
        shapes=[shade | {"layer": "below"}],
        legend=style.LEGEND_ABOVE | {"x": 1, "xanchor": "right", "traceorder": "reversed"},
        modebar={"orientation": "v"},
        margin={"l": 52, "r": 34},
        xaxis=place_axis(places, anchor=f"y{len(panels)}", nticks=6),
        **axes,
    )


def _readings(places: Places, observed: Floats) -> Trace:
    trace = line(places, observed)
    absent = np.isnan(np.pad(trace["y"], 1, constant_values=np.nan))
    alone = absent[:-2] & absent[2:]  # A reading between two gaps has no line, so it gets a dot.
    return trace | {
        "name": "observed",
        "mode": "lines+markers" if alone.any() else "lines",
        "line": {"color": style.BLUE, "width": 1.8},
        "marker": {"size": 4 * alone},
    }


def _shortfall(place: object, expected: float, observed: float) -> Trace:
    red = {"color": style.RED, "width": 1.5}
    return {
        "x": [place, place],
        "y": [expected, observed],
        "line": red,
        "marker": {
            "symbol": ["line-ew", "circle"],
            "size": [9, 6],
            "color": style.RED,
            "line": red,
        },
        "showlegend": False,
        "hoverinfo": "skip",
    }


def levels(names: Sequence[str], quantiles: Floats, means: Floats) -> Figure:
    """Sensors on one scale: boxes from the 5, 25, 50, 75 and 95% `quantiles` (5, d), and means."""
    boxes = {
        "type": "box",
        "orientation": "h",
        "y": np.arange(len(names)),
        **dict(zip(("lowerfence", "q1", "median", "q3", "upperfence"), quantiles, strict=True)),
        "line": {"color": style.BLUE, "width": 1.2},
        "fillcolor": style.PALE_BLUE,
        "hoverinfo": "skip",
    }
    dots = {
        "x": means,
        "y": np.arange(len(names)),
        "mode": "markers",
        "marker": {"color": style.INK, "size": 6},
        "hovertext": [text(name) for name in names],
        "hovertemplate": "%{hovertext}: mean %{x:.5~r}<extra></extra>",
    }
    return figure(
        [boxes, dots],
        70 + 23 * len(names),
        showlegend=False,
        yaxis=style.name_axis(names, range=[len(names) - 0.5, -0.5]),
    )


def gaps(places: Places, names: Sequence[str], missing: Floats) -> Figure:
    """When each sensor was silent: `missing` (len(places), d) is the share of cells missing."""
    cells = {
        "type": "heatmap",
        "x": places,
        "y": style.categories(names),
        "z": missing.T.astype(np.float32),
        "zmin": 0,
        "zmax": 1,
        "ygap": 2,
        "colorscale": [[0, "#f3f5f7"], [0.1, "#f0d3c8"], [1, style.RED]],
        "colorbar": {"thickness": 12, "outlinewidth": 0, "tickformat": ".0%", "dtick": 0.5},
        "hoverongaps": False,
        "hovertemplate": "%{y}, around %{x}<br>%{z:.0%} missing<extra></extra>",
    }
    return figure(
        [cells],
        120 + 18 * len(names),
        xaxis=place_axis(places),
        yaxis=style.name_axis(names, type="category", autorange="reversed"),
    )
