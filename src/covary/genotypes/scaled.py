"""The matrix Z of scaled genotypes, markers by samples, as products that read the packed file."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from covary.errors import DataError
from covary.genotypes.plink import Fileset
from covary.kernels.packed import Packed, Reals, width
from covary.typing import Bools, Floats, Ints

_COPIES = np.arange(3.0)


def marker_weights(frequencies: Floats) -> Floats:
    """1 / sqrt(2 q (1 - q)): what gives a marker unit variance under random mating."""
    return np.asarray((2 * frequencies * (1 - frequencies)) ** -0.5)


@dataclass(frozen=True)
class ScaledGenotypes:
    """Z = (copies - mean) * weight, and 0 for a missing call. Vectors are rows."""

    files: Fileset
    mean: Floats
    weight: Floats
    has_gaps: Bools
    dtype: DTypeLike = np.float64
    """The type in which a block is summed."""

    def to_markers(self, vectors: Floats) -> Floats:
        """vectors @ Z'"""
        groups = self._in_groups(vectors)

        def product(block: slice, packed: Packed) -> Floats:
            return np.hstack([self._times(block, packed, group) for group in groups])

        return np.vstack([*self.files.map(product, "Finding loadings")]).T[: len(vectors)]

    def to_samples(self, vectors: Floats) -> Floats:
        """vectors @ Z"""
        groups = self._in_groups(vectors)

        def product(block: slice, packed: Packed) -> Floats:
            return np.hstack([self._back(block, packed, group[block]) for group in groups])

        return reduce(np.add, self.files.map(product, "Projecting samples")).T[: len(vectors)]

    def there_and_back(self, vectors: Floats) -> Floats:
        """vectors @ Z' Z, in one reading of the file."""
        groups = self._in_groups(vectors)

        def product(block: slice, packed: Packed) -> Floats:
            halfway = (self._times(block, packed, group) for group in groups)
            return np.hstack([self._back(block, packed, group) for group in halfway])

        return reduce(np.add, self.files.map(product, "Reading genotypes")).T[: len(vectors)]

    def _times(self, block: slice, packed: Packed, group: Reals) -> Floats:
        return self.weight[block, None] * packed.times(
            self.mean[block], group, self.has_gaps[block]
        )

    def _back(self, block: slice, packed: Packed, group: Reals) -> Floats:
        weighted = (self.weight[block, None] * group).astype(self.dtype)
        return packed.transposed_times(self.mean[block], weighted).astype(np.float64)

    def _in_groups(self, vectors: Floats) -> list[Reals]:
        """Columns, as many to a group as the kernels take."""
        size = width(self.dtype)
        padded = np.pad(vectors, ((0, -len(vectors) % size), (0, 0)))
        return [group.T.astype(self.dtype, "C") for group in np.split(padded, len(padded) // size)]


def scale_markers(files: Fileset) -> tuple[ScaledGenotypes, float]:
    """Z as plink2 scales it, over the root of the number of markers kept; and its sum of squares.

    A marker that does not vary among the founders, or lies on no autosome, has no weight.
    """
    people = len(files.samples)
    counts = founders_counts = _genotype_counts(files, np.ones(people, bool))
    if 0 < files.founders.sum() < people:
        founders_counts = _genotype_counts(files, files.founders)
    mean = founders_counts @ _COPIES / np.maximum(founders_counts.sum(axis=1), 1)
    kept = files.autosomal & (mean > 0) & (mean < 2)
    weight = np.zeros(len(kept))
    weight[kept] = marker_weights(mean[kept] / 2) / np.sqrt(kept.sum())
    total = float(weight**2 @ (counts * (_COPIES - mean[:, None]) ** 2).sum(axis=1))
    if not total:
        raise DataError(f"no autosomal marker of {files.path} varies, so it has no components")
    has_gaps = kept & (counts.sum(axis=1) < people)
    return ScaledGenotypes(files, mean, weight, has_gaps), total


def _genotype_counts(files: Fileset, among: Bools) -> Ints:
    """For each marker, how many `among` the samples have 0, 1 and 2 copies."""
    return np.concatenate([*files.map(lambda _, packed: packed.counts(among), "Counting alleles")])
