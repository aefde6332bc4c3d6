"""Filling the gaps among a regression's predictors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covary.forms.dense import Dense
from covary.forms.gaps import complete
from covary.gaussian import Gaussian
from covary.typing import Floats


@dataclass(frozen=True)
class Filler:
    predictors: Gaussian
    slopes: Floats

    def fill(self, rows: Floats) -> tuple[Floats, Floats]:
        """The rows with expected values in their gaps, and the variance of slopes @ row in each."""
        mean = self.predictors.mean
        if self.predictors.form.independent:
            gaps = np.isnan(rows)
            return np.where(gaps, mean, rows), gaps @ (self.slopes * self.predictors.std) ** 2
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
        root = self.predictors.form.root()
        signal, blank = self.slopes @ root, np.zeros((len(root), 1))
        noise = float(signal @ signal)
        return Dense.from_root(np.block([[root, blank], [signal, np.sqrt(noise)]])), noise
