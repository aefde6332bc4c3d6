"""Finding columns by name."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from covary.errors import ColumnError, listed
from covary.typing import Name


def as_names(names: Any) -> tuple[Name, ...]:
    """One name or several, as a tuple of distinct plain Python values."""
    several = hasattr(names, "__iter__") and not isinstance(names, str)
    plain = tuple(names) if several else (names,)
    if not set(map(type, plain)) <= {str, int}:
        plain = tuple(name.item() if isinstance(name, np.generic) else name for name in plain)
    try:
        distinct = set(plain)
    except TypeError as error:
        raise ColumnError(f"give one column name, or a flat list of them ({error})") from None
    if len(distinct) < len(plain):
        repeated = [name for name, count in Counter(plain).items() if count > 1]
        raise ColumnError(f"duplicate column name {listed(repeated)}; each may appear only once")
    return plain


def find(wanted: Sequence[Name], available: Sequence[Name], where: str) -> list[int]:
    """The position of each wanted name. Case and surrounding spaces matter only to break a tie."""
    exact = dict(zip(available, range(len(available)), strict=True))
    with suppress(KeyError):
        return [exact[name] for name in wanted]
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(available):
        loose.setdefault(_folded(name), []).append(position)
    taken = {exact[name] for name in wanted if name in exact}
    positions, missing = [], []
    for name in wanted:
        matches = [exact[name]] if name in exact else loose.get(_folded(name), [])
        if name not in exact and (len(matches) != 1 or matches[0] in taken):
            missing.append(name)
        else:
            positions.append(matches[0])
            taken.add(matches[0])
    if missing:
        raise ColumnError(
            f"{where} has no column {listed(missing)}; its columns are {listed(available, 20)}"
        )
    return positions


def is_unnamed(columns: Sequence[Name]) -> bool:
    """Whether these are just the positions 0..d-1."""
    return all(name == position for position, name in enumerate(columns))


def match_by_position(first: Sequence[Name], second: Sequence[Name]) -> bool:
    """Whether as many columns stand on each side, and one side has no names to match by."""
    unnamed = is_unnamed(first) or is_unnamed(second)
    return unnamed and len(first) == len(second) and set(first) != set(second)


def _folded(name: Name) -> str:
    return str(name).strip().casefold()
