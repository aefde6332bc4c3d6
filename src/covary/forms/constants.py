"""Constant columns beside a structured covariance, which itself always has full rank."""

from typing import Any, Self

import numpy as np

from covary.forms.base import Conditional, CovarianceParts, Form, off_support
from covary.forms.diagonal import Diagonal
from covary.forms.rank import EPSILON
from covary.kernels.cells import Cells
from covary.typing import Bools, Floats, Ints


def with_constants(form: Form, varying: Bools) -> Form:
    """The covariance whose `varying` columns follow `form`, and whose others never change."""
    if isinstance(form, WithConstants):
        return WithConstants(form.inner, _padded(form._varying, varying) > 0)
    return form if varying.all() else WithConstants(form, varying)


def independent(variances: Floats, structure: type[Diagonal] = Diagonal) -> Form:
    """A diagonal covariance, in which variances may be zero."""
    varying = variances > 0
    return with_constants(structure(variances[varying]), varying)


class WithConstants(Form):
    """It goes by the `kind` of the form inside it."""

    def __init__(self, inner: Form, varying: Bools) -> None:
        self.inner, self._varying = inner, varying
        self.dim, self.rank, self.independent = len(varying), inner.rank, inner.independent
        self._inner_position = np.cumsum(varying) - 1
        self.kind = inner.kind

    @property
    def logdet(self) -> float:
        return self.inner.logdet

    @property
    def parameter_count(self) -> int:
        return self.inner.parameter_count

    def color(self, white: Floats) -> Floats:
        return _padded(self.inner.color(white), self._varying)

    def whiten(self, centred: Floats) -> Floats:
        return self.inner.whiten(centred[..., self._varying])

    def mapped_root(self, matrix: Floats) -> Floats:
        return self.inner.mapped_root(matrix[:, self._varying])

    def distances(self, cells: Cells, mean: Floats) -> Floats:
        varying, constant = np.flatnonzero(self._varying), np.flatnonzero(~self._varying)
        distances = self.inner.distances(cells.take(varying), mean[varying])
        residuals = cells.take(constant).to_numpy() - mean[constant]
        return off_support(distances, residuals, 8 * EPSILON * np.abs(mean[constant]))

    def diagonal(self) -> Floats:
        return _padded(self.inner.diagonal(), self._varying)

    def take(self, positions: Ints) -> Form:
        inner = self._inside(positions)
        whole = np.array_equal(inner, np.arange(self.inner.dim))
        form = self.inner if whole else self.inner.take(inner)
        return with_constants(form, self._varying[positions])

    def scale(self, factors: Floats) -> Form:
        return WithConstants(self.inner.scale(factors[self._varying]), self._varying)

    def condition(self, given: Ints, rest: Ints) -> Conditional:
        form, shift = self.inner.condition(self._inside(given), self._inside(rest))
        informative, varying = self._varying[given], self._varying[rest]
        return Conditional(
            with_constants(form, varying),
            lambda centred: _padded(shift(centred[:, informative]), varying),
        )

    def covariance_parts(self) -> CovarianceParts | None:
        if (parts := self.inner.covariance_parts()) is None:
            return None
        return CovarianceParts(
            _padded(parts.noise, self._varying), _padded(parts.factor.T, self._varying).T
        )

    def to_state(self) -> dict[str, Any]:
        return {**self.inner.to_state(), "varying": self._varying}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        inner, varying = state["inner"], state["varying"].astype(bool).ravel()
        if varying.sum() != inner.dim:
            raise ValueError("the varying columns do not match their covariance")
        return cls(inner, varying)

    def _inside(self, positions: Ints) -> Ints:
        return self._inner_position[positions[self._varying[positions]]]


def _padded(values: Floats | Bools, varying: Bools) -> Floats:
    padded = np.zeros((*values.shape[:-1], len(varying)))
    padded[..., varying] = values
    return padded
