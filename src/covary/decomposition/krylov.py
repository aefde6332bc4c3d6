"""The leading eigenpairs of a positive semidefinite matrix that is known only by its products.

Block Lanczos with full reorthogonalisation and thick restarts. Vectors are rows throughout.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covary.errors import ConvergenceError
from covary.progress import track
from covary.threads import single_threaded_blas
from covary.typing import Floats

type Multiply = Callable[[Floats], Floats]
"""vectors (b, dim) -> vectors @ matrix"""

RESOLVED = 1e-5
"""Eigenvalues below this share of the largest lose too many digits to its rounding errors."""

NEGLIGIBLE = 1e-27
"""Below this share of the largest, an eigenvalue is the square of a rounding error."""

_TINY = np.finfo(float).tiny
_HELD_BLOCKS = 18  # The subspace restarts when it has this many blocks to spare,
_KEPT_BLOCKS = 5  # and keeps the best of this many beyond the vectors that are sought.


def leading_eigenpairs(
    multiply: Multiply,
    dim: int,
    count: int,
    width: int,
    tolerance: float = 1e-10,
    most_passes: int = 5000,
) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues and their vectors, with |A v - value v| <= tolerance value.

    `multiply` is given a multiple of `width` vectors at a time, while that many are left.
    """
    width *= 1 + count // (4 * width)  # Many vectors take fewer passes in a wider block.
    values, vectors = np.empty(0), np.empty((0, dim))
    with single_threaded_blas():
        while len(values) < count:
            floor = NEGLIGIBLE * values.max(initial=0)
            goal = _Goal(count - len(values), tolerance, floor, most_passes)
            found, axes = _lanczos(multiply, vectors, width, goal)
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


@dataclass(frozen=True)
class _Goal:
    count: int
    tolerance: float
    floor: float
    """A residual this small is rounding error."""
    most_passes: int

    def shortfall(self, values: Floats, residuals: Floats) -> float:
        """How many times too large the worst residual is."""
        allowed = self.tolerance * np.maximum(values, RESOLVED * values[0])
        return float(np.max(residuals / allowed.clip(max(self.floor, _TINY))))


def _lanczos(multiply: Multiply, known: Floats, width: int, goal: _Goal) -> tuple[Floats, Floats]:
    """The leading eigenpairs among the directions orthogonal to `known`."""
    count, room = goal.count, known.shape[1] - len(known)
    held, kept = 2 * count + _HELD_BLOCKS * width, count + _KEPT_BLOCKS * width
    space = _Subspace(known, width, capacity=held if held + width <= room else room)
    next_look = 0
    for passes in track(range(goal.most_passes), "Finding components"):
        space.extend(multiply)
        full = space.size + width > space.capacity
        if space.size < count or (passes < next_look and not full):
            continue
        values, mixes = space.eigenpairs()
        shortfall = goal.shortfall(values[:count], space.residuals(mixes[:count]))
        if shortfall <= 1:
            return values[:count].copy(), mixes[:count] @ space.basis
        # Looking takes time too. A search that has been slow will not gain many digits at once.
        next_look = int(passes * (1 + np.log10(min(shortfall, 1e10)) / 60))
        if full and space.capacity < room:
            space.restart(values[:kept], mixes[:kept])
    raise ConvergenceError(
        f"the components did not settle in {goal.most_passes} passes; ask for fewer of them"
    )


class _Subspace:
    """An orthonormal basis, orthogonal to the `known` vectors, and the matrix in that basis."""

    def __init__(self, known: Floats, width: int, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._known, self._dim = known.shape
        self._vectors = np.empty((self._known + capacity, self._dim))
        self._vectors[: self._known] = known
        self._projected = np.zeros((capacity, capacity))
        self._random = np.random.default_rng(self._known)
        self._upcoming = self._new_directions(self._random.random((width, self._dim)) - 0.5)
        # The products of the newest block have parts only along the upcoming one, which these
        # numbers give, and along the basis from this position on.
        self._coupling = np.empty((0, 0))
        self._linked = 0

    @property
    def basis(self) -> Floats:
        return self._vectors[self._known : self._known + self.size]

    def extend(self, multiply: Multiply) -> None:
        """Take in the upcoming block. Its products lead out of the subspace, to the next one."""
        new = slice(self.size, self.size + len(self._upcoming))
        self.size = new.stop
        self.basis[new] = self._upcoming
        image, linked = multiply(self._upcoming), self.basis[self._linked :]
        overlaps = image @ linked.T
        self._projected[new] = 0
        self._projected[new, self._linked : self.size] = overlaps
        outside = image - overlaps @ linked
        self._upcoming = self._new_directions(outside)
        self._coupling, self._linked = outside @ self._upcoming.T, new.start

    def eigenpairs(self) -> tuple[Floats, Floats]:
        """The best estimates within the subspace, largest first, as mixes of the basis."""
        values, mixes = np.linalg.eigh(self._projected[: self.size, : self.size])
        return values[::-1], mixes.T[::-1]

    def residuals(self, mixes: Floats) -> Floats:
        """|A v - value v| for these estimates."""
        outside = mixes[:, -len(self._coupling) :] @ self._coupling
        return np.asarray(np.hypot.reduce(outside, axis=1, initial=0))

    def restart(self, values: Floats, mixes: Floats) -> None:
        """Shrink to these eigenpairs."""
        self.basis[: len(values)] = mixes @ self.basis
        self.size, self._linked = len(values), 0
        self._projected[: self.size, : self.size] = np.diag(values)

    def _new_directions(self, vectors: Floats) -> Floats:
        """Orthonormal rows that span what `vectors` add to the subspace, as far as there is room.

        A round that cancels much of them leaves rounding errors that matter, and is repeated.
        """
        spanned = self._vectors[: self._known + self.size]
        vectors = vectors[: self._dim - len(spanned)]
        vectors = vectors / (np.abs(vectors).max(initial=0) or 1)  # Squares might overflow.
        while True:
            lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-100)
            vectors -= (vectors @ spanned.T) @ spanned
            squares, axes = np.linalg.eigh(vectors @ vectors.T / np.outer(lengths, lengths))
            vectors = (axes.T / lengths / np.sqrt(squares.clip(1e-16))[:, None]) @ vectors
            if np.all(squares > 0.01):
                return np.asarray(vectors)
            # Noise at the rounding level supplies new directions where the products have none.
            vectors += 1e-17 * (self._random.random(vectors.shape) - 0.5)
