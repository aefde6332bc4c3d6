"""Pictures of sensors: the score over time, observed against expected, levels and gaps."""

from collections.abc import Mapping, Sequence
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
    spans: Sequence[tuple[str, Any, Any]] = (),
) -> Figure:
    """A monitor's score as a multiple of its limit. Long series are thinned, keeping the peaks.

    `places` are the rows' times, in order. `marks` maps positions to short labels, and each of
    `spans`, a (label, first place, last place), is drawn as a bar below the score.
    """
    places = np.arange(1, len(score) + 1) if places is None else np.asarray(places)
    kept = extremes(score, MOST_LINE_POINTS)
    x, y = _broken(places[kept], score[kept] / limit)
    positive = y[y > 0]
    low = min(np.quantile(positive, 0.01), 0.5) if len(positive) else 0.5
    bottom, top = np.log10([max(low, 1e-3), positive.max(initial=2)])
    hover = "%{x}<br>%{y:,.3~r} times the limit<extra></extra>"
    line = {"x": x, "y": y.astype(np.float32), "line": {"color": style.BLUE, "width": 1}}
    line |= {"mode": "lines+markers" if len(x) <= 200 else "lines", "hovertemplate": hover}
    marked = np.array(list(marks or ()), dtype=np.int64)
    heights = np.log10(score[marked] / limit) / (top - bottom)
    labels = [text(label) for label in (marks or {}).values()]
    for order, row in enumerate(marked):  # Where two labels would collide, the first is kept.
        near = np.abs(places[marked[:order]] - places[row]) <= (places[-1] - places[0]) / 80
        if (near & (np.abs(heights[:order] - heights[order]) < 0.07)).any():
            labels[order] = ""
    peaks = {
        "mode": "markers+text",
        "x": places[marked],
        "y": score[marked] / limit,
        "text": labels,
        "textposition": "top center",
        "textfont": {"color": style.RED, "weight": 600},
        "marker": {"color": style.RED, "size": 7},
        "cliponaxis": False,
        "hovertemplate": hover,
    }
    bars = [
        {"x": [first, last], "y": [lane, lane], "yaxis": "y2", "mode": "lines+markers"}
        | {"line": {"color": style.RED, "width": 7}, "marker": {"color": style.RED, "size": 7}}
        | {"hovertext": text(label), "hoverinfo": "text+x"}
        for lane, (label, first, last) in enumerate(spans)
    ]
    height = 340 + 20 * len(spans)
    lanes = 20 * len(spans) / (height - 70)
    decades = 10.0 ** np.arange(np.floor(bottom), top + 1, 1 + (top - bottom) // 8)
    ticks = np.outer(decades, [1, 3] if top - bottom < 3 else [1]).ravel()
    dashes = {"color": style.RED, "width": 1, "dash": "dash"}
    return figure(
        [line, peaks, *bars],
        height,
        showlegend=False,
        shapes=[
            {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "line": dashes}
        ],
        xaxis=_place_axis(places) | {"anchor": "y2" if spans else "y", "range": _padded(places)},
        yaxis={
            "type": "log",
            "range": [bottom - 0.05, top + 0.09 * (top - bottom)],
            "domain": [lanes + 0.02 * bool(spans), 1],
            "tickvals": ticks,
            "ticktext": ["limit" if tick == 1 else f"{tick:,.6g} \u00d7" for tick in ticks],
        },
        yaxis2=style.name_axis(
            [span[0] for span in spans],
            domain=[0, max(lanes, 0.01)],
            range=[len(spans) - 0.5, -0.5],
            fixedrange=True,
            visible=bool(spans),
        ),
    )


def comparison(
    places: Places, names: Sequence[Name], observed: Floats, expected: Floats, span: Sequence[Any]
) -> Figure:
    """A panel for each sensor, with what it read and what was expected; `span` is shaded."""
    traces: list[Trace] = []
    axes = {}
    for order, name in enumerate(names):
        kept = extremes(observed[:, order] - expected[:, order], 600)
        for label, values, line in (
            ("expected", expected, {"color": style.GREY, "width": 1.5, "dash": "dot"}),
            ("observed", observed, {"color": style.BLUE, "width": 1.8}),
        ):
            x, y = _broken(places[kept], values[kept, order])
            look = {"mode": "lines", "line": line, "showlegend": not order, "yhoverformat": ".6~r"}
            if label == "observed" and len(x) <= 120:  # A reading between two gaps has no line.
                look |= {"mode": "lines+markers", "marker": {"size": 3.5}}
            traces.append({"x": x, "y": y, "name": label, "yaxis": f"y{order + 1}", **look})
        top = 1 - order / len(names)
        domain = [max(top - 1 / len(names), 0), top - 0.09 * bool(order)]
        axes[f"yaxis{order + 1}"] = {"domain": domain, "nticks": 5}
    titles = [
        {"text": text(name, 40), "x": 0, "y": axis["domain"][1], "yanchor": "bottom"}  # type: ignore[index]
        | {"xref": "paper", "yref": "paper", "showarrow": False}
        for name, axis in zip(names, axes.values(), strict=True)
    ]
    shade = {"type": "rect", "x0": span[0], "x1": span[1], "yref": "paper", "y0": 0, "y1": 1}
    shade |= {"fillcolor": style.PALE_RED, "line": {"color": style.PALE_RED, "width": 6}}
    return figure(
        traces,
        110 + 100 * len(names),
        hovermode="x unified",
        annotations=titles,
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
        "y": [text(name, 200) for name in names],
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


def _padded(places: Places) -> Places:
    margin = (places[-1] - places[0]) / 100
    return np.array([places[0] - margin, places[-1] + margin])


def _broken(places: Places, values: Floats) -> tuple[Places, Floats]:
    """The same line, lifted over long pauses, where it would suggest readings."""
    steps = np.diff(places)
    if not len(steps):
        return places, values
    pauses = 1 + np.flatnonzero(steps > max(20 * np.median(steps), (places[-1] - places[0]) / 200))
    return np.insert(places, pauses, places[pauses]), np.insert(values, pauses, np.nan)
