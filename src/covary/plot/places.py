"""The horizontal axis of plots over rows: their times, or else their numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.plot import style

type Places = NDArray[Any]
"""Where rows lie along a plot, in rising order: datetime64 values, or row numbers."""


def place_axis(places: Places, **axis: Any) -> dict[str, Any]:
    if places.dtype.kind == "M":
        axis |= {"type": "date", "ticks": "outside", "tickcolor": style.GREY}
    else:
        axis |= {"title": "row", "tickformat": ",d"}
    return {"showgrid": False, **axis}


def extent(places: Places) -> Any:
    """From the first place to the last, and never zero."""
    length = places[-1] - places[0]
    return length or np.ones_like(length)


def line(places: Places, values: NDArray[Any]) -> dict[str, Any]:
    """A line's x and y. It is lifted over long pauses, where it would suggest readings."""
    if len(places) < 2:
        return {"x": places, "y": values}
    steps = np.diff(places)
    step = np.median(steps)
    pauses = 1 + np.flatnonzero(steps > max(20 * step, extent(places) / 200))
    x = np.insert(places, pauses, places[pauses])
    if x.dtype.kind == "M":  # Times are most of a page, so they lose the digits that say nothing.
        unit = next((unit for unit in ("s", "ms") if step >= np.timedelta64(1, unit)), "us")
        x = np.datetime_as_string(x.astype(f"datetime64[{unit}]"), "auto")
    return {"x": x, "y": np.insert(values, pauses, np.nan)}
