"""A sparse precision matrix: a graph in which only neighbours depend on each other directly."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from covary.errors import ParameterError
from covary.forms.base import Conditional, Form, PrecisionParts, others
from covary.forms.dense import Dense
from covary.forms.diagonal import Diagonal
from covary.forms.limits import require_dense
from covary.forms.rank import EPSILON, covariance_resolution
from covary.forms.validation import asymmetric
from covary.typing import Floats, Ints, Name
lazy from covary.kernels.selected_inverse import selected_inverse

# A marginal this narrow is quicker to make and to use as a dense one.
_FEWEST_SPARSE_COLUMNS = 32


class _Cholesky(NamedTuple):
    """precision = whitener' whitener, and whitener[step[j]] is the row that eliminates column j."""

    whitener: Any
    step: Ints
    scale: Floats
    solver: Any

    def solve(self, right: Floats) -> Floats:
        """precision^-1 @ right, for a matrix of columns."""
        scale = self.scale[:, None]
        return np.asarray(self.solver.solve(right / scale) / scale)


class SparsePrecision(Form):
    """The matrix is trusted to be symmetric, and is factored on first use."""

    kind = "sparse-precision"

    def __init__(self, precision: Any) -> None:
        self._precision = sparse.csr_array(precision)
        self.dim = self.rank = self._precision.shape[0]

    @classmethod
    def checked(cls, precision: Any, names: Sequence[Name]) -> Self:
        matrix = sparse.csr_array(precision, dtype=float, copy=True)
        diagonal = matrix.diagonal()
        if matrix.shape != (len(names), len(names)):
            raise ParameterError(f"the precision has shape {matrix.shape}, but must be square")
        if not np.isfinite(matrix.data).all():
            raise ParameterError("the precision has an entry that is NaN or infinite")
        if diagonal.min() <= 0:
            name = names[diagonal.argmin()]
            raise ParameterError(f"the precision of column {name!r} must be positive")
        skew = _scaled(matrix - matrix.T, 1 / np.sqrt(diagonal)).tocoo()
        if skew.nnz and skew.data.max() > EPSILON**0.5:
            i, j = sorted(int(index[skew.data.argmax()]) for index in (skew.row, skew.col))
            raise asymmetric("precision", names, i, j, matrix[i, j], matrix[j, i])
        form = cls((matrix + matrix.T) / 2)
        form.logdet  # noqa: B018  (factoring is the test of definiteness)
        return form

    def __reduce__(self) -> tuple[Any, ...]:
        return SparsePrecision, (self._precision,)  # SuperLU's factors do not pickle.

    @cached_property
    def _cholesky(self) -> _Cholesky:
        return _factor(self._precision, "MMD_AT_PLUS_A")

    @cached_property
    def logdet(self) -> float:
        whitener, step, *_ = self._cholesky
        return -2 * float(np.log(whitener[step].diagonal()).sum())

    @property
    def parameter_count(self) -> int:
        return int(self._precision.count_nonzero() + self.dim) // 2

    def color(self, white: Floats) -> Floats:
        return self._cholesky.solve(self._cholesky.whitener.T @ white.T).T

    def whiten(self, centred: Floats) -> Floats:
        return np.asarray(self._cholesky.whitener @ centred.T).T

    def mapped_root(self, matrix: Floats) -> Floats:
        return self.whiten(self._cholesky.solve(matrix.T).T)

    def diagonal(self) -> Floats:
        return self._variances

    @cached_property
    def _variances(self) -> Floats:
        return self.covariances(np.arange(self.dim), np.arange(self.dim))

    def covariances(self, first: Ints, second: Ints) -> Floats:
        whitener, step, *_ = self._cholesky
        return selected_inverse(whitener[:, np.argsort(step)], step[first], step[second])

    def precision(self) -> Floats:
        require_dense(self.dim)
        return np.asarray(self._precision.toarray())

    def precision_parts(self) -> PrecisionParts:
        return PrecisionParts(self._precision, np.zeros((self.dim, 0)))

    def take(self, positions: Ints) -> Form:
        dropped, kept = others(positions, self.dim), self._block(positions, positions)
        if not len(dropped):
            return SparsePrecision(kept)
        if len(positions) < _FEWEST_SPARSE_COLUMNS:
            return Dense.from_root(self.mapped_root(np.equal.outer(positions, range(self.dim))))
        # Eliminating the dropped columns first leaves the marginal's precision behind.
        order = np.concatenate(
            [p[np.argsort(self._cholesky.step[p])] for p in (dropped, positions)]
        )
        whitener, step, *_ = _factor(self._block(order, order), "NATURAL")
        absorbed = whitener[step[: len(dropped)]][:, np.argsort(order)[positions]]
        return SparsePrecision(kept - absorbed.T @ absorbed)

    def scale(self, factors: Floats) -> SparsePrecision:
        return SparsePrecision(_scaled(self._precision, 1 / factors))

    def condition(self, given: Ints, rest: Ints) -> Conditional:
        """The precision of the rest is simply their block."""
        if not len(rest):
            return Diagonal(np.ones(self.dim)).condition(given, rest)
        form, coupling = SparsePrecision(self._block(rest, rest)), self._block(rest, given)
        return Conditional(form, lambda centred: -form._cholesky.solve(coupling @ centred.T).T)

    def to_state(self) -> dict[str, Any]:
        upper = sparse.triu(self._precision, format="coo")
        return {"dim": self.dim, "rows": upper.row, "columns": upper.col, "values": upper.data}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        dim = min(state["dim"], len(state["values"]))  # The diagonal alone has `dim` entries.
        upper = sparse.coo_array((state["values"], (state["rows"], state["columns"])), (dim, dim))
        return cls.checked(upper + sparse.triu(upper, 1).T, range(dim))

    def _block(self, rows: Ints, columns: Ints) -> Any:
        return self._precision[rows][:, columns]


def _scaled(matrix: Any, factors: Floats) -> Any:
    scaling = sparse.diags_array(factors)
    return scaling @ matrix @ scaling


def _factor(precision: Any, ordering: str) -> _Cholesky:
    """SciPy has no sparse Cholesky, but LU without pivoting is one: U = diag(pivots) L'."""
    scale = np.sqrt(precision.diagonal())
    try:
        solver = splu(
            _scaled(precision, 1 / scale).tocsc(),
            permc_spec=ordering,
            diag_pivot_thresh=0,
            options={"SymmetricMode": True, "Equil": False},
        )
        upper = solver.U
        pivots = upper.diagonal()
        definite = pivots.min() > covariance_resolution(len(scale)) ** 2
    except RuntimeError:
        definite = False
    if not definite or (solver.perm_r != solver.perm_c).any():
        raise ParameterError(
            "the precision is not positive definite; if it is singular, as a random walk's is, "
            "add a prior precision to its diagonal"
        )
    step = solver.perm_c.astype(np.int64)
    whitener = sparse.diags_array(pivots**-0.5) @ upper[:, step] @ sparse.diags_array(scale)
    return _Cholesky(sparse.csr_array(whitener), step, scale, solver)
