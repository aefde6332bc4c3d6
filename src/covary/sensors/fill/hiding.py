"""Choosing known cells to hide, in the shapes of the real gaps."""

from collections.abc import Iterator

import numpy as np

from covary.sensors.fill.series import SPARSE_SHARE
from covary.sensors.fill.survey import gap_edges
from covary.typing import Bools, Floats, Ints

ENOUGH_RUNS = 400
HIDDEN_SHARE = 0.12
MOST_HIDDEN_SHARE = 0.2
CYCLES = (1440, 144, 24, 12)
"""Moved by whole cycles of rows, a gap keeps its time of day at the usual sampling rates."""
STRETCHES = 40


def hidings(gaps: Bools, tested: Bools, serial: bool, most: int) -> Iterator[Bools]:
    """Masks of cells to hide, one for each trial, until they hold enough separate runs."""
    rng, lengths = np.random.default_rng(0), np.zeros(0)
    for _ in range(most):
        hidden = _hide(gaps, tested, serial, rng)
        yield hidden
        edges = gap_edges(hidden.T)
        lengths = np.append(lengths, edges[1::2] - edges[::2])
        # Where a few long runs hold most of the cells, the many short ones count for little.
        evenness = lengths.sum() ** 2 / (lengths @ lengths or 1)
        if len(lengths) >= ENOUGH_RUNS and evenness >= ENOUGH_RUNS / 2:
            return


def _hide(gaps: Bools, tested: Bools, serial: bool, rng: np.random.Generator) -> Bools:
    """Known cells of the `tested` columns. Where moved gaps hide none, they are scattered."""
    rows, dim = gaps.shape
    place = np.flatnonzero(gaps)
    shares = np.bincount(place % dim, minlength=dim) / rows
    copies = max(round(HIDDEN_SHARE / shares[shares > 0].mean()), 1) if len(place) else 1
    hidden = _moved(place, copies, rows, dim, rng)
    # A column with many gaps keeps most of what it has: whole stretches of it are spared.
    lots = _lots(rows, max(rows // STRETCHES, 1) if serial else 1, rng)
    for column in np.flatnonzero(copies * shares > MOST_HIDDEN_SHARE):
        hidden[:, column] &= lots * copies * shares[column] < MOST_HIDDEN_SHARE
    hidden &= ~gaps
    # A column read at a slower rate than the rest has its moved gaps fall on its real ones.
    spared = shares == 0
    for column in np.flatnonzero(shares > SPARSE_SHARE):
        spared[column] = hidden[:, column].mean() < HIDDEN_SHARE / 4 * (1 - shares[column])
    for column in np.flatnonzero(tested & spared):
        hidden[:, column] |= (rng.random(rows) < HIDDEN_SHARE / 2) & ~gaps[:, column]
    return hidden


def _moved(place: Ints, copies: int, rows: int, dim: int, rng: np.random.Generator) -> Bools:
    """Copies of the cells at these flat positions, spread around the table."""
    cycle = next((cycle for cycle in CYCLES if rows >= 10 * copies * cycle), 1)
    cycles = -(-rows // cycle)
    shifts = 1 + (np.arange(copies) + rng.uniform(0.1, 0.9, copies)) * (cycles - 1) / copies
    moved = np.zeros((cycles * cycle, dim), bool)
    moved.put(place + dim * cycle * shifts.astype(int)[:, None], True, mode="wrap")
    return moved[:rows]


def _lots(rows: int, length: int, rng: np.random.Generator) -> Floats:
    """For each row a number from 0 to 1, shared by stretches of this length."""
    return np.repeat(rng.permutation(np.linspace(0, 1, -(-rows // length))), length)[:rows]
