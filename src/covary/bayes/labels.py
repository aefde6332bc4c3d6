"""Columns of category labels, turned into whole numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.errors import DataError
from covary.typing import Ints, Name

_GAPS = "None", "nan", "NaT", "<NA>"
"""How the missing values of Python, NumPy and pandas print."""


def encode(labels: Any) -> tuple[tuple[Name, ...], Ints]:
    """The distinct labels, sorted, and each row's position among them, which is -1 for a gap."""
    distinct, codes = _distinct(_column(labels))
    present = (label for label in distinct if isinstance(label, str) or str(label) not in _GAPS)
    names = sorted(present, key=lambda name: (isinstance(name, str), name))
    if names != distinct:
        position = {name: place for place, name in enumerate(names)}
        codes = np.array([position.get(label, -1) for label in distinct], np.int64)[codes]
    return tuple(names), codes


def _column(labels: Any) -> NDArray[Any]:
    try:
        values = np.asarray(labels)
    except ValueError:
        raise DataError("the labels are lists of unequal lengths; give one column") from None
    if values.dtype.kind == "U" and not isinstance(labels, np.ndarray):
        values = np.asarray(labels, dtype=object)  # NumPy would turn 1 or NaN among text into text.
    if values.dtype.kind == "M":
        values = values.astype("M8[us]")  # Any finer, and Python would see only integers.
    if values.shape[1:] not in ((), (1,)):
        raise DataError(f"the labels have shape {values.shape}; give one column of them")
    return values.ravel()


def _distinct(values: NDArray[Any]) -> tuple[list[Any], Ints]:
    """The distinct values in any order, gaps included, and each value's position among them."""
    kind = values.dtype.kind
    if kind in "iu" and len(values) and 0 <= values.min() <= values.max() < len(values):
        # Small whole numbers are quicker to count than to sort.
        values = values.astype(np.int64, copy=False)
        found = np.bincount(values) > 0
        codes = values if found.all() else (found.cumsum() - 1)[values]
        return np.flatnonzero(found).tolist(), codes
    if kind in "biufU":
        ordered = np.unique(values)
        return ordered.tolist(), np.searchsorted(ordered, values)
    labels = values.tolist()
    position = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    codes = np.fromiter(map(position.__getitem__, labels), np.int64, len(labels))
    return [label.item() if isinstance(label, np.generic) else label for label in position], codes
