"""The Gaussian: a mean, a covariance form, and the names of the columns."""

from typing import Any, Self

import numpy as np
lazy from scipy import sparse, stats

from covary.archive import Saved, State, expect
from covary.display import html_table, short_list
from covary.errors import ColumnError, ParameterError, listed
from covary.forms.base import Form
from covary.forms.combine import sparse_precision
from covary.forms.constants import independent
from covary.forms.dense import Dense
from covary.forms.diagonal import Isotropic
from covary.forms.limits import require_dense
from covary.forms.low_rank import low_rank
from covary.forms.storage import form_from_state, form_to_state
from covary.gaussian import (
    algebra,
    arguments,
    boxes,
    conditioning,
    dependence,
    imputing,
    marginals,
    scoring,
)
from covary.gaussian.marginals import Interval
from covary.gaussian.sampling import draws_from
from covary.typing import Data, FilePath, Floats, Name, Seed
lazy from covary.forms.sparse import SparsePrecision


class Gaussian(Saved):
    """The normal distribution N(mean, cov) over named columns. `cov` may be singular.

    Methods that take `rows` accept any table, match its columns by name, and use the cells that
    each row has. They return a float for one 1-D row, and otherwise an array.
    """

    __slots__ = ("_columns", "_form", "_mean")
    __array_ufunc__ = None  # So that array + gaussian comes to `__radd__`.
    kind = "gaussian"

    def __init__(self, mean: Any, cov: Any, columns: Any = None) -> None:
        matrix, epsilon = arguments.square(cov, "covariance")
        names = arguments.names_for(columns, len(matrix), mean, cov)
        form = Dense.from_cov(arguments.aligned(matrix, cov, names, "covariance"), epsilon, names)
        self._set(arguments.vector(mean, names, "mean"), form, names)

    def _set(self, mean: Floats, form: Form, columns: tuple[Name, ...]) -> None:
        mean.setflags(write=False)
        self._mean, self._form, self._columns = mean, form, columns

    @classmethod
    def from_form(cls, mean: Any, form: Form, columns: Any = None) -> Self:
        """From one of `covary.forms`."""
        gaussian, names = object.__new__(cls), arguments.names_for(columns, form.dim, mean)
        gaussian._set(arguments.vector(mean, names, "mean"), form, names)
        return gaussian

    @classmethod
    def isotropic(cls, mean: Any, variance: float, columns: Any = None) -> Self:
        """N(mean, variance * I)"""
        if np.ndim(variance):
            raise ParameterError("the variance must be one number; Gaussian.diagonal takes several")
        names = arguments.names_for(columns, arguments.length(mean, columns), mean)
        form = independent(arguments.variances(variance, names, "variance"), Isotropic)
        return cls.from_form(mean, form, names)

    @classmethod
    def diagonal(cls, mean: Any, variances: Any, columns: Any = None) -> Self:
        """N(mean, diag(variances))"""
        dim = arguments.length(mean, variances, columns)
        names = arguments.names_for(columns, dim, mean, variances)
        form = independent(arguments.variances(variances, names, "variance"))
        return cls.from_form(mean, form, names)

    @classmethod
    def low_rank(cls, mean: Any, factor: Any, noise: Any, columns: Any = None) -> Self:
        """N(mean, factor @ factor.T + diag(noise)), for a (d, k) factor, in memory linear in d."""
        factor, names = arguments.factor_matrix(factor, columns, mean)
        form = low_rank(factor, arguments.variances(noise, names, "noise"))
        return cls.from_form(mean, form, names)

    @classmethod
    def from_precision(cls, mean: Any, precision: Any, columns: Any = None) -> Self:
        """N(mean, inverse of precision). A `scipy.sparse` precision stays sparse."""
        if hasattr(precision, "tocsr"):
            names = arguments.names_for(columns, precision.shape[0], mean)
            return cls.from_form(mean, SparsePrecision.checked(precision, names), names)
        matrix, epsilon = arguments.square(precision, "precision")
        names = arguments.names_for(columns, len(matrix), mean, precision)
        matrix = arguments.aligned(matrix, precision, names, "precision")
        return cls.from_form(mean, Dense.from_precision(matrix, epsilon, names), names)

    @classmethod
    def from_scipy(cls, distribution: Any, columns: Any = None) -> Self:
        """From a frozen `scipy.stats.multivariate_normal`."""
        return cls(distribution.mean, distribution.cov, columns)

    def to_scipy(self) -> Any:
        """As a frozen `scipy.stats.multivariate_normal`."""
        return stats.multivariate_normal(self.mean, self.cov, allow_singular=True)

    @property
    def columns(self) -> tuple[Name, ...]:
        """The names, in the order of every vector and matrix."""
        return self._columns

    @property
    def form(self) -> Form:
        """The covariance, in its structure; `form.kind` names that."""
        return self._form

    @property
    def dim(self) -> int:
        """The number of columns."""
        return self._form.dim

    @property
    def rank(self) -> int:
        """The dimension of the support: less than `dim` if some columns fix others."""
        return self._form.rank

    @property
    def parameter_count(self) -> int:
        """The covariance's free parameters: 1, d or d(d+1)/2 if isotropic, diagonal or full."""
        return self._form.parameter_count

    @property
    def mean(self) -> Floats:
        """Read-only, like the rest of the Gaussian."""
        return self._mean

    @property
    def std(self) -> Floats:
        """Each column's standard deviation, at any number of columns."""
        return np.sqrt(self._form.diagonal())

    @property
    def cov(self) -> Floats:
        """The dense covariance, built on request."""
        return self._form.cov().copy()

    @property
    def corr(self) -> Floats:
        """NaN for a constant column."""
        return dependence.normalised(self._form.cov())

    @property
    def precision(self) -> Floats:
        """The inverse of `cov`. Raises `SingularError` if there is none."""
        dependence.require_full_rank(self._form, self._columns, "precision")
        return self._form.precision().copy()

    @property
    def sparse_precision(self) -> Any:
        """The precision as a SciPy CSR array, which a sparse or diagonal model has at any size."""
        stored = sparse_precision(self._form)
        return sparse.csr_array(self.precision if stored is None else stored, copy=True)

    @property
    def partial_corr(self) -> Floats:
        """The correlation of each pair given all the other columns."""
        require_dense(self.dim)
        return dependence.partial_correlations(self._form, self._columns)

    def logpdf(self, rows: Data) -> Any:
        """-(distance + rank log 2 pi + log det cov) / 2, on the support; minus infinity off it."""
        return scoring.score(self._form, self._mean, self._columns, rows, scoring.log_normal)

    def pdf(self, rows: Data) -> Any:
        """The density. `logpdf` does not underflow."""
        return np.exp(self.logpdf(rows))

    def squared_mahalanobis(self, rows: Data) -> Any:
        """(x - mean)' inverse(cov) (x - mean), on the support; infinity off it."""
        return scoring.score(self._form, self._mean, self._columns, rows, density=None)

    def whiten(self, rows: Data) -> Floats:
        """Map rows to `rank` independent standard normal columns. Gaps take expected values."""
        return scoring.whiten(self._form, self._mean, self._columns, rows)

    def impute(
        self,
        rows: Data,
        *,
        return_std: bool = False,
        draws: int | None = None,
        seed: Seed = None,
        out: FilePath | None = None,
    ) -> Any:
        """The same table, with each gap replaced by its expected value given the rest of its row.

        `return_std` adds a second table of standard errors. `draws=m` gives a list of m tables with
        random fills instead, for multiple imputation. `out` streams the table to a file.
        """
        return imputing.impute(self, rows, return_std, draws, seed, out)

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """(n, dim) random rows. A seed or a NumPy Generator makes them repeatable."""
        return draws_from(self._form, self._mean, n, seed)

    def cdf(self, x: Data, *, tolerance: float = 1e-5, return_error: bool = False) -> Any:
        """P(every column <= x). See `probability`."""
        return self.probability(None, x, tolerance=tolerance, return_error=return_error)

    def logcdf(self, x: Data, *, tolerance: float = 1e-5, return_error: bool = False) -> Any:
        """log P(every column <= x), finite far into the tails. Its error is that of the log."""
        log, error = boxes.log_probability(self, None, x, tolerance)
        return (log, error) if return_error else log

    def probability(
        self,
        lower: Data = None,
        upper: Data = None,
        *,
        tolerance: float = 1e-5,
        return_error: bool = False,
    ) -> Any:
        """P(lower <= X <= upper), within `tolerance`, and within 1% far in the tails.

        A limit is a row, a table of rows, a number for all columns, or a mapping for some.
        """
        log, error = boxes.log_probability(self, lower, upper, tolerance)
        return (np.exp(log), np.exp(log) * error) if return_error else np.exp(log)

    def quantile(self, q: Any) -> Floats:
        """Each column's own quantile: shape (dim,) for one level, and (len(q), dim) for several."""
        return marginals.quantiles(self._mean, self.std, q)

    def interval(self, level: float = 0.95) -> Interval:
        """Each column's own central interval, as (lower, upper)."""
        return marginals.central_interval(self._mean, self.std, level)

    def ellipse(self, columns: Any = None, level: float = 0.95, points: int = 200) -> Floats:
        """(points, 2) on the curve that holds `level` of the probability of two columns."""
        pair = self if columns is None else self.marginal(columns)
        return marginals.ellipse(pair.mean, pair.form, level, points)

    def marginal(self, columns: Any) -> Gaussian:
        """The distribution of these columns, in this order."""
        if not len(kept := arguments.positions_of(columns, self._columns)):
            raise ColumnError("a marginal needs at least one column")
        names = [self._columns[j] for j in kept]
        return self.from_form(self._mean[kept], self._form.take(kept), names)

    def condition(self, given: Data, columns: Any = None) -> Any:
        """The Gaussian of the remaining columns, given a mapping of names to values.

        A table of values gives `Conditionals`, from one factorisation; `columns` names an array's.
        """
        return conditioning.condition(self, given, columns)

    def affine(self, A: Any, b: Any = None, columns: Any = None) -> Gaussian:
        """The distribution of A x + b. A is a matrix, a number, or weights by column name."""
        return algebra.affine(self, A, b, columns)

    def observe(self, A: Any, y: Any, noise_cov: Any) -> Gaussian:
        """The distribution after seeing y = A x + noise. `noise_cov` may be just variances."""
        return algebra.observe(self, A, y, noise_cov)

    def product(self, other: Gaussian) -> Gaussian:
        """The normalised product of two densities. One may cover only some of the columns."""
        return algebra.product(self, _checked(other))

    def log_overlap(self, other: Gaussian) -> float:
        """The log of the integral of the product of two densities."""
        return algebra.log_overlap(self, _checked(other))

    def __add__(self, other: Any) -> Gaussian:
        """The sum with an independent Gaussian, or with a constant."""
        if isinstance(other, Gaussian):
            return algebra.add(self, other)
        shift = arguments.vector(other, self._columns, "offset")
        return self.from_form(self._mean + shift, self._form, self._columns)

    __radd__ = __add__

    def __neg__(self) -> Gaussian:
        return self.from_form(-self._mean, self._form, self._columns)

    def __sub__(self, other: Any) -> Gaussian:
        negated: Gaussian = -self + other
        return -negated

    def __rsub__(self, other: Any) -> Gaussian:
        return (-self).__add__(other)

    def entropy(self) -> float:
        """In nats, on the support."""
        return (self.rank * (1 + scoring.LOG_2PI) + self._form.logdet) / 2

    def kl(self, other: Gaussian) -> float:
        """KL(self || other) in nats, which is infinite unless both have the same support."""
        return algebra.kl(self, _checked(other))

    def independent(self, a: Any, b: Any, given: Any = ()) -> bool:
        """Whether a column or group `a` is independent of `b`, once the `given` ones are known."""
        groups = (arguments.positions_of(names, self._columns) for names in (a, b, given))
        return dependence.independent(self._form, *groups)

    def edges(self, weakest: float = 0.0) -> Any:
        """A Polars frame (a, b, partial_corr) of the directly dependent pairs, strongest first."""
        return dependence.edges(self._form, self._columns, weakest)

    def __repr__(self) -> str:
        return (
            f"Gaussian({self._description()}, columns=[{listed(self._columns, 6)}], "
            f"mean={short_list(self._mean)}, std={short_list(self.std)})"
        )

    def _repr_html_(self) -> str:
        figures = {"": self._columns, "mean": self._mean, "std": self.std}
        return html_table(f"Gaussian, {self._description()}", figures)

    def _description(self) -> str:
        kind = self._form.kind
        return kind if self.rank == self.dim else f"{kind}, rank {self.rank} of {self.dim}"

    def to_state(self) -> State:
        return {"columns": self._columns, "mean": self._mean, "form": form_to_state(self._form)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        form = form_from_state(state["form"])
        return cls.from_form(expect(state["mean"], form.dim), form, state["columns"])


def _checked(other: Any) -> Gaussian:
    if not isinstance(other, Gaussian):
        raise ParameterError(f"this needs another Gaussian, not a {type(other).__name__}")
    return other
