"""In place of the estimators in sklearn.covariance."""

# mypy: allow-subclassing-any, no-warn-return-any

from typing import Any, Self

import numpy as np
from scipy.special import chdtri
from sklearn.base import ClassifierMixin, OutlierMixin
from sklearn.covariance import EmpiricalCovariance

from covary.errors import ParameterError
from covary.estimate.fit import Structure, fit
from covary.estimate.lasso import graphical_lasso
from covary.estimate.shrinkage import Shrinkage, choose_intensity, require_valid
from covary.gaussian import Gaussian
from covary.sklearn.base import Estimator
from covary.tables import as_table
from covary.typing import Floats

OUTSIDE_SUPPORT = 0.025
"""The share of Gaussian rows that MinCovDet leaves out of `support_`."""


class _Density(Estimator):
    """What scikit-learn's covariance estimators offer, from the fitted `gaussian_`."""

    def _keep(self, gaussian: Gaussian) -> Self:
        self.gaussian_, self.location_ = gaussian, gaussian.mean
        return self

    def _known_mean(self, X: Any) -> Floats | None:
        return np.zeros(X.shape[1]) if self.assume_centered else None

    def _keep_distances(self, X: Any) -> None:
        self.dist_ = self.gaussian_.squared_mahalanobis(X)
        self.support_ = self.dist_ <= chdtri(max(self.gaussian_.rank, 1), OUTSIDE_SUPPORT)

    @property
    def covariance_(self) -> Floats:
        return self.gaussian_.cov

    @property
    def precision_(self) -> Floats:
        """The inverse of `covariance_`, or its pseudo-inverse if it is singular."""
        if self.gaussian_.rank < self.gaussian_.dim:
            root = np.linalg.pinv(self.gaussian_.form.root())
            return root.T @ root
        return self.gaussian_.precision

    def get_precision(self) -> Floats:
        return self.precision_

    def mahalanobis(self, X: Any) -> Any:
        """The squared distance of each row."""
        X = self._rows(X)
        return self.gaussian_.squared_mahalanobis(X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log density of the rows."""
        X = self._rows(X)
        return float(self.gaussian_.logpdf(X).mean())

    error_norm = EmpiricalCovariance.error_norm


class Covariance(_Density):
    """`covary.fit`, kept as `gaussian_`: in place of EmpiricalCovariance, ShrunkCovariance,
    LedoitWolf, OAS and MinCovDet. As there, shrinkage is by default in the columns' own units.
    """

    def __init__(
        self,
        *,
        covariance_type: Structure = "full",
        assume_centered: bool = False,
        shrinkage: Shrinkage = None,
        standardize: bool = False,
        ridge: float = 0.0,
        robust: bool = False,
        support_fraction: float | None = None,
        store_precision: bool = True,
        block_size: int = 1000,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._training(X)
        mean, robust = self._known_mean(X), self.support_fraction or self.robust
        data, shrinkage = X, self.shrinkage
        if self.covariance_type == "full" and not robust:
            require_valid(shrinkage)
            shrinkage, data = choose_intensity(as_table(X), shrinkage, self.standardize, mean)
            self.shrinkage_ = shrinkage
        gaussian = fit(
            data,
            self.covariance_type,
            mean=mean,
            shrinkage=shrinkage,
            standardize=self.standardize,
            ridge=self.ridge,
            robust=robust,
        )
        self._keep(gaussian)
        if robust:
            self._keep_distances(X)
        return self


class GraphicalLasso(_Density):
    """`covary.graphical_lasso`, kept as `gaussian_`. With `alpha=None` it chooses the penalty."""

    def __init__(
        self,
        alpha: float | None = 0.01,
        *,
        standardize: bool = False,
        covariance: str | None = None,
        assume_centered: bool = False,
        tol: float = 1e-7,
        mode: str = "cd",
        enet_tol: float = 1e-4,
        max_iter: int = 100,
        eps: float = 0.0,
        verbose: bool = False,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        data = X = self._training(X)
        if self.covariance == "precomputed":
            data = Gaussian(np.zeros(X.shape[1]), np.asarray(X))
        elif self.covariance is not None:
            raise ParameterError(f"covariance is {self.covariance!r}; give 'precomputed' or None")
        elif self.assume_centered:
            data = fit(X, mean=self._known_mean(X))
        self.n_iter_ = 1
        return self._keep(graphical_lasso(data, self.alpha, self.standardize, tolerance=self.tol))


class OutlierDetector(OutlierMixin, _Density):
    """The robust fit, in place of EllipticEnvelope. Each row is judged alone; for rows that are
    a time series, use `covary.Monitor`.
    """

    def __init__(
        self,
        *,
        contamination: float = 0.1,
        support_fraction: float | None = None,
        assume_centered: bool = False,
        store_precision: bool = True,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        if not 0 < self.contamination <= 0.5:
            raise ParameterError(f"contamination is {self.contamination}; give above 0, up to 0.5")
        X = self._training(X)
        self._keep(fit(X, mean=self._known_mean(X), robust=self.support_fraction or True))
        self._keep_distances(X)
        self.offset_ = np.quantile(_scores(self.dist_), self.contamination)
        return self

    def score_samples(self, X: Any) -> Floats:
        """Minus the squared distance of each row."""
        return _scores(self.mahalanobis(X))

    def decision_function(self, X: Any) -> Floats:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """1 for ordinary rows, and -1 for outliers."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    score = ClassifierMixin.score


def _scores(distances: Floats) -> Floats:
    """Finite even off a singular fit's support, so that quantiles and metrics can use them."""
    return -np.minimum(distances, np.finfo(float).max / 2)
