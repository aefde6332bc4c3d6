"""PCA of a table with gaps: of the most likely covariance, or if too wide, probabilistic PCA."""

from collections.abc import Callable
from functools import partial

import numpy as np

from covary.decomposition import tall
from covary.decomposition.choice import Choice, check_size
from covary.decomposition.model import PCA
from covary.decomposition.probabilistic import TOLERANCE, maximise
from covary.decomposition.scaling import weighed_rows
from covary.errors import ConvergenceError
from covary.estimate.columns import ColumnMoments
from covary.estimate.em import expected_moments
from covary.estimate.summary import complete_moments
from covary.tables import Block, Table
from covary.typing import Floats

_MOST_COLUMNS = 1000  # For EM on the full covariance,
_FEW_COLUMNS = 100  # which up to here is cheap enough to try on barely enough rows.
_AMPLE_ROWS_PER_COLUMN = 10
_MOST_FILLING_RANK = 40  # A step of EM costs the square of the rank for each cell.
_MARGIN = 2  # Components nearer the noise than this predict little, and slow EM a hundredfold.


def fit(
    table: Table, components: float | None, standardize: bool, complete_pca: Callable[..., PCA]
) -> PCA:
    """`complete_pca` is `pca`, for tables without gaps."""
    return _of_full_covariance(table, components, standardize) or _of_few_factors(
        table, components, standardize, partial(complete_pca, standardize=standardize)
    )


def _of_full_covariance(table: Table, components: float | None, standardize: bool) -> PCA | None:
    """None if the rows are too few to learn every covariance in spite of their gaps."""
    if table.dim > _MOST_COLUMNS:
        return None
    complete = complete_moments(table)
    rows, dim = complete.count + complete.incomplete, table.dim
    needs_all = Choice.of(components, rows, dim).count >= dim - 1
    worth_trying = needs_all and dim < rows and dim <= _FEW_COLUMNS
    if not (complete.count > dim or rows >= _AMPLE_ROWS_PER_COLUMN * dim or worth_trying):
        return None
    try:
        moments, form = expected_moments(table, complete, None, None, TOLERANCE)
    except ConvergenceError:
        return None
    return tall.from_form(moments, form, components, standardize)


def _of_few_factors(
    table: Table, components: float | None, standardize: bool, decompose: Callable[..., PCA]
) -> PCA:
    """Probabilistic PCA by maximum likelihood.

    With nearly as many components as rows, any values at all would fit in the gaps. They are then
    filled from the components that stand clear of the noise, and the filled table is decomposed.
    """
    spread = ColumnMoments.of(table)
    choice = Choice.of(components, table.rows, table.dim)
    at_means = _filled(table, lambda values: np.where(np.isnan(values), spread.mean, values))
    side = min(spread.count, table.dim)
    if choice.share is None and choice.count <= side // 2:
        check_size(choice.count**2, table.dim)
        return maximise(table, spread, decompose(at_means, choice.count), standardize)

    leading = decompose(at_means, min(max(side // 4, 1), _MOST_FILLING_RANK))
    rank = _clear_of_noise(leading, spread.count)
    check_size(rank**2, table.dim)
    model = maximise(table, spread, leading.truncated(rank), standardize)
    if choice.share is not None and choice.among(model.variances, model.total_variance) <= rank:
        return model.truncated(choice.share)
    # A column's residuals have a degree of freedom for each row, less one for each coefficient.
    seen, whole = spread.weight - rank - 1, ColumnMoments.of(at_means).weight - rank - 1
    stretch = np.sqrt(whole.clip(1) / seen.clip(1))

    def stretched(values: Floats) -> Floats:
        """Gaps get no noise, so the cells seen get more, and each column keeps its variance."""
        fitted = np.asarray(model.reconstruct(values))
        return np.asarray(fitted + np.nan_to_num(values - fitted) * stretch)

    return decompose(_filled(table, stretched), components)


def _clear_of_noise(model: PCA, rows: int) -> int:
    """How many variances are well over the largest that noise gives, by Marchenko and Pastur."""
    dim, count = len(model.columns), len(model.variances)
    rows_left, columns_left = max(rows - 1 - count, 1), max(dim - count, 1)
    noise = model.residual_variance / (rows_left * columns_left)
    edge = noise * (np.sqrt(rows) + np.sqrt(dim)) ** 2
    return max(int(np.sum(model.variances > _MARGIN * edge)), 1)


def _filled(table: Table, complete: Callable[[Floats], Floats]) -> Table:
    """The table with `complete` applied to its rows. A wholly empty row has no weight."""

    def fill(block: Block) -> tuple[Floats, Floats]:
        block, weights = weighed_rows(block)
        return complete(block.values), weights * ~np.isnan(block.values).all(axis=1)

    return table.derive(fill, table.columns)
