"""Checking the vectors and matrices that users pass, and lining them up by name."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
lazy from scipy import sparse

from covary.errors import ColumnError, ParameterError, listed
from covary.forms.rank import EPSILON
from covary.tables.names import as_names, find, is_unnamed
from covary.typing import Floats, Ints, Name, Seed

type Names = tuple[Name, ...]


def numbers(values: Any, what: str) -> Floats:
    """A float64 copy."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ParameterError(f"the {what} must be an array of real numbers: {error}") from None


def labels_of(values: Any) -> Names | None:
    """The names on a mapping, a pandas series or a frame's columns, unless they are positions."""
    if isinstance(values, np.ndarray | list) or hasattr(values, "tocsr"):
        return None
    names = values.keys() if hasattr(values, "keys") else getattr(values, "column_names", None)
    names = getattr(values, "columns", None) if names is None else names
    return None if names is None or is_unnamed(labels := as_names(list(names))) else labels


def names_for(columns: Any, dim: int, *labelled: Any) -> Names:
    """The given names, or else those on the first argument that has some, or else 0..d-1."""
    for values in labelled:
        columns = labels_of(values) if columns is None else columns
    names = tuple(range(dim)) if columns is None else as_names(columns)
    if len(names) != dim:
        raise ColumnError(f"there are {dim} columns but {len(names)} names: {listed(names)}")
    if not dim:
        raise ParameterError("a Gaussian needs at least one column")
    return names


def length(*vectors: Any) -> int:
    """The length of the first argument that has one. Numbers alone make one column."""
    for values in vectors:
        if isinstance(values, Mapping | list | tuple) or np.ndim(values):
            return len(values)
    return 1


def vector(values: Any, names: Sequence[Name], what: str) -> Floats:
    """One finite number for each name, from a sequence, a mapping, or one number for them all."""
    if type(values) is np.ndarray and values.shape == (len(names),) and _is_finite_float(values):
        return values.copy()
    labels = labels_of(values)
    if isinstance(values, Mapping):
        labels, values = as_names(values), list(values.values())
    array = numbers(values, what)
    if labels is not None and len(labels) == len(names):
        array = array[find(names, labels, f"the {what}")]
    if array.ndim == 0:
        array = np.full(len(names), array)
    if array.shape != (len(names),):
        raise ParameterError(
            f"the {what} has shape {array.shape}, but there are {len(names)} columns"
        )
    if not np.isfinite(array).all():
        j = int(np.isfinite(array).argmin())
        raise ParameterError(f"the {what} of column {names[j]!r} is {array[j]}; it must be finite")
    return array


def _is_finite_float(array: Floats) -> bool:
    """A quick test, which very large numbers also fail."""
    return array.dtype == np.float64 and float(np.vdot(array, array)) < math.inf


def variances(values: Any, names: Sequence[Name], what: str) -> Floats:
    array = vector(values, names, what)
    if array.min() < 0:
        raise ParameterError(f"the {what} of column {names[int(array.argmin())]!r} is negative")
    return array


def square(values: Any, what: str) -> tuple[Floats, float]:
    """A square matrix, and the relative rounding of the type that it came in."""
    matrix = numbers(values.toarray() if hasattr(values, "toarray") else values, what)
    if matrix.size == 1:
        matrix = matrix.reshape(1, 1)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        remedy = "; Gaussian.diagonal takes a vector of variances" if matrix.ndim == 1 else ""
        raise ParameterError(f"the {what} has shape {matrix.shape}, but must be square{remedy}")
    kind = np.asarray(values).dtype
    return matrix, float(np.finfo(kind).eps) if kind.kind == "f" and kind.itemsize < 8 else EPSILON


def aligned(matrix: Floats, given: Any, names: Names, what: str) -> Floats:
    """A square matrix in the order of `names`, if it came with labels that are the same names."""
    labels = labels_of(given)
    if labels is None or set(labels) != set(names):
        return matrix
    order = find(names, labels, f"the {what}")
    return matrix[np.ix_(order, order)]


def linear_map(matrix: Any, columns: Names) -> Any:
    """A dense or sparse matrix with one column for each of these; absent names get zeros."""
    if hasattr(matrix, "tocsr"):
        array = sparse.csr_array(matrix, dtype=float)
    elif isinstance(matrix, Mapping):
        array = _placed(numbers(list(matrix.values()), "matrix").T, list(matrix), columns)
    elif (labels := labels_of(matrix)) is not None:
        array = _placed(numbers(matrix, "matrix"), labels, columns)
    else:
        array = np.atleast_2d(numbers(matrix, "matrix"))
    if array.ndim != 2 or array.shape[1] != len(columns) or not array.shape[0]:
        raise ParameterError(
            f"the matrix has shape {array.shape}, but needs {len(columns)} columns, like the model"
        )
    if not np.isfinite(array if isinstance(array, np.ndarray) else array.data).all():
        raise ParameterError("the matrix has an entry that is NaN or infinite")
    return array


def _placed(given: Floats, labels: Sequence[Name], columns: Names) -> Floats:
    array = np.zeros((len(np.atleast_2d(given)), len(columns)))
    array[:, positions_of(labels, columns)] = given
    return array


def factor_matrix(values: Any, columns: Any, mean: Any) -> tuple[Floats, Names]:
    """A (d, k) factor and the d names. The rows of a pandas factor are matched by its index."""
    factor = numbers(values, "factor")
    factor = factor[:, None] if factor.ndim == 1 else factor
    if factor.ndim != 2 or not np.isfinite(factor).all():
        raise ParameterError("the factor must be a finite matrix, with a row for each column")
    by_row = values.T if hasattr(values, "iloc") else None
    names, labels = names_for(columns, len(factor), mean, by_row), labels_of(by_row)
    if labels is not None and set(labels) == set(names):
        factor = factor[find(names, labels, "the factor")]
    return factor, names


def positions_of(wanted: Any, columns: Sequence[Name]) -> Ints:
    """Where one name, or each of several, stands among a model's columns."""
    return np.array(find(as_names(wanted), columns, "the model"), dtype=np.int64)


def require_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ParameterError(f"the level is {level!r}; it must lie between 0 and 1, as 0.95 does")


def require_amount(value: float, what: str) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise ParameterError(
            f"{what} is {value!r}; it must be one number, and must not be negative"
        )


def require_count(value: int, what: str, least: int) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and value >= least):
        raise ParameterError(f"{what} is {value!r}; give a whole number, {least} or more")


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise ParameterError(
            f"the seed is {seed!r}; give a whole number, 0 or more, or a NumPy Generator"
        ) from None
