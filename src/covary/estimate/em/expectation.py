"""EM's expectation step, over a table that is rearranged once so that each step costs little."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from covary.estimate.columns import ColumnMoments
from covary.estimate.em.estimate import Estimate
from covary.estimate.roots import accurate_form
from covary.forms.dense import Dense
from covary.forms.gaps import fill_by_root, precision_for_gaps, shares_large_blocks, zero_filled
from covary.forms.maps import squared_norms
from covary.forms.patterns import by_gaps
from covary.moments import Moments
from covary.tables import Block, Table, add_each
from covary.typing import Floats, Name
lazy from covary.kernels.condense import condense
lazy from covary.kernels.gaps import sum_fills

# The more rows a block has, the more of them share their gaps.
_CONDENSED_CELLS = 3 << 18
# Each block of each step has a fixed cost and a d x d result, which its rows must outweigh.
_STEP_CELLS = 1 << 18


class Expectation(NamedTuple):
    """Averages over the filled rows, whitened by the estimate that filled them."""

    mean: Floats
    products: Floats
    hidden: Floats
    """The covariance that the gaps have given their rows."""
    logdet: float
    """The log determinant of the covariance of a row's observed cells."""
    condition: float
    """How much the way that they were found can magnify rounding errors."""

    @property
    def log_likelihood(self) -> float:
        return -float(self.products.trace() + self.logdet) / 2


class GappyRows:
    """A table's complete rows as moments, and the others grouped by their gaps.

    Estimates are of the rows less `centre`: the mean if it is known, or else each column's own.
    `missed` says how much is lost with each column: the summed squares of the rows that lack it.
    """

    def __init__(self, table: Table, complete: Moments, known_mean: Floats | None) -> None:
        self.table, self.known_mean = table, known_mean
        self.columns = ColumnMoments.of(table).about(known_mean)
        self.centre, self.std = self.columns.mean, np.sqrt(self.columns.variance)
        self.rarest_share = self.columns.weight.min() / self.columns.weight.max()
        self.complete = complete.about(known_mean)
        centred = replace(self.complete, origin=self.complete.origin - self.centre)
        self.complete_mean = centred.mean

        condense = partial(_condensed, centre=self.centre)
        gappy = table.in_blocks_of(_CONDENSED_CELLS).derive(condense, table.columns)
        self._gappy = gappy.in_blocks_of(max(_STEP_CELLS, 10 * table.dim**2))
        survey = partial(_surveyed, columns=table.columns, std=self.std)
        zeroed, sharing, self.missed = self._gappy.reduce(survey, add_each)
        self._share_large_blocks = 2 * sharing > zeroed.count
        # The averages of all rows and of their products, with zeros in the gaps.
        zeroed += centred
        self.weight = zeroed.weight
        self._mean, self._products = zeroed.mean, zeroed.about(np.zeros(table.dim)).cov()

    @cached_property
    def complete_form(self) -> Dense:
        """The covariance of the complete rows, of which there must be some."""
        return accurate_form(self.table, self.complete)

    def expect(self, estimate: Estimate) -> Expectation:
        precision = None if self._share_large_blocks else precision_for_gaps(estimate.form)
        if precision is None:
            return self._by_root(estimate)
        return self._by_precision(estimate, precision)

    def _by_precision(self, estimate: Estimate, precision: Floats) -> Expectation:
        """The quick way, in which a row costs time only for its gaps."""
        form, mean = estimate.form, estimate.mean

        def sums_of(block: Block) -> tuple[Any, ...]:
            assert block.weights is not None
            return sum_fills(block.values, block.weights, mean, precision)

        cells, products, hidden, logdet = self._gappy.reduce(sums_of, add_each)
        shift = self._mean + cells / self.weight - mean
        across = mean[:, None] * (shift + mean / 2)
        about_mean = self._products + products / self.weight - across - across.T
        return Expectation(
            form.whiten(shift),
            estimate.whitened(about_mean),
            estimate.whitened(hidden / self.weight),
            form.logdet + logdet / self.weight,
            estimate.inflation,
        )

    def _by_root(self, estimate: Estimate) -> Expectation:
        """Rows are whitened before they are multiplied, which keeps twice as many digits."""
        form, mean = estimate.form, estimate.mean

        def sums_of(block: Block) -> tuple[Any, ...]:
            weights = block.weights
            assert weights is not None
            white, hidden, logdet, _ = fill_by_root(form, block.values - mean, weights=weights)
            return weights @ white, (white.T * weights) @ white, hidden, weights @ logdet

        shift, products, hidden, logdet = self._gappy.reduce(sums_of, add_each)
        if weight := self.complete.weight:
            white = form.whiten(np.vstack([self.complete_mean - mean, self.complete_form.root().T]))
            shift, products = shift + weight * white[0], products + weight * white.T @ white
            logdet += weight * form.logdet
        averages = [total / self.weight for total in (shift, products, hidden, logdet)]
        return Expectation._make([*averages, _root_condition(estimate)])


def _root_condition(estimate: Estimate) -> float:
    """Rounding grows through a tiny spread, and through a tiny weight in an exact dependence."""
    dependent, sources, coefficients = estimate.form.constraints
    effects = np.abs(coefficients) * estimate.std[sources]
    rule, source = np.nonzero(effects > estimate.resolution[dependent, None])
    through_weights = estimate.std[dependent[rule]] / effects[rule, source]
    return float(through_weights.max(initial=estimate.inflation**0.5))


def _surveyed(block: Block, columns: Sequence[Name], std: Floats) -> tuple[Any, ...]:
    """The moments with zeros in the gaps, how many rows share large blocks, and `missed`."""
    rows, weights = block.values, block.weights
    assert weights is not None
    zeroed = zero_filled(rows)
    moments = Moments.of_block(Block(zeroed, weights), columns)
    sizes = squared_norms(zeroed / np.where(std, std, 1.0)) * weights
    return moments, len(rows) if shares_large_blocks(rows) else 0, sizes @ np.isnan(rows)


def _condensed(block: Block, centre: Floats) -> tuple[Floats, Floats]:
    rows, weights = block.values, block.weights
    if weights is None:
        weights = np.ones(len(rows))
    else:
        rows, weights = rows[weights > 0], weights[weights > 0]
    return condense(rows, weights, centre, *by_gaps(np.isnan(rows)))
