"""The predictive distribution when a covariance is uncertain."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from covary.archive import Saved, State
from covary.bayes.intervals import interval_columns, student_interval
from covary.bayes.pieces import drawn_in_pieces
from covary.bayes.special import log_rising
from covary.display import Displayed, Rows
from covary.errors import ParameterError
from covary.gaussian import Gaussian
from covary.gaussian.marginals import Interval
from covary.gaussian.scoring import score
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
        """The names, in the order of every vector and matrix."""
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
        return score(self.shape.form, self.mean, self.columns, rows, self._log_density)

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """(n, dim) random rows."""
        return drawn_in_pieces(self._draw, n, self.shape.dim, seed)

    def _log_density(self, distance: Any, rank: Any, logdet: Any) -> Any:
        decay = np.log1p(distance / self.dof) * ((self.dof + rank) / 2)
        return (self._log_peaks[rank] - logdet / 2) - decay

    @cached_property
    def _log_peaks(self) -> Floats:
        """The standard density at its centre, in each number of dimensions from none to all."""
        half = np.arange(self.shape.rank + 1) / 2
        return np.asarray(log_rising(self.dof / 2, half) - half * np.log(self.dof * np.pi))

    def _draw(self, random: np.random.Generator, count: int) -> Floats:
        deviations = self.shape.form.color(random.standard_normal((count, self.shape.rank)))
        return self.mean + deviations / np.sqrt(random.chisquare(self.dof, (count, 1)) / self.dof)

    def _summary(self) -> tuple[str, Rows]:
        columns = {"column": self.columns, "centre": self.mean, **interval_columns(self)}
        return f"Student's t with {self.dof:g} degrees of freedom", columns

    def to_state(self) -> State:
        return {"shape": self.shape.to_state(), "dof": self.dof}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(Gaussian.from_state(state["shape"]), float(state["dof"]))
