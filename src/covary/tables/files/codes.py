"""Missing codes: numbers such as -999 that a logger writes where it has no reading."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import polars as pl

from covary.tables.files.extents import NO_RANGE, Frames, Range, widened

_USUAL = re.compile(
    r"-99?(\.9+)?|-?9{3,}(\.9+)?|-?8{4,}|-888|-200|-[67]999|-273\.15"
    r"|-?3276\.?[78]|-?327\.6[78]|6553\.?5|-?214748364[78]"  # The ends of integer registers.
)
_SURE_CODE = -999


def without(name: str, codes: Iterable[float]) -> pl.Expr:
    """The column, with gaps in place of the codes."""
    column = pl.col(name)
    return pl.when(pl.all_horizontal(True, *(column != code for code in codes))).then(column)


def is_usual(value: float) -> bool:
    spelt = f"{value:.7g}" if abs(value) < 1e7 else f"{value:.0f}"
    return bool(_USUAL.fullmatch(spelt)) or (1e20 <= abs(value) < math.inf and _is_fill(value))


def _is_fill(value: float) -> bool:
    """A power of ten, the largest float, or NetCDF's fill value."""
    return f"{abs(value):.3e}".startswith(("1.000", "9.999", "9.900", "3.403", "1.798", "9.969"))


def is_far(code: float, low: float, high: float) -> bool:
    """Whether a value is too far from a column's others, `low` to `high`, to be a reading.

    A floor or a ceiling has readings near it. The less a value looks like a code, the farther
    it must be.
    """
    if math.isnan(low):
        return is_usual(code) and not -99 < code < 9999
    if code > 0:
        return code - high > max(1.5 * (high - low), code / 3)
    if is_usual(code):
        return (low > code / 2 if code <= -99 else low >= 0) and high != -code
    return low < high and low - code > max(5 * (high - low), -code / 2)


def find_codes(
    ranges: Mapping[str, Range], frames: Frames, notes: list[str]
) -> dict[str, list[float]]:
    """The values that repeat far outside the others. Only suspect extremes cost another pass.

    One that does not repeat is kept, and added to the `notes`.
    """
    found: dict[str, list[float]] = defaultdict(list)
    repeats: Counter[float] = Counter()
    lowest = {name: low for name, (low, _) in ranges.items() if low <= _SURE_CODE}
    while suspects := {name: codes for name in ranges if (codes := _suspects(ranges[name]))}:
        counts: Counter[tuple[str, float]] = Counter()
        rest = dict.fromkeys(suspects, NO_RANGE)
        for frame in frames(list(suspects)):
            for name, codes in suspects.items():
                values = frame[name].to_numpy()
                counts.update({(name, code): int((values == code).sum()) for code in codes})
                rest[name] = widened(rest[name], values[~np.isin(values, [*found[name], *codes])])
        far = [(name, code) for name, code in counts if is_far(code, *rest[name])]
        ranges = {name: rest[name] for name, _ in far}  # Another code may lie behind this one.
        for name, code in far:
            found[name].append(code)
            # A usual code may show once in each of several columns; any other must repeat in one.
            if is_usual(code) or counts[name, code] > 2:
                repeats[code] += counts[name, code]
    for name, low in lowest.items():
        # Once -999 is known to be this file's code, it is one in a column of wide range too.
        if repeats[low] > 1 and is_usual(low) and low not in found[name]:
            found[name].append(low)
    notes += [
        f"Kept a lone {code:.10g} in {name!r}; if it is a gap, pass --missing."
        for name in found
        for code in found[name]
        if repeats[code] == 1
    ]
    return {name: [code for code in codes if repeats[code] > 1] for name, codes in found.items()}


def _suspects(extremes: Range) -> set[float]:
    return {end for end in extremes if is_usual(end) or (end <= -100 and end.is_integer())}


def count_codes(
    codes: Mapping[str, Collection[float]], frames: Frames
) -> dict[str, Counter[float]]:
    """How often each column holds each of its codes."""
    counts: dict[str, Counter[float]] = defaultdict(Counter)
    names = [name for name in codes if codes[name]]
    for frame in frames(names) if names else ():
        for name in names:
            values = frame[name].to_numpy()
            counts[name] += Counter({code: int((values == code).sum()) for code in codes[name]})
    return counts
