"""Bayes' rule with one Gaussian for each class."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from covary.archive import Saved, State
from covary.bayes.class_gaussians import Covariance, class_gaussians
from covary.bayes.classes import Classes
from covary.bayes.common import is_size
from covary.bayes.dirichlet import Dirichlet
from covary.display import Displayed, Rows
from covary.errors import DataError, ParameterError
from covary.gaussian import Gaussian
from covary.gaussian.arguments import positions_of, require_amount
from covary.tables import Block, as_table, rows_for
from covary.threads import thread_map
from covary.typing import Data, Floats, Name

_FEWEST_THREADED_CELLS = 20_000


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
            shrinkage: 0 is maximum likelihood. By default it is d / (n + d), for the n rows behind
                S, and the pooled variance of a column that seldom leaves one value is widened.
            ridge: In the columns' own units, so it suits columns that share one, like pixels.
            smoothing: The Dirichlet prior's count for each class.
            weights: How often each row counts: an array, or the name of a column.
        """
        if covariance not in ("full", "shared", "diagonal"):
            raise ParameterError(
                f"covariance is {covariance!r}; use 'full', 'shared' or 'diagonal'"
            )
        if shrinkage is not None and not (is_size(shrinkage) and shrinkage <= 1):
            raise ParameterError(f"shrinkage is {shrinkage!r}; give a number from 0 to 1, or None")
        require_amount(ridge, "ridge")
        require_amount(smoothing, "smoothing")
        classes = Classes(as_table(data, weights), labels, dense=covariance != "diagonal")
        frequencies = Dirichlet({name: n + smoothing for name, n in classes.counts.items()})
        gaussians = class_gaussians(classes, covariance, shrinkage, ridge)
        return cls(classes.table.columns, covariance, gaussians, frequencies)

    @property
    def classes(self) -> tuple[Name, ...]:
        return self.frequencies.categories

    def log_probabilities(self, rows: Data) -> Any:
        """log P(class | row), with a column for each class. A row is judged on the cells it has."""
        return self._per_row(rows, lambda scores: log_softmax(scores, axis=1))

    def probabilities(self, rows: Data) -> Any:
        """P(class | row), with a column for each class."""
        return np.exp(self.log_probabilities(rows))

    def predict(self, rows: Data) -> Any:
        """Each row's most probable class."""
        mixed = len(set(map(type, self.classes))) > 1
        classes = np.array(self.classes, dtype=object if mixed else None)
        return self._per_row(rows, lambda scores: classes[scores.argmax(axis=1)])

    def _per_row(self, rows: Data, decide: Callable[[Floats], NDArray[Any]]) -> Any:
        varying = positions_of(self.gaussians[0].columns, self.columns)
        log_prior = np.log(self.frequencies.mean)

        def decide_block(block: Block) -> NDArray[Any]:
            block.require_finite(self.columns)
            scores = self._scores(block.cells.take(varying).to_numpy())
            if len(lost := np.flatnonzero(~np.isfinite(scores.max(axis=0)))):
                raise DataError(
                    f"row {block.start + lost[0]} is too far from every class to compare them; "
                    "use NaN where a value stands for a gap"
                )
            return decide(scores.T + log_prior)

        table, single = rows_for(rows, self.columns)
        decided = table.per_row(decide_block)
        return decided[0] if single else decided

    def _scores(self, values: Floats) -> Floats:
        """(classes, rows) log densities, less anything that is the same for every class."""
        if self.covariance == "shared" and not np.isnan(values).any():
            slopes, offsets = self._linear
            return np.asarray(slopes @ (values - self.gaussians[0].mean).T + offsets)
        spread_out: Any = thread_map if values.size > _FEWEST_THREADED_CELLS else map
        return np.array(list(spread_out(lambda g: g.logpdf(values), self.gaussians)))

    @cached_property
    def _linear(self) -> tuple[Floats, Floats]:
        """With one covariance, the quadratic terms cancel and a line is left for each class."""
        steps = np.array([g.mean - self.gaussians[0].mean for g in self.gaussians])
        slopes = steps @ self.gaussians[0].form.precision()
        return slopes, -0.5 * (steps * slopes).sum(axis=1, keepdims=True)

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
