"""The predictive distribution when a covariance is uncertain."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from covary.archive import Saved, State
from covary.bayes.common import generator_for, student_interval, with_interval
from covary.bayes.special import log_rising
from covary.display import Displayed, Rows
from covary.errors import ParameterError
from covary.forms.gaps import complete
from covary.gaussian import Gaussian
from covary.gaussian.marginals import Interval
from covary.tables import Block, rows_for
from covary.typing import Data, Floats, Name, Seed


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Saved, Displayed):
    """The Gaussian `shape`, with its deviations divided by sqrt(chi^2_dof / dof)."""

    kind: ClassVar[str] = "student_t"

    shape: Gaussian
    dof: float

    def __post_init__(self) -> None:
        if not 0 < self.dof < np.inf:
            raise ParameterError(f"dof is {self.dof}; it must be positive and finite")

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.shape.columns

    @property
    def mean(self) -> Floats:
        """The centre, which is the mean if dof > 1."""
        return self.shape.mean

    @property
    def cov(self) -> Floats:
        """shape.cov dof / (dof - 2)"""
        if self.dof <= 2:
            raise ParameterError(
                f"with {self.dof:g} degrees of freedom the variance is infinite; use `interval`"
            )
        return self.shape.cov * (self.dof / (self.dof - 2))

    def interval(self, level: float = 0.95) -> Interval:
        """Each column's central interval."""
        return student_interval(self.mean, self.shape.std, self.dof, level)

    def logpdf(self, rows: Data) -> Any:
        """The log density of each row, on the cells that it has."""
        table, single = rows_for(rows, self.columns)

        def score(block: Block) -> Floats:
            block.require_finite(self.columns)
            row = complete(self.shape.form, self.mean, block.values)
            normaliser = 0.5 * (row.logdet + row.observed * np.log(self.dof * np.pi))
            decay = 0.5 * (self.dof + row.observed) * np.log1p(row.distance / self.dof)
            return np.asarray(log_rising(self.dof / 2, row.observed / 2) - normaliser - decay)

        scores = table.per_row(score)
        return float(scores[0]) if single else scores

    def sample(self, n: int, seed: Seed = None) -> Floats:
        random = generator_for(n, seed)
        deviations = self.shape.form.color(random.standard_normal((n, self.shape.rank)))
        return self.mean + deviations / np.sqrt(random.chisquare(self.dof, (n, 1)) / self.dof)

    def _summary(self) -> tuple[str, Rows]:
        columns = with_interval({"column": self.columns, "centre": self.mean}, self)
        return f"Student's t with {self.dof:g} degrees of freedom", columns

    def to_state(self) -> State:
        return {"shape": self.shape.to_state(), "dof": self.dof}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(Gaussian.from_state(state["shape"]), float(state["dof"]))
