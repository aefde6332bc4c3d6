"""The matrix Z of scaled genotypes, markers by samples, as products with the packed file."""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from covary.errors import DataError
from covary.genotypes.plink import Fileset
from covary.kernels.digits import Reals, in_registers, width
from covary.kernels.packed import Packed
from covary.typing import Bools, Floats, Ints

_COPIES = np.arange(3.0)
_KEPT_GENOTYPES = 10**9  # Laid out for products, each takes half a byte, or up to one with gaps.


class ScaledGenotypes:
    """Z = (copies - mean) * weight, and 0 for a missing call. Vectors are rows.

    With `keep`, the first blocks of markers stay in memory from one product to the next.
    """

    def __init__(self, files: Fileset, mean: Floats, weight: Floats, keep: bool) -> None:
        self.mean, self.weight = mean, weight
        self._files, self._samples = files, len(files.samples)
        self._kept_markers = _KEPT_GENOTYPES // self._samples if keep else 0
        self._kept: dict[int, _Block] = {}

    def to_markers(self, vectors: Floats) -> Floats:
        """vectors (b, samples) @ Z'"""
        groups = _in_groups(vectors, np.float64)

        def product(_: slice, block: _Block) -> Floats:
            return np.hstack([block.times(group) for group in groups])

        return np.vstack([*self._map(product, "Finding loadings")]).T[: len(vectors)]

    def to_samples(self, vectors: Floats) -> Floats:
        """vectors (b, markers) @ Z"""
        groups = _in_groups(vectors, np.float64)

        def product(markers: slice, block: _Block) -> Floats:
            return np.hstack([block.transposed_times(group[markers]) for group in groups])

        return reduce(np.add, self._map(product, "Projecting samples")).T[: len(vectors)]

    def there_and_back(self, vectors: Floats, dtype: DTypeLike) -> Floats:
        """vectors (b, samples) @ Z' Z, in one pass. Each block is summed in `dtype`."""
        groups = _in_groups(vectors, dtype)

        def product(_: slice, block: _Block) -> Floats:
            images = [block.transposed_times(block.times(group)) for group in groups]
            return np.hstack(images, dtype=np.float64)

        return reduce(np.add, self._map(product, "Reading genotypes")).T[: len(vectors)]

    def _map(
        self, function: Callable[[slice, _Block], Floats], description: str
    ) -> Iterable[Floats]:
        return self._files.map(lambda markers: function(markers, self._block(markers)), description)

    def _block(self, markers: slice) -> _Block:
        block = self._kept.get(markers.start) or _Block(
            self._files.read(markers), self.mean[markers], self.weight[markers]
        )
        if markers.stop <= self._kept_markers:
            self._kept[markers.start] = block
        return block


class _Block:
    """Some markers' rows of Z = weight * (copies + mean * (gaps - 1)). Vectors are columns."""

    def __init__(self, packed: Packed, mean: Floats, weight: Floats) -> None:
        # Counting the rarer allele keeps the mean, which is taken off last, from costing digits.
        common = mean > 1
        self._copies, self._gaps = packed.copies(of_other_allele=common), packed.gaps()
        self._mean = np.where(common, 2 - mean, mean)[:, None]
        self._weight = np.where(common, -weight, weight)[:, None]
        self._markers, self._samples = packed.markers, packed.samples

    def times(self, vectors: Reals) -> Reals:
        """Z @ vectors, which are `in_registers`."""
        totals = in_registers(self._markers, vectors.dtype)
        own = totals[: self._markers]
        own[:] = -_column_sums(vectors)
        self._gaps.add_product(vectors, totals)
        own *= self._mean.astype(vectors.dtype)
        self._copies.add_product(vectors, totals)
        own *= self._weight.astype(vectors.dtype)
        return own

    def transposed_times(self, vectors: Reals) -> Reals:
        """Z' @ vectors"""
        terms, totals = (in_registers(n, vectors.dtype) for n in (self._markers, self._samples))
        own = np.multiply(vectors, self._weight.astype(vectors.dtype), out=terms[: self._markers])
        self._copies.add_product(terms, totals, transposed=True)
        own *= self._mean.astype(vectors.dtype)
        self._gaps.add_product(terms, totals, transposed=True)
        totals -= _column_sums(terms)
        return totals[: self._samples]


def _column_sums(vectors: Reals) -> Reals:
    """NumPy's own sum is slow down such narrow rows."""
    return np.ones(len(vectors), vectors.dtype) @ vectors


def _in_groups(vectors: Floats, dtype: DTypeLike) -> list[Reals]:
    """Rows as columns, as many to a group as the kernels take."""
    groups = []
    for first in range(0, len(vectors), width(dtype)):
        columns = vectors[first : first + width(dtype)].T
        groups.append(in_registers(len(columns), dtype))
        groups[-1][: len(columns), : columns.shape[1]] = columns
    return groups


def marker_weights(frequencies: Floats) -> Floats:
    """1 / sqrt(2 q (1 - q)): what gives a marker unit variance under random mating."""
    return np.asarray((2 * frequencies * (1 - frequencies)) ** -0.5)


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
    return ScaledGenotypes(files, mean, weight, keep=True), total


def _genotype_counts(files: Fileset, among: Bools) -> Ints:
    """(markers, 3): how many `among` the samples have 0, 1 and 2 copies."""
    counts = files.map(lambda markers: files.read(markers).counts(among), "Counting alleles")
    return np.concatenate([*counts])
