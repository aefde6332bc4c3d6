"""PCA from the d x d moments of the columns."""

from functools import partial

import numpy as np

from covary.decomposition import spectrum
from covary.decomposition.choice import Choice
from covary.decomposition.model import PCA
from covary.decomposition.scaling import divisor, scales
from covary.errors import ConvergenceError
from covary.estimate.roots import accurate_form
from covary.estimate.summary import complete_moments, summarize
from covary.forms.base import Form
from covary.forms.dense import Dense
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Floats

_MOST_COLUMNS_WITH_GAPS = 1000
_AMPLE_ROWS_PER_COLUMN = 10
_FEW_COLUMNS = 100  # Up to here, work on d x d matrices is cheap.


def fit(table: Table, components: float | None, standardize: bool) -> PCA | None:
    """None if there are gaps, and too few rows to learn every covariance in spite of them."""
    moments = complete_moments(table)
    if not moments.incomplete:
        return from_moments(moments, components, standardize, table)
    if not _determines_covariance(moments, components):
        return None
    try:
        summary = summarize(table)
    except ConvergenceError:
        return None
    return _from_form(summary.moments, summary.form, components, standardize)


def from_moments(
    moments: Moments, components: float | None, standardize: bool, table: Table | None = None
) -> PCA:
    """With the `table` that they summarise, even the smallest variances keep their digits."""
    cov = moments.scatter / divisor(moments.weight)
    scale = scales(cov.diagonal(), standardize)
    if standardize:
        cov /= np.outer(scale, scale)
    along = None
    if table and moments.dim > _FEW_COLUMNS and not _has_ample_rows(moments):
        along = partial(_covariance_along, table, moments.mean, scale)  # Cheaper than an SVD.
    choice = Choice.of(components, moments.count, moments.dim)
    if found := spectrum.of_gram(cov, choice, min(moments.count - 1, moments.dim), along):
        return PCA(moments.columns, moments.mean, scale, *found)
    form = accurate_form(table, moments) if table else Dense.from_cov(moments.cov())
    return _from_form(moments, form, components, standardize)


def _has_ample_rows(moments: Moments) -> bool:
    return moments.count + moments.incomplete >= _AMPLE_ROWS_PER_COLUMN * moments.dim


def _determines_covariance(moments: Moments, components: float | None) -> bool:
    rows = moments.count + moments.incomplete
    if moments.dim > _MOST_COLUMNS_WITH_GAPS:
        return False
    if moments.count > moments.dim or _has_ample_rows(moments):
        return True
    needs_all = Choice.of(components, rows, moments.dim).count >= moments.dim - 1
    return needs_all and moments.dim <= _FEW_COLUMNS and rows > moments.dim


def _covariance_along(table: Table, mean: Floats, scale: Floats, axes: Floats) -> Floats:
    """The covariance of the rows' scores on some axes."""
    from covary.kernels.project import Projection

    projection = Projection(axes / scale)

    def moments_of_scores(block: Block) -> Moments:
        scores = Block(projection.apply(block.cells, mean), block.weights)
        return Moments.of_block(scores, range(len(axes)))

    return table.reduce(moments_of_scores).cov(ddof=1)


def _from_form(moments: Moments, form: Form, components: float | None, standardize: bool) -> PCA:
    root = form.root().T * np.sqrt(moments.weight / divisor(moments.weight))
    scale = scales(np.square(root).sum(axis=0), standardize)
    choice = Choice.of(components, moments.count, moments.dim)
    found = spectrum.of_root(root / scale, choice, exact_rank=True)
    return PCA(moments.columns, moments.mean, scale, *found)
