"""Covariances from complete rows, as accurate as the rows allow.

Cross products square the condition number, so they cannot tell an exact dependence from a spread of
1e-8. Where that matters, the rows are asked again.
"""

import numpy as np

from covary.estimate.columns import ColumnMoments
from covary.forms.base import Form
from covary.forms.dense import Dense
from covary.forms.rank import ROOT_RESOLUTION, triangular_root
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Floats

# A spread given the other columns, in standard deviations, that cross products get to seven digits.
_TRUSTED_SPREAD = 3e-5
# Rows that follow the dependences of the cross products this closely follow them exactly.
_CONFIRMED_SPREAD = 1e-11
# QR is several times quicker on pieces that fit the cache.
_PIECE_CELLS = 1 << 15


def accurate_form(table: Table, moments: Moments) -> Dense:
    """The covariance, with divisor n, of the table's complete rows, which have these moments."""
    cov = moments.cov()
    form, std = Dense.from_gram(cov), np.sqrt(cov.diagonal())
    resolution = data_resolution(table.epsilon, moments.mean, std)
    trusted = np.maximum(_TRUSTED_SPREAD * std, resolution)[form.basis]
    if (form.basis_spread() > trusted).all():
        if form.rank == form.dim:
            return form
        exact = form.with_resolution(np.maximum(resolution, _CONFIRMED_SPREAD * std))
        if form.rank == np.count_nonzero(std) or _follows(table, moments, exact):
            return exact
    root = centred_root(table, moments.origin, moments.offset) / np.sqrt(moments.weight)
    return Dense.from_root(root, resolution)


def wide_fit(table: Table, mean: Floats | None) -> tuple[Floats, float, Form] | None:
    """The mean, weight and covariance of complete rows that are far fewer than the columns.

    They are their own root, so no d x d matrix is needed. None for any other table.
    """
    if table.source.rows is None or 2 * table.source.rows > table.dim:
        return None
    columns = ColumnMoments.of(table).about(mean)
    if table.reduce(lambda block: int(np.isnan(block.values).sum())):
        return None
    root = centred_root(table, columns.origin, columns.offset) / np.sqrt(columns.weight[:, None])
    resolution = data_resolution(table.epsilon, columns.mean, np.sqrt(columns.variance))
    return columns.mean, columns.weight[0], Dense.from_root(root, resolution)


def data_resolution(epsilon: Floats, mean: Floats, std: Floats) -> Floats:
    """The spread that storing the values could have put into a column that is otherwise fixed."""
    rounding = 2 * epsilon * (np.abs(mean) + std)
    return np.minimum(np.maximum(rounding, ROOT_RESOLUTION * std), 1e-3 * std)


def centred_root(table: Table, mean: Floats, offset: Floats | float = 0.0) -> Floats:
    """A (d, k) root of the complete rows' scatter about mean + offset, by streaming QR."""

    def factor(block: Block) -> Floats:
        rows = block.values - mean
        rows -= offset
        if block.weights is not None:
            rows *= np.sqrt(block.weights)[:, None]
        if (gappy := np.isnan(rows.sum(axis=1))).any():
            rows = rows[~gappy]
        size = max(_PIECE_CELLS // rows.shape[1], 8 * rows.shape[1])
        if len(rows) <= size:
            return _narrowed(rows.T)
        pieces = np.array_split(rows, len(rows) // size + 1)
        return _narrowed(np.hstack([_narrowed(piece.T) for piece in pieces]))

    return table.reduce(factor, lambda first, second: _narrowed(np.hstack([first, second])))


def _narrowed(root: Floats) -> Floats:
    return triangular_root(root) if root.shape[1] > len(root) else root


def _follows(table: Table, moments: Moments, form: Dense) -> bool:
    """Whether the rows obey the form's constraints to its resolution. Reads only their columns."""
    dependent, sources, coefficients = form.constraints
    varying = form.diagonal()[dependent] > 0
    dependent, coefficients = dependent[varying], coefficients[varying]
    origin, offset = moments.origin, moments.offset

    def squared_residuals(block: Block) -> Floats:
        given, actual = (
            (block.cells.take(j).to_numpy() - origin[j]) - offset[j] for j in (sources, dependent)
        )
        squares = (actual - given @ coefficients.T) ** 2
        if block.weights is not None:
            squares = squares[block.weights > 0] * block.weights[block.weights > 0, None]
        return np.asarray(np.nansum(squares, axis=0))

    spread = np.sqrt(table.reduce(squared_residuals) / moments.weight)
    return bool((spread <= form.resolution[dependent]).all())
