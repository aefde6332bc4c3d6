"""Numbers, names and times as a person would write them."""

import math
from collections.abc import Iterable
from datetime import timedelta

from covary.plot.style import shortened
from covary.typing import Name

_UNITS = (("year", 31_557_600), ("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))


def number(value: float, scale: float | None = None) -> str:
    """`value`, with the decimals that show `scale` (by default itself) to three digits."""
    if not math.isfinite(value):
        return "\u2013"
    if not scale or not math.isfinite(scale):
        scale = value or 100
    decimals = 2 - math.floor(math.log10(abs(scale)))
    if value and abs(decimals) > 6 and not 1e-3 < abs(value) < 1e9:  # It would be mostly zeros.
        decimals += math.floor(math.log10(abs(value)))
        layout = "e"
    else:
        layout = "f"
    return f"{value:z,.{min(max(decimals, 0), 15)}{layout}}".replace("-", "\u2212")


def percent(share: float) -> str:
    """A share that never rounds to none or all unless it is."""
    if not math.isfinite(share):
        return "\u2013"
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{100 * share:.{0 if 0.1 <= share < 0.99 else 1}f}".removesuffix(".0") + "%"


def multiple(ratio: float) -> str:
    return "over a million" if ratio > 1e6 else f"{ratio:,.{1 if ratio < 9.95 else 0}f}"


def named(column: Name) -> str:
    """A column's name in a sentence, where a bare position would read as a quantity."""
    return f"column {column}" if isinstance(column, int) else shortened(column, 100)


def joined(phrases: Iterable[str], most: int = 4) -> str:
    """'a, b and c', cut short with a count of the rest."""
    items = list(phrases)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentences(*candidates: object) -> str:
    """A paragraph of those that are text. Write an optional one as `condition and text`."""
    return " ".join(text for text in candidates if text and isinstance(text, str))


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this leaves the rest alone."""
    return text[:1].upper() + text[1:]


def names(columns: Iterable[Name], most: int = 4) -> str:
    return joined(map(named, columns), most)


def duration(span: timedelta) -> str:
    """In the largest unit that gives a whole number, or at least two."""
    seconds = span.total_seconds()
    for unit, length in _UNITS:
        if seconds == length:
            return f"1 {unit}"
        if seconds >= 2 * length:
            amount = f"{seconds / length:.{1 if seconds < 10 * length else 0}f}"
            return f"{amount.removesuffix('.0')} {unit}s"
    return f"{seconds:.3g} seconds"
