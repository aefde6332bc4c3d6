"""The range, sum and count of each column's numbers."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from covary.errors import FileError
from covary.progress import track
from covary.tables.files.parts import Part
from covary.threads import thread_map

_CACHED_CELLS = 1 << 18
_FEWEST_ROWS = 4096


@dataclass(slots=True)
class Extent:
    """Of the values that are no gaps: numbers for one column, or (d,) arrays for d columns.

    The extents of runs of rows add up to that of the whole.
    """

    low: Any = math.inf
    high: Any = -math.inf
    total: Any = 0.0
    count: Any = 0

    @classmethod
    def of(cls, values: NDArray[Any]) -> Extent:
        """`values` is (n,) or (n, d), with NaN for gaps."""
        low = np.fmin.reduce(values, initial=math.inf).astype(np.float64)
        high = np.fmax.reduce(values, initial=-math.inf).astype(np.float64)
        with np.errstate(all="ignore"):
            total, gaps = values.sum(axis=0), np.zeros(values.shape[1:], np.int64)
            if np.isnan(total).any():
                is_gap = np.isnan(values)
                total, gaps = np.where(is_gap, 0, values).sum(axis=0), is_gap.sum(axis=0)
        return cls(low, high, total, len(values) - gaps)

    def __add__(self, other: Extent) -> Extent:
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        with np.errstate(all="ignore"):
            return Extent(low, high, self.total + other.total, self.count + other.count)

    @property
    def mean(self) -> float:
        return float(self.total / self.count) if self.count else math.nan


def find_extents(
    parts: Sequence[Part], names: Sequence[str], codes: Collection[float]
) -> dict[str, Extent]:
    """Refuses an infinity, unless it is among the user's missing `codes`."""
    if not names:
        return {}
    extents = thread_map(partial(_extent_of_part, names, codes), parts)
    whole = sum(track(extents, "Looking for gaps and missing codes", len(parts)), Extent())
    fields = (whole.low, whole.high, whole.total, whole.count)
    return dict(
        zip(names, map(Extent, *(each.tolist() for each in fields), strict=True), strict=True)
    )


def _extent_of_part(names: Sequence[str], codes: Collection[float], part: Part) -> Extent:
    frame = part.load(names)
    slices = frame.iter_slices(max(_CACHED_CELLS // len(names), _FEWEST_ROWS))
    extent = sum((Extent.of(rows.to_numpy()) for rows in slices), Extent())
    for position in np.flatnonzero((extent.low == -math.inf) | (extent.high == math.inf)):
        _refuse_infinity(frame.to_series(int(position)), part, codes)
    return extent


def _refuse_infinity(values: pl.Series, part: Part, codes: Collection[float]) -> None:
    for row in values.is_infinite().arg_true():
        if values[row] not in codes:
            raise FileError(
                f"{part.where(row)}: column {values.name!r} is {values[row]}; "
                f"if that marks a gap, pass --missing {values[row]}"
            )
