"""PCA from the d x d moments of the columns."""

from functools import partial

import numpy as np

from covary.decomposition import spectrum
from covary.decomposition.choice import Choice
from covary.decomposition.model import PCA
from covary.decomposition.scaling import divisor, scales
from covary.estimate.roots import accurate_form
from covary.estimate.summary import complete_moments
from covary.forms.base import Form
from covary.forms.dense import Dense
from covary.forms.maps import LinearMap
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Floats

# Past so many columns, and up to so many rows for each, a pass over them costs less than an SVD.
_FEW_COLUMNS = 100
_FEW_ROWS_PER_COLUMN = 10


def fit(table: Table, components: float | None, standardize: bool) -> PCA | None:
    """None if there are gaps."""
    moments = complete_moments(table)
    return None if moments.incomplete else from_moments(moments, components, standardize, table)


def from_moments(
    moments: Moments, components: float | None, standardize: bool, table: Table | None = None
) -> PCA:
    """With the `table` that they summarise, even the smallest variances keep their digits."""
    cov = moments.scatter / divisor(moments.weight)
    scale = scales(cov.diagonal(), standardize)
    if standardize:
        cov /= np.outer(scale, scale)
    along = None
    if table and moments.dim > max(_FEW_COLUMNS, moments.count / _FEW_ROWS_PER_COLUMN):
        along = partial(_covariance_along, table, moments.mean, scale)
    choice = Choice.of(components, moments.count, moments.dim)
    if found := spectrum.of_gram(cov, choice, min(moments.count - 1, moments.dim), along):
        return PCA(moments.columns, moments.mean, scale, *found)
    form = accurate_form(table, moments) if table else Dense.from_cov(moments.cov())
    return from_form(moments, form, components, standardize)


def _covariance_along(table: Table, mean: Floats, scale: Floats, axes: Floats) -> Floats:
    """The covariance of the rows' scores on some axes."""
    to_scores = LinearMap(axes / scale)

    def moments_of_scores(block: Block) -> Moments:
        scores = Block(to_scores.apply(block.cells, mean), block.weights)
        return Moments.of_block(scores, range(len(axes)))

    return table.reduce(moments_of_scores).cov(ddof=1)


def from_form(moments: Moments, form: Form, components: float | None, standardize: bool) -> PCA:
    """From a root of the covariance with divisor n, which `form` holds."""
    root = form.root().T * np.sqrt(moments.weight / divisor(moments.weight))
    scale = scales(np.square(root).sum(axis=0), standardize)
    choice = Choice.of(components, moments.count, moments.dim)
    found = spectrum.of_root(root / scale, choice, exact_rank=True)
    return PCA(moments.columns, moments.mean, scale, *found)
