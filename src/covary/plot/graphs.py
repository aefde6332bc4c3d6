"""The network of direct dependencies between columns."""

from collections.abc import Sequence

import numpy as np
from plotly.graph_objects import Figure

from covary.plot import style
from covary.plot.arrangement import arrange
from covary.plot.gaussians import require_gaussian
from covary.plot.style import Trace, figure, text
from covary.typing import Floats, Ints, Name
lazy from covary.gaussian import Gaussian

type Link = tuple[Name, Name, float]
"""Two columns and their partial correlation."""

MOST_LINKS = 250
MOST_DOTS = 80
MOST_LONE_COLUMNS = 12

# In pixels. Names are fitted into this width; a wider figure only has more room.
_WIDTH, _MARGIN = 900, 100
_NAME_LENGTH = 24
_SIDES = {
    "top center": (0, 1),
    "bottom center": (0, -1),
    "middle right": (1, 0),
    "middle left": (-1, 0),
}


def network(gaussian: Gaussian, weakest: float = 0.0) -> Figure:
    """Columns as dots, linked where their partial correlation is beyond `weakest` in size.

    Blue links are positive, red ones negative, and thicker is stronger. A crowded network shows
    its strongest links, and the names that there is room for; the rest appear on hovering.
    """
    require_gaussian(gaussian)
    edges = gaussian.edges(weakest)
    return network_of(edges.head(MOST_LINKS).rows(), gaussian.columns, len(edges))


def network_of(links: Sequence[Link], columns: Sequence[Name], total: int | None = None) -> Figure:
    """The network of `links`, strongest first. They may be only the first of a `total`."""
    shown, total = links[:MOST_LINKS], total or len(links)
    while len({name for link in shown for name in link[:2]}) > MOST_DOTS:
        shown = shown[:-5]
    ends = [str(name) for link in shown for name in link[:2]]
    linked = dict.fromkeys(ends)
    lone = [str(name) for name in columns if str(name) not in linked]
    names = [*linked, *lone] if len(lone) <= MOST_LONE_COLUMNS else [*linked]
    pairs = np.array([names.index(name) for name in ends], dtype=np.int64).reshape(-1, 2)
    weights = np.array([strength for _, _, strength in shown])

    height = min(90 + 6 * len(names) + 14 * len(linked), 570)
    lengths = 1.5 - 0.7 * np.sqrt(np.abs(weights))  # Stronger links are drawn shorter.
    places = arrange(len(names), pairs, lengths, np.array([_WIDTH - 2 * _MARGIN, height]))
    middles = {
        "x": places[pairs, 0].mean(axis=1),
        "y": places[pairs, 1].mean(axis=1),
        "mode": "markers",
        "marker": {"opacity": 0},
        "hovertext": [
            f"{text(names[a])}<br>{text(names[b])}<br>partial correlation {weight:.2f}"
            for (a, b), weight in zip(pairs, weights, strict=True)
        ],
        "hoverinfo": "text",
    }
    notes = []
    if len(shown) < total:
        notes.append(f"the strongest {len(shown)} of {total:,} links")
    if len(names) < len(columns):
        notes.append(f"{len(names):,} of {len(columns):,} columns")
    return figure(
        [*_links(places[pairs], weights), middles, _dots(names, places, pairs)],
        height + 110,
        title={"text": "; ".join(notes)},
        showlegend=False,
        xaxis={"visible": False, "range": [-_MARGIN, _WIDTH - _MARGIN]},
        yaxis={"visible": False, "range": [-35, height + 35]},
    )


def _links(segments: Floats, weights: Floats) -> list[Trace]:
    """One trace for each sign and thickness, as a trace has one line style."""
    grades = np.ceil(5 * np.abs(weights) / np.abs(weights).max(initial=0)) * np.sign(weights)
    traces = []
    for grade in sorted(set(grades), key=abs):
        chosen = segments[grades == grade]
        x, y = np.insert(chosen, 2, np.nan, axis=1).reshape(-1, 2).T
        line = {"color": style.BLUE if grade > 0 else style.RED, "width": 0.3 + 0.75 * abs(grade)}
        look = {"mode": "lines", "line": line, "opacity": 0.36 + 0.07 * abs(grade)}
        traces.append({"x": x, "y": y, "hoverinfo": "skip", **look})
    return traces


def _dots(names: list[str], places: Floats, pairs: Ints) -> Trace:
    labels = style.short_labels(names, _NAME_LENGTH)
    sides = _name_sides(labels, places, pairs)
    colors = np.where(np.isin(np.arange(len(names)), pairs), style.INK, style.GREY)
    return {
        "x": places[:, 0],
        "y": places[:, 1],
        "mode": "markers+text",
        "text": [text(label) if side else "" for label, side in zip(labels, sides, strict=True)],
        "textposition": [side or "top center" for side in sides],
        "textfont": {"shadow": "0 0 3px white, 0 0 3px white, 0 0 3px white"},
        "marker": {"color": colors, "size": 10, "line": {"color": "white", "width": 1.5}},
        "hovertext": [text(name) for name in names],
        "hoverinfo": "text",
    }


def _name_sides(names: list[str], places: Floats, pairs: Ints) -> list[str | None]:
    """For each dot, a side where its name covers no dot or other name, if there is one."""
    centres, halves = places, np.full_like(places, 5)  # The boxes that are taken.
    sides: list[str | None] = [None] * len(names)
    for dot, (name, place) in enumerate(zip(names, places, strict=True)):
        half = np.array([5 + 3.8 * len(name), 7.5])
        neighbours = pairs[:, ::-1][pairs == dot]
        for side in _clearest_sides(places[neighbours] - place):
            centre = place + (half + 6) * _SIDES[side]
            inside = half[0] <= centre[0] + _MARGIN <= _WIDTH - half[0]
            covers = (np.abs(centres - centre) < halves + half).all(axis=1).any()
            if inside and not covers:
                sides[dot] = side
                centres, halves = np.vstack([centres, centre]), np.vstack([halves, half])
                break
    return sides


def _clearest_sides(links: Floats) -> list[str]:
    """The sides of a dot, those away from its `links` first. Above or below reads best."""
    directions = links / np.maximum(np.linalg.norm(links, axis=1, keepdims=True), 1e-9)

    def crowding(side: str) -> float:
        return float((directions @ _SIDES[side]).max(initial=-1)) + 1.1 * ("middle" in side)

    return sorted(_SIDES, key=crowding)
