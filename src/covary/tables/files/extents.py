"""What the values of numeric columns reveal: gaps, missing codes and row counters."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl

from covary.errors import FileError
from covary.tables.files.parts import Part

Frames: TypeAlias = Callable[[Sequence[str]], Iterable[pl.DataFrame]]
Codes: TypeAlias = dict[str, tuple[float, ...]]

_NINES = re.compile(
    r"-99?(\.9+)?|-?9{3,}(\.9+)?|-?8{4,}|-888|-200|-?3276[78]|65535|-?214748364[78]"
)
_COUNTER_NAME = re.compile(
    r"(?i)#|n[or]\.?|id|idx|index|(row|record|rec|obs|line|seq|sample|scan)[ _.]?(id|no|number|names)?"
    r"|column 1|unnamed: 0|__index_level_0__"
)
_ELAPSED_NAME = re.compile(
    r"(?i)(elapsed[ _]?(time)?|time(stamp)?)([ _]?[(\[]?(s|ms|sec|min|h)[)\]]?)?"
)
_FEWEST_COUNTED_ROWS = 20


class Extents:
    """The number of rows, and each numeric column's lowest value, highest value and gaps."""

    def __init__(self, names: Sequence[str], marks: Sequence[float]) -> None:
        self.names, self.marks = list(names), marks
        self.rows = 0
        self.low = np.full(len(names), np.nan)
        self.high = self.low.copy()
        self.gaps = np.zeros(len(names), np.int64)

    def add(self, frame: pl.DataFrame, part: Part) -> None:
        self.rows += len(frame)
        for j, name in enumerate(self.names if len(frame) else ()):
            values = frame.get_column(name)
            low, high, gaps = _extent(values)
            if math.isinf(low) or math.isinf(high):
                for row in (values.is_infinite() & ~values.is_in(self.marks)).arg_true().head(1):
                    raise FileError(
                        f"{part.where(row)}: column {name!r} is {values[row]}; "
                        f"if that marks a gap, pass --missing {values[row]}"
                    )
            self.low[j], self.high[j] = np.fmin(self.low[j], low), np.fmax(self.high[j], high)
            self.gaps[j] += gaps

    def ranges(self) -> dict[str, tuple[float, float]]:
        return dict(
            zip(self.names, zip(self.low.tolist(), self.high.tolist(), strict=True), strict=True)
        )


def _extent(values: pl.Series) -> tuple[float, float, int]:
    if values.null_count() == len(values):
        return math.nan, math.nan, len(values)
    nans = int(values.is_nan().sum()) if math.isnan(values.sum()) else 0
    return values.min(), values.max(), values.null_count() + nans  # type: ignore[return-value]


def without(name: str, codes: Iterable[float]) -> pl.Expr:
    """The column, with gaps in place of the codes."""
    column = pl.col(name)
    return pl.when(pl.all_horizontal(True, *(column != code for code in codes))).then(column)


def is_usual_code(value: float) -> bool:
    spelt = f"{value:.7g}" if abs(value) < 1e7 else f"{value:.0f}"
    return bool(_NINES.fullmatch(spelt)) or 1e20 <= abs(value) < math.inf


def is_far(code: float, low: float, high: float) -> bool:
    """Whether a value is too far from a column's others, `low` to `high`, to be a reading.

    A floor or a ceiling has readings near it. The less a value looks like a code, the farther
    it must be.
    """
    if math.isnan(low):
        return is_usual_code(code) and not -99 < code < 9999
    if code > 0:
        return code - high > max(1.5 * (high - low), code / 3)
    if is_usual_code(code):
        return low > (code / 2 if code <= -99 else -1e-300) and high != -code
    return low < high and low - code > max(5 * (high - low), -code / 2)


def _is_suspect(value: float) -> bool:
    return is_usual_code(value) or (value <= -100 and value.is_integer())


def find_codes(ranges: Mapping[str, tuple[float, float]], frames: Frames) -> Codes:
    """The values that repeat far outside the others. Only suspect extremes cost another pass."""
    found: Codes = {}
    repeats: dict[float, int] = {}
    while suspects := {
        name: codes
        for name, extremes in ranges.items()
        if (codes := sorted(set(filter(_is_suspect, extremes))))
    }:
        counts: dict[tuple[str, float], int] = {}
        rest = dict.fromkeys(suspects, (math.nan, math.nan))
        for frame in frames(list(suspects)):
            for name, codes in suspects.items():
                values = frame[name].to_numpy()
                for code in (*found.get(name, ()), *codes):
                    counts[name, code] = counts.get((name, code), 0) + int((values == code).sum())
                    values = values[values != code]
                low, high = rest[name]
                rest[name] = (
                    float(np.fmin.reduce(values, initial=low)),
                    float(np.fmax.reduce(values, initial=high)),
                )
        ranges = {}
        for name, codes in suspects.items():
            if far := [code for code in codes if is_far(code, *rest[name])]:
                found[name] = (*found.get(name, ()), *far)
                ranges[name] = rest[name]  # Another code may lie behind this one.
            for code in far:
                # A usual code may show once in each of several columns; any other must repeat.
                enough = is_usual_code(code) or counts[name, code] > 2
                repeats[code] = repeats.get(code, 0) + counts[name, code] * enough
    kept = {
        name: tuple(code for code in codes if repeats[code] > 1) for name, codes in found.items()
    }
    return {name: codes for name, codes in kept.items() if codes}


def find_counters(
    names: Sequence[str], first: str, rows: int, files: int, frames: Frames
) -> dict[str, str]:
    """The columns that only count rows or elapsed time. Each file may start its count again."""
    found = {name: "row counter" for name in names if _COUNTER_NAME.fullmatch(name)}
    found |= {name: "elapsed time" for name in names if _ELAPSED_NAME.fullmatch(name)}
    # Without a telling name, only a long run of 1, 2, 3 in the first column is beyond doubt.
    nameless = first in names and first not in found and first.lower() not in ("x", "y")
    if nameless := nameless and rows >= _FEWEST_COUNTED_ROWS:
        found[first] = "row counter"
    breaks = dict.fromkeys(found, 0)
    before = {name: np.empty(0) for name in found}
    for frame in frames(list(found)) if found else ():
        for name in breaks:
            values = np.concatenate([before[name], frame[name].to_numpy()])
            steps, before[name] = np.diff(values), values[-1:]
            if found[name] == "elapsed time":
                regular = steps >= 0
            else:
                regular = (
                    steps == 1 if nameless and name == first else (steps > 0) & (steps % 1 == 0)
                )
            breaks[name] += int((~regular).sum())
        if not (breaks := {name: count for name, count in breaks.items() if count < files}):
            break
    return {name: found[name] for name in breaks if rows > 2 * files or "__index" in name}
