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

_HELD_BLOCKS = 14  # The subspace restarts when it has this many blocks to spare,
_KEPT_BLOCKS = 4  # and keeps the best of this many beyond the vectors that are sought.


def leading_eigenpairs(
    multiply: Multiply, dim: int, count: int, width: int, tolerance: float = 1e-10
) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues and their vectors, with |A v - value v| <= tolerance value.

    `multiply` is given a multiple of `width` vectors at a time, while that many are left.
    """
    width *= 1 + count // (4 * width)  # Many vectors take fewer passes in a wider block.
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
            values = np.append(values, found[resolved])
            vectors = np.vstack([vectors, axes[resolved]])
    return values, vectors


def _may_hide_ties(values: Floats, width: int, tolerance: float) -> bool:
    """A block finds at most `width` copies of an eigenvalue; a smaller one may have crept in."""
    for first in range(len(values) - width):
        tied = values[first] * (1 - 1000 * tolerance)
        if values[first + width - 1] >= tied > values[-1]:
            return True
    return False


def _lanczos(
    multiply: Multiply, known: Floats, count: int, width: int, tolerance: float, floor: float
) -> tuple[Floats, Floats]:
    """The leading eigenpairs among the directions orthogonal to `known`."""
    random = np.random.default_rng(len(known))
    dim = known.shape[1]
    room = dim - len(known)
    space = _Subspace(known, capacity=min(2 * count + _HELD_BLOCKS * width, room))
    block = random.random((width, dim)) - 0.5
    for _ in track(range(MAX_PASSES), "Finding components"):
        remainder = space.extend(block[: room - space.size], multiply)
        values, mixes = space.eigenpairs()
        unit = max(values[0], floor) or 1.0  # Squares in the matrix's own units might overflow.
        remainder /= unit
        # Only the newest block's products reach outside the subspace.
        residuals = unit * np.linalg.norm(mixes[:count, -len(remainder) :] @ remainder, axis=1)
        allowed = np.maximum(tolerance * np.maximum(values[:count], RESOLVED * values[0]), floor)
        if space.size == room or (space.size >= count and np.all(residuals <= allowed)):
            return values[:count].copy(), mixes[:count] @ space.basis
        if space.capacity < min(space.size + width, room):
            kept = count + _KEPT_BLOCKS * width
            space.restart(values[:kept], mixes[:kept])
        # Noise at the rounding level supplies new directions when the products run out of them.
        block = remainder + 1e-17 / np.sqrt(room) * (random.random(remainder.shape) - 0.5)
    raise ConvergenceError(
        f"the components did not settle in {MAX_PASSES} passes; ask for fewer of them"
    )


class _Subspace:
    """An orthonormal basis, orthogonal to the `known` vectors, and the matrix in that basis."""

    def __init__(self, known: Floats, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._known = len(known)
        self._vectors = np.empty((len(known) + capacity, known.shape[1]))
        self._vectors[: len(known)] = known
        self._projected = np.zeros((capacity, capacity))

    @property
    def basis(self) -> Floats:
        return self._spanned[self._known :]

    @property
    def _spanned(self) -> Floats:
        return self._vectors[: self._known + self.size]

    def extend(self, block: Floats, multiply: Multiply) -> Floats:
        """Take in a block's directions. Returns the part of their products that lies outside."""
        block = _orthonormal(block, self._spanned)
        new = slice(self.size, self.size + len(block))
        self.size = new.stop
        self.basis[new] = block
        image = multiply(self.basis[new])
        overlaps = image @ self._spanned.T
        self._projected[new, : self.size] = overlaps[:, self._known :]
        return image - overlaps @ self._spanned

    def eigenpairs(self) -> tuple[Floats, Floats]:
        """The best estimates within the subspace, largest first, as mixes of the basis."""
        values, mixes = np.linalg.eigh(self._projected[: self.size, : self.size])
        return values[::-1], mixes.T[::-1]

    def restart(self, values: Floats, mixes: Floats) -> None:
        """Shrink to these eigenpairs."""
        self.basis[: len(values)] = mixes @ self.basis
        self.size = len(values)
        self._projected[: self.size, : self.size] = np.diag(values)


def _orthonormal(vectors: Floats, basis: Floats) -> Floats:
    """Orthogonal to each other and to `basis`. A round that cancels much of them is repeated."""
    while True:
        length = np.linalg.norm(vectors, axis=1)
        columns, triangle = np.linalg.qr((vectors - (vectors @ basis.T) @ basis).T)
        vectors = columns.T
        if not np.any(np.abs(triangle.diagonal()) < 0.1 * length):
            return vectors
