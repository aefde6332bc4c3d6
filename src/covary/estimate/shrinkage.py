"""Shrinking a covariance towards a diagonal target, and choosing how far."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np

from covary.errors import ParameterError
from covary.estimate.columns import ColumnMoments
from covary.estimate.summary import complete_moments, summarize
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Floats

Shrinkage: TypeAlias = float | Literal["ledoit-wolf", "oas"] | None


def shrink(cov: Floats, intensity: float, standardize: bool) -> Floats:
    """(1 - intensity) S + intensity T, where T is S's diagonal, or else I times its mean."""
    variances = cov.diagonal()
    shrunk = (1 - intensity) * cov
    spread = variances if standardize else shrunk.diagonal() + intensity * variances.mean()
    np.fill_diagonal(shrunk, spread)
    return shrunk


def require_valid(shrinkage: Shrinkage) -> None:
    number = isinstance(shrinkage, Real) and not isinstance(shrinkage, bool)
    rule = isinstance(shrinkage, str) and shrinkage in ("ledoit-wolf", "oas")
    if not (shrinkage is None or rule or (number and 0 <= float(shrinkage) <= 1)):
        raise ParameterError(
            f"shrinkage is {shrinkage!r}; give a number from 0 to 1, 'ledoit-wolf' or 'oas'"
        )


def choose_intensity(
    source: Table | Moments, shrinkage: Shrinkage, standardize: bool, mean: Floats | None
) -> tuple[float, Table | Moments]:
    """The intensity, and what to fit next: the moments, if there are no gaps and they are known."""
    if not isinstance(shrinkage, str):
        return float(shrinkage or 0), source
    if isinstance(source, Moments) and shrinkage == "ledoit-wolf":
        raise ParameterError(
            "Ledoit-Wolf shrinkage needs the rows' fourth moments; pass the rows, or use 'oas'"
        )
    complete = source if isinstance(source, Moments) else complete_moments(source)
    if isinstance(source, Table) and complete.incomplete:
        moments, rows = shrunk_moments(source, standardize, mean)
    else:
        moments, rows = complete.about(mean), complete.weight
    if isinstance(source, Table) and shrinkage == "ledoit-wolf":
        noise = partial(_sampling_noise, source, moments.mean, bool(complete.incomplete))
        intensity = _intensity(moments.cov(), standardize, noise)
    else:
        intensity = _oas(moments.cov(), rows, standardize)
    return intensity, source if complete.incomplete else complete


def shrunk_moments(
    table: Table, standardize: bool = True, mean: Floats | None = None
) -> tuple[Moments, float]:
    """Moments by EM with OAS inside each step, which has an answer however few the rows are.

    Also returns about how many rows a pair of columns shares.
    """
    seen = ColumnMoments.of(table).weight
    rows = float(seen.mean() ** 2 / seen.max())

    def regularize(cov: Floats) -> Floats:
        return shrink(cov, _oas(cov, rows, standardize), standardize)

    return summarize(table, regularize, mean).moments, rows


def _intensity(cov: Floats, standardize: bool, noise: Callable[[Floats, Floats], float]) -> float:
    """Both rules divide the matrix's expected squared error by its distance from the target."""
    variances = cov.diagonal() if standardize else np.full(len(cov), cov.diagonal().mean())
    units = np.divide(1, np.sqrt(variances), out=np.zeros(len(cov)), where=variances > 0)
    scaled = cov * units * units[:, None]
    distance = ((scaled - np.diag(variances > 0)) ** 2).sum()
    error = max(noise(scaled, units), 0.0)
    return float(error / distance) if error < distance else 1.0


def _oas(cov: Floats, rows: float, standardize: bool) -> float:
    """Chen, Wiesel, Eldar and Hero (2010), without the terms in 2/d, as scikit-learn has it."""

    def noise(scaled: Floats, _: Floats) -> float:
        return float((np.vdot(scaled, scaled) + scaled.trace() ** 2) / (rows + 1))

    return _intensity(cov, standardize, noise)


def _sampling_noise(table: Table, mean: Floats, gaps: bool, scaled: Floats, units: Floats) -> float:
    """Ledoit and Wolf (2004): the summed variances of the entries, from the rows' products."""

    def sums(block: Block) -> Floats:
        squares = block.values - mean
        squares *= units
        squares *= squares
        weights = np.ones(len(squares)) if block.weights is None else block.weights
        if block.weights is not None:
            squares[weights == 0] = 0.0
        if not gaps:
            return np.array([weights @ squares.sum(axis=1) ** 2, weights.sum()])
        seen, squares = 1.0 - np.isnan(squares), np.nan_to_num(squares)
        return np.array([(squares.T * weights) @ squares, (seen.T * weights) @ seen])

    fourth, rows = table.reduce(sums)
    if not gaps:
        return float((fourth / rows - np.vdot(scaled, scaled)) / rows)
    shared = rows > 0
    return float(((fourth[shared] / rows[shared] - scaled[shared] ** 2) / rows[shared]).sum())
