"""The support for a graph: the extended BIC of each column's regression on its neighbours.

That judges the graph itself. The penalised likelihood would favour false edges, as the small
penalties that admit them also shrink the true ones less.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covary.estimate.lasso.precision import Precision
from covary.threads import blas_for
from covary.typing import Bools, Floats, Ints

# Regressions are padded to a multiple of this many neighbours, and solved together in batches.
_PADDING = 6
_BATCH_CELLS = 1 << 18


class _Regressions(NamedTuple):
    """Of m columns, each on k neighbours, some of which are only padding."""

    entries: Ints
    """(m, k): the graph's entry for each neighbour."""
    real: Bools
    """(m, k): False for the padding."""
    blocks: Floats
    """(m, k + 1, k + 1): the correlations of the neighbours and then of the column itself."""
    shared: Floats
    """(m, k): the degrees of freedom in the rows that the column shares with each neighbour."""


@dataclass(frozen=True)
class Evidence:
    corr: Floats
    rows: float
    seen: Floats
    """The share of the rows that have each column."""

    @property
    def noise(self) -> float:
        """About the standard error of a correlation."""
        return max(1 / math.sqrt(self.rows), 1e-3)

    @property
    def cost(self) -> float:
        """What a neighbour must add to twice the log likelihood."""
        return math.log(self.rows) + 2 * math.log(max(len(self.corr), 1))

    def score(self, graph: Precision) -> float:
        """Lower is better, and a graph with no edges has 0."""
        total = self.cost * len(graph.values)
        for _, _, blocks, shared in self._regressions(graph):
            # What is left of the column's variance as its neighbours are added in turn.
            squares = np.linalg.cholesky(blocks)[:, -1, ::-1] ** 2
            unexplained = np.log(squares.cumsum(axis=1)[:, ::-1])
            total += float(np.vdot(shared, unexplained[:, 1:] - unexplained[:, :-1]))
        return total

    def pruned(self, graph: Precision) -> Precision:
        """Without the edges that backward elimination drops from the regressions at both ends."""
        wanted = np.zeros(len(graph.values))
        for regressions in self._regressions(graph):
            wanted[regressions.entries[self._worth_keeping(regressions)]] = 1.0
        return graph.keeping(wanted + graph.mirrored(wanted) > 0)

    def _worth_keeping(self, regressions: _Regressions) -> Bools:
        """Drop each regression's weakest neighbour, until all that are left repay their cost."""
        inverse, kept = np.linalg.inv(regressions.blocks), regressions.real.copy()
        busy = np.arange(len(kept))
        while len(busy):
            own = np.where(kept[busy], np.einsum("ijj->ij", inverse)[:, :-1], 1.0)
            explained = inverse[:, :-1, -1] ** 2 / (own * inverse[:, -1:, -1])
            gains = -regressions.shared[busy] * np.log(np.maximum(1 - explained, 1e-16))
            gains[~kept[busy]] = np.inf
            dropping = gains.min(axis=1) <= self.cost
            busy, inverse, weakest = (
                busy[dropping],
                inverse[dropping],
                gains[dropping].argmin(axis=1),
            )
            kept[busy, weakest] = False
            each = np.arange(len(busy))
            row = inverse[each, weakest]
            inverse -= row[:, :, None] * (row / row[each, weakest, None])[:, None]
        return kept

    def _regressions(self, graph: Precision) -> Iterator[_Regressions]:
        """Of every column that has an edge. The neighbours that are seen most come first."""
        order = np.lexsort((graph.columns, -self.seen[graph.columns], graph.rows))
        starts = graph.starts
        degrees = starts[1:] - starts[:-1]
        widths = degrees + -degrees % _PADDING
        with blas_for(int(widths.max(initial=0))):
            for width in sorted(set(widths.tolist()) - {0}):
                alike, size = np.flatnonzero(widths == width), _BATCH_CELLS // width**2 + 1
                for first in range(0, len(alike), size):
                    own = alike[first : first + size, None]
                    entries = order.take(starts[own] + np.arange(width), mode="clip")
                    yield self._batch(own, graph.columns, entries, np.arange(width) < degrees[own])

    def _batch(self, own: Ints, neighbours: Ints, entries: Ints, real: Bools) -> _Regressions:
        members = np.concatenate([neighbours[entries], own], axis=1)
        used = np.concatenate([real, own >= 0], axis=1)
        blocks = self.corr.take(members[:, :, None] * len(self.corr) + members[:, None])
        blocks *= used[:, :, None] & used[:, None]
        # The small ridge gives a duplicated column a large gain, not an infinite one.
        np.einsum("ijj->ij", blocks)[:] = 1 + 1e-10
        rows = self.rows * self.seen[own] * self.seen[members[:, :-1]]
        shared = np.maximum(rows - real.sum(axis=1, keepdims=True) - 2, 0) * real
        return _Regressions(entries, real, blocks, shared)
