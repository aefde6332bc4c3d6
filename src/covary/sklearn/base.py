"""What the estimators share. scikit-learn has no type hints, so its base classes are Any."""

# mypy: allow-subclassing-any, no-warn-return-any

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from covary.errors import ParameterError
from covary.sklearn.frames import frame_rows
from covary.typing import Floats


class Estimator(BaseEstimator):
    """scikit-learn's checks often take longer than the work, so plain numbers skip them.

    covary finds infinite cells in the pass that it makes anyway.
    """

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` under their own names, as `get_params` expects."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _training(self, X: Any, *y: Any, **checks: Any) -> Any:
        """X as an array or `FrameRows`, and then any y. The columns' count and names are noted."""
        rows, targets = _plain_rows(X), [np.asarray(each) for each in y]
        if rows is None or len(rows) < 2 or not all(_is_plain_target(t, rows) for t in targets):
            return validate_data(
                self, X, *y, ensure_all_finite=False, ensure_min_samples=2, **checks
            )
        if rows is X and not hasattr(self, "feature_names_in_"):
            self.n_features_in_ = rows.shape[1]
        else:
            validate_data(self, X, skip_check_array=True)
        return (rows, *targets) if y else rows

    def _rows(self, X: Any, **checks: Any) -> Any:
        """X as an array or `FrameRows`, with the columns that the estimator was fitted to."""
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
        if (rows := _plain_rows(X)) is None:
            return validate_data(self, X, reset=False, ensure_all_finite=False, **checks)
        if rows.shape[1] != self.n_features_in_ or not self._has_fitted_names(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        return rows

    def _has_fitted_names(self, X: Any) -> bool:
        names = getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", ())
        return list(names) == list(getattr(self, "feature_names_in_", ()))


def _plain_rows(X: Any) -> Any:
    """X if it is an array or a frame of plain numbers, and is not empty; otherwise None."""
    if type(X) is not np.ndarray and (frame := frame_rows(X)) is not None:
        return frame
    rows = np.asarray(X) if hasattr(X, "columns") else X
    plain = type(rows) is np.ndarray and rows.ndim == 2 and rows.size and rows.dtype.char in "fd"
    return rows if plain else None


def _is_plain_target(y: Any, rows: Any) -> bool:
    if y.shape != (len(rows),):
        return False
    return y.dtype.kind in "iub" or (y.dtype.kind == "f" and bool(np.isfinite(y).all()))


def linear(X: Any, slopes: Floats, intercept: float) -> Floats | None:
    """X @ slopes + intercept, or None if a gap or an infinite cell needs the model's attention."""
    with np.errstate(invalid="ignore"):
        values = np.asarray(X) @ slopes
        values += intercept
        return values if np.isfinite(values.sum()) else None


def require_some(sample_weight: Any) -> None:
    """scikit-learn's checks expect these words."""
    if sample_weight is not None and not np.any(np.asarray(sample_weight)):
        raise ParameterError("every weight is zero; give some rows a positive one")
