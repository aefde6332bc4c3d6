"""Pictures of sensors: the score over time, observed against expected, levels and gaps."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from plotly.graph_objects import Figure

from covary.plot import style
from covary.plot.style import Trace, figure, text
from covary.typing import Floats, Ints, Name

Places: TypeAlias = NDArray[Any]
"""Where rows lie along a plot, in rising order: datetime64 values, or row numbers."""

MOST_LINE_POINTS = 40_000


def extremes(values: Floats, most: int) -> Ints:
    """At most `most` positions: the lowest and the highest value of each stretch of rows."""
    if len(values) <= most:
        return np.arange(len(values))
    length = -(-len(values) // (most // 2))
    kept = set()
    for start in range(0, len(values), length):
        stretch = values[start : start + length]
        present = np.flatnonzero(stretch == stretch)
        if len(present):
            kept.update(start + present[[stretch[present].argmin(), stretch[present].argmax()]])
        else:
            kept.add(start)
    return np.array(sorted(kept))


def timeline(
    score: Floats,
    limit: float,
    places: Places | None = None,
    marks: Mapping[int, str] | None = None,
    lanes: Mapping[str, Sequence[tuple[str, Any, Any]]] | None = None,
) -> Figure:
    """A monitor's score as a multiple of its limit. Long series are thinned, keeping the peaks.

    `places` are the rows' times, in order. `marks` maps positions to short labels. Below the
    score, each of `lanes` has a bar for each of its (description, first place, last place).
    """
    places = np.arange(1, len(score) + 1) if places is None else np.asarray(places)
    marks, lanes = marks or {}, lanes or {}
    kept = extremes(score, MOST_LINE_POINTS)
    x, y = _line(places[kept], score[kept] / limit)
    positive = y[(y > 0) & (y < np.inf)]
    low = min(np.quantile(positive, 0.01), 0.5) if len(positive) else 0.5
    bottom, top = np.log10([max(low, 1e-3), positive.max(initial=2)])
    hover = "%{x}<br>%{y:,.3~r} times the limit<extra></extra>"
    line = {"x": x, "y": np.minimum(y, 1e30).astype(np.float32), "hovertemplate": hover}
    line |= {"mode": "lines+markers" if len(x) <= 200 else "lines", "line": {"width": 1}}
    marked = np.array(list(marks), dtype=np.int64)
    heights = np.log10(np.maximum(score[marked] / limit, 1e-3)) / (top - bottom)
    peaks = {
        "mode": "markers+text",
        "x": places[marked],
        "y": score[marked] / limit,
        "text": _merged(marks.values(), (places[marked] - places[0]) / _extent(places), heights),
        "textposition": "top center",
        "textfont": {"color": style.RED, "weight": 600},
        "marker": {"color": style.RED, "size": 7},
        "cliponaxis": False,
        "hovertemplate": hover,
    }
    bars = [
        {
            "x": [end for _, first, last in spans for end in (first, last, last)],
            "y": [lane, lane, None] * len(spans),
            "hovertext": [text(span[0], 120) for span in spans for _ in range(3)],
            "hoverinfo": "text+x",
            "yaxis": "y2",
            "mode": "lines+markers",
            "line": {"color": style.RED, "width": 7},
            "marker": {"color": style.RED, "size": 7},
        }
        for lane, spans in enumerate(lanes.values())
    ]
    height = 340 + 20 * len(lanes)
    below = 20 * len(lanes) / (height - 70)
    decades = 10.0 ** np.arange(np.floor(bottom), top + 1)
    ticks = np.outer(decades, [1, 3] if top - bottom < 3 else [1]).ravel()
    ticks = ticks[np.round(np.log10(ticks)) % (1 + (top - bottom) // 8) == 0]
    dashes = {"color": style.RED, "width": 1, "dash": "dash"}
    ends = places[[0, -1]] + _extent(places) * np.array([-0.01, 0.01])
    return figure(
        [line, peaks, *bars],
        height,
        showlegend=False,
        shapes=[
            {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "line": dashes}
        ],
        xaxis=_place_axis(places) | {"anchor": "y2" if lanes else "y", "range": ends},
        yaxis={
            "type": "log",
            "range": [bottom - 0.05, top + 0.09 * (top - bottom)],
            "domain": [below + 0.02 * bool(lanes), 1],
            "tickvals": ticks,
            "ticktext": ["limit" if tick == 1 else f"{tick:,.7g} \u00d7" for tick in ticks],
        },
        yaxis2=style.name_axis(
            lanes,
            domain=[0, max(below, 0.01)],
            range=[len(lanes) - 0.5, -0.5],
            fixedrange=True,
            visible=bool(lanes),
        ),
    )


def comparison(
    places: Places,
    names: Sequence[Name],
    observed: Floats,
    reference: tuple[str, Floats],
    span: Places,
    peak: tuple[int, Sequence[float]] | None = None,
) -> Figure:
    """A panel for each sensor: what it read, and a named `reference` such as what was expected.

    The `span` of places is shaded, and `peak`, a position and each sensor's reference there, is
    drawn as a line from that reference to the reading.
    """
    traces: list[Trace] = []
    titles, axes = [], {}
    for order, name in enumerate(names):
        panel = {"yaxis": f"y{order + 1}", "showlegend": not order, "yhoverformat": ".6~r"}
        x, y = _line(places, reference[1][:, order])
        dotted = {"color": style.GREY, "width": 1.5, "dash": "dot"}
        traces.append(
            {"x": x, "y": y, "name": reference[0], "mode": "lines", "line": dotted, **panel}
        )
        x, y = _line(places, observed[:, order])
        absent = np.isnan(np.pad(y, 1, constant_values=np.nan))
        dots = {"size": 4 * (absent[:-2] & absent[2:])}  # A reading between two gaps has no line.
        solid = {"mode": "lines+markers", "line": {"color": style.BLUE, "width": 1.8}}
        traces.append({"x": x, "y": y, "name": "observed", "marker": dots, **solid, **panel})
        if peak is not None:
            at, references = peak
            ends = {"symbol": ["line-ew", "circle"], "size": [9, 6], "color": style.RED}
            ends["line"] = {"color": style.RED, "width": 1.5}
            gap = {"x": places[[at, at]], "y": [references[order], observed[at, order]]}
            gap |= {"marker": ends, "line": ends["line"], "showlegend": False, "hoverinfo": "skip"}
            traces.append(panel | gap)
        top = 1 - order / len(names) * 1.1
        bottom = max(top - 1.1 / len(names) + 0.1, 0)
        axes[f"yaxis{order + 1}"] = {"domain": [bottom, top], "nticks": 5}
        titles.append({"text": text(name, 40), "x": 0, "y": top, "yanchor": "bottom"})
    shade = {"type": "rect", "x0": span[0], "x1": span[1], "yref": "paper", "y0": 0, "y1": 1}
    shade |= {"fillcolor": style.PALE_RED, "line": {"color": style.PALE_RED, "width": 4}}
    on_paper = {"xref": "paper", "yref": "paper", "showarrow": False}
    return figure(
        traces,
        90 + 90 * len(names),
        hovermode="x unified",
        annotations=[title | on_paper for title in titles],
        shapes=[shade | {"layer": "below"}],
        legend=style.LEGEND_ABOVE | {"x": 1, "xanchor": "right", "traceorder": "reversed"},
        modebar={"orientation": "v"},
        margin={"l": 52, "r": 34},
        xaxis=_place_axis(places) | {"anchor": f"y{len(names)}", "nticks": 6},
        **axes,
    )


def levels(names: Sequence[Name], quantiles: Floats, means: Floats) -> Figure:
    """Sensors on one scale: boxes from the 5, 25, 50, 75 and 95% `quantiles` (5, d), and means."""
    parts = dict(zip(("lowerfence", "q1", "median", "q3", "upperfence"), quantiles, strict=True))
    y = np.arange(len(names))
    boxes = {"type": "box", "y": y, "orientation": "h", "hoverinfo": "skip", **parts}
    boxes |= {"line": {"color": style.BLUE, "width": 1.2}, "fillcolor": style.PALE_BLUE}
    dots = {"x": means, "y": y, "mode": "markers", "marker": {"color": style.INK, "size": 6}}
    dots["hovertext"] = [text(name) for name in names]
    dots["hovertemplate"] = "%{hovertext}: mean %{x:.5~r}<extra></extra>"
    return figure(
        [boxes, dots],
        70 + 23 * len(names),
        showlegend=False,
        yaxis=style.name_axis(names, range=[len(names) - 0.5, -0.5]),
    )


def gaps(places: Places, names: Sequence[Name], missing: Floats) -> Figure:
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
        100 + 18 * len(names),
        xaxis=_place_axis(places),
        yaxis=style.name_axis(names, type="category", autorange="reversed"),
    )


def _place_axis(places: Places) -> dict[str, Any]:
    if places.dtype.kind == "M":
        return {"type": "date", "showgrid": False, "ticks": "outside", "tickcolor": style.GREY}
    return {"title": "row", "tickformat": ",d", "showgrid": False}


def _extent(places: Places) -> Any:
    return (places[-1] - places[0]) or np.ones_like(places[0] - places[0])


def _merged(labels: Iterable[str], x: Floats, y: Floats) -> list[str]:
    """Labels at places in the unit square. One that would cover an earlier one joins it."""
    merged = [text(label) for label in labels]
    for order in range(len(merged)):
        near = (np.abs(x[:order] - x[order]) < 0.025) & (np.abs(y[:order] - y[order]) < 0.08)
        if hosts := [earlier for earlier in np.flatnonzero(near) if merged[earlier]]:
            merged[hosts[0]], merged[order] = f"{merged[hosts[0]]}, {merged[order]}", ""
    return merged


def _line(places: Places, values: Floats) -> tuple[Places, Floats]:
    """A line's x and y. It is lifted over long pauses, where it would suggest readings."""
    if len(steps := np.diff(places)):
        pauses = 1 + np.flatnonzero(steps > max(20 * np.median(steps), _extent(places) / 200))
        places, values = (
            np.insert(places, pauses, places[pauses]),
            np.insert(values, pauses, np.nan),
        )
    if places.dtype.kind == "M":  # Without their trailing zeros, times take half the room.
        places = np.datetime_as_string(places, "auto")
    return places, values
