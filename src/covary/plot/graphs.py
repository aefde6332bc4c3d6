"""The network of direct dependencies between columns."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from plotly.graph_objects import Figure

from covary.plot import style
from covary.plot.style import Trace, figure, text
from covary.typing import Floats, Ints

if TYPE_CHECKING:
    from covary.gaussian import Gaussian

MOST_LINKS = 250
MOST_DOTS = 110
MOST_LONE_COLUMNS = 12
_WIDTH = 900  # The pixels that labels are fitted into; a wider figure only has more room.
_STEP = 230  # The most pixels that a link of unit length is stretched to.
_SIDES = {"top center": (0, 1), "bottom center": (0, -1), "middle right": (1, 0)}
_SIDES |= {"middle left": (-1, 0)}


def network(gaussian: Gaussian, weakest: float = 0.0) -> Figure:
    """Columns as dots, linked where their partial correlation is beyond `weakest` in size.

    Blue links are positive, red ones negative, and thicker is stronger. A crowded network shows
    its strongest links, and the names that there is room for; the rest appear on hovering.
    """
    edges = gaussian.edges(weakest)
    shown = edges.head(MOST_LINKS)
    while len({*shown["a"], *shown["b"]}) > MOST_DOTS:
        shown = shown.head(-5)
    ends = [str(name) for pair in shown.select("a", "b").rows() for name in pair]
    linked = dict.fromkeys(ends)
    lone = [str(name) for name in gaussian.columns if str(name) not in linked]
    names = [*linked, *(lone if len(lone) <= MOST_LONE_COLUMNS else ())]
    position = {name: order for order, name in enumerate(names)}
    pairs = np.array([position[name] for name in ends], dtype=np.int64).reshape(-1, 2)
    weights = shown["partial_corr"].to_numpy()

    height = int(np.clip(170 + 6 * len(names) + 14 * min(len(linked), len(shown) + 1), 200, 680))
    lengths = np.full((len(names), len(names)), np.inf)
    lengths[pairs[:, 0], pairs[:, 1]] = 1.5 - np.abs(weights) ** 0.5 * 0.7
    room = np.array([_WIDTH - 200, height - 110])
    places = room * _arranged(np.minimum(lengths, lengths.T), room)

    notes = [f"the strongest {len(shown)} of {len(edges):,} links"] * (len(shown) < len(edges))
    if len(names) < gaussian.dim:
        notes.append(f"{len(names):,} of {gaussian.dim:,} columns")
    middles = {
        "mode": "markers",
        "x": places[pairs, 0].mean(axis=1),
        "y": places[pairs, 1].mean(axis=1),
        "marker": {"opacity": 0},
        "hovertext": [
            f"{text(names[a])}<br>{text(names[b])}<br>partial correlation {weight:.2f}"
            for (a, b), weight in zip(pairs, weights, strict=True)
        ],
        "hoverinfo": "text",
    }
    return figure(
        [*_links(places[pairs], weights), middles, _dots(names, places, pairs)],
        height,
        title={"text": "; ".join(notes)},
        showlegend=False,
        xaxis={"visible": False, "range": [-100, _WIDTH - 100]},
        yaxis={"visible": False, "range": [-35, height - 75]},
    )


def _arranged(lengths: Floats, room: Floats) -> Floats:
    """Places in the unit square: each connected group laid out alone, then set on shelves."""
    paths = lengths.copy()
    np.fill_diagonal(paths, 0)
    for via in range(len(paths)):
        np.minimum(paths, paths[:, via, None] + paths[via], out=paths)
    groups = {tuple(np.flatnonzero(np.isfinite(row))): None for row in paths}
    shapes = [(list(group), _spread(paths[np.ix_(group, group)])) for group in groups]
    shapes.sort(key=lambda shape: (-shape[1][:, 1].max(), -len(shape[0])))
    sizes = np.array([shape.max(axis=0) + 1 for _, shape in shapes]).reshape(-1, 2)
    width = max(
        np.sqrt(1.2 * room[0] / room[1] * sizes.prod(axis=1).sum()), sizes[:, 0].max(initial=0)
    )

    places = np.zeros((len(paths), 2))
    left = top = bottom = 0.0
    for (group, shape), size in zip(shapes, sizes, strict=True):
        if left + size[0] > width + 1e-9:
            left, top = 0.0, bottom
        places[group] = (shape + np.array([left, top])) * [1, -1]
        left, bottom = left + size[0], max(bottom, top + size[1])
    low, high = places.min(axis=0, initial=0), places.max(axis=0, initial=0)
    return np.asarray(0.5 + (places - (low + high) / 2) / np.maximum(high - low, room / _STEP))


def _spread(paths: Floats) -> Floats:
    """Places whose distances follow the path lengths: classical scaling, then majorisation."""
    if len(paths) < 3:
        return np.column_stack([paths[0], np.zeros(len(paths))])
    squares = paths**2 - (paths**2).mean(axis=0)
    values, vectors = np.linalg.eigh(-0.5 * (squares - squares.mean(axis=1, keepdims=True)))
    places = vectors[:, -2:] * np.abs(values[-2:]) ** 0.5
    places += np.random.default_rng(0).normal(0, 0.05, places.shape)  # Twins would never part.
    pull = np.divide(1, paths**2, out=np.zeros_like(paths), where=paths > 0)
    solver = np.linalg.inv(np.diag(pull.sum(axis=1)) - pull + 1)
    for _ in range(80):
        distances = np.hypot(*(places.T[:, :, None] - places.T[:, None]))
        push = pull * paths / np.maximum(distances, 1e-9)
        places = solver @ (push.sum(axis=1)[:, None] * places - push @ places)
    places = places @ np.linalg.svd(places, full_matrices=False)[2].T  # The long side lies flat.
    # Dense groups are close in paths, yet each dot needs room.
    return np.asarray((places - places.min(axis=0)) * max(1, len(paths) ** 0.5 / np.ptp(places)))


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
    """The columns, each named away from its links, where the name covers no dot or other name."""
    taken = [(*place, 5.0, 5.0) for place in places]  # Boxes: centre, half width, half height.
    labels, sides = [""] * len(names), ["top center"] * len(names)
    for order, (name, place) in enumerate(zip(names, places, strict=True)):
        half = np.array([2 + 3.8 * len(style.shortened(name, 24)), 7.5])
        boxes = np.array(taken)
        towards = places[pairs[:, ::-1][pairs == order]] - place
        towards /= np.maximum(np.hypot(*towards.T), 1e-9)[:, None]
        crowding = {side: (towards @ way).max(initial=-1) for side, way in _SIDES.items()}
        for side in sorted(_SIDES, key=lambda side: crowding[side] + 0.9 * ("middle" in side)):
            centre = place + (half + 6) * _SIDES[side]
            inside = -100 < centre[0] - half[0] and centre[0] + half[0] < _WIDTH - 100
            if inside and not (np.abs(boxes[:, :2] - centre) < boxes[:, 2:] + half).all(1).any():
                labels[order], sides[order] = text(name, 24), side
                taken.append((*centre, *half))
                break
    colors = np.where(np.isin(np.arange(len(names)), pairs), style.INK, style.GREY)
    return {
        "mode": "markers+text",
        "x": places[:, 0],
        "y": places[:, 1],
        "text": labels,
        "textposition": sides,
        "textfont": {"shadow": "0 0 3px white, 0 0 3px white, 0 0 3px white"},
        "marker": {"color": colors, "size": 10, "line": {"color": "white", "width": 1.5}},
        "hovertext": [text(name) for name in names],
        "hoverinfo": "text",
    }
