"""Conditioning many rows at once, each on the cells that it has."""

from functools import cached_property

import numpy as np

from covary.forms.base import Form
from covary.forms.bases import bases_for
from covary.forms.dense import Dense, log_stretch
from covary.forms.patterns import by_gaps, patterns
from covary.kernels.cells import Cells
from covary.threads import blas_for
from covary.typing import Floats, Ints, read_only

# Past this width, a structured form is quicker pattern by pattern than through a dense precision.
_MOST_PRECISION_COLUMNS = 1000
# Past this ratio of a variance to its conditional variance, only roots keep enough digits.
_MOST_INFLATION = 1e9
# With this many gaps in a row, it pays to factor once for all the rows that share them.
_LARGE_BLOCK = 40
_SAMPLED_ROWS = 256


class Filling:
    """Rows with each gap replaced by its expected value, and what the observed cells imply."""

    def __init__(self, mean: Floats, rows: Floats, weights: Floats | None, variances: bool) -> None:
        self.mean, self.rows, self.weights = mean, rows, weights
        self.logdet = np.zeros(len(rows))
        """For each row, the log determinant of the covariance of its observed cells."""
        self.observed = np.zeros(len(rows), dtype=np.int64)
        """For each row, the rank of that covariance."""
        self.variances = np.zeros(rows.shape) if variances else np.empty((0, 0))
        """Each cell's variance given the rest of its row: zero where it was observed."""
        self.spread = np.empty((0, 0)) if weights is None else np.zeros((len(mean), len(mean)))
        """The weighted sum of the rows' conditional covariances, which EM needs."""

    @cached_property
    def centred(self) -> Floats:
        """The filled rows less the mean. It starts out with the gaps in it."""
        return np.subtract(self.rows, self.mean, order="C")

    def part(self, rows: Ints, columns: Ints) -> "Filling":
        """Some rows and columns, to be filled on their own and then absorbed."""
        weights = None if self.weights is None else self.weights[rows]
        cells = self.centred[rows].take(columns, axis=1)
        return Filling(np.zeros(len(columns)), cells, weights, self.variances.size > 0)

    def absorb(self, part: "Filling", rows: Ints, columns: Ints) -> None:
        self.centred[np.ix_(rows, columns)] = part.centred
        self.logdet[rows], self.observed[rows] = part.logdet, part.observed
        if self.variances.size:
            self.variances[np.ix_(rows, columns)] = part.variances
        if self.weights is not None:
            self.spread[np.ix_(columns, columns)] += part.spread


class Completion(Filling):
    """The filling of whole rows, which can therefore be scored."""

    form: Form

    @cached_property
    def values(self) -> Floats:
        return np.where(np.isnan(self.rows), self.centred + self.mean, self.rows)

    @cached_property
    def distance(self) -> Floats:
        """The squared distance of the observed cells, which the expected values add nothing to."""
        if self.form.rank == self.form.dim:
            return self.form.distances(Cells(self.centred), np.zeros(self.form.dim))
        return self.form.distances(Cells(self.values), self.mean)


def complete(
    form: Form,
    mean: Floats,
    rows: Floats,
    weights: Floats | None = None,
    *,
    variances: bool = False,
) -> Completion:
    """Fill the NaN in `rows`. `weights` asks for `.spread`, and `variances` for `.variances`."""
    result = Completion(mean, rows, weights, variances)
    result.form = form
    with blas_for(form.dim):
        _fill(form, result)
    return result


def _fill(form: Form, result: Filling) -> None:
    """Take the quickest way that is accurate for this form."""
    if form.rank < form.dim and not form.diagonal().all():
        _around_constants(form, result)
    elif form.independent:
        _independently(form, result)
    elif form.dim > _MOST_PRECISION_COLUMNS and not isinstance(form, Dense):
        _by_pattern(form, result)
    elif form.rank == form.dim:
        if not _by_precision(form.precision(), form.diagonal(), form.logdet, result):
            _by_pattern(form, result)
    elif form.dim <= 2 * form.rank and not result.variances.size:
        _by_basis(form.dense, result)
    else:
        _by_pattern(form, result)


def _around_constants(form: Form, result: Filling) -> None:
    everything, varying = np.arange(len(result.rows)), np.flatnonzero(form.diagonal())
    if len(varying):
        part = result.part(everything, varying)
        _fill(form.take(varying), part)
        result.absorb(part, everything, varying)
    np.nan_to_num(result.centred, copy=False)


def _independently(form: Form, result: Filling) -> None:
    gaps, variances = np.isnan(result.centred), form.diagonal()
    result.centred[gaps] = 0.0
    result.logdet[:] = ~gaps @ np.log(variances)
    result.observed[:] = form.dim - gaps.sum(axis=1)
    if result.variances.size:
        result.variances[:] = gaps * variances
    if result.weights is not None:
        np.fill_diagonal(result.spread, result.weights @ gaps * variances)


def _by_precision(precision: Floats, variances: Floats, logdet: float, result: Filling) -> bool:
    """Returns False, having done nothing, where `_by_pattern` is more accurate or quicker."""
    if (precision.diagonal() * variances).max() > _MOST_INFLATION:
        return False
    if len(precision) > _LARGE_BLOCK and _shares_large_blocks(result.rows):
        return False

    from covary.kernels.gaps import fill_gaps

    weights = np.empty(0) if result.weights is None else result.weights
    rows, mean, precision, weights = map(read_only, (result.rows, result.mean, precision, weights))
    missing = np.empty_like(result.observed)
    result.centred = np.empty(result.rows.shape)
    outputs = result.centred, result.logdet, missing, result.spread, result.variances
    fill_gaps(rows, mean, precision, weights, *outputs)
    result.spread += np.tril(result.spread, -1).T
    result.observed[:] = len(mean) - missing
    result.logdet += logdet
    result.logdet[missing == len(mean)] = 0.0
    return True


def _shares_large_blocks(rows: Floats) -> bool:
    """Whether rows have many gaps in the same places, so that few factorisations serve them all."""
    gaps = np.isnan(rows[:: len(rows) // _SAMPLED_ROWS + 1])
    if gaps.sum() <= _LARGE_BLOCK * len(gaps):
        return False
    _, edges = by_gaps(gaps)
    return len(edges) < len(gaps) // 4


def _by_basis(form: Dense, result: Filling) -> None:
    """A singular form has many bases. With as many observed cells in it as possible, a basis is a
    full-rank problem, and the columns outside it follow."""
    inverse = form.precision()  # Only on the support, but that is where the rows lie.
    for rows, basis, outside, relation, is_gap in bases_for(form, np.isnan(result.centred)):
        pulled = inverse[basis] + relation.T @ inverse[outside]
        precision = pulled[:, basis] + pulled[:, outside] @ relation
        logdet = form.logdet - log_stretch(relation)
        part = result.part(rows, basis)
        if not _by_precision(precision, form.diagonal()[basis], logdet, part):
            _by_pattern(form.take(basis), part)
        result.absorb(part, rows, basis)

        hidden, followers = outside[is_gap], relation[is_gap]
        result.centred[np.ix_(rows, hidden)] = part.centred @ followers.T
        result.logdet[rows] += log_stretch(relation[~is_gap])
        if result.weights is not None:
            across = followers @ part.spread
            result.spread[np.ix_(hidden, basis)] += across
            result.spread[np.ix_(basis, hidden)] += across.T
            result.spread[np.ix_(hidden, hidden)] += across @ followers.T


def _by_pattern(form: Form, result: Filling) -> None:
    """Condition the form once for each set of gaps. This serves any form."""
    for gaps, rows in patterns(np.isnan(result.centred)):
        given, rest = np.flatnonzero(~gaps), np.flatnonzero(gaps)
        conditional, shift = form.condition(given, rest)
        result.centred[np.ix_(rows, rest)] = shift(result.centred[np.ix_(rows, given)])
        if form.rank < form.dim:
            marginal = form.take(given)
            result.logdet[rows], result.observed[rows] = marginal.logdet, marginal.rank
        elif len(given):
            result.logdet[rows] = form.logdet - conditional.logdet
            result.observed[rows] = len(given)
        if result.variances.size:
            result.variances[np.ix_(rows, rest)] = conditional.diagonal()
        if result.weights is not None:
            result.spread[np.ix_(rest, rest)] += result.weights[rows].sum() * conditional.cov()
