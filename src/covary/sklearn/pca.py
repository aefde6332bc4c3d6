"""In place of PCA."""

# mypy: allow-subclassing-any, no-warn-return-any

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from covary import decomposition
from covary.decomposition import pca
from covary.sklearn.base import Estimator
from covary.typing import Floats


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """`covary.pca`, kept as `pca_`. `n_components` is a count, a share of variance, or None."""

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        standardize: bool = False,
        copy: bool = True,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._training(X, accept_sparse="csr")
        found = pca(X, self.n_components, standardize=self.standardize)
        if self.n_components is None and len(found.variances) < min(X.shape):
            found = _with_idle_component(found)
        self.pca_ = found
        self.components_, self.mean_, self.n_samples_ = found.components, found.mean, X.shape[0]
        self.explained_variance_ = found.variances
        self.explained_variance_ratio_ = found.variance_ratio
        self.singular_values_ = np.sqrt(found.variances * (self.n_samples_ - 1))
        self.n_components_ = self._n_features_out = len(found.variances)
        self.noise_variance_ = found.noise_variance
        return self

    def transform(self, X: Any) -> Floats:
        X = self._rows(X, accept_sparse="csr")
        return self.pca_.transform(X, self.whiten)

    def inverse_transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.pca_.inverse_transform(check_array(X), self.whiten)

    def score_samples(self, X: Any) -> Any:
        """The log density of each row under probabilistic PCA."""
        X = self._rows(X, accept_sparse="csr")
        return self.pca_.gaussian.logpdf(X)

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())

    def get_covariance(self) -> Floats:
        return self.pca_.gaussian.cov

    def get_precision(self) -> Floats:
        return self.pca_.gaussian.precision


def _with_idle_component(found: decomposition.PCA) -> decomposition.PCA:
    """n centred rows span n - 1 directions. scikit-learn keeps one more, which has no variance."""
    axes = found.components
    least_covered = np.square(axes).sum(axis=0).argmin()
    idle = -axes[:, least_covered] @ axes
    idle[least_covered] += 1
    components = np.vstack([axes, idle / np.linalg.norm(idle)])
    return replace(found, components=components, variances=np.append(found.variances, 0))
