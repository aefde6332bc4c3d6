"""In place of QuadraticDiscriminantAnalysis, LinearDiscriminantAnalysis and GaussianNB."""

# mypy: allow-subclassing-any, no-warn-return-any

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from covary.bayes import Classifier, Dirichlet
from covary.errors import ParameterError
from covary.estimate.fit import fit
from covary.gaussian import Gaussian
from covary.sklearn.base import Estimator, linear, require_some
from covary.typing import Floats


class GaussianClassifier(ClassifierMixin, Estimator):
    """`covary.bayes.Classifier`, kept as `classifier_`. The covariance types "full", "shared" and
    "diagonal" stand for QuadraticDiscriminantAnalysis, LinearDiscriminantAnalysis and GaussianNB.

    With `reg_param` r, each covariance is (1 - r) S + r I. `var_smoothing` adds that share of the
    largest variance to every variance. Either of them turns the default shrinkage off.
    """

    def __init__(
        self,
        *,
        covariance_type: Any = "full",
        priors: Any = None,
        shrinkage: float | str | None = None,
        reg_param: float = 0.0,
        var_smoothing: float = 0.0,
        solver: str = "svd",
        store_covariance: bool = False,
        tol: float = 1e-4,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = self._training(X, y)
        if y.dtype.kind not in "iub" and not isinstance(y[0], str):
            check_classification_targets(y)
        require_some(sample_weight)
        self.classifier_ = fitted = self._with_priors(self._regularised(X, y, sample_weight))
        self.classes_ = np.array(fitted.classes, y.dtype)
        self.priors_ = self.class_prior_ = fitted.frequencies.mean
        self._varying = np.zeros(X.shape[1], bool)
        self._varying[np.array(fitted.gaussians[0].columns)] = True
        self.means_ = self.theta_ = self._widened([each.mean for each in fitted.gaussians])
        if not self._varying.all():
            self.means_[:, ~self._varying] = np.fmax.reduce(np.asarray(X)[:, ~self._varying])
        one_line = fitted.covariance == "shared" and len(fitted.classes) == 2
        self._line = (self.coef_[0], self.intercept_[0]) if one_line else None
        return self

    def _with_priors(self, fitted: Classifier) -> Classifier:
        if self.priors is None:
            return fitted
        if len(self.priors) != len(fitted.classes):
            raise ParameterError(f"give one prior for each of the {len(fitted.classes)} classes")
        return replace(fitted, frequencies=Dirichlet(self.priors, fitted.classes))

    def _regularised(self, X: Any, y: Any, weights: Any) -> Classifier:
        if not 0 <= self.reg_param <= 1:
            raise ParameterError(f"reg_param is {self.reg_param}; give a number from 0 to 1")
        # (1 - r) S + r I is a ridge of r / (1 - r), scaled by 1 - r.
        kept = max(1 - self.reg_param, 1e-16)
        ridge = self.reg_param / kept
        if self.var_smoothing:
            ridge += self.var_smoothing * fit(X, "diagonal").std.max() ** 2
        shrinkage = 0 if ridge and self.shrinkage is None else self.shrinkage
        fitted = Classifier.fit(
            X,
            y,
            self.covariance_type,
            shrinkage=None if shrinkage == "auto" else shrinkage,
            ridge=ridge,
            smoothing=0,
            weights=weights,
        )
        if not self.reg_param:
            return fitted
        scaled = (
            Gaussian.from_form(g.mean, g.form.times(kept), g.columns) for g in fitted.gaussians
        )
        return replace(fitted, gaussians=tuple(scaled))

    def _widened(self, rows: Any) -> Floats:
        """With a zero for each constant column, which the classifier leaves out."""
        wide = np.zeros((len(rows), self.n_features_in_))
        wide[:, self._varying] = rows
        return wide

    @property
    def var_(self) -> Floats:
        return self._widened([each.std**2 for each in self.classifier_.gaussians])

    @property
    def covariance_(self) -> Any:
        """One matrix if it is shared, and otherwise a list with one for each class."""
        covs = [self._widened(self._widened(each.cov).T) for each in self.classifier_.gaussians]
        return covs[0] if self.covariance_type == "shared" else covs

    @property
    def coef_(self) -> Floats:
        """With a shared covariance, each class's score is X @ coef_.T + intercept_."""
        return self._widened(self._lines()[:, 1:])

    @property
    def intercept_(self) -> Floats:
        return self._lines()[:, 0]

    def _lines(self) -> Floats:
        """An intercept and slopes for each class; of two classes, for their difference."""
        if self.classifier_.covariance != "shared":
            raise AttributeError("only covariance_type='shared' gives a linear rule")
        means, logs = self.means_[:, self._varying], np.log(self.priors_)
        steps, sums = means, means
        if len(means) == 2:
            steps, sums, logs = np.diff(means, axis=0), means.sum(axis=0), np.diff(logs)
        slopes = steps @ self.classifier_.gaussians[0].precision
        return np.column_stack([logs - np.vecdot(slopes, sums) / 2, slopes])

    def predict_log_proba(self, X: Any) -> Any:
        X = self._rows(X)
        return self.classifier_.log_probabilities(X)

    def predict_proba(self, X: Any) -> Any:
        X = self._rows(X)
        return self.classifier_.probabilities(X)

    def decision_function(self, X: Any) -> Any:
        """The log probabilities; of two classes, the log odds of the second."""
        X = self._rows(X)
        if (odds := self._linear_odds(X)) is not None:
            return odds
        logs = self.classifier_.log_probabilities(X)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def predict(self, X: Any) -> Any:
        X = self._rows(X)
        if (odds := self._linear_odds(X)) is not None:
            return self.classes_.take(odds > 0)
        return self.classes_[self.classifier_.predict_position(X)]

    def _linear_odds(self, X: Any) -> Floats | None:
        """The log odds by one product, if there is a single line and X has no gaps."""
        return None if self._line is None else linear(X, *self._line)
