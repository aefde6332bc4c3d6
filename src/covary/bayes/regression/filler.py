"""Gaps among a regression's predictors."""

import numpy as np

from covary.forms.dense import Dense
from covary.forms.gaps import complete
from covary.gaussian import Gaussian
from covary.typing import Floats


class Filler:
    """Gives gaps their expected values, and says how much variance that hides from slopes @ x."""

    def __init__(self, predictors: Gaussian, slopes: Floats) -> None:
        self.predictors, self.slopes = predictors, slopes
        if not predictors.form.independent:
            # One more column, slopes @ x plus noise, that is never seen. Its variance given a row
            # is the answer, and the noise keeps the whole from being singular.
            root = predictors.form.root()
            signal = slopes @ root
            self.noise = float(signal @ signal)
            blank = np.zeros((predictors.dim, 1))
            self.joint = Dense.from_root(np.block([[root, blank], [signal, np.sqrt(self.noise)]]))

    def __call__(self, rows: Floats) -> tuple[Floats, Floats]:
        gaps, mean = np.isnan(rows), self.predictors.mean
        if self.predictors.form.independent:
            return np.where(gaps, mean, rows), gaps @ (self.slopes * self.predictors.std) ** 2
        widened = np.column_stack([rows, np.full(len(rows), np.nan)])
        filled = complete(self.joint, np.append(mean, 0.0), widened, variances=True)
        hidden = np.maximum(filled.variances[:, -1] - self.noise, 0.0)
        return filled.values[:, :-1], np.where(gaps.any(axis=1), hidden, 0.0)
