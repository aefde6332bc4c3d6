"""A monitor's score over time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from plotly.graph_objects import Figure

from covary.errors import ParameterError
from covary.plot import style
from covary.plot.places import Places, extent, line, place_axis
from covary.plot.style import Trace, figure, text
from covary.typing import Floats, Ints

MOST_POINTS = 40_000
_LANE_PIXELS = 20
_HOVER = "%{x}<br>%{y:,.3~r} times the limit<extra></extra>"


class Bar(NamedTuple):
    description: str
    first: Any
    last: Any


def timeline(
    score: Floats,
    limit: float,
    times: Places | None = None,
    marks: Mapping[int, str] | None = None,
    lanes: Mapping[str, Sequence[Bar]] | None = None,
) -> Figure:
    """A monitor's score as a multiple of its limit. Long series are thinned, keeping the peaks.

    `times` are the rows' own, in order; without them, rows are numbered from 1. `marks` maps
    positions to short labels. Each of the named `lanes` is drawn below the score.
    """
    places = np.arange(1, len(score) + 1) if times is None else np.asarray(times)
    if not 0 < len(score) == len(places):
        raise ParameterError(f"there are {len(score):,} scores and {len(places):,} times")
    marks, lanes = marks or {}, lanes or {}
    ratio = np.clip(np.asarray(score) / limit, 1e-3, 1e30)
    kept = _extremes(ratio)
    scored = ratio[kept][~np.isnan(ratio[kept])]
    lowest = np.quantile(np.append(scored, 1), 0.01, method="lower")  # Dips would waste height.
    bottom, top = np.log10([min(lowest, 0.5), scored.max(initial=2)])

    curve = {
        **line(places[kept], ratio[kept].astype(np.float32)),
        "mode": "lines+markers" if len(kept) <= 200 else "lines",
        "line": {"width": 1},
        "hovertemplate": _HOVER,
    }
    marked = np.array(list(marks), dtype=np.int64)
    across = (places[marked] - places[0]) / extent(places)
    peaks = {
        "x": places[marked],
        "y": ratio[marked],
        "mode": "markers+text",
        "text": _merged(marks.values(), across, np.log10(ratio[marked]) / (top - bottom)),
        "textposition": "top center",
        "textfont": {"color": style.RED, "weight": 600},
        "marker": {"color": style.RED, "size": 7},
        "cliponaxis": False,
        "hovertemplate": _HOVER,
    }
    dashes = {"color": style.RED, "width": 1, "dash": "dash"}
    rule = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "line": dashes}
    height = 340 + _LANE_PIXELS * len(lanes)
    lane_share = max(_LANE_PIXELS * len(lanes) / (height - 70), 0.001)
    return figure(
        [curve, peaks, *(_lane(order, bars) for order, bars in enumerate(lanes.values()))],
        height,
        showlegend=False,
        shapes=[rule],
        xaxis=place_axis(
            places,
            anchor="y2" if lanes else "y",
            range=places[[0, -1]] + extent(places) * np.array([-0.01, 0.01]),
        ),
        yaxis=_ratio_axis(bottom, top) | {"domain": [1.1 * lane_share, 1]},
        yaxis2=style.name_axis(
            lanes, domain=[0, lane_share], range=[len(lanes) - 0.5, -0.5], fixedrange=True
        ),
    )


def _extremes(values: Floats) -> Ints:
    """At most `MOST_POINTS` positions: those of the lowest and highest value of each stretch."""
    if len(values) <= MOST_POINTS:
        return np.arange(len(values))
    length = -(-2 * len(values) // MOST_POINTS)
    stretches = np.pad(values, (0, -len(values) % length), constant_values=np.nan)
    stretches = stretches.reshape(-1, length)
    starts = np.arange(0, len(values), length)
    lowest = np.nan_to_num(stretches, nan=np.inf).argmin(axis=1)
    highest = np.nan_to_num(stretches, nan=-np.inf).argmax(axis=1)
    return np.union1d(starts + lowest, starts + highest)


def _ratio_axis(bottom: float, top: float) -> dict[str, Any]:
    """A logarithmic axis between two powers of ten, on which 1 is called the limit."""
    powers = np.arange(np.floor(bottom), top + 1)
    if top - bottom < 3:
        ticks = np.outer(10**powers, [1, 3]).ravel()
    else:
        ticks = 10 ** powers[powers % (1 + (top - bottom) // 8) == 0]
    return {
        "type": "log",
        "range": [bottom - 0.05, top + 0.09 * (top - bottom)],
        "tickvals": ticks,
        "ticktext": ["limit" if tick == 1 else f"{tick:,.7g} \u00d7" for tick in ticks],
    }


def _lane(order: int, bars: Sequence[Bar]) -> Trace:
    return {
        "x": [place for bar in bars for place in (bar.first, bar.last, bar.last)],
        "y": [order, order, None] * len(bars),
        "yaxis": "y2",
        "mode": "lines+markers",
        "line": {"color": style.RED, "width": 7},
        "marker": {"color": style.RED, "size": 7},
        "hovertext": [text(bar.description) for bar in bars for _ in range(3)],
        "hoverinfo": "text+x",
    }


def _merged(labels: Iterable[str], x: Floats, y: Floats) -> list[str]:
    """Labels at places in the unit square. One that would cover an earlier one joins it."""
    merged = [text(label) for label in labels]
    for order in range(len(merged)):
        near = (np.abs(x[:order] - x[order]) < 0.025) & (np.abs(y[:order] - y[order]) < 0.08)
        hosts = [earlier for earlier in np.flatnonzero(near) if merged[earlier]]
        if hosts:
            merged[hosts[0]] += f", {merged[order]}"
            merged[order] = ""
    return merged
