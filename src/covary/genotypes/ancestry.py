"""The leading eigenvectors of the genetic relationship matrix, as plink2 defines it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from covary.archive import Saved, State, expect
from covary.atomic import replacing
from covary.decomposition.choice import Choice, check_size, with_fixed_signs
from covary.decomposition.explained import Explained
from covary.errors import DataError
from covary.genotypes.plink import Fileset, Marker, Sample, write_eigenvec
from covary.genotypes.projection import Projection, match_markers
from covary.genotypes.scaled import ScaledGenotypes, marker_weights, scale_markers
from covary.kernels.digits import width
from covary.typing import FilePath, Floats, frozen

_TOLERANCE = 1e-7  # Of the residual. The error of an eigenvalue is of the order of its square.
_FEW_GENOTYPES = 10**7
_ROUNDING = 1e-14  # A smaller share of the variance is a rounding error.
_LEAST_OVERLAP = 1e-8  # With less of some direction among the shared markers, it cannot be found.


@dataclass(frozen=True, eq=False, repr=False)
class GenotypePCA(Explained, Saved):
    """Eigenpairs of Z' Z / m, where Z = (g - 2q) / sqrt(2q(1 - q)) over the m markers kept."""

    kind: ClassVar[str] = "genotype_pca"

    samples: tuple[Sample, ...]
    markers: tuple[Marker, ...]
    """The markers kept."""
    dropped: tuple[str, ...]
    """Ids of the markers left out because only one allele is seen, or none."""
    non_autosomal: int
    """How many markers on X, Y and MT were left out."""
    frequencies: Floats
    """q: the frequency of each marker's counted allele among the founders."""
    variances: Floats
    """The eigenvalues, as in plink2's .eigenval."""
    residual_variance: float
    scores: Floats
    """The unit eigenvectors, samples by components, as in plink2's .eigenvec."""
    components: Floats
    """The unit loadings, components by markers."""

    def project(self, genotypes: FilePath | Fileset) -> Projection:
        """Place the samples of another .bed, by least squares on the markers that it shares."""
        files = genotypes if isinstance(genotypes, Fileset) else Fileset(genotypes)
        places, positions, signs = match_markers(self.markers, files.markers)
        loadings, frequencies = self.components[:, places], self.frequencies[places]
        varying = self.variances > 0
        overlap = loadings[varying] @ loadings[varying].T
        if np.linalg.eigvalsh(overlap)[0] < _LEAST_OVERLAP:
            raise DataError(
                f"{files.path} shares {len(places):,} of the model's {len(self.markers):,} "
                "markers, too few to place its samples; marker ids and alleles must both agree"
            )
        lengths = np.sqrt(len(self.markers) * self.variances[varying])
        vectors = np.zeros((varying.sum(), len(files.markers)))
        vectors[:, positions] = np.linalg.solve(overlap, loadings[varying]) / lengths[:, None]

        # Markers that are not shared have no weight. Swapped ones count the other allele.
        mean, weight = np.zeros((2, len(files.markers)))
        mean[positions] = 2 * np.where(signs > 0, frequencies, 1 - frequencies)
        weight[positions] = signs * marker_weights(frequencies)
        scaled = ScaledGenotypes(files, mean, weight, keep=False)
        scores = np.zeros((len(files.samples), len(varying)))
        scores[:, varying] = scaled.to_samples(vectors).T
        return Projection(files.samples, frozen(scores), len(places))

    def transform(self, genotypes: FilePath | Fileset) -> Floats:
        """The scores of `project`."""
        return self.project(genotypes).scores

    def write(self, prefix: FilePath) -> None:
        """Write PREFIX.eigenvec and PREFIX.eigenval in plink2's layout."""
        with replacing(f"{prefix}.eigenval") as scratch:
            np.savetxt(scratch, self.variances, "%.14g")
            write_eigenvec(f"{prefix}.eigenvec", self.samples, self.scores)

    def __repr__(self) -> str:
        return (
            f"<GenotypePCA: {len(self.variances)} components of {len(self.samples):,} samples and "
            f"{len(self.markers):,} markers, {self.variance_ratio.sum():.1%} of the variance>"
        )

    def to_state(self) -> State:
        return vars(self) | {
            "samples": _joined([*chain.from_iterable(self.samples)]),
            "markers": _joined([*chain.from_iterable(self.markers)]),
            "dropped": _joined(self.dropped),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        people, sites = _split(state["samples"]), _split(state["markers"])
        samples = tuple(map(Sample, people[::2], people[1::2], strict=True))
        markers = tuple(map(Marker, sites[::3], sites[1::3], sites[2::3], strict=True))
        variances = expect(state["variances"], None)
        return cls(
            samples,
            markers,
            tuple(_split(state["dropped"])),
            int(state["non_autosomal"]),
            expect(state["frequencies"], len(markers)),
            variances,
            float(state["residual_variance"]),
            expect(state["scores"], len(samples), len(variances)),
            expect(state["components"], len(variances), len(markers)),
        )


def genotype_pca(genotypes: FilePath | Fileset, components: float | None = 10) -> GenotypePCA:
    """What `plink2 --pca meanimpute` computes, from the packed file and in bounded memory.

    `components` is a count, a share of the variance, or None for all.
    """
    files = genotypes if isinstance(genotypes, Fileset) else Fileset(genotypes)
    people = len(files.samples)
    choice = Choice.of(components, people, len(files.markers))
    if choice.share is None:
        check_size(choice.count, len(files.markers))
    scaled, total = scale_markers(files)
    kept = scaled.weight > 0
    markers = int(kept.sum())

    # A few leading directions of a large file are found in float32, at twice the speed.
    quick = people * markers > _FEW_GENOTYPES and 10 * choice.count < min(people, markers)
    dtype = np.float32 if quick else np.float64
    multiply = partial(scaled.there_and_back, dtype=dtype)
    _, vectors = choice.search(multiply, people, total, width(dtype), _TOLERANCE)
    variances, vectors, loadings = _refined(vectors, scaled.to_markers(vectors)[:, kept], total)
    return GenotypePCA(
        samples=files.samples,
        markers=tuple(compress(files.markers, kept)),
        dropped=tuple(marker.id for marker in compress(files.markers, files.autosomal & ~kept)),
        non_autosomal=int((~files.autosomal).sum()),
        frequencies=frozen(scaled.mean[kept] / 2),
        variances=frozen(variances),
        residual_variance=max(total - variances.sum(), 0.0),
        scores=frozen(vectors.T),
        components=frozen(loadings),
    )


def _refined(vectors: Floats, products: Floats, total: float) -> tuple[Floats, Floats, Floats]:
    """Eigenvalues, eigenvectors and unit loadings, from rough `vectors` and their vectors @ Z'.

    The eigenvalues have only the square of the rough vectors' error.
    """
    variances, rotation = np.linalg.eigh(products @ products.T)
    variances = np.where(variances > _ROUNDING * total, variances, 0)[::-1]
    eigenvectors = with_fixed_signs(rotation.T[::-1] @ vectors)
    lengths = np.sqrt(np.where(variances > 0, variances, np.inf))
    return variances, eigenvectors, eigenvectors @ vectors.T @ products / lengths[:, None]


def _joined(words: Sequence[str]) -> NDArray[np.uint8]:
    """Millions of ids would overflow the model file's header, so they are stored as an array."""
    return np.frombuffer(" ".join(words).encode(errors="surrogateescape"), np.uint8)


def _split(joined: Any) -> list[str]:
    return expect(joined, None, dtype=np.uint8).tobytes().decode(errors="surrogateescape").split()
