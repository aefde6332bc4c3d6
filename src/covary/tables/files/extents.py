"""What the values of numeric columns reveal: their ranges, their gaps, and row counters."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from covary.errors import FileError
from covary.tables.files.parts import Part

Frames: TypeAlias = Callable[[Sequence[str]], Iterable[pl.DataFrame]]
"""A pass over a table, for the named columns."""
Range: TypeAlias = tuple[float, float]
NO_RANGE = (math.nan, math.nan)

_COUNTER = re.compile(
    r"(?i)#|(?!(?-i:NO)$)n[or]\.?|id|idx|index|column 1|unnamed: 0"  # NO is a gas.
    r"|(row|record|rec|obs|line|seq|sample|scan)[ _.]?(id|no|number|names)?"
)
_MAY_COUNT = re.compile(r"(?i)(id|no|nr|num|number|index|counter|#)\.?$|^(0|year|sequence)$")
_ELAPSED = re.compile(r"(?i)(elapsed[ _]?(time)?|time(stamp)?)[ _]?[(\[]?(s|ms|sec|min|h)?[)\]]?")
_PANDAS_INDEX = "__index_level_0__"
_FEWEST_COUNTED_ROWS = 20


def widened(extremes: Range, values: Any) -> Range:
    low, high = extremes
    low = np.fmin.reduce(values, initial=low, dtype=float)
    return float(low), float(np.fmax.reduce(values, initial=high, dtype=float))


class Extents:
    def __init__(self, names: Sequence[str], codes: Sequence[float]) -> None:
        self.rows = 0
        self.ranges = dict.fromkeys(names, NO_RANGE)
        self.gaps = dict.fromkeys(names, 0)
        self._codes = codes

    def add(self, frame: pl.DataFrame, part: Part) -> None:
        self.rows += len(frame)
        for name, (low, high) in self.ranges.items():
            values = frame.get_column(name)
            self.gaps[name] += values.null_count()
            if not math.isfinite(values.sum()):
                self.gaps[name] += int(values.is_nan().sum())
                self._refuse_infinity(values, part)
            least: Any = values.min()
            if least is not None and not math.isnan(least):
                most: Any = values.max()
                self.ranges[name] = min(least, low), max(most, high)  # NaN loses as the second.

    def _refuse_infinity(self, values: pl.Series, part: Part) -> None:
        for row in values.is_infinite().arg_true():
            if values[row] not in self._codes:
                raise FileError(
                    f"{part.where(row)}: column {values.name!r} is {values[row]}; "
                    f"if that marks a gap, pass --missing {values[row]}"
                )


def find_counters(
    ranges: Mapping[str, Range], first: str, rows: int, files: int, frames: Frames
) -> dict[str, str]:
    """The columns that only count rows or elapsed time. Each file may start its count again."""
    tests: dict[str, Callable[[Any], Any]] = {}
    for name in ranges if rows > 2 * files else ():
        if _COUNTER.fullmatch(name):  # It falls where the newest row comes first.
            tests[name] = lambda steps: ((steps > 0) & (steps % 1 == 0)) | (steps == -1)
        elif _ELAPSED.fullmatch(name):
            tests[name] = lambda steps: steps >= 0
        elif rows >= _FEWEST_COUNTED_ROWS and _may_count(name, first, ranges[name]):
            tests[name] = lambda steps: steps == 1  # With no telling name, only this is sure.
    breaks = dict.fromkeys(tests, 0)
    before = dict.fromkeys(tests, np.empty(0))
    for frame in frames(list(tests)) if tests else ():
        for name in breaks:
            values = np.concatenate([before[name], frame[name].to_numpy()])
            with np.errstate(all="ignore"):
                breaks[name] += int((~tests[name](np.diff(values))).sum())
            before[name] = values[-1:]
        if not (breaks := {name: count for name, count in breaks.items() if count < files}):
            break
    found = [name for name in ranges if name in breaks or name == _PANDAS_INDEX]
    return {name: "elapsed time" if _ELAPSED.fullmatch(name) else "row counter" for name in found}


def _may_count(name: str, first: str, extremes: Range) -> bool:
    """A first column that starts elsewhere than at 0 or 1 is a sweep, of temperature or age."""
    starts_a_count = name == first and extremes[0] in (0, 1) and name.lower() not in ("x", "y")
    return starts_a_count or bool(_MAY_COUNT.search(name))
