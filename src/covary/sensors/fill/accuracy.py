"""How well a fill did on cells that it hid from itself."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from covary.display import Displayed, Rows
from covary.typing import Floats, Ints, Name, frozen


@dataclass(frozen=True, eq=False, repr=False)
class Accuracy(Displayed):
    """Errors on known cells that were hidden, in the shapes of the real gaps, and then filled.

    The arrays have one entry for each column, in its own units, with NaN where nothing was hidden.
    `coverage` is the share of the hidden cells that lay inside their 95% intervals.
    """

    columns: tuple[Name, ...]
    gaps: Ints
    hidden: Ints
    rmse: Floats
    baseline_rmse: Floats
    std: Floats
    coverage: float
    uses_time: bool

    def __post_init__(self) -> None:
        for name in ("gaps", "hidden", "rmse", "baseline_rmse", "std"):
            array = getattr(self, name)
            object.__setattr__(self, name, frozen(array, array.dtype))

    def __reduce__(self) -> tuple[Any, ...]:
        return Accuracy, tuple(vars(self).values())

    @property
    def baseline(self) -> str:
        """The simple method whose errors are `baseline_rmse`."""
        return "linear interpolation" if self.uses_time else "the column mean"

    @property
    def error(self) -> float:
        """The root mean square error of all hidden cells, in standard deviations."""
        return self._pooled(self.rmse)

    @property
    def baseline_error(self) -> float:
        return self._pooled(self.baseline_rmse)

    def _pooled(self, rmse: Floats) -> float:
        tested = self.hidden > 0
        if not tested.any():
            return math.nan
        squares = (rmse[tested] / self.std[tested]) ** 2
        return math.sqrt(np.average(squares, weights=self.hidden[tested]))

    def __str__(self) -> str:
        if not self.hidden.any():
            return "No cells could be hidden to measure the accuracy of a fill."
        return (
            f"On {self.hidden.sum():,} known cells that were hidden, the fill was off by "
            f"{self.error:.2g} standard deviations (RMSE), against {self.baseline_error:.2g} for "
            f"{self.baseline}. Its 95% intervals covered {self.coverage:.1%} of them."
        )

    def by_column(self) -> Rows:
        """The arrays under their names, for a data frame."""
        names = "gaps", "hidden", "rmse", "baseline_rmse"
        return {"column": self.columns} | {name: getattr(self, name) for name in names}

    def _summary(self) -> tuple[str, Rows]:
        return str(self), self.by_column()
