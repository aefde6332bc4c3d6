"""The leading eigenpairs of a positive semidefinite matrix that is known only by its products.

Block Lanczos with full reorthogonalisation and thick restarts. Vectors are rows throughout.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from covary.errors import ConvergenceError
from covary.progress import track
from covary.threads import single_threaded_blas
from covary.typing import Floats

Multiply: TypeAlias = Callable[[Floats], Floats]
"""vectors (b, dim) -> vectors @ matrix"""

RESOLVED = 1e-5
"""Eigenvalues below this share of the largest lose too many digits to its rounding errors."""

NEGLIGIBLE = 1e-27
"""Below this share of the largest, an eigenvalue is the square of a rounding error."""

MAX_PASSES = 5000


def leading_eigenpairs(
    multiply: Multiply, dim: int, count: int, width: int, tolerance: float = 1e-10
) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues and their vectors, with |A v - value v| <= tolerance value.

    `multiply` is given a multiple of `width` vectors at a time, while that many are left.
    """
    width *= 1 + count // (4 * width)
    values, vectors = np.empty(0), np.empty((0, dim))
    with single_threaded_blas():
        while len(values) < count:
            floor = NEGLIGIBLE * values.max(initial=0)
            found, axes = _lanczos(multiply, vectors, count - len(values), width, tolerance, floor)
            found[found <= floor] = 0
            if _may_hide_ties(found, width, tolerance):
                width *= 2
                continue
            # The much smaller ones are found again, with the larger ones projected out.
            resolved = found >= RESOLVED * found[0]
            values, vectors = (
                np.append(values, found[resolved]),
                np.vstack([vectors, axes[resolved]]),
            )
    return values, vectors


def _may_hide_ties(values: Floats, width: int, tolerance: float) -> bool:
    """A block finds at most `width` copies of an eigenvalue; a smaller one may have crept in."""
    lower = values * (1 - 1000 * tolerance)
    runs = max(len(values) - width, 0)
    return bool(np.any((values[width - 1 : -1] >= lower[:runs]) & (values[-1] < lower[:runs])))


def _lanczos(
    multiply: Multiply, known: Floats, count: int, width: int, tolerance: float, floor: float
) -> tuple[Floats, Floats]:
    """The leading eigenpairs among the directions orthogonal to `known`."""
    random = np.random.default_rng(len(known))
    room = known.shape[1] - len(known)
    capacity = min(2 * count + 14 * width, room)
    spanned = np.empty((len(known) + capacity, known.shape[1]))
    spanned[: len(known)] = known
    basis, projected = spanned[len(known) :], np.zeros((capacity, capacity))
    remainder, size, rounding = np.zeros((width, known.shape[1])), 0, 1.0
    for _ in track(range(MAX_PASSES), "Finding components"):
        # Noise at the rounding level supplies new directions when the products run out of them.
        block = (remainder + rounding * (random.random(remainder.shape) - 0.5))[: room - size]
        block = _orthonormal(block, spanned[: len(known) + size])
        new = slice(size, size := size + len(block))
        basis[new] = block
        image = multiply(basis[new])
        overlaps = image @ spanned[: len(known) + size].T
        remainder = image - overlaps @ spanned[: len(known) + size]
        projected[new, :size] = overlaps[:, len(known) :]
        values, mixes = np.linalg.eigh(projected[:size, :size])
        values, mixes = values[::-1], mixes.T[::-1]
        unit = max(values[0], floor) or 1.0
        remainder, rounding = remainder / unit, 1e-17 / np.sqrt(room)
        residuals = unit * np.linalg.norm(mixes[:count, new] @ remainder, axis=1)
        allowed = np.maximum(tolerance * np.maximum(values[:count], RESOLVED * values[0]), floor)
        if size == room or (size >= count and np.all(residuals <= allowed)):
            return values[:count].copy(), mixes[:count] @ basis[:size]
        if size + width > capacity < room:
            kept = count + 4 * width
            basis[:kept] = mixes[:kept] @ basis[:size]
            projected[:kept, :kept], size = np.diag(values[:kept]), kept
    raise ConvergenceError(
        f"the components did not settle in {MAX_PASSES} passes; ask for fewer of them"
    )


def _orthonormal(vectors: Floats, basis: Floats) -> Floats:
    """Orthogonal to each other and to `basis`. A round that cancels much of them is repeated."""
    while True:
        length = np.linalg.norm(vectors, axis=1)
        columns, triangle = np.linalg.qr((vectors - (vectors @ basis.T) @ basis).T)
        vectors = columns.T
        if not np.any(np.abs(triangle.diagonal()) < 0.1 * length):
            return vectors
