"""A fitted linear model, and its predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from covary.archive import Saved, State
from covary.bayes.intervals import interval_columns, student_interval
from covary.bayes.regression.line import Line
from covary.bayes.regression.predictors import Filler, Predictors
from covary.display import Displayed, Rows
from covary.errors import ColumnError
from covary.forms.limits import require_dense
from covary.gaussian import Gaussian
from covary.gaussian.marginals import Interval
from covary.kernels.cells import Cells
from covary.tables import Block, Table, as_table, rows_for
from covary.threads import blas_for
from covary.typing import Data, Floats, Name, frozen

INTERCEPT = "intercept"


class Prediction(NamedTuple):
    """For each row: the expected target, its standard error, and a central interval."""

    mean: Any
    std: Any
    lower: Any
    upper: Any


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
    predictors: Predictors

    @property
    def names(self) -> tuple[Name, ...]:
        """Of the coefficients."""
        return (INTERCEPT, *self.columns) if self.intercept else self.columns

    @cached_property
    def mean(self) -> Floats:
        """`coefficients.mean`, at any width."""
        return frozen(self.line.coefficients()[-len(self.names) :])

    @cached_property
    def std(self) -> Floats:
        """`coefficients.std`, at any width."""
        return frozen(np.sqrt(self.line.coefficient_variances()[-len(self.names) :]))

    @cached_property
    def coefficients(self) -> Gaussian:
        """The posterior over the intercept and the slopes, at the fitted noise variance."""
        require_dense(len(self.names))
        line = self.line
        with blas_for(len(self.names)):
            if self.intercept:
                form = line.spread.form_with_intercept(line.centre, line.height_std)
            else:
                form = line.spread.form()
        return Gaussian.from_form(self.mean, form, self.names)

    def interval(self, level: float = 0.95) -> Interval:
        """Each coefficient's central credible interval."""
        return student_interval(self.mean, self.std, self.dof, level)

    def predict(self, rows: Data, level: float = 0.95, *, noise: bool = True) -> Prediction:
        """The target of new rows; with `noise=False`, the line itself. Gaps widen the interval."""
        table, single = self._predictors_in(rows)
        noise_variance = self.noise_variance if noise else 0.0

        def predict_block(block: Block) -> Floats:
            mean, variance = self.line.at(block.cells)
            if not np.isfinite(mean + variance).all():
                block.require_finite(self.columns)
                gappy = np.flatnonzero(~np.isfinite(mean + variance))
                filled, hidden = self._filler.fill(block.values[gappy])
                mean[gappy], variance[gappy] = self.line.at(Cells(filled))
                variance[gappy] += hidden
            both = block.result(2)
            both[:, 0], both[:, 1] = mean, np.sqrt(variance + noise_variance)
            return both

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

    def _predictors_in(self, rows: Data) -> tuple[Table, bool]:
        """As `rows_for` gives them, but an array may still have the target among its columns."""
        rows = as_table(rows) if isinstance(rows, Iterator) else rows  # It may be read twice.
        try:
            return rows_for(rows, self.columns)
        except ColumnError:
            if not isinstance(self.target, int):
                raise
            table, single = rows_for(rows, tuple(range(len(self.columns) + 1)))
            return table.select(self.columns), single

    @cached_property
    def _filler(self) -> Filler:
        return Filler(self.predictors.for_new_rows(self.count), self.line.slopes)

    def _summary(self) -> tuple[str, Rows]:
        columns = {"coefficient": self.names, "mean": self.mean, "std": self.std}
        return self.caption, {**columns, **interval_columns(self)}

    def to_state(self) -> State:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"line": self.line.to_state(), "predictors": self.predictors.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        dim = len(state["columns"])
        return cls(
            target=state["target"],
            columns=tuple(state["columns"]),
            intercept=bool(state["intercept"]),
            prior=str(state["prior"]),
            ridge=None if state["ridge"] is None else float(state["ridge"]),
            noise_variance=float(state["noise_variance"]),
            dof=float(state["dof"]),
            log_evidence=None if state["log_evidence"] is None else float(state["log_evidence"]),
            r_squared=float(state["r_squared"]),
            count=int(state["count"]),
            notes=tuple(map(str, state["notes"])),
            line=Line.from_state(state["line"], dim),
            predictors=Predictors.from_state(state["predictors"], dim),
        )
