"""New samples on saved components."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covary.genotypes.plink import Marker, Sample, write_eigenvec
from covary.typing import FilePath, Floats, Ints

_UNSEEN = ("0", ".")  # How PLINK names an allele that no sample of a file carries.
_MOST_NAMESAKES = 16  # The alleles of one site may share an id. Past this it is a placeholder.


@dataclass(frozen=True, eq=False)
class Projection:
    """`scores` of `samples`, on the scale of the eigenvectors, from `matched` shared markers."""

    samples: tuple[Sample, ...]
    scores: Floats
    matched: int

    def write(self, prefix: FilePath) -> None:
        """Write PREFIX.eigenvec in plink2's layout."""
        write_eigenvec(f"{prefix}.eigenvec", self.samples, self.scores)

    def __repr__(self) -> str:
        return f"<Projection of {len(self.samples):,} samples, from {self.matched:,} markers>"


def match_markers(saved: Sequence[Marker], new: Sequence[Marker]) -> tuple[Ints, Ints, Ints]:
    """Positions of the shared markers in `saved` and in `new`, and -1 where the alleles swap.

    Ids and alleles must both agree. A marker that could be either of two is left out.
    """
    by_id: dict[str, list[int]] = {}
    for position, marker in enumerate(saved):
        by_id.setdefault(marker.id, []).append(position)
    pairs = []
    for position, (name, counted, other) in enumerate(new):
        namesakes = by_id.get(name, [])
        if name == "." or len(namesakes) > _MOST_NAMESAKES:
            continue
        fits = [(place, position, 1) for place in namesakes if _is(saved[place], counted, other)]
        fits += [(place, position, -1) for place in namesakes if _is(saved[place], other, counted)]
        if len(fits) == 1:
            pairs += fits
    places, positions, signs = np.array(pairs, np.int64).reshape(-1, 3).T
    matched_once = np.bincount(places)[places] == 1
    return places[matched_once], positions[matched_once], signs[matched_once]


def _is(saved: Marker, counted: str, other: str) -> bool:
    return _agrees(saved.counted, counted) and _agrees(saved.other, other)


def _agrees(saved: str, new: str) -> bool:
    return new in _UNSEEN or saved.upper() == new.upper()
