"""From the rows above a table to one distinct name for each column."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TypeAlias

Row: TypeAlias = list[str]

UNNAMED = re.compile(r"column \d+")

_UNIT = re.compile(
    r"[(\[].*[)\]]|[-=_ ]+|.{0,4}[°%µμ‰].{0,8}|\w{1,4}/[\w/^]{1,5}|deg ?[CF]?|pp[mb]|[kMmh]?Pa"
    r"|m?bar|psi|[kM]?Wh?|[kcm]?m|[km]?g|m?s|[km]?[VA]|[CFK]|Hz|rpm|lu?x|dB|[Uu]nits?|TS|RN|Avg|Smp"
)


def column_names(
    block: Sequence[Row], body: Sequence[Row], width: int
) -> tuple[Row | None, tuple[str, ...]]:
    """The row of the block that names the columns, and the names. Without one, "0", "1", ..."""
    if not block:
        return None, tuple(map(str, range(max([width, *map(len, body)]))))
    # Titles fill fewer cells than the names do, and units repeat or look like units.
    scores = [
        (
            sum(bool(cell) and not _UNIT.fullmatch(cell) for cell in set(row)),
            len(set(row) - {""}),
            n,
        )
        for n, row in enumerate(block)
    ]
    full = max(sum(map(bool, row)) for row in block)
    at = max(score for score in scores if 2 * sum(map(bool, block[score[2]])) > full - 1)[2]
    below = block[at + 1 : at + 2]
    if below and "" in block[at][1 : len(below[0])] and not any(map(_UNIT.fullmatch, below[0])):
        at += 1  # That row named groups of columns.
    header = names = block[at]
    if at and len(block[at - 1]) == len(names) and len(set(names) - {""}) < len(names):
        repeats = len(set(names) - {""}) < sum(map(bool, names))
        groups = accumulate(block[at - 1], lambda last, cell: cell or last)
        names = [
            f"{group} {name}".strip() if repeats else name or own
            for group, own, name in zip(groups, block[at - 1], names, strict=True)
        ]
    if len(names) == width - 1 and _has_row_names(body):
        names = ["", *names]
    if not any(any(row[len(names) :]) for row in body):
        names = names + [""] * (width - len(names))
    return header, distinct(names)


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The names, with a number for each that is blank or repeated."""
    found: dict[str, None] = {}
    for position, written in enumerate(names, 1):
        name = re.sub(r"^'(?=[=+@-])", "", " ".join(written.split())) or f"column {position}"
        # Polars reads these as selectors.
        while name in found or name == "*" or (name.startswith("^") and name.endswith("$")):
            name = f"{name} ({position})"
        found[name] = None
    return tuple(found)


def _has_row_names(body: Sequence[Row]) -> bool:
    """R writes them in a first column that has no place in the header."""
    first = [row[0] for row in body]
    counted = first == [str(number + 1) for number in range(len(body))]
    named = len(set(first)) == len(body) and all(cell[:1].isalpha() for cell in first)
    return (counted or named) and any(row[-1] for row in body)
