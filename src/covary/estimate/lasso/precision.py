"""A sparse precision matrix as plain arrays, on which small steps cost far less than in SciPy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from covary.typing import Bools, Floats, Ints


class Precision(NamedTuple):
    """Its diagonal, and the other entries that are not zero, in the order of their rows."""

    diagonal: Floats
    rows: Ints
    columns: Ints
    values: Floats

    @classmethod
    def of_matrix(cls, matrix: Floats) -> Precision:
        rows, columns = np.nonzero(matrix - np.diag(matrix.diagonal()))
        return cls(matrix.diagonal(), rows, columns, matrix[rows, columns])

    @classmethod
    def joined(cls, parts: Sequence[Precision], groups: Sequence[Ints]) -> Precision:
        """The whole, from the precisions of groups of columns between which there is no edge."""
        pieces = [
            (part.diagonal, members[part.rows], members[part.columns], part.values)
            for part, members in zip(parts, groups, strict=True)
        ]
        diagonal, rows, columns, values = map(np.concatenate, zip(*pieces, strict=True))
        order, places = np.argsort(rows, kind="stable"), np.argsort(np.concatenate(groups))
        return cls(diagonal[places], rows[order], columns[order], values[order])

    @property
    def edge_count(self) -> int:
        return len(self.values) // 2

    @property
    def starts(self) -> Ints:
        """Where each row's entries start, and where the last ones end."""
        return np.searchsorted(self.rows, np.arange(len(self.diagonal) + 1))

    def keeping(self, kept: Bools) -> Precision:
        return Precision(self.diagonal, self.rows[kept], self.columns[kept], self.values[kept])

    def take(self, members: Ints) -> Precision:
        """The block of these columns, which must be in order."""
        place = np.full(len(self.diagonal), -1)
        place[members] = np.arange(len(members))
        moved = Precision(
            self.diagonal[members], place[self.rows], place[self.columns], self.values
        )
        return moved.keeping((moved.rows >= 0) & (moved.columns >= 0))

    def mirrored(self, per_entry: Floats) -> Floats:
        """For each entry (i, j), the number that belongs to (j, i), or zero if there is none."""
        matrix = np.zeros((len(self.diagonal),) * 2)
        matrix[self.rows, self.columns] = per_entry
        return np.asarray(matrix[self.columns, self.rows])

    def to_scipy(self, std: Floats) -> sparse.csr_array:
        """The precision of columns that have these standard deviations, and not 1."""
        dim = len(std)
        rows, columns = (np.append(index, np.arange(dim)) for index in (self.rows, self.columns))
        values = np.append(self.values, self.diagonal) / (std[rows] * std[columns])
        order = np.argsort(rows * dim + columns)
        starts = self.starts + np.arange(dim + 1)
        return sparse.csr_array((values[order], columns[order], starts), (dim, dim))
