"""The covariance of a line's slopes, held in one of two ways."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from covary.archive import State, expect
from covary.bayes.regression.equations import Equations
from covary.forms.dense import Dense
from covary.forms.maps import LinearMap, squared_norms
from covary.forms.rank import Factor, invert_lower
from covary.kernels.cells import Cells
from covary.typing import Floats

_QR_BLOCK = 32


@dataclass(frozen=True)
class RootSpread:
    """The covariance root @ root.T, for a (slopes, k) root."""

    root: Floats

    def diagonal(self) -> Floats:
        return squared_norms(self.root)

    def variances_at(self, rows: Cells, centre: Floats) -> Floats:
        """The variance of slopes @ (row - centre), for each row."""
        return self._errors.squared_norms(rows, centre)

    def form(self) -> Dense:
        return Dense.from_root(self.root)

    def form_with_intercept(self, centre: Floats, height_std: float) -> Dense:
        """Of (height - slopes @ centre, slopes), for a height that is independent of the slopes."""
        root = np.zeros((len(self.root) + 1, self.root.shape[1] + 1))
        root[0, 0], root[0, 1:], root[1:, 1:] = height_std, -centre @ self.root, self.root
        return Dense.from_root(root)

    def to_state(self) -> State:
        return {"root": self.root}

    @cached_property
    def _errors(self) -> LinearMap:
        return LinearMap(self.root.T)


@dataclass(frozen=True)
class WideSpread:
    """The precision (I + design' design / ridge), for slopes in units of their `prior_std`.

    A wide table leaves most directions at their prior. Keeping its equations, and not a root, takes
    memory linear in the columns. The methods are those of `RootSpread`.
    """

    prior_std: Floats
    equations: Equations
    ridge: float

    def diagonal(self) -> Floats:
        shares = self.equations.spectrum.right**2
        unseen = np.maximum(1 - shares.sum(axis=1), 0)
        return np.asarray(self.prior_std**2 * (unseen + shares @ self._kept))

    def variances_at(self, rows: Cells, centre: Floats) -> Floats:
        directions = self.equations.spectrum.right
        unseen = rows.to_numpy() - centre
        unseen *= self.prior_std
        seen = unseen @ directions
        unseen -= seen @ directions.T
        return np.asarray(squared_norms(unseen) + seen**2 @ self._kept)

    def form(self) -> Dense:
        return _inverted(*self._precision_root())

    def form_with_intercept(self, centre: Floats, height_std: float) -> Dense:
        if not height_std:  # A target with no noise at all leaves nothing uncertain.
            return Dense.from_root(np.zeros((len(centre) + 1, 0)))
        diagonal, rows = self._precision_root()
        rows = np.pad(rows, ((1, 0), (1, 0)))
        rows[0] = np.append(1.0, centre) / height_std
        return _inverted(np.append(0.0, diagonal), rows)

    def to_state(self) -> State:
        equations = self.equations.design, self.equations.response, self.equations.rows
        return {"prior_std": self.prior_std, "equations": equations, "ridge": self.ridge}

    @property
    def _kept(self) -> Floats:
        """The share of its prior variance that is left in each direction that the data saw."""
        return self.ridge / (self.ridge + self.equations.spectrum.singular**2)

    def _precision_root(self) -> tuple[Floats, Floats]:
        """A diagonal, which is infinite for a slope that cannot vary, and a few full rows."""
        with np.errstate(divide="ignore", invalid="ignore"):
            diagonal = 1 / self.prior_std
            return diagonal, self.equations.design * (diagonal / np.sqrt(self.ridge))


type Spread = RootSpread | WideSpread


def spread_from_state(state: State, slopes: int) -> Spread:
    if "root" in state:
        return RootSpread(expect(state["root"], slopes, None))
    design, response, rows = state["equations"]
    design = expect(design, None, slopes)
    equations = Equations(design, expect(response, len(design)), float(rows))
    return WideSpread(expect(state["prior_std"], slopes), equations, float(state["ridge"]))


def _inverted(diagonal: Floats, rows: Floats) -> Dense:
    """The covariance whose precision is diag(diagonal)^2 + rows' rows. Such a QR is quick."""
    if not len(varying := np.flatnonzero(np.isfinite(diagonal))):
        return Dense.from_root(np.zeros((len(diagonal), 0)))
    block, triangle = min(_QR_BLOCK, len(varying)), np.diag(diagonal[varying]).T
    upper = lapack.dtpqrt(0, block, triangle, rows[:, varying], overwrite_a=1)[0]
    upper *= np.sign(upper.diagonal())[:, None]
    # In reverse order it is the inverse of the covariance's lower triangular root.
    inverse, basis = np.asfortranarray(upper[::-1, ::-1]), varying[::-1]
    root = np.zeros((len(diagonal), len(basis)), order="F")
    root[basis] = invert_lower(inverse)
    return Dense(Factor(root, basis, inverse))
