"""In place of BayesianRidge."""

# mypy: allow-subclassing-any, no-warn-return-any

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from covary.bayes import regress
from covary.sklearn.base import Estimator, linear, require_some
from covary.typing import Floats


class BayesianRegressor(RegressorMixin, Estimator):
    """`covary.regress`, kept as `regression_`, in place of BayesianRidge."""

    def __init__(
        self,
        *,
        prior: Any = "evidence",
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        max_iter: int = 300,
        tol: float = 1e-3,
        alpha_init: float | None = None,
        lambda_init: float | None = None,
        compute_score: bool = False,
        copy_X: bool = True,
        verbose: bool = False,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._training(X, y, y_numeric=True)
        require_some(sample_weight)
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
        self.scores_, self.n_iter_ = np.array([fitted.log_evidence], float), 1
        return self

    @property
    def sigma_(self) -> Floats:
        """The posterior covariance of `coef_`."""
        return self.regression_.coefficients.cov[-len(self.coef_) :, -len(self.coef_) :]

    def predict(self, X: Any, return_std: bool = False) -> Any:
        X = self._rows(X)
        if not return_std and (mean := linear(X, self.coef_, self.intercept_)) is not None:
            return mean
        prediction = self.regression_.predict(X)
        return (prediction.mean, prediction.std) if return_std else prediction.mean
