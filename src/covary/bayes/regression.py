"""A fitted linear model, and its predictions."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from covary.archive import Saved, State, expect
from covary.bayes.common import student_interval, with_interval
from covary.bayes.observations import Filler
from covary.display import Displayed, Rows
from covary.errors import ColumnError
from covary.forms.dense import Dense
from covary.forms.limits import require_dense
from covary.gaussian import Gaussian
from covary.gaussian.marginals import Interval
from covary.kernels.cells import Cells
from covary.tables import Block, rows_for
from covary.threads import blas_for
from covary.typing import Data, Floats, Name

if TYPE_CHECKING:
    from covary.kernels.project import Projection

INTERCEPT = "intercept"


class Prediction(NamedTuple):
    """For each row: the expected target, its standard error, and a central interval."""

    mean: Any
    std: Any
    lower: Any
    upper: Any


@dataclass(frozen=True)
class Line:
    """A Gaussian over (height, slopes), for the line height + slopes @ (x - centre).

    Its covariance is root root', plus D (I - seen seen') D for D = diag(unseen): a wide table
    leaves most directions at their prior, and this keeps them in memory linear in the columns.
    """

    centre: Floats
    mean: Floats
    root: Floats
    unseen: Floats | None = None
    seen: Floats | None = None

    def __post_init__(self) -> None:
        dim = len(self.centre)
        shapes: dict[str, Any] = {"centre": [dim], "mean": [dim + 1], "root": [dim + 1, None]}
        shapes |= {} if self.unseen is None else {"unseen": [dim], "seen": [dim, None]}
        vars(self).update({name: expect(vars(self)[name], *shapes[name]) for name in shapes})

    def deviations(self, ones: Any, offsets: Floats) -> Floats:
        """Rows of a root of the covariance of ones x height + offsets @ slopes."""
        known = offsets @ self.root[1:] + ones * self.root[0]
        if self.seen is None or self.unseen is None:
            return np.asarray(known)
        scaled = offsets * self.unseen
        return np.hstack([known, scaled - scaled @ self.seen @ self.seen.T])

    def at(self, rows: Cells) -> tuple[Floats, Floats]:
        """The line's mean and variance at each row; NaN where a gap matters."""
        if self.seen is None:
            offset = np.append(self.mean[0], self.root[0])
            both = self._projection.apply(rows, self.centre, offset)
            mean, spread = both[:, 0], both[:, 1:]
        else:
            offsets = rows.to_numpy() - self.centre
            with np.errstate(invalid="ignore"):
                mean, spread = offsets @ self.mean[1:] + self.mean[0], self.deviations(1.0, offsets)
        return mean, np.einsum("ij,ij->i", spread, spread)

    @cached_property
    def _projection(self) -> "Projection":
        from covary.kernels.project import Projection

        return Projection(np.vstack([self.mean[1:], self.root[1:].T]))

    def slope_variances(self) -> Floats:
        variances: Floats = (self.root[1:] ** 2).sum(axis=1)
        if self.seen is not None and self.unseen is not None:
            variances += self.unseen**2 * np.maximum(1 - (self.seen**2).sum(axis=1), 0)
        return variances


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Saved, Displayed):
    """What `covary.regress` returns. It prints as a table of coefficients."""

    kind: ClassVar[str] = "regression"

    target: Name
    columns: tuple[Name, ...]
    """The predictors."""
    intercept: bool
    prior: str
    ridge: float | None
    """Noise variance over prior variance, as given or as tuned; None under a Gaussian prior."""
    noise_variance: float
    dof: float
    """Of the Student's t that intervals use; infinite if the noise variance was given."""
    log_evidence: float | None
    """None under a flat prior, which has none. It leaves out a flat intercept's constant."""
    r_squared: float
    count: int
    """The rows used."""
    notes: tuple[str, ...]
    line: Line
    predictors: Gaussian
    """The distribution of the predictors, by position, which fills their gaps."""

    @property
    def names(self) -> tuple[Name, ...]:
        """Of the coefficients."""
        return (INTERCEPT,) * self.intercept + self.columns

    @property
    def mean(self) -> Floats:
        """`coefficients.mean`, at any width."""
        height, slopes = self.line.mean[0], self.line.mean[1:]
        return np.append(height - slopes @ self.line.centre, slopes)[-len(self.names) :]

    @property
    def std(self) -> Floats:
        """`coefficients.std`, at any width."""
        at_zero = (self.line.deviations(1.0, -self.line.centre[None]) ** 2).sum()
        return np.sqrt(np.append(at_zero, self.line.slope_variances()))[-len(self.names) :]

    @cached_property
    def coefficients(self) -> Gaussian:
        """The posterior over the intercept and the slopes, at the fitted noise variance."""
        require_dense(len(self.names))
        picks = np.eye(len(self.columns) + 1)
        picks[0, 1:] = -self.line.centre
        with blas_for(len(picks)):
            root = self.line.deviations(picks[:, :1], picks[:, 1:])[-len(self.names) :]
            return Gaussian.from_form(self.mean, Dense.from_root(root), self.names)

    def interval(self, level: float = 0.95) -> Interval:
        """Each coefficient's central credible interval."""
        return student_interval(self.mean, self.std, self.dof, level)

    def predict(self, rows: Data, level: float = 0.95, *, noise: bool = True) -> Prediction:
        """The target of new rows; with `noise=False`, the line itself. Gaps widen the interval."""
        try:
            table, single = rows_for(rows, self.columns)
        except ColumnError:
            if not isinstance(self.target, int):
                raise
            table, single = rows_for(rows, tuple(range(len(self.columns) + 1)))
            table = table.select(self.columns)  # An array that still has its target.

        def predict_block(block: Block) -> Floats:
            mean, variance = self.line.at(block.cells)
            if len(gappy := np.flatnonzero(~np.isfinite(mean + variance))):
                block.require_finite(self.columns)
                filled, hidden = self._filler(block.values[gappy])
                mean[gappy], variance[gappy] = self.line.at(Cells(filled))
                variance[gappy] += hidden
            return np.column_stack([mean, np.sqrt(variance + noise * self.noise_variance)])

        both = table.per_row(predict_block)
        mean, std = both[0].tolist() if single else both.T
        return Prediction(mean, std, *student_interval(mean, std, self.dof, level))

    @property
    def caption(self) -> str:
        """How the model was fitted, and how well."""
        known = "given" if self.dof == np.inf else f"{self.dof:,.1f} degrees of freedom"
        ridge = f" (ridge {self.ridge:.4g})" if self.ridge else ""
        heading = (
            f"Regression of {self.target!r} on {len(self.columns):,} columns from {self.count:,} "
            f"rows, {self.prior} prior{ridge}\n"
            f"noise std {self.noise_variance**0.5:.6g} ({known}), R² {self.r_squared:.4f}"
        )
        return "\n".join([heading, *self.notes])

    @cached_property
    def _filler(self) -> Filler:
        return Filler(self.predictors, self.line.mean[1:])

    def _summary(self) -> tuple[str, Rows]:
        columns = {"coefficient": self.names, "mean": self.mean, "std": self.std}
        return self.caption, with_interval(columns, self)

    def to_state(self) -> State:
        state, line = ({f.name: getattr(x, f.name) for f in fields(x)} for x in (self, self.line))
        return state | {"line": line, "predictors": self.predictors.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        line, predictors = Line(**state["line"]), Gaussian.from_state(state["predictors"])
        expect(line.centre, len(state["columns"]))
        expect(line.centre, predictors.dim)
        restored: State = {**state, "line": line, "predictors": predictors}
        restored |= {name: float(state[name]) for name in ("noise_variance", "dof", "r_squared")}
        optional = [name for name in ("ridge", "log_evidence") if state[name] is not None]
        restored |= {name: float(state[name]) for name in optional}
        restored |= {"intercept": bool(state["intercept"]), "count": int(state["count"])}
        restored |= {"columns": tuple(state["columns"]), "notes": tuple(map(str, state["notes"]))}
        return cls(**restored)
