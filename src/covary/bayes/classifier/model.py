"""The fitted classifier, and how it compares the classes at a row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from covary.archive import Saved, State
from covary.bayes.classifier.classes import Classes
from covary.bayes.classifier.gaussians import Covariance, class_gaussians
from covary.bayes.dirichlet import Dirichlet
from covary.display import Displayed, Rows
from covary.errors import DataError, ParameterError
from covary.forms.maps import LinearMap
from covary.gaussian import Gaussian
from covary.gaussian.arguments import positions_of, require_amount
from covary.kernels.cells import Cells
from covary.tables import Block, as_table, rows_for
from covary.typing import Data, Floats, Ints, Name
lazy from covary.kernels.classes import find_winners, normalise

# A block's rows and scores together have about this many cells.
_BLOCK_CELLS = 1 << 19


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
        if shrinkage is not None and not (isinstance(shrinkage, Real) and 0 <= shrinkage <= 1):
            raise ParameterError(f"shrinkage is {shrinkage!r}; give a number from 0 to 1, or None")
        require_amount(ridge, "ridge")
        require_amount(smoothing, "smoothing")
        classes = Classes.of(as_table(data, weights), labels)
        counts, gaussians = class_gaussians(classes, covariance, shrinkage, ridge)
        frequencies = Dirichlet({name: count + smoothing for name, count in counts.items()})
        return cls(classes.table.columns, covariance, gaussians, frequencies)

    @property
    def classes(self) -> tuple[Name, ...]:
        """The labels, in the order of `gaussians` and of the columns of `probabilities`."""
        return self.frequencies.categories

    def predict(self, rows: Data) -> Any:
        """Each row's most probable class. A row is judged on the cells that it has."""
        mixed = len(set(map(type, self.classes))) > 1
        classes = np.array(self.classes, dtype=object if mixed else None)
        return self._per_row(rows, lambda _, winners: classes[winners])

    def predict_position(self, rows: Data) -> Any:
        """The position in `classes` of each row's most probable one."""
        return self._per_row(rows, lambda _, winners: winners)

    def probabilities(self, rows: Data) -> Any:
        """P(class | row), with a column for each class."""
        return self._per_row(rows, lambda scores, _: _normalised(scores)[0])

    def log_probabilities(self, rows: Data) -> Any:
        """log P(class | row), which does not underflow."""
        return self._per_row(rows, lambda scores, _: scores - np.log(_normalised(scores)[1]))

    def _per_row(self, rows: Data, answer: Callable[[Floats, Ints], NDArray[Any]]) -> Any:
        """`answer` is given a block's scores, less each row's best one, and the best classes."""
        table, single = rows_for(rows, self.columns)
        table = table.in_blocks_of(_BLOCK_CELLS * table.dim // (table.dim + len(self.gaussians)))
        answers = table.per_row(lambda block: answer(*self._compare(block)))
        return answers[0] if single else answers

    def _compare(self, block: Block) -> tuple[Floats, Ints]:
        cells = block.cells if self._varying is None else block.cells.take(self._varying)
        with np.errstate(invalid="ignore", over="ignore"):
            scores, winners = _ranked(*self._complete_scores(cells))
        if winners.min(initial=0) >= 0:
            return scores, winners
        block.require_finite(self.columns)
        gappy = np.flatnonzero(winners < 0)
        values = cells.to_numpy()[gappy]
        densities = np.column_stack([gaussian.logpdf(values) for gaussian in self.gaussians])
        scores[gappy], winners[gappy] = _ranked(densities, np.log(self.frequencies.mean))
        if winners.min() < 0:
            raise DataError(
                f"row {block.start + winners.argmin()} is too far from every class to compare "
                "them; use NaN where a value stands for a gap"
            )
        return scores, winners

    def _complete_scores(self, cells: Cells) -> tuple[Floats, Floats]:
        """(rows, classes) terms, NaN at a gap, and a constant for each class.

        Their sum is log P(class | row), but for something that is the same for every class.
        """
        if self.covariance == "shared":
            slopes, constants = self._lines
            return slopes.apply(cells, self.gaussians[0].mean), constants
        distances = [gaussian.form.distances(cells, gaussian.mean) for gaussian in self.gaussians]
        return np.multiply(np.transpose(distances), -0.5, order="C"), self._heights

    @cached_property
    def _heights(self) -> Floats:
        """Each class's score at its own mean."""
        logdets = np.array([gaussian.form.logdet for gaussian in self.gaussians])
        return np.asarray(np.log(self.frequencies.mean) - logdets / 2)

    @cached_property
    def _lines(self) -> tuple[LinearMap, Floats]:
        """With one covariance, the quadratic terms cancel and a line is left for each class."""
        steps = np.array([gaussian.mean - self.gaussians[0].mean for gaussian in self.gaussians])
        slopes = steps @ self.gaussians[0].form.precision()
        return LinearMap(slopes), np.log(self.frequencies.mean) - np.vecdot(steps, slopes) / 2

    @cached_property
    def _varying(self) -> Ints | None:
        """The positions of the columns that the Gaussians cover, or None if that is all."""
        covered = self.gaussians[0].columns
        return None if covered == self.columns else positions_of(covered, self.columns)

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
        if len(gaussians) != len(frequencies.alpha) or len({g.columns for g in gaussians}) != 1:
            raise ValueError("the Gaussians do not match the classes, or each other")
        return cls(tuple(state["columns"]), state["covariance"], gaussians, frequencies)


def _ranked(scores: Floats, constants: Floats) -> tuple[Floats, Ints]:
    """scores + constants, less each row's best, and its best class: -1 if there is none."""
    winners = np.empty(len(scores), np.int64)
    find_winners(scores, constants, winners)
    return scores, winners


def _normalised(scores: Floats) -> tuple[Floats, Floats]:
    """exp(scores) over each row's total, and those totals as a column."""
    probabilities, totals = np.empty_like(scores), np.empty(len(scores))
    normalise(scores, probabilities, totals)
    return probabilities, totals[:, None]
