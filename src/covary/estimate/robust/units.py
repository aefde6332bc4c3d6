"""A centre and a scale for each column that outliers cannot move."""

from typing import NamedTuple

import numpy as np

from covary.typing import Floats

# In typical deviations. It keeps an absurd value's square finite, and serves only to rank rows.
_FURTHEST = 1e8


class Units(NamedTuple):
    """Each column's median, and its typical deviation from that."""

    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, values: Floats) -> Units:
        centre = _medians(values)
        deviations = np.abs(values - centre)
        deviations[deviations == 0] = np.nan  # Or a column that mostly holds one value has none.
        # In a constant column any change is a large one, and in an empty column none is.
        scale = np.maximum(_medians(deviations), np.spacing(np.abs(centre)) + 1e-150)
        return cls(centre, np.where(np.isnan(values).all(axis=0), np.inf, scale))

    def standardise(self, values: Floats) -> Floats:
        """(n, d) values as typical deviations from the medians."""
        with np.errstate(over="ignore"):
            rows = np.subtract(values, self.centre, order="C")
            rows /= self.scale
        return np.asarray(np.clip(rows, -_FURTHEST, _FURTHEST, out=rows))


def _medians(values: Floats) -> Floats:
    """Each column's median, gaps aside; zero for an empty column."""
    ordered, counts = np.sort(values.T, axis=1), (~np.isnan(values)).sum(axis=0)
    low, high = ordered[np.arange(len(ordered)), [(counts - 1) // 2, counts // 2]]
    return np.asarray(np.nan_to_num(low / 2 + high / 2))
