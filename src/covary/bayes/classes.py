"""One Gaussian for each class of rows, from one pass where the rows are complete."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np

from covary.bayes.common import merged
from covary.bayes.labels import encode
from covary.errors import DataError, SingularError
from covary.estimate.columns import ColumnMoments
from covary.estimate.summary import summarize
from covary.forms.base import Form, others
from covary.forms.constants import independent
from covary.forms.dense import Dense
from covary.forms.limits import require_dense
from covary.gaussian import Gaussian
from covary.moments import Moments, require_squarable
from covary.tables import Block, Table
from covary.threads import thread_map
from covary.typing import Bools, Floats, Ints, Name

Covariance = Literal["full", "shared", "diagonal"]


@dataclass(frozen=True)
class _Tally:
    weight: float
    columns: ColumnMoments
    moments: Any  # Moments, or 0 where only the diagonal is wanted.

    def __add__(self, other: "_Tally") -> "_Tally":
        weight = self.weight + other.weight
        return _Tally(weight, self.columns + other.columns, self.moments + other.moments)


class Classes:
    """A table's rows, grouped by a column or a sequence of labels."""

    def __init__(self, table: Table, labels: Any, covariance: Covariance) -> None:
        if not np.ndim(labels):
            table, labels = _split_off(table, labels)
        names, codes = encode(labels)
        if len(codes) != table.rows:
            raise DataError(f"give a label for each of the {table.rows:,} rows, not {len(codes):,}")
        self.table, self._covariance, self._codes = table, covariance, codes
        found = _tallies(table, codes, dense=covariance != "diagonal")
        self._tallies = {code: found[code] for code in sorted(found) if found[code].weight}
        self._names = {code: names[code] for code in self._tallies}
        if not self._tallies:
            raise DataError("no row has both a label and a positive weight")
        for code, tally in self._tallies.items():
            if not tally.columns.weight.all():
                empty = table.columns[tally.columns.weight.argmin()]
                raise DataError(f"in class {names[code]!r}, column {empty!r} has no values")

    @property
    def counts(self) -> dict[Name, float]:
        return {self._names[code]: tally.weight for code, tally in self._tallies.items()}

    def gaussians(self, shrinkage: float | None, ridge: float) -> tuple[Gaussian, ...]:
        each = [tally.columns for tally in self._tallies.values()]
        overall = reduce(ColumnMoments.__add__, each)
        if not len(varying := np.flatnonzero(overall.variance)):
            raise DataError("no column varies, so none can tell the classes apart")
        columns, counts = [self.table.columns[j] for j in varying], list(self.counts.values())
        pooled = np.sum([own.scatter for own in each], axis=0) / overall.weight
        pooled = np.where(pooled > 0, pooled, overall.variance)[varying]
        shared = self._covariance == "shared"

        def shrunk(cov: Floats, code: int) -> Floats:
            count = sum(counts) if shared else self._tallies[code].weight
            share = len(columns) / (count + len(columns)) if shrinkage is None else shrinkage
            result = (1 - share) * cov
            result[np.diag_indices(len(cov), cov.ndim)] += share * pooled + ridge
            return result

        def estimate(code: int) -> tuple[Floats, Floats]:
            tally = self._tallies[code]
            if self._covariance == "diagonal":
                return tally.columns.mean[varying], tally.columns.variance[varying]
            if (moments := tally.moments.select(columns)).incomplete:
                rows = _rows_of(self.table.select(columns), self._codes == code)
                moments = summarize(rows, lambda cov: shrunk(cov, code)).moments
            return moments.mean, moments.cov()

        def form(code: int, cov: Floats) -> Form:
            owner = "every class" if shared else f"class {self._names[code]!r}"
            return _full_rank(shrunk(cov, code), columns, owner)

        means, covs = zip(*map(estimate, self._tallies), strict=True)
        if shared:
            forms = [form(0, np.average(covs, 0, counts))] * len(means)
        else:
            forms = list(thread_map(lambda own: form(*own), zip(self._tallies, covs, strict=True)))
        return tuple(map(Gaussian.from_form, means, forms, [columns] * len(means)))


def _split_off(table: Table, name: Name) -> tuple[Table, Any]:
    column = table.select([name])
    rest = table.select([other for other in table.columns if other not in column.columns])
    if column.columns[0] in table.label_columns:
        return rest, table.labels()[str(column.columns[0])]
    numbers = column.to_numpy()
    whole = np.isfinite(numbers).all() and (numbers == numbers.round()).all()
    return rest, numbers.astype(np.int64) if whole else numbers


def _tallies(table: Table, codes: Ints, dense: bool) -> dict[int, _Tally]:
    from covary.kernels.columns import column_sums

    require_dense(table.dim * dense)

    def tally(block: Block) -> dict[int, _Tally]:
        own, tallies = codes[block.start : block.start + block.cells.rows], {}
        order = np.argsort(own, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(own[order])) + 1):
            if not len(rows) or own[rows[0]] < 0:
                continue
            weights = None if block.weights is None else block.weights[rows]
            part = Block(block.values[rows], weights)
            sums, count = column_sums(part.cells, weights)
            if not np.isfinite(sums).all():
                block.require_finite(table.columns)
                require_squarable(sums[3], table.columns)
            tallies[int(own[rows[0]])] = _Tally(
                len(rows) if weights is None else weights.sum(),
                ColumnMoments(sums[0], sums[1], sums[2], sums[3], count),
                Moments.of_block(part, table.columns) if dense else 0,
            )
        return tallies

    return table.reduce(tally, merged)


def _rows_of(table: Table, chosen: Bools) -> Table:
    def pick(block: Block) -> tuple[Floats, Floats | None]:
        own = chosen[block.start : block.start + block.cells.rows]
        return block.values[own], None if block.weights is None else block.weights[own]

    return table.derive(pick, table.columns)


def _full_rank(cov: Floats, columns: list[Name], owner: str) -> Form:
    """Densities on different supports cannot be compared."""
    form = Dense.from_cov(cov) if cov.ndim == 2 else independent(cov)
    if form.rank < form.dim:
        dependent = cov.argmin() if cov.ndim == 1 else others(form.dense.basis, form.dim)[0]
        raise SingularError(
            f"in {owner}, column {columns[dependent]!r} is constant or follows from the others; "
            "raise shrinkage or ridge"
        )
    return form
