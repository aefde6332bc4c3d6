"""Independent columns, each with a variance of its own or all with the same."""

from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy import sparse

from covary.forms.base import Conditional, CovarianceParts, Form, PrecisionParts
from covary.forms.limits import require_dense
from covary.forms.maps import FEWEST_KERNEL_CELLS
from covary.kernels.cells import Cells
from covary.typing import Floats, Ints
lazy from covary.kernels.columns import scaled_norms


class Diagonal(Form):
    """Every variance is positive; `constants.with_constants` adds the columns without one."""

    kind = "diagonal"
    independent = True

    def __init__(self, variances: Floats) -> None:
        self._variances, self._std = variances, np.sqrt(variances)
        self.dim = self.rank = len(variances)

    @cached_property
    def logdet(self) -> float:
        return float(np.log(self._variances).sum())

    @property
    def parameter_count(self) -> int:
        return self.dim

    def color(self, white: Floats) -> Floats:
        return white * self._std

    def whiten(self, centred: Floats) -> Floats:
        return centred / self._std

    def mapped_root(self, matrix: Floats) -> Floats:
        return self.color(matrix)

    def distances(self, cells: Cells, mean: Floats) -> Floats:
        if cells.rows * self.dim < FEWEST_KERNEL_CELLS:
            return super().distances(cells, mean)
        return scaled_norms(cells, mean, 1 / self._std)

    def diagonal(self) -> Floats:
        return self._variances

    def cov(self) -> Floats:
        require_dense(self.dim)
        return np.diag(self._variances)

    def covariances(self, first: Ints, second: Ints) -> Floats:
        return np.where(first == second, self._variances[first], 0.0)

    def take(self, positions: Ints) -> Self:
        return type(self)(self._variances[positions])

    def scale(self, factors: Floats) -> Diagonal:
        uniform = len(np.unique(np.abs(factors))) <= 1
        return (type(self) if uniform else Diagonal)(self._variances * factors**2)

    def condition(self, given: Ints, rest: Ints) -> Conditional:
        return Conditional(self.take(rest), lambda centred: np.zeros((len(centred), len(rest))))

    def precision_parts(self) -> PrecisionParts:
        return PrecisionParts(
            sparse.diags_array(1 / self._variances, format="csr"), np.zeros((self.dim, 0))
        )

    def covariance_parts(self) -> CovarianceParts:
        return CovarianceParts(self._variances, np.zeros((self.dim, 0)))

    def to_state(self) -> dict[str, Any]:
        return {"variances": self._variances}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        variances = np.asarray(state["variances"], dtype=float).ravel()
        if not (variances > 0).all():
            raise ValueError("a variance is not positive")
        return cls(variances)


class Isotropic(Diagonal):
    kind = "isotropic"

    @property
    def parameter_count(self) -> int:
        return 1
