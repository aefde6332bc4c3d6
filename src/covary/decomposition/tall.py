"""PCA from the d x d moments of the columns."""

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
from covary.tables import Table

_MOST_COLUMNS_WITH_GAPS = 1000
_AMPLE_ROWS_PER_COLUMN = 10
_FEW_COLUMNS = 100  # Up to here EM is cheap enough to try on a table that has barely enough rows.


def fit(table: Table, components: float | None, standardize: bool) -> PCA | None:
    """None if there are gaps, and too few rows to learn every covariance in spite of them."""
    moments = complete_moments(table)
    if not moments.incomplete:
        return _from_covariance(moments, components, standardize) or _from_form(
            moments, accurate_form(table, moments), components, standardize
        )
    if not _determines_covariance(moments, components):
        return None
    try:
        summary = summarize(table)
    except ConvergenceError:
        return None
    return _from_form(summary.moments, summary.form, components, standardize)


def from_moments(moments: Moments, components: float | None, standardize: bool) -> PCA:
    return _from_covariance(moments, components, standardize) or _from_form(
        moments, Dense.from_cov(moments.cov()), components, standardize
    )


def _determines_covariance(moments: Moments, components: float | None) -> bool:
    rows = moments.count + moments.incomplete
    if moments.dim > _MOST_COLUMNS_WITH_GAPS:
        return False
    if moments.count > moments.dim or rows >= _AMPLE_ROWS_PER_COLUMN * moments.dim:
        return True
    needs_all = Choice.of(components, rows, moments.dim).count >= moments.dim - 1
    return needs_all and moments.dim <= _FEW_COLUMNS and rows > moments.dim


def _from_covariance(moments: Moments, components: float | None, standardize: bool) -> PCA | None:
    cov = moments.scatter / divisor(moments.weight)
    scale = scales(cov.diagonal(), standardize)
    if standardize:
        cov /= np.outer(scale, scale)
    choice = Choice.of(components, moments.count, moments.dim)
    found = spectrum.of_gram(cov, choice, min(moments.count - 1, moments.dim))
    return found and PCA(moments.columns, moments.mean, scale, *found)


def _from_form(moments: Moments, form: Form, components: float | None, standardize: bool) -> PCA:
    root = form.root().T * np.sqrt(moments.weight / divisor(moments.weight))
    scale = scales(np.square(root).sum(axis=0), standardize)
    choice = Choice.of(components, moments.count, moments.dim)
    found = spectrum.of_root(root / scale, choice, exact_rank=True)
    return PCA(moments.columns, moments.mean, scale, *found)
