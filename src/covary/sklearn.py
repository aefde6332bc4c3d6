"""scikit-learn estimators. Each keeps the covary model that does the work, and accepts NaN gaps."""

# scikit-learn has no type hints, so its base classes are Any.
# mypy: allow-subclassing-any, no-warn-return-any

from dataclasses import replace
from typing import Any, Self

import numpy as np

from covary.bayes import Classifier, Dirichlet, regress
from covary.decomposition import pca
from covary.errors import ConvergenceError, MissingExtraError, ParameterError
from covary.estimate.fit import Structure, fit
from covary.estimate.graphical_lasso import graphical_lasso
from covary.estimate.shrinkage import Shrinkage
from covary.gaussian import Gaussian
from covary.typing import Floats

try:
    from sklearn import base, covariance
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise MissingExtraError.of("sklearn") from error

__all__ = [
    "PCA",
    "BayesianRegressor",
    "Covariance",
    "GaussianClassifier",
    "GraphicalLasso",
    "Imputer",
    "OutlierDetector",
]


class _Estimator(base.BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _training(self, X: Any, *y: Any, **checks: Any) -> Any:
        # covary finds infinite cells in the pass that it makes anyway.
        return validate_data(self, X, *y, ensure_all_finite=False, ensure_min_samples=2, **checks)

    def _rows(self, X: Any, **checks: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, ensure_all_finite=False, **checks)


class PCA(base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, _Estimator):
    """`covary.pca`, kept as `pca_`. `n_components` is a count, a share of variance, or None."""

    def __init__(
        self, n_components: float | None = None, *, whiten: bool = False, standardize: bool = False
    ) -> None:
        self.n_components, self.whiten, self.standardize = n_components, whiten, standardize

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._training(X, accept_sparse="csr")
        self.pca_ = found = pca(X, self.n_components, standardize=self.standardize)
        self.components_, self.mean_, self.n_samples_ = found.components, found.mean, X.shape[0]
        self.explained_variance_, self.explained_variance_ratio_ = (
            found.variances,
            found.variance_ratio,
        )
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


class _Density(_Estimator):
    """What scikit-learn's covariance estimators offer, from the fitted `gaussian_`."""

    def _keep(self, gaussian: Gaussian) -> Self:
        self.gaussian_, self.location_, self.covariance_ = gaussian, gaussian.mean, gaussian.cov
        return self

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

    error_norm = covariance.EmpiricalCovariance.error_norm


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
        robust: bool | float = False,
    ) -> None:
        self.covariance_type, self.assume_centered = covariance_type, assume_centered
        self.shrinkage, self.standardize = shrinkage, standardize
        self.ridge, self.robust = ridge, robust

    def fit(self, X: Any, y: Any = None) -> Self:
        X, options = self._training(X), self.get_params()
        mean = np.zeros(X.shape[1]) if options.pop("assume_centered") else None
        return self._keep(fit(X, options.pop("covariance_type"), mean=mean, **options))


class GraphicalLasso(_Density):
    """`covary.graphical_lasso`, kept as `gaussian_`. With `alpha=None` it chooses the penalty."""

    def __init__(
        self, alpha: float | None = 0.01, *, standardize: bool = False, tol: float = 1e-7
    ) -> None:
        self.alpha, self.standardize, self.tol = alpha, standardize, tol

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._training(X)
        return self._keep(graphical_lasso(X, self.alpha, self.standardize, tolerance=self.tol))


class OutlierDetector(base.OutlierMixin, _Density):
    """The robust fit, in place of EllipticEnvelope. Each row is judged alone; for rows that are
    a time series, use `covary.Monitor`.
    """

    def __init__(
        self, *, contamination: float = 0.1, support_fraction: float | None = None
    ) -> None:
        self.contamination, self.support_fraction = contamination, support_fraction

    def fit(self, X: Any, y: Any = None) -> Self:
        if not 0 < self.contamination <= 0.5:
            raise ParameterError(f"contamination is {self.contamination}; give above 0, up to 0.5")
        X = self._training(X)
        self._keep(fit(X, robust=self.support_fraction or True))
        self.dist_ = self.gaussian_.squared_mahalanobis(X)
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

    score = base.ClassifierMixin.score


def _scores(distances: Floats) -> Floats:
    """Finite even off a singular fit's support, so that quantiles and metrics can use them."""
    return -np.minimum(distances, np.finfo(float).max / 2)


class Imputer(base.OneToOneFeatureMixin, base.TransformerMixin, _Estimator):
    """Each gap's conditional mean given its own row, under the fitted `gaussian_`. For rows that
    are a time series, use `covary.fill`. Rows too few for maximum likelihood are shrunk by OAS.
    """

    def __init__(self, *, shrinkage: Shrinkage = None) -> None:
        self.shrinkage = shrinkage

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._training(X)
        shrinkage = "oas" if self.shrinkage is None and len(X) <= X.shape[1] else self.shrinkage
        try:
            self.gaussian_ = fit(X, shrinkage=shrinkage)
        except ConvergenceError:
            if shrinkage is not None:
                raise
            self.gaussian_ = fit(X, shrinkage="oas")
        return self

    def transform(self, X: Any) -> Any:
        X = self._rows(X)
        return self.gaussian_.impute(X)


class BayesianRegressor(base.RegressorMixin, _Estimator):
    """`covary.regress`, kept as `regression_`, in place of BayesianRidge."""

    def __init__(
        self,
        *,
        prior: Any = "evidence",
        noise_variance: float | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.prior, self.noise_variance, self.fit_intercept = prior, noise_variance, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._training(X, y, y_numeric=True)
        if sample_weight is not None and not np.any(np.asarray(sample_weight)):
            raise ParameterError("every weight is zero; give some rows a positive one")
        self.regression_ = fitted = regress(
            X,
            y,
            prior=self.prior,
            noise_variance=self.noise_variance,
            intercept=self.fit_intercept,
            weights=sample_weight,
        )
        self.coef_ = fitted.mean[-X.shape[1] :]
        self.intercept_ = float(fitted.mean[0]) if self.fit_intercept else 0.0
        self.alpha_ = 1 / fitted.noise_variance if fitted.noise_variance else np.inf
        self.lambda_ = fitted.ridge and fitted.ridge * self.alpha_
        return self

    @property
    def sigma_(self) -> Floats:
        """The posterior covariance of `coef_`."""
        return self.regression_.coefficients.cov[-len(self.coef_) :, -len(self.coef_) :]

    def predict(self, X: Any, return_std: bool = False) -> Any:
        X = self._rows(X)
        prediction = self.regression_.predict(X)
        return (prediction.mean, prediction.std) if return_std else prediction.mean


class GaussianClassifier(base.ClassifierMixin, _Estimator):
    """`covary.bayes.Classifier`, kept as `classifier_`. The covariance types "full", "shared" and
    "diagonal" stand for QuadraticDiscriminantAnalysis, LinearDiscriminantAnalysis and GaussianNB.
    """

    def __init__(
        self,
        *,
        covariance_type: Any = "full",
        priors: Any = None,
        shrinkage: float | None = None,
        ridge: float = 0.0,
    ) -> None:
        self.covariance_type, self.priors = covariance_type, priors
        self.shrinkage, self.ridge = shrinkage, ridge

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._training(X, y)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        fitted = Classifier.fit(
            X, codes, self.covariance_type, shrinkage=self.shrinkage, ridge=self.ridge, smoothing=0
        )
        if self.priors is not None:
            if len(self.priors) != len(self.classes_):
                raise ParameterError(f"give one prior for each of the {len(self.classes_)} classes")
            fitted = replace(fitted, frequencies=Dirichlet(dict(enumerate(self.priors))))
        self.classifier_, self.priors_ = fitted, fitted.frequencies.mean
        self.means_ = np.tile(np.fmax.reduce(X, dtype=float), (len(self.classes_), 1))  # Constants.
        self.means_[:, np.array(fitted.gaussians[0].columns)] = [g.mean for g in fitted.gaussians]
        return self

    def predict_log_proba(self, X: Any) -> Any:
        X = self._rows(X)
        return self.classifier_.log_probabilities(X)

    def predict_proba(self, X: Any) -> Any:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Any:
        codes = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[codes]
