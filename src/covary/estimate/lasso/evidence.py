"""The support for a graph: the extended BIC of each column's regression on its neighbours.

That judges the graph itself. The penalised likelihood would favour false edges, as the small
penalties that admit them also shrink the true ones less.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf

from covary.threads import single_threaded_blas
from covary.typing import Floats, Ints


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
        return math.log(self.rows) + 2 * math.log(len(self.corr))

    def score(self, graph: sparse.csr_array) -> float:
        """Lower is better, and a graph with no edges has 0."""
        total = 0.0
        with single_threaded_blas():
            for _, block, shared in self._regressions(graph):
                unexplained = np.cumsum(dpotrf(block)[0][::-1, -1] ** 2)[::-1]
                total += float(shared @ np.diff(np.log(unexplained))) + self.cost * len(shared)
        return total

    def pruned(self, precision: sparse.csr_array) -> sparse.csr_array:
        """Without the edges that backward elimination drops from the regressions at both ends."""
        pairs = [(j, j) for j in range(len(self.corr))]
        for members, block, shared in self._regressions(precision):
            inverse, kept = np.linalg.inv(block), np.arange(len(shared))
            while len(kept):
                explained = inverse[kept, -1] ** 2 / (inverse[kept, kept] * inverse[-1, -1])
                gains = -shared[kept] * np.log(np.maximum(1 - explained, 1e-16))
                if gains.min() > self.cost:
                    break
                weakest = kept[gains.argmin()]
                inverse -= np.outer(inverse[weakest], inverse[weakest] / inverse[weakest, weakest])
                kept = kept[kept != weakest]
            pairs += [(members[-1], neighbour) for neighbour in members[kept]]
        ends = sparse.csr_array((np.ones(len(pairs)), np.transpose(pairs)), precision.shape)
        return precision.multiply(ends + ends.T > 0)

    def _regressions(self, graph: sparse.csr_array) -> Iterator[tuple[Ints, Floats, Floats]]:
        """For each linked column: its neighbours and then itself, their correlations, and the
        degrees of freedom in the rows that it shares with each neighbour.
        """
        for j in np.flatnonzero(np.diff(graph.indptr) > 1):
            linked = graph.indices[graph.indptr[j] : graph.indptr[j + 1]]
            linked = linked[linked != j]
            linked = linked[np.lexsort((linked, -self.seen[linked]))]
            members = np.append(linked, j)
            # The small ridge gives a duplicated column a large gain, not an infinite one.
            block = self.corr[members[:, None], members] + 1e-10 * np.eye(len(members))
            shared = self.rows * self.seen[j] * self.seen[linked] - len(members) - 1
            yield members, block, np.maximum(shared, 0)
