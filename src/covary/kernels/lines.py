"""Straight lines through gaps."""

from covary.kernels.jit import kernel
from covary.typing import Floats, Ints

NEVER = 1 << 40
"""The distance to a reading that does not exist."""


@kernel
def interpolate(
    cells: Floats, place: Ints, dim: int, line: Floats, back: Ints, ahead: Ints
) -> None:
    """Write each gap's value on the `line`, and the rows `back` and `ahead` to a reading.

    `cells` is a table laid row by row, and `place` the flat positions of its gaps. Beyond a
    column's first or last reading the line is level, and in an empty column it is zero.
    """
    above = 0  # The gap one row up, if there is one.
    for i in range(len(place)):
        while place[above] < place[i] - dim:
            above += 1
        if place[above] == place[i] - dim:
            back[i] = min(back[above] + 1, NEVER)
        else:
            back[i] = 1 if place[i] >= dim else NEVER
    below = len(place) - 1
    for i in range(len(place) - 1, -1, -1):
        at = place[i]
        while place[below] > at + dim:
            below -= 1
        if place[below] == at + dim:
            ahead[i] = min(ahead[below] + 1, NEVER)
        else:
            ahead[i] = 1 if at + dim < len(cells) else NEVER
        first = cells[at - back[i] * dim] if back[i] < NEVER else 0.0
        last = cells[at + ahead[i] * dim] if ahead[i] < NEVER else first
        line[i] = last
        if back[i] < NEVER:
            line[i] = first + (last - first) * back[i] / (back[i] + ahead[i])
