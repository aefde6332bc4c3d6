"""The calls that look at a file to decide which part of covary handles it."""

from importlib import import_module
from os import PathLike
from typing import Any, overload

from covary import archive
from covary.errors import ParameterError
from covary.typing import Data, FilePath
lazy from covary import decomposition
lazy from covary.decomposition import PCA
lazy from covary.genotypes import GenotypePCA, genotype_pca

# Named, not imported, so that loading one kind of model does not load every package.
_KINDS = {
    "beta": "covary.bayes:Beta",
    "classifier": "covary.bayes:Classifier",
    "dirichlet": "covary.bayes:Dirichlet",
    "gaussian_mean": "covary.bayes:GaussianMean",
    "normal_inverse_wishart": "covary.bayes:NormalInverseWishart",
    "regression": "covary.bayes:Regression",
    "student_t": "covary.bayes:StudentT",
    "gaussian": "covary.gaussian:Gaussian",
    "genotype_pca": "covary.genotypes:GenotypePCA",
    "image": "covary.images:CompressedImage",
    "moments": "covary.moments:Moments",
    "pca": "covary.decomposition:PCA",
    "monitor": "covary.sensors.monitor:Monitor",
}


def load(path: FilePath) -> Any:
    """Read a model file that `save` wrote. The result has the type that was saved."""
    return archive.read(path, _restore)


@overload
def pca(
    data: FilePath, components: float | None = ..., *, standardize: bool = ..., weights: Any = ...
) -> PCA | GenotypePCA: ...
@overload
def pca(
    data: Data, components: float | None = ..., *, standardize: bool = ..., weights: Any = ...
) -> PCA: ...
def pca(
    data: Data, components: float | None = None, *, standardize: bool = False, weights: Any = None
) -> PCA | GenotypePCA:
    """The leading eigenvectors of the covariance, or with `standardize` of the correlation.

    `components` is a count, a share of the variance such as 0.95, or None for all. Besides any
    table, `data` may be `Moments`, a SciPy sparse matrix, or the path of a PLINK .bed file, whose
    markers are always scaled as plink2 scales them.
    """
    if not is_genotypes(data):
        return decomposition.pca(data, components, standardize=standardize, weights=weights)
    if weights is not None:
        raise ParameterError("the samples of a .bed file cannot be weighted")
    return genotype_pca(data, components)


def is_genotypes(data: Data) -> bool:
    return isinstance(data, str | PathLike) and str(data).lower().endswith(".bed")


def _restore(kind: str, state: archive.State) -> archive.Saved:
    module, name = _KINDS[kind].split(":")
    saved: type[archive.Saved] = getattr(import_module(module), name)
    return saved.from_state(state)
