"""Anderson acceleration of a fixed-point iteration."""

import numpy as np
from scipy.linalg.lapack import dposv

from covary.typing import Floats

_MOST_STEPS = 23
_MOST_NUMBERS = 1 << 23


class Anderson:
    """Guesses the fixed point as the mix of recent images whose residuals cancel best.

    Images and residuals are vectors of at most `size` numbers.
    """

    def __init__(self, size: int) -> None:
        # Each row holds how the residual and the image changed in one step, the oldest first.
        self._changes = np.empty((min(_MOST_STEPS, size, max(_MOST_NUMBERS // size, 2)), 2 * size))
        self._count = 0
        self._last: Floats | None = None

    def guess(self, image: Floats, residual: Floats) -> Floats:
        last, self._last = self._last, np.concatenate([residual, image])
        if last is None:
            return image
        if self._count == len(self._changes):
            self._drop(1)
        self._count += 1
        changes = self._changes[: self._count, : len(last)]
        np.subtract(self._last, last, out=changes[-1])
        residuals, images = changes[:, : len(residual)], changes[:, len(residual) :]
        gram = residuals @ residuals.T
        gram.flat[:: self._count + 1] = gram.diagonal() * (1 + 1e-12) + 1e-300
        _, mix, failed = dposv(gram, residuals @ residual)
        return image if failed else np.asarray(image - mix @ images)

    def forget(self) -> None:
        """Drop the older half of the history, which led to a bad guess."""
        self._drop((self._count + 1) // 2)

    def _drop(self, count: int) -> None:
        self._changes[: self._count - count] = self._changes[count : self._count]
        self._count -= count
