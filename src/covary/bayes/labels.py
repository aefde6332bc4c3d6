"""Columns of category labels."""

from typing import Any

import numpy as np

from covary.errors import DataError
from covary.typing import Ints, Name


def encode(labels: Any) -> tuple[tuple[Name, ...], Ints]:
    """The distinct labels, sorted, and each row's position among them: -1 for a gap."""
    try:
        values = np.asarray(labels)
    except ValueError:
        raise DataError("the labels are lists of unequal lengths; give one column") from None
    if values.dtype.kind == "U" and not isinstance(labels, np.ndarray):
        values = np.asarray(labels, dtype=object)  # NumPy would turn 1 or NaN among text into text.
    if values.ndim > 2 or values.shape[1:] not in ((), (1,)):
        raise DataError(f"the labels have shape {values.shape}; give one column of them")
    if values.dtype.kind in "biufU":
        distinct = np.unique(values)
        codes, seen = np.searchsorted(distinct, values.ravel()), distinct.tolist()
    else:
        order: dict[Any, int] = {}
        codes = np.array([order.setdefault(label, len(order)) for label in values.flat], np.int64)
        seen = [label.item() if isinstance(label, np.generic) else label for label in order]
    names = sorted(filter(_is_present, seen), key=lambda name: (isinstance(name, str), name))
    positions = {name: position for position, name in enumerate(names)}
    return tuple(names), np.array([positions.get(label, -1) for label in seen], np.int64)[codes]


def _is_present(label: object) -> bool:
    return isinstance(label, str) or str(label) not in ("None", "nan", "NaT", "<NA>")
