"""Conditioning many rows at once, each on the cells that it has."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covary.forms.base import Form
from covary.forms.dense import Dense
from covary.forms.patterns import by_gaps, patterns
from covary.forms.rank import invert_lower
from covary.kernels.cells import Cells
from covary.threads import blas_for
from covary.typing import Floats, Ints, read_only
lazy from covary.kernels.gaps import fill_gaps, write_fills
lazy from covary.kernels.root_gaps import condition_states

# Past this width, a structured form is quicker pattern by pattern than through a dense precision.
_MOST_PRECISION_COLUMNS = 1000
# Past this ratio of a variance to its conditional variance, only roots keep enough digits.
_MOST_INFLATION = 1e9
# With this many gaps in a row, it pays to factor once for all the rows that share them.
_LARGE_BLOCK = 40
_SAMPLED_ROWS = 256
_UNWANTED = np.empty((0, 0))


@dataclass(frozen=True)
class Completion:
    """(n, d) rows with each gap replaced by its expected value, and what their cells imply."""

    form: Form
    mean: Floats
    rows: Floats
    centred: Floats
    """The filled rows less the mean."""
    logdet: Floats
    """For each row, the log determinant of the covariance of its observed cells."""
    observed: Ints
    """For each row, the rank of that covariance."""
    variances: Floats
    """Each cell's variance given the rest of its row, if asked for: zero where it was observed."""

    @cached_property
    def values(self) -> Floats:
        """The filled rows, whose observed cells are untouched."""
        values = self.rows.astype(np.float64, order="K")
        write_fills(values, self.centred, read_only(self.mean))
        return values

    @cached_property
    def distance(self) -> Floats:
        """The squared distance of the observed cells, which the expected values add nothing to."""
        if self.form.rank == self.form.dim:
            return self.form.distances(Cells(self.centred), np.zeros(self.form.dim))
        return self.form.distances(Cells(self.values), self.mean)


class Whitened(NamedTuple):
    """Filled rows in a form's whitened coordinates. The last two fields are as in `Completion`."""

    rows: Floats
    """(n, rank)"""
    hidden: Floats
    """(rank, rank): the weighted sum of the rows' covariances, given their observed cells."""
    logdet: Floats
    observed: Ints


def complete(form: Form, mean: Floats, rows: Floats, *, variances: bool = False) -> Completion:
    """Fill the NaN in (n, d) rows, in the quickest way that is accurate for this form."""
    centred = np.subtract(rows, mean, order="C")
    spreads = np.zeros(rows.shape) if variances else _UNWANTED
    with blas_for(form.dim):
        logdet, observed = _fill(form, centred, spreads)
    return Completion(form, mean, rows, centred, logdet, observed, spreads)


def filled_by_precision(rows: Floats, mean: Floats, precision: Floats) -> Floats:
    """The rows less the mean, with expected values in the gaps, for a well-conditioned model."""
    centred = np.subtract(rows, mean, order="C")
    if math.isnan(centred.sum()):
        fill_gaps(centred, precision)
    return centred


def zero_filled(rows: Floats) -> Floats:
    """Zeros in place of NaN. With gaps at random, this is several times quicker than np.where."""
    filled = np.fmax(rows, 0.0)
    filled += np.fmin(rows, 0.0)
    return filled


def precision_for_gaps(form: Form) -> Floats | None:
    """The precision, with ones on the diagonal for constant columns. None if there are other
    dependences, or so nearly exact ones that it would lose the answer."""
    variances = form.diagonal()
    if np.count_nonzero(variances) > form.rank:
        return None
    precision = form.precision()
    if (precision.diagonal() * variances).max() > _MOST_INFLATION:
        return None
    return precision if form.rank == form.dim else precision + np.diag(variances == 0)


def shares_large_blocks(rows: Floats) -> bool:
    """Whether rows have many gaps in the same places, so that few factorisations serve them all."""
    if rows.shape[1] <= _LARGE_BLOCK:
        return False
    gaps = np.isnan(rows[:: len(rows) // _SAMPLED_ROWS + 1])
    gaps = gaps[gaps.any(axis=1)]
    return bool(gaps.sum() > _LARGE_BLOCK * len(gaps)) and len(by_gaps(gaps)[1]) < len(gaps) // 4


def fill_by_root(
    form: Dense, centred: Floats, variances: Floats = _UNWANTED, weights: Floats | None = None
) -> Whitened:
    """Fill (n, d) rows less their mean in place, whatever the form's rank and condition number.

    (n, d) `variances` get each gap's variance, and (n,) `weights` ask for `.hidden`.
    """
    columns, std, effects = _effects(form)
    rank, count = form.rank, len(centred)
    cells = centred.take(columns, axis=1) / std
    states = zero_filled(cells[:, :rank]) @ effects
    logdet, observed = np.empty(count), np.empty(count, np.int64)
    spreads = np.zeros(cells.shape) if variances.size else _UNWANTED
    hidden = _UNWANTED if weights is None else np.zeros((rank, rank))
    weights = np.ones(count) if weights is None else np.array(weights)
    groups, scales = by_gaps(np.isnan(cells)), (std, form.resolution[columns] / std)
    results = logdet, observed, spreads, hidden
    condition_states(states, cells, groups, effects, scales, weights, results)

    fills = states[:, rank:] * std
    write_fills(centred, _in_place_of(fills, columns, form.dim), read_only(np.zeros(form.dim)))
    if variances.size:
        variances[:] = _in_place_of(spreads * std**2, columns, form.dim)
    logdet += 2 * np.log(std[:rank] / effects.diagonal()).sum()
    return Whitened(states[:, :rank], hidden + np.tril(hidden, -1).T, logdet, observed)


def _in_place_of(values: Floats, columns: Ints, dim: int) -> Floats:
    """The (n, dim) array with these values in these columns, and zeros in the others."""
    sources, present = np.zeros(dim, np.int64), np.zeros(dim)
    sources[columns], present[columns] = np.arange(len(columns)), 1.0
    return values.take(sources, axis=1) * present


def _effects(form: Dense) -> tuple[Ints, Floats, Floats]:
    """The columns that vary, basis first; their standard deviations; and for each basis column,
    the whitened values and the cells that follow when it alone is one standard deviation."""
    std, basis = np.sqrt(form.diagonal()), form.basis
    dependent, sources, coefficients = form.constraints
    dependent, coefficients = dependent[std[dependent] > 0], coefficients[std[dependent] > 0]
    implied = np.zeros((form.rank, len(dependent)))
    implied[np.isin(basis, sources)] = coefficients.T * std[sources, None] / std[dependent]
    whitener = invert_lower(form.root()[basis] / std[basis, None]).T
    columns = np.concatenate([basis, dependent])
    return columns, std[columns], np.hstack([whitener, np.eye(form.rank), implied]).copy("C")


def _fill(form: Form, centred: Floats, variances: Floats) -> tuple[Floats, Ints]:
    """Fill in place, and return each row's log determinant and rank."""
    if form.independent or not form.rank:
        return _fill_independently(form, centred, variances)
    if shares_large_blocks(centred):
        return _fill_by_pattern(form, centred, variances)
    dense_already = isinstance(form, Dense) and 2 * form.rank > form.dim
    affordable = dense_already or form.dim <= _MOST_PRECISION_COLUMNS
    if affordable and (precision := precision_for_gaps(form)) is not None:
        return _fill_by_precision(form, precision, centred, variances)
    if isinstance(form, Dense):
        return fill_by_root(form, centred, variances)[2:]
    return _fill_by_pattern(form, centred, variances)


def _fill_independently(form: Form, centred: Floats, variances: Floats) -> tuple[Floats, Ints]:
    gaps, own = np.isnan(centred), form.diagonal()
    centred[:] = zero_filled(centred)
    if variances.size:
        np.multiply(gaps, own, out=variances)
    totals = (~gaps).astype(float) @ np.column_stack([np.log(np.where(own, own, 1.0)), own > 0])
    return totals[:, 0], totals[:, 1].astype(np.int64)


def _fill_by_precision(
    form: Form, precision: Floats, centred: Floats, variances: Floats
) -> tuple[Floats, Ints]:
    if form.rank < form.dim:  # A constant is known whether or not it was seen.
        constant = form.diagonal() == 0
        centred[:, constant] = zero_filled(centred[:, constant])
    logdet, gaps = fill_gaps(centred, precision, variances)
    observed = form.rank - gaps
    return np.where(observed, logdet + form.logdet, 0.0), observed


def _fill_by_pattern(form: Form, centred: Floats, variances: Floats) -> tuple[Floats, Ints]:
    """Condition the form once for each set of gaps. This serves any form."""
    logdet, observed = np.zeros(len(centred)), np.zeros(len(centred), np.int64)
    varying = np.ones(form.dim, bool) if form.rank == form.dim else form.diagonal() > 0
    for gaps, rows in patterns(np.isnan(centred)):
        given, rest = np.flatnonzero(~gaps), np.flatnonzero(gaps)
        conditional, shift = form.condition(given, rest)
        centred[np.ix_(rows, rest)] = shift(centred[rows].take(given, axis=1))
        if form.rank < varying.sum():
            marginal = form.take(given)
            logdet[rows], observed[rows] = marginal.logdet, marginal.rank
        elif seen := varying[given].sum():
            logdet[rows], observed[rows] = form.logdet - conditional.logdet, seen
        if variances.size:
            variances[np.ix_(rows, rest)] = conditional.diagonal()
    return logdet, observed
