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
        vars(self).update({name: value for name, value in arguments.items() if name != "self"})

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


def require_some(sample_weight: Any) -> None:
    """scikit-learn's checks expect these words."""
    if sample_weight is not None and not np.any(np.asarray(sample_weight)):
        raise ParameterError("every weight is zero; give some rows a positive one")
