"""How many components to keep, and which way each one points."""

import numbers
from dataclasses import dataclass

import numpy as np

from covary.decomposition.krylov import Multiply, leading_eigenpairs
from covary.errors import LimitError, ParameterError
from covary.typing import Floats

MAX_COMPONENT_CELLS = 1 << 28

_TIE = 1e-6  # Entries this close in size could change places through rounding alone.


@dataclass(frozen=True)
class Choice:
    """Keep `count` components, or as many of them as it takes to explain `share`."""

    count: int
    share: float | None = None

    @classmethod
    def of(cls, components: float | None, rows: float, columns: int) -> Choice:
        """What a caller's `components` means for a table of this shape."""
        varying = int(min(max(rows - 1, 1), columns))  # Centring costs one direction.
        if components is None:
            return cls(varying)
        if isinstance(components, numbers.Integral) and not isinstance(components, bool):
            most = int(min(rows, columns))
            if not 1 <= int(components) <= most:
                raise ParameterError(
                    f"cannot keep {components} components of {int(rows):,} rows and "
                    f"{columns:,} columns; ask for 1 to {most:,}"
                )
            return cls(int(components))
        if isinstance(components, float | np.floating) and 0 < components <= 1:
            return cls(varying, float(components))
        raise ParameterError(
            f"components is {components!r}; give a whole number, a share of the variance "
            "such as 0.95, or None for all"
        )

    def among(self, variances: Floats, total: float) -> int:
        """How many of the leading `variances` to keep; more than there are if they fall short."""
        if self.share is None:
            return self.count
        short = np.cumsum(variances) < (self.share - 1e-13) * total
        return min(int(short.sum()) + 1, self.count)

    def search(
        self, multiply: Multiply, dim: int, total: float, width: int, tolerance: float = 1e-10
    ) -> tuple[Floats, Floats]:
        """The chosen eigenpairs of a matrix whose trace is `total`, from its products."""
        count = self.count if self.share is None else min(width, self.count)
        while True:
            check_size(count, dim)
            values, vectors = leading_eigenpairs(multiply, dim, count, width, tolerance)
            kept = self.among(values, total)
            if kept <= count or values[-1] == 0:
                return values[:kept], vectors[:kept]
            # No later eigenvalue exceeds the last one, so at least this many more are needed.
            lacking = ((self.share or 1) * total - values.sum()) / values[-1]
            count = int(min(2 * (count + lacking), self.count))


def check_size(count: int, length: int) -> None:
    if count * length > MAX_COMPONENT_CELLS:
        raise LimitError(
            f"{count:,} components of length {length:,} are more than the limit of "
            f"{MAX_COMPONENT_CELLS:,} numbers; ask for fewer components"
        )


def with_fixed_signs(vectors: Floats) -> Floats:
    """Turn each row so that its largest entry is positive; the first of them, if several tie."""
    largest = (1 - _TIE) * np.maximum(vectors.max(axis=1), -vectors.min(axis=1))[:, None]
    first = np.argmax((vectors >= largest) | (vectors <= -largest), axis=1)
    leading = vectors[np.arange(len(vectors)), first]
    return np.multiply(np.where(leading < 0, -1.0, 1.0)[:, None], vectors, order="C")
