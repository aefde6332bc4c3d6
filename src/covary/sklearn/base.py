"""What the estimators share. scikit-learn has no type hints, so its base classes are Any."""

# mypy: allow-subclassing-any, no-warn-return-any

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from covary.errors import ParameterError


class Estimator(BaseEstimator):
    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` under their own names, as `get_params` expects."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _training(self, X: Any, *y: Any, **checks: Any) -> Any:
        if self._needs_no_checks(X) and len(X) > 1 and all(_is_target(each, X) for each in y):
            self.n_features_in_ = X.shape[1]
            return (X, *y) if y else X
        # covary finds infinite cells in the pass that it makes anyway.
        return validate_data(self, X, *y, ensure_all_finite=False, ensure_min_samples=2, **checks)

    def _rows(self, X: Any, **checks: Any) -> Any:
        check_is_fitted(self)
        if self._needs_no_checks(X) and X.shape[1] == self.n_features_in_:
            return X
        return validate_data(self, X, reset=False, ensure_all_finite=False, **checks)

    def _needs_no_checks(self, X: Any) -> bool:
        """On a small array, scikit-learn's checks take longer than the work."""
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype == float
        return plain and not hasattr(self, "feature_names_in_")


def _is_target(y: Any, X: Any) -> bool:
    plain = type(y) is np.ndarray and y.shape == (len(X),) and y.dtype.kind in "fiub"
    return plain and bool(np.isfinite(y).all())


def require_some(sample_weight: Any) -> None:
    """scikit-learn's checks expect these words."""
    if sample_weight is not None and not np.any(np.asarray(sample_weight)):
        raise ParameterError("every weight is zero; give some rows a positive one")
