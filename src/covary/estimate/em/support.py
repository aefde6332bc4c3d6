"""The flat on which all rows lie, found in spite of gaps. EM works within it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from scipy.linalg import null_space

from covary.estimate.em.estimate import Estimate
from covary.estimate.em.expectation import GappyRows
from covary.estimate.roots import accurate_form, data_resolution
from covary.forms.dense import Dense
from covary.forms.rank import triangular_root
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Bools, Floats, Ints

FINEST_SPREAD = 1e-11
"""In standard deviations. Relations that were found apart agree with each other to about this."""
# A column with less weight than this may seem to be in a relation by rounding alone.
_DOUBTFUL_WEIGHT = 1e-5
# Relations that differ by less than this are one relation, found twice.
_SAME_RELATION = 1e-3


@dataclass(frozen=True)
class Support:
    """The rows x with relations @ (x - centre) / std = levels, and with constants at the centre."""

    rows: GappyRows
    relations: tuple[Floats, ...] = ()
    levels: tuple[float, ...] = ()

    @cached_property
    def resolution(self) -> Floats:
        stored = data_resolution(self.rows.table.epsilon, self.rows.centre, self.rows.std)
        return np.maximum(stored, FINEST_SPREAD * self.rows.std)

    @cached_property
    def _shape(self) -> tuple[Ints, Floats, Floats]:
        """The basis, the (d, r) map from it to all columns, and a point of the flat less centre."""
        std = self.rows.std
        varying, spanning, point = np.flatnonzero(std), np.eye(len(std)), np.zeros(len(std))
        if not self.levels:
            basis = self._ordered(varying)
            return basis, spanning[:, basis], point
        relations = np.array(self.relations)[:, varying]
        root = spanning[:, varying] @ null_space(relations, rcond=_SAME_RELATION)
        form = Dense.from_root(root * std[:, None], self.resolution)
        dependent, sources, coefficients = form.constraints
        spanning[np.ix_(dependent, sources)] = coefficients
        point[varying] = np.linalg.lstsq(relations, np.array(self.levels), _SAME_RELATION)[0]
        basis = self._ordered(np.sort(form.basis))
        return basis, spanning[:, basis], point * std

    def _ordered(self, columns: Ints) -> Ints:
        """Those that are missed most come last. EM is slowest to learn their regressions on the
        others, and in this order the root follows those in a straight line."""
        return columns.take(np.argsort(self.rows.missed[columns], kind="stable"))

    @property
    def basis(self) -> Ints:
        """Columns that vary freely, and fix the others."""
        return self._shape[0]

    def estimate(self, mean: Floats, root: Floats) -> Estimate:
        """The estimate on this flat whose basis columns have this mean and (d, k) root."""
        basis, spanning, point = self._shape
        stacked = np.vstack([(mean - point)[basis], triangular_root(root[basis]).T]) @ spanning.T
        stacked[0] += point
        return Estimate(stacked, basis, self.resolution)

    @cached_property
    def fullest(self) -> Ints:
        """The basis columns with the fewest gaps, as many as have more complete rows than that."""
        order = self.basis[np.argsort(-self.rows.columns.weight[self.basis], kind="stable")]

        def complete_counts(block: Block) -> Ints:
            complete = np.logical_and.accumulate(seen_cells(block)[:, order], axis=1)
            return np.asarray(complete.sum(axis=0))

        counts = self.rows.table.reduce(complete_counts)
        return order[: np.count_nonzero(counts > np.arange(1, len(order) + 1))]

    @cached_property
    def few_free(self) -> Ints:
        """Those of the `fullest` that fix the others among them."""
        if not len(self.fullest):
            return self.fullest
        return self.fullest[accurate_form(*together(self.rows.table, self.fullest)).basis]

    def narrowed_to_few(self) -> Support:
        """The flat of a table in which `few_free` fix every other column; or else this object.

        Asking it of every column rules out a dependence that a few rows show by chance.
        """
        few = self.few_free
        if len(few) == len(self.fullest):
            return self
        groups = [np.sort(np.append(few, j)) for j in np.setdiff1d(self.basis, few)]
        if self.narrowed(groups[-1:]) is self:  # Most tables are ruled out in one pass.
            return self
        narrower = self.narrowed(groups)
        return narrower if len(narrower.basis) == len(few) else self

    def suspects(self, form: Dense, spread: float) -> list[Ints]:
        """Groups of basis columns that are dependent to within `spread` under this covariance."""
        std = self.rows.std[self.basis]
        coarse = Dense.from_root(form.root()[self.basis], spread * std)
        involved = np.abs(_relations(coarse, std)) > spread
        return [np.sort(self.basis[members]) for members in involved]

    def narrowed(self, suspects: list[Ints]) -> Support:
        """With each exact dependence within the groups that holds in every row that can show it.

        If there is none, the result is this same object.
        """

        @cache
        def found_in(group: tuple[int, ...]) -> list[tuple[Floats, float]]:
            found = []
            for weights, level in self._relations_among(np.array(group, dtype=np.int64)):
                # Fewer columns are seen together in more rows, which must bear the relation out.
                clear, every = (_members(weights, least) for least in (_DOUBTFUL_WEIGHT, 0))
                if clear != group and found_in(clear):
                    found += found_in(clear)
                else:
                    found += [(weights, level)] if every == group else found_in(every)
            return found

        found = [relation for group in suspects for relation in found_in(tuple(group.tolist()))]
        if not found:
            return self
        relations, levels = zip(*found, strict=True)
        return replace(self, relations=self.relations + relations, levels=self.levels + levels)

    def _relations_among(self, columns: Ints) -> Iterator[tuple[Floats, float]]:
        """The weights and level of each relation, in the rows that have all of these columns."""
        if len(columns) < 2:
            return
        part, moments = together(self.rows.table, columns)
        # Any few rows lie on some flat. That counts only if there are no other rows.
        if moments.count <= len(columns) and moments.incomplete:
            return
        centre, std = self.rows.centre[columns], self.rows.std[columns]
        moments = moments.about(None if self.rows.known_mean is None else centre)
        mean = ((moments.origin - centre) + moments.offset) / std
        for own in _relations(accurate_form(part, moments), std):
            weights = np.zeros(len(self.rows.std))
            weights[columns] = own / np.linalg.norm(own)
            yield weights, float(weights[columns] @ mean)


def seen_cells(block: Block) -> Bools:
    """Which cells have a value, in the rows that have a weight."""
    seen = ~np.isnan(block.values)
    return seen if block.weights is None else seen[block.weights > 0]


def together(table: Table, positions: Ints) -> tuple[Table, Moments]:
    """Some columns, and their moments over the rows that have them all."""
    part = table.select(table.columns[j] for j in positions)
    return part, part.reduce(partial(Moments.of_block, columns=part.columns))


def _relations(form: Dense, std: Floats) -> Floats:
    """For each of the form's constraints, weights under which the standardised sum is constant."""
    dependent, sources, coefficients = form.constraints
    weights = np.zeros((len(dependent), form.dim))
    weights[:, sources] = coefficients * std[sources] / std[dependent, None]
    weights[np.arange(len(dependent)), dependent] = -1.0
    return weights


def _members(weights: Floats, least: float) -> tuple[int, ...]:
    return tuple(np.flatnonzero(np.abs(weights) > least).tolist())
