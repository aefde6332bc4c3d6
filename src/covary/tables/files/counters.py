"""Columns of numbers that only count rows or elapsed time."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from covary.tables.files.extents import Extent
from covary.tables.files.parts import Part

type StepTest = Callable[[Any], Any]
"""Says of each step from one row to the next whether a counter could take it."""

_COUNTER = re.compile(
    r"(?i)#|(?!(?-i:NO)$)n[or]\.?|id|idx|index|column 1|unnamed: 0"  # NO is a gas.
    r"|(row|record|rec|obs|line|seq|sample|scan)[ _.]?(id|no|number|names)?"
)
_MAY_COUNT = re.compile(r"(?i)(id|no|nr|num|number|index|counter|#)\.?$|^(0|year|sequence)$")
_ELAPSED = re.compile(r"(?i)(elapsed[ _]?(time)?|time(stamp)?)[ _]?[(\[]?(s|ms|sec|min|h)?[)\]]?")
_PANDAS_INDEX = "__index_level_0__"
_FEWEST_COUNTED_ROWS = 20


def find_counters(
    parts: Sequence[Part], extents: Mapping[str, Extent], files: int
) -> dict[str, str]:
    """Each such column, and what it counts. Every file may start its count again."""
    rows, first = sum(part.rows for part in parts), next(iter(parts[0].types))
    found = {}
    for name, extent in extents.items():
        test = _step_test(name, name == first, extent, rows) if rows > 2 * files else None
        if name == _PANDAS_INDEX or (test and _keeps_counting(parts, name, test, files)):
            found[name] = "elapsed time" if _ELAPSED.fullmatch(name) else "row counter"
    return found


def _step_test(name: str, is_first: bool, extent: Extent, rows: int) -> StepTest | None:
    """The more plainly a column is named as a counter, the less regular its steps need be."""
    if _COUNTER.fullmatch(name):  # It falls where the newest row comes first.
        return lambda steps: ((steps > 0) & (steps % 1 == 0)) | (steps == -1)
    if _ELAPSED.fullmatch(name):
        return lambda steps: steps >= 0
    # A first column that starts elsewhere than at 0 or 1 is a sweep, of temperature or age.
    starts_a_count = is_first and extent.low in (0, 1) and name.lower() not in ("x", "y")
    if rows >= _FEWEST_COUNTED_ROWS and (starts_a_count or _MAY_COUNT.search(name)):
        return lambda steps: steps == 1
    return None


def _keeps_counting(parts: Sequence[Part], name: str, test: StepTest, starts: int) -> bool:
    last = np.empty(0)
    for part in parts:
        values = np.concatenate([last, part.column(name).to_numpy()])
        with np.errstate(all="ignore"):
            steps = np.diff(values)
            starts -= int(np.count_nonzero(~test(steps[steps != 1])))
        if starts < 1:
            return False
        last = values[-1:]
    return True
