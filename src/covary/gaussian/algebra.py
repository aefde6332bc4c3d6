"""New Gaussians from old: maps, sums, products and observations, with columns matched by name."""

from typing import Any

import numpy as np

from covary.errors import ColumnError, ParameterError, SingularError, listed
from covary.forms import combine
from covary.forms.base import Form
from covary.forms.constants import independent
from covary.forms.dense import Dense
from covary.gaussian import arguments
from covary.kernels.cells import Cells
from covary.tables.names import match_by_position
from covary.typing import Floats
lazy from covary.gaussian.model import Gaussian


def affine(gaussian: Gaussian, matrix: Any, offset: Any, columns: Any) -> Gaussian:
    if np.isscalar(matrix):
        factors = arguments.vector(matrix, gaussian.columns, "factor")
        mean, form = factors * gaussian.mean, combine.scaled(gaussian.form, factors)
        columns = gaussian.columns if columns is None else columns
    else:
        if columns is None and hasattr(matrix, "index") and hasattr(matrix, "columns"):
            columns = list(matrix.index)
        matrix = arguments.linear_map(matrix, gaussian.columns)
        mean, form = matrix @ gaussian.mean, combine.mapped(gaussian.form, matrix)
        form = form.allowing(abs(matrix) @ np.abs(gaussian.mean))
    names = arguments.names_for(columns, form.dim)
    mean += arguments.vector(0 if offset is None else offset, names, "offset")
    return gaussian.from_form(mean, form, names)


def observe(gaussian: Gaussian, matrix: Any, values: Any, noise_cov: Any) -> Gaussian:
    matrix = arguments.linear_map(matrix, gaussian.columns)
    readings = range(matrix.shape[0])
    values = arguments.vector(arguments.numbers(values, "readings"), readings, "observed value")
    noise = _noise(noise_cov, readings)
    expected = matrix @ gaussian.mean
    if noise.rank < noise.dim:
        _require_overlap(combine.mapped(gaussian.form, matrix), noise, expected, values)
    shift, form = combine.observed(gaussian.form, matrix, values - expected, noise)
    return _shifted(gaussian, shift, form)


def product(first: Gaussian, second: Gaussian) -> Gaussian:
    if second.dim > first.dim:
        first, second = second, first
    shared, second = _shared(first, second)
    if shared.rank < shared.dim and second.rank < second.dim:
        _require_overlap(shared.form, second.form, shared.mean, second.mean)
    if shared is first:
        positions = np.arange(first.dim)
    else:
        positions = arguments.positions_of(second.columns, first.columns)
    shift, form = combine.multiplied(first.form, second.form, positions, second.mean - shared.mean)
    return _shifted(first, shift, form)


def log_overlap(first: Gaussian, second: Gaussian) -> float:
    if second.dim > first.dim:
        first, second = second, first
    first, second = _shared(first, second)
    if all(combine.sparse_precision(g.form) is not None for g in (first, second)):
        # The sum of the covariances would be dense. The identity holds at any point.
        both = product(first, second)
        return float(first.logpdf(both.mean) + second.logpdf(both.mean) - both.logpdf(both.mean))
    spread = combine.added(first.form, second.form)
    return float(first.from_form(first.mean, spread, first.columns).logpdf(second.mean))


def add(first: Gaussian, second: Gaussian) -> Gaussian:
    second = _matched(second, first)
    form = combine.added(first.form, second.form)
    return first.from_form(first.mean + second.mean, form, first.columns)


def kl(first: Gaussian, second: Gaussian) -> float:
    second = _matched(second, first)
    if first.rank != second.rank:
        return np.inf
    trace = combine.relative_trace(first.form, second.form)
    volume = second.form.logdet - first.form.logdet
    return max(float(trace - first.rank + second.squared_mahalanobis(first.mean) + volume) / 2, 0.0)


def _shifted(gaussian: Gaussian, shift: Floats, form: Form) -> Gaussian:
    form = form.allowing(np.abs(gaussian.mean) + np.abs(shift))
    return gaussian.from_form(gaussian.mean + shift, form, gaussian.columns)


def _noise(cov: Any, readings: range) -> Form:
    if not hasattr(cov, "toarray") and (variances := arguments.numbers(cov, "noise")).ndim < 2:
        return independent(arguments.variances(variances, readings, "noise variance"))
    noise = Dense.from_cov(*arguments.square(cov, "noise"), what="noise covariance")
    if noise.dim != len(readings):
        raise ParameterError(f"the noise has {noise.dim} columns for {len(readings)} readings")
    return noise


def _matched(other: Gaussian, model: Gaussian) -> Gaussian:
    """`other`, with its columns in the order of the model's."""
    if other.dim != model.dim:
        raise ColumnError(
            f"one Gaussian has columns {listed(model.columns)} and the other "
            f"{listed(other.columns)}; take the `marginal` of those that they share"
        )
    if other.columns == model.columns or match_by_position(other.columns, model.columns):
        return other
    return other.marginal(model.columns)


def _shared(wider: Gaussian, other: Gaussian) -> tuple[Gaussian, Gaussian]:
    """Both over the columns of the narrower, in one order."""
    if wider.dim == other.dim:
        return wider, _matched(other, wider)
    return wider.marginal(other.columns), other


def _require_overlap(first: Form, second: Form, mean: Floats, values: Floats) -> None:
    if np.isinf(combine.added(first, second).distances(Cells(values[None]), mean))[0]:
        raise SingularError(
            "the two sides rule each other out: along some direction each is exact, and they "
            "disagree; give one of them some variance"
        )
