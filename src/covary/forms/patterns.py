"""Grouping rows by where their gaps are."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np

from covary.typing import Bools, Ints


def patterns(gaps: Bools) -> Iterator[tuple[Bools, Ints]]:
    """Each distinct row of `gaps`, with the positions at which it occurs."""
    order, edges = by_gaps(gaps)
    for start, end in pairwise(edges):
        yield gaps[order[start]], order[start:end]


def by_gaps(gaps: Bools) -> tuple[Ints, Ints]:
    """An order that brings equal rows together, and the edges of each run of them in it."""
    count = len(gaps)
    if not count:
        return np.zeros(0, np.int64), np.zeros(1, np.int64)
    # Sums of random words tell patterns apart: two agree by chance once in 2^64.
    keys = np.einsum("ij,j->i", gaps, _random_words(gaps.shape[1]))
    # With its position in each key's low bits, a plain sort does the work of a slower argsort.
    low_bits = (1 << count.bit_length()) - 1
    order = np.sort((keys & ~low_bits) | np.arange(count)) & low_bits
    changes = np.flatnonzero(np.diff(keys[order])) + 1
    return order, np.concatenate([[0], changes, [count]])


@lru_cache(maxsize=8)
def _random_words(count: int) -> Ints:
    return np.random.default_rng(0).integers(-(1 << 63), 1 << 63, count)
