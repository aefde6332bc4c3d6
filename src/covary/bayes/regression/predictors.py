"""The distribution of a regression's predictors, which fills their gaps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from covary.archive import State, expect
from covary.forms.dense import Dense
from covary.forms.gaps import complete
from covary.typing import Floats


@dataclass(frozen=True)
class Predictors:
    mean: Floats
    root: Floats
    """(d, k), of the covariance; or just the standard deviations of independent predictors."""
    resolution: Floats
    """For each predictor, the spread that rounding alone could have put into it."""

    def for_new_rows(self, rows: int) -> Self:
        """Shrunk towards independence by (d / rows)^2, and by at most a half.

        Rows that are not many more than the columns show links between them that new rows do not
        have. Gaps would be filled badly, and with too little doubt.
        """
        if self.root.ndim == 1:
            return self
        share, std = min((len(self.mean) / rows) ** 2, 0.5), np.linalg.norm(self.root, axis=1)
        root = np.hstack([self.root * (1 - share) ** 0.5, np.diag(std * share**0.5)])
        return replace(self, root=root)

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, dim: int) -> Self:
        shape = (dim,) if np.ndim(state["root"]) == 1 else (dim, None)
        root = expect(state["root"], *shape)
        return cls(expect(state["mean"], dim), root, expect(state["resolution"], dim))


@dataclass(frozen=True)
class Filler:
    predictors: Predictors
    slopes: Floats

    def fill(self, rows: Floats) -> tuple[Floats, Floats]:
        """The rows with expected values in their gaps, and the variance of slopes @ row in each."""
        mean, root = self.predictors.mean, self.predictors.root
        if root.ndim == 1:
            gaps = np.isnan(rows)
            return np.where(gaps, mean, rows), gaps @ (self.slopes * root) ** 2
        joint, noise = self._with_signal
        widened = np.column_stack([rows, np.full(len(rows), np.nan)])
        filled = complete(joint, np.append(mean, 0.0), widened, variances=True)
        return filled.values[:, :-1], np.maximum(filled.variances[:, -1] - noise, 0.0)

    @cached_property
    def _with_signal(self) -> tuple[Dense, float]:
        """The predictors with one more column, slopes @ row plus noise, and that noise's variance.

        The column is never seen, so its variance given a row is the answer. The noise only keeps
        the whole from being singular.
        """
        root = self.predictors.root
        signal, blank = self.slopes @ root, np.zeros((len(root), 1))
        noise = float(signal @ signal)
        joint = np.block([[root, blank], [signal, np.sqrt(noise)]])
        return Dense.from_root(joint, np.append(self.predictors.resolution, 0.0)), noise
