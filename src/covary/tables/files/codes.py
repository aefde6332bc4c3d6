"""Missing codes: numbers such as -999 that a logger writes where it has no reading."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from covary.tables.files.extents import Extent
from covary.tables.files.parts import Part

type Codes = dict[str, dict[float, int]]
"""For each column that has any, how often it holds each code."""

_USUAL = re.compile(
    r"-99?(\.9+)?|-?9{3,}(\.9+)?|-?8{4,}|-888|-200|-[67]999|-273\.15|-127"
    r"|-?3276\.?[78]|-?327\.6[78]|6553\.?5|-?214748364[78]"  # The ends of integer registers.
)
# A power of ten, the largest float of either size, or NetCDF's fill value.
_FILL_DIGITS = ("1.000", "9.999", "9.900", "3.403", "1.798", "9.969")
_SURE_CODE = -999
_FEWEST_BESIDE_99 = 20
_TAIL_VALUES = 8


class Tails:
    """A column's few lowest and highest values, among which any code must be."""

    def __init__(self) -> None:
        self.counts: Counter[float] = Counter()
        self._readings, self.has_fractions = 0, False

    def add(self, column: pl.Series) -> None:
        numbers = column.to_numpy()
        values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
        self._readings += int(counts.sum())
        self.has_fractions |= bool(((values != values.round()) & (abs(values) < 99)).any())
        ends = _ends(range(len(values)))
        self.counts.update(dict(zip(values[ends].tolist(), counts[ends].tolist(), strict=True)))
        self.counts = Counter({value: self.counts[value] for value in _ends(sorted(self.counts))})

    def far(self) -> list[float]:
        """The values that look like codes and lie far from the others, outermost first."""
        values = sorted(self.counts)
        found: list[float] = []
        while suspects := [end for end in {*values[:1], *values[-1:]} if _is_suspect(end)]:
            others = [value for value in values if value not in suspects]
            if not (far := [code for code in suspects if _is_far(code, others)]):
                break
            values, found = [value for value in values if value not in far], found + far
        return found

    def repeats_99(self, code: float) -> bool:
        """Whether 99 recurs beside enough varied readings for its distance to mean something."""
        is_varied = len(self.counts) > 2 and self._readings - self.counts[code] >= _FEWEST_BESIDE_99
        return _is_99(code) and self.counts[code] > 2 and is_varied


def find_codes(parts: Sequence[Part], extents: Mapping[str, Extent]) -> tuple[Codes, list[str]]:
    """The values that repeat far outside their columns' others, and notes on doubtful ones."""
    tails = {name: Tails() for name, e in extents.items() if any(map(_is_suspect, (e.low, e.high)))}
    for part in parts if tails else ():
        for column in part.load(list(tails)):
            tails[column.name].add(column)
    far = {name: tails[name].far() for name in tails}
    repeats: Counter[float] = Counter()
    for name in far:
        repeats.update({code: tails[name].counts[code] for code in far[name] if is_usual(code)})
    leaps_to_99 = sum(any(map(tails[name].repeats_99, far[name])) for name in far)

    def is_code(value: float, name: str) -> bool:
        own = tails[name]
        if value not in far[name]:
            # The file's code holds in a column of wide range too, and in one that has nothing else.
            is_known = repeats[value] > 1 or (leaps_to_99 > 0 and _is_99(value))
            return is_known and (_SURE_CODE >= value == min(own.counts) or len(own.counts) == 1)
        if _is_99(value):
            # It may be a percentage. But readings would not hit it exactly among fractions, nor
            # leap to it in several columns.
            return own.repeats_99(value) and (own.has_fractions or leaps_to_99 > 1)
        return repeats[value] > 1 if is_usual(value) else own.counts[value] > 2

    codes, notes = {}, []
    for name, own in tails.items():
        if found := {value: count for value, count in own.counts.items() if is_code(value, name)}:
            codes[name] = found
        notes += [
            f"Kept {'a lone ' * (own.counts[value] == 1)}{value:.10g} in {name!r}; "
            "if it is a gap, pass --missing."
            for value in far[name]
            if value not in found and (is_usual(value) or own.repeats_99(value))
        ]
    return codes, notes


def count_codes(parts: Sequence[Part], names: Sequence[str], given: Collection[float]) -> Codes:
    """How often the columns hold the codes that the user gave."""
    counts: dict[str, Counter[float]] = {name: Counter() for name in names}
    for part in parts if given else ():
        for column in part.load(names):
            counts[column.name] += Counter({code: int((column == code).sum()) for code in given})
    return {name: dict(found) for name, found in counts.items() if found}


def without(name: str, codes: Iterable[float]) -> pl.Expr:
    """The column, with gaps in place of the codes."""
    column = pl.col(name)
    return pl.when(pl.all_horizontal(column != code for code in codes)).then(column)


def is_usual(value: float) -> bool:
    """Whether a value is known as a code, and seldom met as a reading."""
    if 1e20 <= abs(value) < math.inf:
        return f"{abs(value):.3e}".startswith(_FILL_DIGITS)
    return bool(_USUAL.fullmatch(f"{value:.7g}" if abs(value) < 1e7 else f"{value:.0f}"))


def _is_99(value: float) -> bool:
    return round(value, 4) in (99, 99.9, 99.99)


def _is_suspect(value: float) -> bool:
    if -9 < value < 99:
        return False
    return is_usual(value) or _is_99(value) or (value <= -100 and value.is_integer())


def _is_far(code: float, others: Sequence[float]) -> bool:
    """Whether a value is too far from a column's others, which are in order, to be a reading.

    A floor or a ceiling has readings near it. The less a value looks like a code, the farther
    it must be.
    """
    if not others:
        return is_usual(code) and not -99 < code < 9999
    low, high = others[0], others[-1]
    if code > 0:
        return code - high > max(1.5 * (high - low), code / 3)
    if is_usual(code):
        return (low > code / 2 if code <= -99 else low >= 0) and high != -code
    return low < high and low - code > max(5 * (high - low), -code / 2)


def _ends(ordered: Sequence[Any]) -> list[Any]:
    return sorted({*ordered[:_TAIL_VALUES], *ordered[-_TAIL_VALUES:]})
