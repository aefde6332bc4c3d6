"""Missing codes: numbers such as -999 that a logger writes where it has no reading."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import polars as pl

from covary.tables.files.extents import Extent
from covary.tables.files.parts import Part

Codes: TypeAlias = dict[str, dict[float, int]]
"""For each column that has any, how often it holds each code."""

_USUAL = re.compile(
    r"-99?(\.9+)?|-?9{3,}(\.9+)?|-?8{4,}|-888|-200|-[67]999|-273\.15|-127"
    r"|-?3276\.?[78]|-?327\.6[78]|6553\.?5|-?214748364[78]"  # The ends of integer registers.
)
# A power of ten, the largest float of either size, or NetCDF's fill value.
_FILL_DIGITS = ("1.000", "9.999", "9.900", "3.403", "1.798", "9.969")
_SURE_CODE = -999
_FEWEST_BESIDE_99 = 20


def without(name: str, codes: Iterable[float]) -> pl.Expr:
    """The column, with gaps in place of the codes."""
    column = pl.col(name)
    return pl.when(pl.all_horizontal(True, *(column != code for code in codes))).then(column)


def is_usual(value: float) -> bool:
    """Whether a value is known as a code, and seldom met as a reading."""
    if 1e20 <= abs(value) < math.inf:
        return f"{abs(value):.3e}".startswith(_FILL_DIGITS)
    return bool(_USUAL.fullmatch(f"{value:.7g}" if abs(value) < 1e7 else f"{value:.0f}"))


def is_far(code: float, others: Extent) -> bool:
    """Whether a value is too far from a column's others to be a reading.

    A floor or a ceiling has readings near it. The less a value looks like a code, the farther
    it must be.
    """
    low, high = float(others.low), float(others.high)
    if not others.count:
        return is_usual(code) and not -99 < code < 9999
    if code > 0:
        return code - high > max(1.5 * (high - low), code / 3)
    if is_usual(code):
        return (low > code / 2 if code <= -99 else low >= 0) and high != -code
    return low < high and low - code > max(5 * (high - low), -code / 2)


@dataclass
class _Tally:
    """A column's suspect values, and its other ones."""

    counts: Counter[float] = field(default_factory=Counter)
    others: Extent = field(default_factory=Extent)
    has_fractions: bool = False
    far: list[float] = field(default_factory=list)


def count_codes(parts: Sequence[Part], names: Iterable[str], codes: Collection[float]) -> Codes:
    """How often the columns hold the codes that the user gave."""
    tallies = _tallies(parts, dict.fromkeys(names, codes) if codes else {})
    return {name: +tally.counts for name, tally in tallies.items() if tally.counts.total()}


def find_codes(parts: Sequence[Part], extents: Mapping[str, Extent]) -> tuple[Codes, list[str]]:
    """The values that repeat far outside their columns' others, and notes on doubtful ones."""
    tallies = _far_values(parts, extents)
    repeats: Counter[float] = Counter()
    for tally in tallies.values():
        repeats.update({code: tally.counts[code] for code in tally.far if is_usual(code)})
    nines = sum(any(_is_99(code, tally) for code in tally.far) for tally in tallies.values())

    def is_code(code: float, tally: _Tally) -> bool:
        if code not in tally.far:
            # The file's code holds in a column of wide range too, and in one that has nothing else.
            is_known = repeats[code] > 1 or (nines > 0 and _is_near_100(code))
            return is_known and (code <= _SURE_CODE or not tally.others.count)
        if _is_near_100(code):
            # It may be a percentage. But readings would not hit it exactly among fractions, nor
            # leap to it in several columns.
            return _is_99(code, tally) and (tally.has_fractions or nines > 1)
        return repeats[code] > 1 if is_usual(code) else tally.counts[code] > 2

    codes, notes = {}, []
    for name, tally in tallies.items():
        if found := {code: n for code, n in tally.counts.items() if is_code(code, tally)}:
            codes[name] = found
        notes += [
            f"Kept {'a lone ' * (tally.counts[code] == 1)}{code:.10g} in {name!r}; "
            "if it is a gap, pass --missing."
            for code in tally.far
            if code not in found and (is_usual(code) or _is_99(code, tally))
        ]
    return codes, notes


def _is_near_100(value: float) -> bool:
    return 99 <= value < 100 and round(value, 4) in (99, 99.9, 99.99)


def _is_99(code: float, tally: _Tally) -> bool:
    """Whether 99 repeats beside enough varied readings for its distance to mean something."""
    others = tally.others
    is_varied = others.count >= _FEWEST_BESIDE_99 and others.low < others.high
    return _is_near_100(code) and tally.counts[code] > 2 and is_varied


def _far_values(parts: Sequence[Part], extents: Mapping[str, Extent]) -> dict[str, _Tally]:
    """Peel suspect extremes off the columns for as long as they lie far from what remains."""
    tallies: dict[str, _Tally] = {}
    peeled: dict[str, list[float]] = {}
    while suspects := {name: ends for name in extents if (ends := _suspects(extents[name]))}:
        extents = {}
        asked = {name: [*peeled.get(name, []), *ends] for name, ends in suspects.items()}
        for name, tally in _tallies(parts, asked).items():
            far = [code for code in suspects[name] if is_far(code, tally.others)]
            tally.far = peeled[name] = [*peeled.get(name, []), *far]
            if name in tallies:
                tally.counts |= tallies[name].counts
            tallies[name] = tally
            if far:
                extents[name] = tally.others
    return tallies


def _suspects(extent: Extent) -> set[float]:
    ends = (float(end) for end in (extent.low, extent.high) if end <= -9 or end >= 99)
    return {
        end
        for end in ends
        if is_usual(end) or _is_near_100(end) or (end <= -100 and end.is_integer())
    }


def _tallies(parts: Sequence[Part], suspects: Mapping[str, Collection[float]]) -> dict[str, _Tally]:
    tallies = {name: _Tally() for name in suspects}
    for part in parts if suspects else ():
        for column in part.load(list(suspects)):
            tally, others = tallies[column.name], column.to_numpy()
            for code in suspects[column.name]:
                is_other = others != code
                tally.counts[code] += len(others) - int(is_other.sum())
                others = others[is_other]
            tally.others += Extent.of(others)
            tally.has_fractions = tally.has_fractions or bool((others > others.round()).any())
    return tallies
