"""Dense eigenproblems: quickly from a Gram matrix, or from its root when that loses digits."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy.linalg

from covary.decomposition.choice import Choice
from covary.decomposition.krylov import NEGLIGIBLE, RESOLVED, leading_eigenpairs
from covary.errors import ConvergenceError
from covary.threads import blas_for
from covary.typing import Floats

_SIDE_PER_KRYLOV_VECTOR = 50
_SIDE_PER_KRYLOV_PASS = 20  # With more passes than this allows, LAPACK is quicker.
_LARGE_SIDE = 1500  # Past this, the Krylov solver wins even on a flat spectrum.
_GRADED = 1e-8  # A singular value below this share of the largest keeps half its digits at most.


class Spectrum(NamedTuple):
    vectors: Floats
    """One in each row."""
    values: Floats
    rest: float
    """The sum of the eigenvalues that were not chosen."""


def of_gram(
    gram: Floats, choice: Choice, rank: int, along: Callable[[Floats], Floats] | None = None
) -> Spectrum | None:
    """The chosen eigenpairs of a matrix of at most this `rank`; None if rounding blurs any.

    `along(V)` is V @ gram @ V', summed afresh from the rows. It sharpens the small eigenvalues.
    """
    total = gram.trace()
    with blas_for(len(gram)):
        values, vectors = _leading(gram, choice.count if choice.share is None else len(gram))
    count = choice.among(values, total)
    floor, rest = RESOLVED * values[0], total - values[:count].sum()
    if along and len(values) == len(gram) and values[count - 1] < floor:
        blurred = values < floor
        values[blurred], turn = _leading(along(vectors[blurred]), len(gram))
        vectors[blurred] = turn @ vectors[blurred]
        floor, rest = RESOLVED * floor, values[count:].sum()
    if values[count - 1] <= floor or (count < rank and rest <= floor):
        return None
    return Spectrum(vectors[:count], values[:count], rest if count < rank else 0.0)


def _leading(gram: Floats, count: int) -> tuple[Floats, Floats]:
    """At least the `count` largest eigenvalues, falling, and their vectors as rows."""
    side = len(gram)
    if _suits_krylov(gram, count):
        with suppress(ConvergenceError):
            passes = side // _SIDE_PER_KRYLOV_PASS
            return leading_eigenpairs(
                lambda rows: rows @ gram, side, count, width=4, tolerance=1e-13, most_passes=passes
            )
    if 4 * count < side:
        subset = side - count, side - 1
        with suppress(np.linalg.LinAlgError):
            values, vectors = scipy.linalg.eigh(gram, subset_by_index=subset, check_finite=False)
            if len(values) == count:  # Among many equal eigenvalues, bisection may lose some.
                return values[::-1], vectors.T[::-1]
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(values[::-1]), vectors.T[::-1]


def _suits_krylov(gram: Floats, count: int) -> bool:
    """Whether a few passes are likely to do: LAPACK takes the same time for any spectrum."""
    side = len(gram)
    if side < _SIDE_PER_KRYLOV_VECTOR * max(count, 10):
        return False
    effective_rank = (gram.trace() / (scipy.linalg.norm(gram.ravel()) or 1)) ** 2
    return side > _LARGE_SIDE or bool(effective_rank < side / 10)


def of_root(root: Floats, choice: Choice, exact_rank: bool) -> Spectrum:
    """The chosen eigenpairs of root' root, each eigenvalue to its own relative accuracy.

    `exact_rank` says that the rows are independent, so that no small value is rounding error.
    """
    lacking = max(choice.count - len(root), 0)
    padded = np.pad(root, ((0, lacking), (0, 0)))
    vectors, lengths, _ = np.linalg.svd(padded.T, full_matrices=False)
    if exact_rank and len(root) and lengths[len(root) - 1] < _GRADED * lengths[0]:
        vectors, lengths = _jacobi_svd(padded.T)
    values = lengths**2
    rank = len(root) if exact_rank else np.sum(values > NEGLIGIBLE * values[0])
    values[rank:] = 0
    count = choice.among(values, values.sum())
    return Spectrum(vectors.T[:count], values[:count], values[count:].sum())


def _jacobi_svd(matrix: Floats) -> tuple[Floats, Floats]:
    """Left vectors and singular values. It is slow, but indifferent to the units of the rows."""
    # LAPACK's jobs by SciPy's numbers: pivot rows and columns, left vectors, no right vectors.
    lengths, vectors, _, work, _, failed = scipy.linalg.lapack.dgejsv(
        matrix, joba=2, jobu=0, jobv=3
    )
    if failed:
        raise ConvergenceError("the columns' units are too far apart; pass standardize=True")
    return vectors, lengths * (work[0] / work[1])
