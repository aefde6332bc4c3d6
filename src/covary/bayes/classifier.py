"""Bayes' rule with one Gaussian for each class."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from covary.archive import Saved, State
from covary.bayes.common import Displayed, Rows
from covary.bayes.dirichlet import Dirichlet
from covary.bayes.labels import encode
from covary.errors import CovaryError, DataError, ParameterError, SingularError
from covary.estimate.columns import ColumnMoments
from covary.estimate.summary import summarize
from covary.forms.base import Form, others
from covary.forms.constants import independent
from covary.forms.dense import Dense
from covary.gaussian import Gaussian
from covary.gaussian.arguments import positions_of
from covary.tables import Block, Table, as_table, rows_for
from covary.threads import thread_map
from covary.typing import Data, Floats, Ints, Name

Covariance = Literal["full", "shared", "diagonal"]


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Saved, Displayed):
    """P(class | row) is proportional to frequencies.mean[class] x gaussians[class].pdf(row)."""

    kind: ClassVar[str] = "classifier"

    columns: tuple[Name, ...]
    covariance: Covariance
    gaussians: tuple[Gaussian, ...]
    """Over the columns that vary: one that never did cannot tell the classes apart."""
    frequencies: Dirichlet

    @classmethod
    def fit(
        cls,
        data: Data,
        labels: Any,
        covariance: Covariance = "full",
        *,
        shrinkage: float | None = None,
        ridge: float = 0.0,
        smoothing: float = 1.0,
        weights: Any = None,
    ) -> Self:
        """Each covariance is (1 - shrinkage) S + shrinkage diag(pooled variances) + ridge I.

        Args:
            data: Any table. Rows with gaps count for the cells they have.
            labels: The name of a column, or one label for each row. Rows without one are left out.
            covariance: One matrix for each class, one for all, or independent columns.
            shrinkage: By default d / (n + d), for the n rows behind S. 0 is maximum likelihood.
            ridge: In the columns' own units, so it suits columns that share one, like pixels.
            smoothing: The Dirichlet prior's count for each class.
            weights: How often each row counts: an array, or the name of a column.
        """
        if covariance not in ("full", "shared", "diagonal"):
            raise ParameterError(
                f"covariance is {covariance!r}; use 'full', 'shared' or 'diagonal'"
            )
        if not (0 <= (shrinkage or 0) <= 1 and 0 <= ridge < np.inf and 0 <= smoothing < np.inf):
            raise ParameterError("give a shrinkage from 0 to 1, and ridge and smoothing from 0 up")
        table, classes, codes = _labelled(as_table(data, weights), labels)
        parts = [_rows_of(table, codes == code) for code in range(len(classes))]
        counts = np.array([part.reduce(_weight) for part in parts])
        each = _per_class(lambda code: ColumnMoments.of(parts[code]), classes)
        overall = reduce(ColumnMoments.__add__, each).variance
        if not len(varying := np.flatnonzero(overall)):
            raise DataError("no column varies, so none can tell the classes apart")
        names, index = [table.columns[j] for j in varying], np.arange(len(varying))
        pooled = sum(own.scatter for own in each) / sum(own.weight for own in each)
        pooled = np.where(pooled > 0, pooled, overall)[varying]

        def shrunk(cov: Floats, count: float) -> Floats:
            share = len(names) / (count + len(names)) if shrinkage is None else shrinkage
            result = (1 - share) * cov
            result[(index,) * cov.ndim] += share * pooled + ridge
            return result

        def fit_class(code: int) -> tuple[Floats, Floats]:
            if covariance == "diagonal":
                return each[code].mean[varying], each[code].variance[varying]
            count = counts.sum() if covariance == "shared" else counts[code]
            moments = summarize(parts[code].select(names), lambda cov: shrunk(cov, count)).moments
            return moments.mean, moments.cov()

        means, covs = zip(*_per_class(fit_class, classes), strict=True)
        if covariance == "shared":
            form = _form(shrunk(np.average(covs, 0, counts), counts.sum()), names)
            forms = [form] * len(classes)
        else:
            forms = _per_class(lambda c: _form(shrunk(covs[c], counts[c]), names), classes)
        gaussians = tuple(map(Gaussian.from_form, means, forms, [names] * len(classes)))
        return cls(table.columns, covariance, gaussians, Dirichlet(counts + smoothing, classes))

    @property
    def classes(self) -> tuple[Name, ...]:
        return self.frequencies.categories

    def log_probabilities(self, rows: Data) -> Floats:
        """log P(class | row), with a column for each class. A row is judged on the cells it has."""
        return np.asanyarray(self._per_row(rows, lambda scores: log_softmax(scores, axis=1)))

    def probabilities(self, rows: Data) -> Floats:
        return np.exp(self.log_probabilities(rows))

    def predict(self, rows: Data) -> Any:
        """Each row's most probable class."""
        mixed = len(set(map(type, self.classes))) > 1
        classes = np.array(self.classes, dtype=object if mixed else None)
        return self._per_row(rows, lambda scores: classes[scores.argmax(axis=1)])

    def _per_row(self, rows: Data, decide: Callable[[Floats], NDArray[Any]]) -> Any:
        varying = positions_of(self.gaussians[0].columns, self.columns)

        def decide_block(block: Block) -> NDArray[Any]:
            values = block.cells.take(varying).to_numpy()
            if not (finite := np.isfinite(values).all()):
                block.require_finite(self.columns)
            if finite and self.covariance == "shared":  # The quadratic terms are the same for all.
                slopes, offsets = self._linear
                scores = (values - self.gaussians[0].mean) @ slopes + offsets
            else:
                scores = np.transpose(list(thread_map(lambda g: g.logpdf(values), self.gaussians)))
            return decide(scores + np.log(self.frequencies.mean))

        table, single = rows_for(rows, self.columns)
        decided = table.per_row(decide_block)
        return decided[0] if single else decided

    @cached_property
    def _linear(self) -> tuple[Floats, Floats]:
        steps = np.array([g.mean - self.gaussians[0].mean for g in self.gaussians]).T
        slopes = self.gaussians[0].form.precision() @ steps
        return slopes, -0.5 * (steps * slopes).sum(axis=0)

    def _summary(self) -> tuple[str, Rows]:
        caption = f"Classifier on {len(self.columns):,} columns, {self.covariance} covariance"
        return caption, {"class": self.classes, "share": self.frequencies.mean}

    def to_state(self) -> State:
        return {
            "columns": self.columns,
            "covariance": self.covariance,
            "gaussians": [gaussian.to_state() for gaussian in self.gaussians],
            "frequencies": self.frequencies.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        gaussians = tuple(map(Gaussian.from_state, state["gaussians"]))
        frequencies = Dirichlet.from_state(state["frequencies"])
        return cls(tuple(state["columns"]), state["covariance"], gaussians, frequencies)


def _labelled(table: Table, labels: Any) -> tuple[Table, tuple[Name, ...], Ints]:
    """The table without its labels, the classes, and each row's class."""
    if not np.ndim(labels):
        (name,) = (column := table.select([labels])).columns
        labels = table.labels()[str(name)] if name in table.label_columns else column.to_numpy()
        table = table.select([other for other in table.columns if other != name])
        if name not in table.label_columns and not (labels % 1).any():
            labels = labels.astype(np.int64)
    classes, codes = encode(labels)
    if len(codes) != table.rows or not classes:
        raise DataError(
            f"give a label for each of the {table.rows:,} rows, not {(codes >= 0).sum():,}"
        )
    return table, classes, codes


def _rows_of(table: Table, chosen: NDArray[np.bool_]) -> Table:
    def pick(block: Block) -> tuple[Floats, Floats | None]:
        own = chosen[block.start : block.start + block.cells.rows]
        return block.values[own], None if block.weights is None else block.weights[own]

    return table.derive(pick, table.columns)


def _weight(block: Block) -> float:
    return block.cells.rows if block.weights is None else float(block.weights.sum())


def _per_class(function: Callable[[int], Any], classes: tuple[Name, ...]) -> list[Any]:
    def named(code: int) -> Any:
        try:
            return function(code)
        except CovaryError as error:
            raise type(error)(f"in class {classes[code]!r}, {error}") from None

    return list(thread_map(named, range(len(classes))))


def _form(cov: Floats, names: list[Name]) -> Form:
    """Densities on different supports cannot be compared, so each must have full rank."""
    form = Dense.from_cov(cov) if cov.ndim == 2 else independent(cov)
    if form.rank < form.dim:
        dependent = names[others(form.dense.basis, form.dim)[0]]
        raise SingularError(
            f"column {dependent!r} is constant or follows from the others; raise shrinkage or ridge"
        )
    return form
