"""What every figure shares: colours, layout, and users' text made safe for Plotly."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from covary.typing import Floats, Ints

type Trace = dict[str, Any]

INK, GREY, FAINT, BLUE, RED = "#1f2933", "#7b8794", "#e8ebee", "#2b6cb0", "#c8451b"
WHITE, PALE_BLUE, PALE_RED = "#fafbfc", "rgba(43,108,176,0.16)", "#f9e6df"
PALETTE = (BLUE, "#e69f00", "#009e73", RED, "#8e5ea2", "#56b4e9", "#8c6d31", "#e377c2", INK)
MOST_POINTS = 10_000
LEGEND_ABOVE = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}

# Plotly reads <tags> and &entities; in any text, %{fields} in templates, and $TeX$ in notebooks.
_ENTITIES = str.maketrans({character: f"&#{ord(character)};" for character in "<>&%$"})
_AXIS = {
    "automargin": True,
    "gridcolor": FAINT,
    "zeroline": False,
    "ticklabelstandoff": 4,
    "title": {"standoff": 8},
}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "margin": {"l": 10, "r": 16, "t": 28, "b": 10},
        "title": {"x": 1, "xref": "paper", "font": {"size": 12, "color": GREY}},
        "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}},
        "legend": {"bgcolor": "rgba(0,0,0,0)"},
        "annotationdefaults": {"xref": "paper", "yref": "paper", "showarrow": False},
        "colorway": PALETTE,
        "modebar": {"remove": ["sendChartToCloud"]},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


def figure(traces: Sequence[Trace], height: int = 420, **layout: Any) -> Figure:
    return Figure(list(traces), {"template": _TEMPLATE, "height": height, **layout})


def shortened(name: object, most: int = 28) -> str:
    """A name cut in the middle, since long sensor names tend to differ at their ends."""
    whole = str(name)
    return whole if len(whole) <= most else f"{whole[: most // 2]}…{whole[1 - most // 2 :]}"


def short_labels(names: Iterable[object], most: int) -> list[str]:
    """Names cut to a length. What they all begin and end with goes first."""
    labels = [str(name) for name in names]
    if len(set(labels)) > 1 and max(map(len, labels)) > most:
        head = _shared_words(labels)
        tail = _shared_words([label[head:][::-1] for label in labels])
        before, after = ("…" if cut else "" for cut in (head, tail))
        labels = [before + label[head : len(label) - tail] + after for label in labels]
    return [shortened(label, most) for label in labels]


def _shared_words(labels: list[str]) -> int:
    """The length of the start that all the labels share, back to the end of a word."""
    first, last = min(labels), max(labels)  # Whatever these two share, all do.
    shared = next((first[:i] for i, letter in enumerate(first) if letter != last[i]), first)
    return len(re.sub(r"[^\W_]*$", "", shared))


def text(name: object, most: int = 120) -> str:
    """A user's name or label, in the form that Plotly draws literally."""
    return shortened(name, most).translate(_ENTITIES)


def name_axis(names: Iterable[object], most_ticks: int = 60, **axis: Any) -> dict[str, Any]:
    """An axis that shows `names` at the positions 0, 1, 2..., or every nth when there are many."""
    ticks = [text(label) for label in short_labels(names, 28)]
    step = 1 + max(len(ticks) - 1, 0) // most_ticks
    positions = list(range(0, len(ticks), step))
    return {"tickvals": positions, "ticktext": ticks[::step], "showgrid": False, **axis}


def categories(names: Iterable[object]) -> list[str]:
    """Names as a heat map's coordinates. An invisible mark keeps "3" from being position 3, and
    more of them part the names that are alike once shortened.
    """
    seen: Counter[str] = Counter()
    labels = []
    for label in short_labels(names, 60):
        seen[label] += 1
        labels.append("\u200b" * seen[label] + text(label))
    return labels


def thinned_cloud(points: Floats, share: float) -> Ints:
    """The positions of about `share` of the (n, 2) points: an even sample, and the outermost.

    Points with a gap are left out.
    """
    x, y = points.T
    (whole,) = (np.isfinite(x) & np.isfinite(y)).nonzero()
    if share >= 1 or not len(whole):
        return np.asarray(whole)
    count = int(np.ceil(share * len(whole)))
    even = whole[np.random.default_rng(0).choice(len(whole), count, replace=False)]
    reach = np.maximum(
        *(np.abs(axis[whole] - np.median(axis[even])) / (axis[even].std() or 1) for axis in (x, y))
    )
    return np.union1d(even, whole[np.argpartition(-reach, count // 20)[: 1 + count // 20]])


def sample_note(shown: int, rows: int) -> dict[str, str]:
    return {"text": f"{shown:,} of {rows:,} rows, the outermost among them" if shown < rows else ""}
