"""In place of IterativeImputer."""

# mypy: allow-subclassing-any, no-warn-return-any

from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state

from covary.errors import ConvergenceError
from covary.estimate.fit import fit
from covary.estimate.shrinkage import Shrinkage
from covary.gaussian import Gaussian
from covary.sklearn.base import Estimator
from covary.typing import Bools, Floats


class Imputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Each gap's conditional mean given its own row, under the fitted `gaussian_`. For rows that
    are a time series, use `covary.fill`. Rows too few for maximum likelihood are shrunk by OAS.

    `sample_posterior` draws the gaps instead. As in scikit-learn, a column with no values is
    dropped, or is zero with `keep_empty_features`.
    """

    def __init__(
        self,
        *,
        shrinkage: Shrinkage = None,
        missing_values: float = np.nan,
        sample_posterior: bool = False,
        min_value: Any = -np.inf,
        max_value: Any = np.inf,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        random_state: Any = None,
        max_iter: int = 10,
        tol: float = 1e-3,
        n_nearest_features: int | None = None,
        initial_strategy: str = "mean",
        imputation_order: str = "ascending",
        skip_complete: bool = False,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._with_nan(self._training(X, dtype=float))
        gaps = np.isnan(X)
        self._modelled = ~gaps.all(axis=0)
        self._kept = self._modelled | self.keep_empty_features
        self._flagged = gaps.any(axis=0) & self.add_indicator
        self.gaussian_ = self._fitted(_columns(X, self._modelled))
        self.random_state_, self.n_iter_ = check_random_state(self.random_state), 1
        return self

    def transform(self, X: Any) -> Floats:
        X = self._with_nan(self._rows(X, dtype=float))
        filled = self._filled(_columns(X, self._modelled))
        if not self._modelled.all():
            fills, filled = filled, np.nan_to_num(X)
            filled[:, self._modelled] = fills
        if np.isfinite(self.min_value).any() or np.isfinite(self.max_value).any():
            filled = np.where(np.isnan(X), filled.clip(self.min_value, self.max_value), X)
        filled = _columns(filled, self._kept)
        return np.hstack([filled, np.isnan(X[:, self._flagged])]) if self.add_indicator else filled

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        names = super().get_feature_names_out(input_features)
        return np.append(names[self._kept], "missingindicator_" + names[self._flagged])

    def _with_nan(self, rows: Any) -> Floats:
        X, code = np.asarray(rows), self.missing_values
        if np.isscalar(code) and code == code:
            return np.where(code == X, np.nan, X)
        return X

    def _fitted(self, X: Floats) -> Gaussian:
        if self.shrinkage is None and len(X) > X.shape[1]:
            with suppress(ConvergenceError):
                return fit(X)
        return fit(X, shrinkage="oas" if self.shrinkage is None else self.shrinkage)

    def _filled(self, X: Floats) -> Floats:
        if not self.sample_posterior:
            return self.gaussian_.impute(X)
        return self.gaussian_.impute(X, draws=1, seed=self.random_state_.randint(2**31))[0]


def _columns(X: Floats, chosen: Bools) -> Floats:
    return X if chosen.all() else X[:, chosen]
