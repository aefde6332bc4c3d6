"""Principal components of PLINK 1 genotype files."""

from covary.genotypes.ancestry import GenotypePCA, genotype_pca
from covary.genotypes.labels import read_labels
from covary.genotypes.plink import Fileset, Marker, Sample
from covary.genotypes.projection import Projection

__all__ = [
    "Fileset",
    "GenotypePCA",
    "Marker",
    "Projection",
    "Sample",
    "genotype_pca",
    "read_labels",
]
