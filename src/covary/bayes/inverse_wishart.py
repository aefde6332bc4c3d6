"""Beliefs about a mean and a covariance together."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import chdtri

from covary.archive import Saved, State
from covary.bayes.columns import rows_or_moments
from covary.bayes.intervals import interval_columns, tails_of
from covary.bayes.pieces import drawn_in_pieces
from covary.bayes.special import log_rising
from covary.bayes.student import StudentT
from covary.display import Displayed, Rows
from covary.errors import ParameterError, SingularError
from covary.gaussian import Gaussian
from covary.gaussian.marginals import Interval
from covary.moments import Moments
from covary.typing import Data, Floats, Name, Seed


@dataclass(frozen=True, eq=False, repr=False, init=False)
class NormalInverseWishart(Saved, Displayed):
    """Rows are N(mu, cov), with cov ~ inverse Wishart(scale, dof) and mu ~ N(mean, cov / strength).

    `strength` and `dof` are how many rows the two beliefs are worth. The default dof, d + 2, makes
    `scale` the expected covariance. Data are complete rows or `Moments`.
    """

    kind: ClassVar[str] = "normal_inverse_wishart"

    shape: Gaussian
    """N(mean, scale)"""
    strength: float
    dof: float

    def __init__(
        self,
        mean: Any,
        scale: Any,
        *,
        strength: float = 1.0,
        dof: float | None = None,
        columns: Any = None,
    ) -> None:
        shape = Gaussian(mean, scale, columns)
        dof = shape.dim + 2 if dof is None else dof
        if shape.rank < shape.dim:
            raise SingularError("the scale matrix is singular; add to the prior's diagonal")
        if not (0 < strength < np.inf and shape.dim - 1 < dof < np.inf):
            raise ParameterError(
                f"strength is {strength} and dof is {dof}; they must be above 0 and {shape.dim - 1}"
            )
        vars(self).update(shape=shape, strength=float(strength), dof=float(dof))

    def update(self, data: Data) -> NormalInverseWishart:
        """The posterior: the prior is the moments of `strength` imagined rows, and they merge."""
        seen = self._moments(data)
        imagined = Moments(self.columns, 0, self.strength, self.mean, 0 * self.mean, self.scale)
        both, dof = imagined + seen, self.dof + seen.weight
        return NormalInverseWishart(
            both.mean, both.scatter, strength=both.weight, dof=dof, columns=self.columns
        )

    @property
    def columns(self) -> tuple[Name, ...]:
        """The names of the rows' columns."""
        return self.shape.columns

    @property
    def mean(self) -> Floats:
        """The expected mu."""
        return self.shape.mean

    @property
    def scale(self) -> Floats:
        """The scale matrix, which is the scatter of the rows seen and imagined."""
        return self.shape.cov

    @property
    def cov(self) -> Floats:
        """The expected covariance, scale / (dof - d - 1)."""
        return self._student(1.0).cov

    @property
    def map(self) -> Gaussian:
        """The most probable pair: N(mean, scale / (dof + d + 2))."""
        return self._scaled(1 / (self.dof + self.shape.dim + 2))

    @property
    def predictive(self) -> StudentT:
        """The next row."""
        return self._student(1 + 1 / self.strength)

    def interval(self, level: float = 0.95) -> Interval:
        """The central credible interval of each column's mean."""
        return self._student(1 / self.strength).interval(level)

    def variance_interval(self, level: float = 0.95) -> Interval:
        """The central credible interval of each column's variance."""
        scales = self.shape.std**2
        return Interval(*(scales / chdtri(self._column_dof, tail) for tail in tails_of(level)))

    def sample(self, n: int, seed: Seed = None) -> tuple[Floats, Floats]:
        """(n, d) random means, and the (n, d, d) covariances that go with them."""
        both = drawn_in_pieces(self._draw, n, self.shape.dim**2, seed)
        return both[:, 0], both[:, 1:]

    def log_evidence(self, data: Data) -> float:
        """The log density of all these rows together."""
        seen = self._moments(data)
        after = self.update(seen)
        dim, half = self.shape.dim, seen.weight / 2
        logdet = after.shape.form.logdet
        growth = logdet - self.shape.form.logdet
        total = log_rising((self.dof - np.arange(dim)) / 2, half).sum()
        total -= half * (dim * np.log(np.pi) + logdet) + self.dof / 2 * growth
        return float(total - dim / 2 * np.log1p(seen.weight / self.strength))

    @property
    def _column_dof(self) -> float:
        """The degrees of freedom of any one column on its own."""
        return self.dof - self.shape.dim + 1

    def _draw(self, random: np.random.Generator, count: int) -> Floats:
        """(count, 1 + d, d): each mean above its covariance, by Bartlett's decomposition."""
        dim, both = self.shape.dim, np.empty((count, self.shape.dim + 1, self.shape.dim))
        bartlett, index = np.tril(random.standard_normal((count, dim, dim))), np.arange(dim)
        bartlett[:, index, index] = np.sqrt(random.chisquare(self.dof - index, (count, dim)))
        roots = np.linalg.inv(bartlett) @ self.shape.form.root().T
        steps = random.standard_normal((count, 1, dim)) @ roots
        both[:, :1], both[:, 1:] = self.mean + steps / np.sqrt(self.strength), roots.mT @ roots
        return both

    def _moments(self, data: Data) -> Moments:
        source = rows_or_moments(data, self.columns)
        moments = source if isinstance(source, Moments) else Moments.of(source)
        return replace(moments, columns=self.columns)

    def _scaled(self, factor: float) -> Gaussian:
        return Gaussian.from_form(self.mean, self.shape.form.times(factor), self.columns)

    def _student(self, factor: float) -> StudentT:
        """The distribution of N(mean, factor x cov), over the belief about cov."""
        return StudentT(self._scaled(factor / self._column_dof), self._column_dof)

    def _summary(self) -> tuple[str, Rows]:
        caption = f"Normal-inverse-Wishart, strength {self.strength:g}, dof {self.dof:g}"
        return caption, {"column": self.columns, "mean": self.mean, **interval_columns(self)}

    def to_state(self) -> State:
        names = "mean", "scale", "strength", "dof", "columns"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)
