"""Anderson acceleration of a fixed-point iteration."""

from collections import deque

import numpy as np

from covary.typing import Floats

_MOST_STEPS = 24
_MOST_NUMBERS = 1 << 23


class Anderson:
    """Guesses the fixed point as the mix of recent images whose residuals cancel best."""

    def __init__(self, size: int) -> None:
        memory = min(_MOST_STEPS, size + 1, max(_MOST_NUMBERS // size, 3))
        self._images: deque[Floats] = deque(maxlen=memory)
        self._residuals: deque[Floats] = deque(maxlen=memory)

    def guess(self, image: Floats, residual: Floats) -> Floats:
        if self._residuals and self._residuals[-1].shape != residual.shape:  # The rank changed.
            self._images.clear()
            self._residuals.clear()
        self._images.append(image)
        self._residuals.append(residual)
        if len(self._images) == 1:
            return image
        changes = np.diff(self._residuals, axis=0)
        gram = changes @ changes.T
        sizes = np.sqrt(gram.diagonal()) + np.finfo(float).tiny
        scaled = gram / sizes / sizes[:, None] + 1e-12 * np.eye(len(gram))
        mix = np.linalg.solve(scaled, changes @ residual / sizes) / sizes
        return np.asarray(image - mix @ np.diff(self._images, axis=0))

    def forget(self) -> None:
        """Drop the older half of the history, which led to a bad guess."""
        for _ in range(len(self._images) // 2):
            self._images.popleft()
            self._residuals.popleft()
