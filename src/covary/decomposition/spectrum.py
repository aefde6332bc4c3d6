"""Dense eigenproblems: quickly from a Gram matrix, or from its root when that loses digits."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from covary.decomposition.choice import Choice
from covary.decomposition.krylov import NEGLIGIBLE, RESOLVED
from covary.errors import ConvergenceError
from covary.threads import blas_for
from covary.typing import Floats


class Spectrum(NamedTuple):
    vectors: Floats
    """One in each row."""
    values: Floats
    rest: float
    """The sum of the eigenvalues that were not chosen."""


def of_gram(gram: Floats, choice: Choice, rank: int) -> Spectrum | None:
    """The chosen eigenpairs of a matrix of at most this `rank`; None if rounding blurs any."""
    side, total = len(gram), gram.trace()
    with blas_for(side):
        if choice.share is None and 4 * choice.count < side:
            subset = side - choice.count, side - 1
            values, vectors = scipy.linalg.eigh(gram, subset_by_index=subset, check_finite=False)
        else:
            values, vectors = np.linalg.eigh(gram)
    count = choice.among(values[::-1], total)
    values, vectors = values[::-1][:count], vectors.T[::-1][:count]
    rest = total - values.sum() if count < rank else 0.0
    smallest = min(values[-1], rest) if count < rank else values[-1]
    return Spectrum(vectors, values, rest) if smallest > RESOLVED * values[0] else None


def of_root(root: Floats, choice: Choice, exact_rank: bool) -> Spectrum:
    """The chosen eigenpairs of root' root, each eigenvalue to its own relative accuracy.

    `exact_rank` says that the rows are independent, so that no small value is rounding error.
    """
    lacking = max(choice.count - len(root), 0)
    padded = np.pad(root, ((0, lacking), (0, 0)))
    vectors, lengths, _ = np.linalg.svd(padded.T, full_matrices=False)
    if exact_rank and len(root) and lengths[len(root) - 1] < 1e-8 * lengths[0]:
        # Columns in very different units. Jacobi rotations are slow, but indifferent to scale.
        lengths, vectors, _, work, _, failed = scipy.linalg.lapack.dgejsv(padded.T, 2, 0, 3)
        if failed:
            raise ConvergenceError("the columns' units are too far apart; pass standardize=True")
        lengths *= work[0] / work[1]
    values = lengths**2
    values[len(root) if exact_rank else np.sum(values > NEGLIGIBLE * values[0]) :] = 0
    count = choice.among(values, values.sum())
    return Spectrum(vectors.T[:count], values[:count], values[count:].sum())
