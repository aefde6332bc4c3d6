"""A fitted PCA, and what it says about rows."""

import sys
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
lazy import polars as pl

from covary.archive import Saved, State, expect
from covary.decomposition.choice import Choice, with_fixed_signs
from covary.decomposition.explained import Explained
from covary.errors import ParameterError
from covary.forms.base import Form
from covary.forms.gaps import complete
from covary.forms.low_rank import low_rank
from covary.forms.maps import LinearMap
from covary.gaussian import Gaussian
from covary.kernels.cells import Cells
from covary.tables import Block, rows_for
from covary.tables.names import as_names
from covary.threads import even_slices
from covary.typing import Data, FilePath, Floats, Name, frozen, read_only

_CACHED_CELLS = 1 << 17


@dataclass(frozen=True, eq=False, repr=False)
class PCA(Explained, Saved):
    """The orthonormal directions of greatest variance of (row - mean) / scale.

    A row with gaps is first completed with its conditional mean under `gaussian`.
    """

    kind: ClassVar[str] = "pca"

    columns: tuple[Name, ...]
    mean: Floats
    scale: Floats
    """The columns' standard deviations if they were standardised, or else ones."""
    components: Floats
    """k x d. In each, the entry of largest size is positive."""
    variances: Floats
    """Of the scores, with divisor n - 1."""
    residual_variance: float
    """The sum of the variances of the components that were left out."""

    def __post_init__(self) -> None:
        vars(self)["components"] = read_only(with_fixed_signs(self.components))
        for field in ("mean", "scale", "variances"):
            vars(self)[field] = frozen(getattr(self, field))

    @property
    def noise_variance(self) -> float:
        """The mean variance of the d - k directions that were left out."""
        return float(self.residual_variance / max(len(self.columns) - len(self.variances), 1))

    @property
    def loadings(self) -> Any:
        """`components` as a Polars frame, with a named row for each column."""
        names = {"column": [str(name) for name in self.columns]}
        return pl.DataFrame(names | dict(zip(self.names, self.components, strict=True)))

    @cached_property
    def gaussian(self) -> Gaussian:
        """Probabilistic PCA: N(mean, V'(variances - noise)V + noise I), in the user's units."""
        return Gaussian.from_form(self.mean, self._form(self.noise_variance), self.columns)

    def truncated(self, components: float) -> Self:
        """The same PCA with fewer components: a count, or a share of the variance."""
        choice = Choice.of(components, np.inf, len(self.columns))
        count = choice.among(self.variances, self.total_variance)
        if count > len(self.variances):
            raise ParameterError(f"this PCA has only {len(self.variances)} components; fit more")
        rest = self.residual_variance + self.variances[count:].sum()
        kept = self.components[:count], self.variances[:count]
        return type(self)(self.columns, self.mean, self.scale, *kept, rest)

    def transform(self, rows: Data, whiten: bool = False) -> Floats:
        """The scores ((row - mean) / scale) V', as an array. `whiten` gives them unit variance."""
        table, single = rows_for(rows, self.columns)
        if is_sparse(rows) and not single and np.isfinite(rows.tocsr().data).all():
            weights = self._to_scores.matrix * (self._whitening[:, None] if whiten else 1)
            return np.asarray(rows @ weights.T - weights @ self.mean)
        scores = table.per_row(partial(self._transformed, whiten=whiten))
        return scores[0] if single else scores

    def scores(self, rows: Data, whiten: bool = False, out: FilePath | None = None) -> Any:
        """`transform` as a table of the type that came in, with its index and labels."""
        table, _ = rows_for(rows, self.columns)
        return table.rebuild(partial(self._transformed, whiten=whiten), self.names, out)

    def inverse_transform(self, scores: Data, whiten: bool = False) -> Floats:
        """mean + scale * (scores V), as an array. `whiten` says that the scores were whitened."""
        table, single = rows_for(scores, self.names)

        def restore(block: Block) -> Floats:
            block.require_finite(self.names)
            plain = block.values * np.sqrt(self.variances) if whiten else block.values
            return self._rows(plain, block)

        rows = table.per_row(restore)
        return rows[0] if single else rows

    def reconstruct(self, rows: Data, out: FilePath | None = None) -> Any:
        """The table with each row replaced by the nearest one that the components can make."""
        table, _ = rows_for(rows, self.columns)
        return table.rebuild(lambda block: self._rows(self._scores(block), block), out=out)

    def residual(self, rows: Data, out: FilePath | None = None) -> Any:
        """The table less its reconstruction: X - X V' V, for centred X. Gaps stay gaps."""
        return rows_for(rows, self.columns)[0].rebuild(self._residual, out=out)

    def t2(self, rows: Data) -> Any:
        """Hotelling's T2 of each row: the sum of its squared whitened scores."""
        table, single = rows_for(rows, self.columns)
        sums = table.per_row(lambda block: self._scores(block) ** 2 @ self._whitening**2)
        return float(sums[0]) if single else sums

    def q(self, rows: Data) -> Any:
        """Q of each row: the sum of its squared residuals, each divided by its column's scale."""
        table, single = rows_for(rows, self.columns)
        sums = table.per_row(self._q)
        return float(sums[0]) if single else sums

    @cached_property
    def _whitening(self) -> Floats:
        """A component without variance whitens to zero."""
        return np.where(self.variances > 0, self.variances, np.inf) ** -0.5

    @cached_property
    def _to_scores(self) -> LinearMap:
        return LinearMap(self.components / self.scale)

    @cached_property
    def _to_rows(self) -> Floats:
        """(k + 1, d), for scores followed by a one."""
        return np.vstack([self.components * self.scale, self.mean])

    def _form(self, noise: float) -> Form:
        factor = self.components.T * np.sqrt((self.variances - noise).clip(0))
        return low_rank(self.scale[:, None] * factor, noise * self.scale**2)

    @cached_property
    def _gap_form(self) -> Form:
        """Few components and no noise fit no new row. A trace of noise gives least squares."""
        rank = np.count_nonzero(self.variances)
        if self.noise_variance or not 0 < 2 * rank < len(self.columns):
            return self.gaussian.form
        return self._form(1e-12 * self.variances[rank - 1])

    def _transformed(self, block: Block, whiten: bool) -> Floats:
        scores = self._scores(block, block.result(len(self.variances)))
        if whiten:
            scores *= self._whitening
        return scores

    def _scores(self, block: Block, out: Floats | None = None) -> Floats:
        scores = self._to_scores.apply(block.cells, self.mean, out=out)
        if not np.vdot(scores, scores) < np.inf:
            block.require_finite(self.columns)
            gappy = np.isnan(scores).any(axis=1)
            filled = complete(self._gap_form, self.mean, block.values[gappy]).values
            scores[gappy] = self._to_scores.apply(Cells(filled), self.mean)
        return scores

    def _rows(self, scores: Floats, block: Block) -> Floats:
        """A block's result, from its scores. The mean is added within the product."""
        with_ones = np.ones((len(scores), len(self._to_rows)))
        with_ones[:, :-1] = scores
        return np.matmul(with_ones, self._to_rows, out=block.result(len(self.columns)))

    def _residual(self, block: Block) -> Floats:
        residual = np.subtract(block.values, self.mean, out=block.result(len(self.columns)))
        residual -= self._scores(block) @ self._to_rows[:-1]
        return residual

    def _q(self, block: Block) -> Floats:
        """A few rows at a time, so that their residuals stay in the cache."""
        sums, precisions = np.empty(block.cells.rows), 1 / self.scale**2
        for rows in even_slices(len(sums), max(_CACHED_CELLS // len(self.columns), 32)):
            squares = self._residual(block.between(rows.start, rows.stop))
            sums[rows] = np.square(squares, out=squares) @ precisions
            if np.isnan(sums[rows]).any():
                sums[rows] = np.fmax(squares, 0) @ precisions  # A gap adds nothing.
        return sums

    def __repr__(self) -> str:
        return (
            f"<PCA: {len(self.variances):,} components of {len(self.columns):,} columns, "
            f"{self.variance_ratio.sum():.1%} of the variance>"
        )

    def to_state(self) -> State:
        return {field: getattr(self, field) for field in self.__match_args__}

    @classmethod
    def from_state(cls, state: State) -> Self:
        columns, variances = as_names(state["columns"]), expect(state["variances"], None)
        mean, scale = (expect(state[field], len(columns)) for field in ("mean", "scale"))
        components = expect(state["components"], len(variances), len(columns))
        if not all(np.isfinite(array).all() for array in (mean, scale, components, variances)):
            raise ValueError("some of its numbers are not finite")
        return cls(columns, mean, scale, components, variances, float(state["residual_variance"]))


def is_sparse(data: Data) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))
