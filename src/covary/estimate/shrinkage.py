"""Shrinking a covariance towards a diagonal target, and choosing how far."""

import contextlib
from numbers import Real
from typing import Literal

import numpy as np

from covary.errors import ConvergenceError, ParameterError
from covary.estimate.columns import ColumnMoments
from covary.estimate.em import expected_moments
from covary.estimate.summary import complete_moments
from covary.forms.diagonal import Diagonal
from covary.forms.gaps import zero_filled
from covary.forms.limits import require_dense
from covary.moments import Moments
from covary.tables import Block, Table
from covary.threads import blas_for
from covary.typing import Floats

type Shrinkage = float | Literal["ledoit-wolf", "oas"] | None

# With gaps and fewer rows than this, the likelihood seldom has a maximum.
_FEWEST_ROWS_A_COLUMN = 5


def shrink(cov: Floats, intensity: float, standardize: bool) -> Floats:
    """(1 - intensity) S + intensity T, where T is S's diagonal, or else I times its mean."""
    variances = cov.diagonal()
    shrunk = (1 - intensity) * cov
    spread = variances if standardize else shrunk.diagonal() + intensity * variances.mean()
    shrunk.flat[:: len(cov) + 1] = spread
    return shrunk


def require_valid(shrinkage: Shrinkage) -> None:
    if shrinkage is None or (isinstance(shrinkage, str) and shrinkage in ("ledoit-wolf", "oas")):
        return
    if not isinstance(shrinkage, Real) or isinstance(shrinkage, bool) or not 0 <= shrinkage <= 1:
        raise ParameterError(
            f"shrinkage is {shrinkage!r}; give a number from 0 to 1, 'ledoit-wolf' or 'oas'"
        )


def choose_intensity(
    source: Table | Moments, shrinkage: Shrinkage, standardize: bool, mean: Floats | None
) -> tuple[float, Table | Moments]:
    """The intensity, and what to fit next: the moments, if choosing has found the right ones."""
    if not isinstance(shrinkage, str):
        return float(shrinkage or 0), source
    if isinstance(source, Moments):
        if shrinkage == "ledoit-wolf":
            raise ParameterError(
                "Ledoit-Wolf shrinkage needs the rows' fourth moments; pass the rows, or use 'oas'"
            )
        return _oas(source.about(mean).cov(), source.weight, standardize), source
    require_dense(source.dim)
    moments = complete_moments(source)
    if gaps := moments.incomplete > 0:
        moments, rows = _shrunk_moments(source, moments, standardize, mean)
    else:
        moments, rows = moments.about(mean), moments.weight
    if shrinkage == "oas":
        return _oas(moments.cov(), rows, standardize), moments
    return _ledoit_wolf(source, moments, standardize, gaps), source if gaps else moments


def stable_moments(table: Table) -> Moments:
    """By maximum likelihood, or with shrinkage inside EM where gaps leave too little for that."""
    require_dense(table.dim)
    moments = complete_moments(table)
    if not moments.incomplete:
        return moments
    if moments.count + moments.incomplete > _FEWEST_ROWS_A_COLUMN * table.dim:
        with contextlib.suppress(ConvergenceError):
            return expected_moments(table, moments)[0]
    return _shrunk_moments(table, moments, standardize=True, mean=None)[0]


def _shrunk_moments(
    table: Table, complete_rows: Moments, standardize: bool, mean: Floats | None
) -> tuple[Moments, float]:
    """Moments by EM with OAS inside each step, which has an answer however few the rows are.

    Also returns about how many rows a pair of columns shares.
    """
    seen = ColumnMoments.of(table).weight
    rows = float(seen.mean() ** 2 / seen.max())

    def regularize(cov: Floats) -> Floats:
        return shrink(cov, _oas(cov, rows, standardize), standardize)

    return expected_moments(table, complete_rows, regularize, mean)[0], rows


class _Scaled:
    """A covariance in the units in which its target is the identity."""

    def __init__(self, cov: Floats, standardize: bool) -> None:
        target = cov.diagonal() if standardize else np.full(len(cov), cov.trace() / len(cov))
        self._varying = target > 0
        self.variances = np.where(self._varying, target, 1.0)
        """The target's variances, with ones for constant columns."""
        std = np.sqrt(self.variances)
        self.cov = cov / std
        self.cov /= std[:, None]

    def intensity(self, squared_error: float) -> float:
        """Both rules divide the expected squared error by the squared distance from the target."""
        offset = self.cov.copy()
        offset.flat[:: len(offset) + 1] -= self._varying
        error, distance = max(squared_error, 0.0), _squared_norm(offset)
        return error / distance if error < distance else 1.0


def _oas(cov: Floats, rows: float, standardize: bool) -> float:
    """Chen, Wiesel, Eldar and Hero (2010), without the terms in 2/d, as scikit-learn has it."""
    scaled = _Scaled(cov, standardize)
    return scaled.intensity(float(_squared_norm(scaled.cov) + scaled.cov.trace() ** 2) / (rows + 1))


def _ledoit_wolf(table: Table, moments: Moments, standardize: bool, gaps: bool) -> float:
    """Ledoit and Wolf (2004): the error is the entries' summed variances, by fourth moments."""
    scaled, mean = _Scaled(moments.cov(), standardize), moments.mean

    def fourth_powers(block: Block) -> float:
        with np.errstate(over="ignore", invalid="ignore"):  # A row without weight may be anything.
            squares = Diagonal(scaled.variances).distances(block.cells, mean)
        if block.weights is None:
            return _squared_norm(squares)
        return float(block.weights[block.weights > 0] @ squares[block.weights > 0] ** 2)

    def pair_sums(block: Block) -> Floats:
        """(2, d, d): each pair's products of squares, and the weight of the rows that have it."""
        rows, weights = block.values, block.weights
        roots = 1.0 if weights is None else np.sqrt(weights[weights > 0, None])
        rows = rows if weights is None else rows[weights > 0]
        squares = zero_filled((rows - mean) ** 2 / scaled.variances) * roots
        seen = ~np.isnan(rows) * roots
        return np.array([squares.T @ squares, seen.T @ seen])

    if not gaps:
        fourth = table.reduce(fourth_powers) / moments.weight
        return scaled.intensity((fourth - _squared_norm(scaled.cov)) / moments.weight)
    with blas_for(table.dim):
        products, rows = table.reduce(pair_sums)
    shared = rows > 0
    variances = (products[shared] / rows[shared] - scaled.cov[shared] ** 2) / rows[shared]
    return scaled.intensity(float(variances.sum()))


def _squared_norm(array: Floats) -> float:
    """Not by BLAS, which would wake its threads for too little work."""
    return float(np.einsum("i,i", array.ravel(), array.ravel()))
