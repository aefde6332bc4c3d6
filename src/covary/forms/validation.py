"""Whether a matrix can be a covariance, or a precision."""

from collections.abc import Sequence

import numpy as np

from covary.errors import ParameterError
from covary.typing import Floats, Name


def correlation_of(
    matrix: Floats, epsilon: float, names: Sequence[Name], what: str = "covariance"
) -> tuple[Floats, Floats, bool]:
    """The roots of the diagonal, the matrix divided by them, and whether that is symmetric to the
    last bit. A column with a zero diagonal is left at zero."""
    diagonal = matrix.diagonal()
    lowest = diagonal.min()
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise ParameterError(f"the {what} is {matrix[i, j]} at {_entry(names, i, j)}")
    if lowest < 0:
        i = int(diagonal.argmin())
        raise ParameterError(f"the {what} is negative at {_entry(names, i, i)}: {lowest:g}")
    std = np.sqrt(diagonal)
    if lowest == 0 and (stray := np.argwhere(matrix[:, std == 0])).size:
        i, j = stray[0, 0], np.flatnonzero(std == 0)[stray[0, 1]]
        raise ParameterError(
            f"the {what} is zero at {_entry(names, j, j)}, so it must be zero at "
            f"{_entry(names, i, j)} too, not {matrix[i, j]:g}"
        )
    corr = scaled_to_correlation(matrix, std)
    skew = corr - corr.T
    # An inverse computed elsewhere is symmetric only to about half the digits.
    if (worst := skew.max()) > epsilon**0.5:
        i, j = sorted(np.unravel_index(skew.argmax(), skew.shape))
        raise asymmetric(what, names, int(i), int(j), matrix[i, j], matrix[j, i])
    return std, corr - skew / 2 if worst else corr, not worst


def scaled_to_correlation(matrix: Floats, std: Floats) -> Floats:
    divisor = std + (std == 0)
    scaled: Floats = divisor[:, None] * divisor
    np.divide(matrix, scaled, out=scaled)
    return scaled


def asymmetric(
    what: str, names: Sequence[Name], i: int, j: int, upper: float, lower: float
) -> ParameterError:
    return ParameterError(
        f"the {what} is not symmetric: entry {_entry(names, i, j)} is {upper:.10g} "
        f"but {_entry(names, j, i)} is {lower:.10g}"
    )


def require_semidefinite(
    corr: Floats, resolution: float, names: Sequence[Name], what: str = "covariance"
) -> None:
    values, vectors = np.linalg.eigh(corr)
    if values[0] < -10 * resolution**2:
        sizes = np.abs(vectors[:, 0])
        culprits = [names[j] for j in np.flatnonzero(sizes > sizes.max() / 3)[:6]]
        raise ParameterError(
            f"the {what} is not positive semidefinite: on the correlation scale it has eigenvalue "
            f"{values[0]:.3g}, mostly along columns {', '.join(map(repr, culprits))}. Matrices "
            "put together pair by pair often are not; covary.fit gives a valid one from rows"
        )


def _entry(names: Sequence[Name], i: int, j: int) -> str:
    return f"({names[i]!r}, {names[j]!r})"
