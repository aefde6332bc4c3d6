"""Fill gaps from a precision matrix P. A row with m gaps needs only P's m x m block."""

import numpy as np

from covary.kernels.jit import helper, kernel
from covary.typing import Floats, Ints


@kernel
def fill_gaps(
    rows: Floats,
    order: Ints,
    precision: Floats,
    weights: Floats,
    logdets: Floats,
    counts: Ints,
    spread: Floats,
    variances: Floats,
) -> None:
    """Replace each NaN in centred `rows` by its expected value given the rest of its row.

    `logdets` gets log det of each row's block, and `counts` its size. The block's inverse is the
    covariance of the gaps: `spread` gets its weighted sum and `variances` its diagonal, unless they
    are empty. Rows that follow each other in `order` with the same gaps share one factorisation.
    """
    dim = rows.shape[1]
    gaps, factored = np.empty(dim + 1, np.uint64), np.empty(dim, np.uint64)
    inverse, pulls = np.empty((dim, dim)), np.empty(dim)
    size, logdet = 0, 0.0
    for i in order:
        count = 0
        for j in range(dim):  # Without a branch, since gaps fall at random.
            gaps[count] = j
            count += np.isnan(rows[i, j])
        same = count == size
        for a in range(count):
            rows[i, gaps[a]] = 0.0
            same &= gaps[a] == factored[a]
            factored[a] = gaps[a]
        if not same:
            size, logdet = count, _invert_block(precision, gaps, count, inverse, pulls)
        logdets[i], counts[i] = logdet, count

        for a in range(count):
            pull = 0.0
            for j in range(dim):
                pull -= precision[gaps[a], j] * rows[i, j]
            pulls[a] = pull
        for a in range(count):
            value = 0.0
            for b in range(count):
                value += inverse[a, b] * pulls[b]
            rows[i, gaps[a]] = value
            if len(variances):
                variances[i, gaps[a]] = inverse[a, a]
            if len(spread):
                for b in range(count):
                    spread[gaps[a], gaps[b]] += weights[i] * inverse[a, b]


@helper
def _invert_block(
    precision: Floats, gaps: Ints, count: int, inverse: Floats, column: Floats
) -> float:
    """Invert by bordering, one gap at a time, and return the block's log determinant."""
    logdet, product = 0.0, 1.0
    for a in range(count):
        pivot = precision[gaps[a], gaps[a]]
        for b in range(a):
            inverse[a, b] = precision[gaps[a], gaps[b]]
        for b in range(a):
            total = 0.0
            for c in range(a):
                total += inverse[b, c] * inverse[a, c]
            column[b] = total
            pivot -= total * inverse[a, b]
        inverse[a, a] = reciprocal = 1.0 / pivot
        for b in range(a):
            scaled = column[b] * reciprocal
            for c in range(a):
                inverse[b, c] += scaled * column[c]
            inverse[a, b] = inverse[b, a] = -scaled
        product *= pivot
        if not 1e-100 < product < 1e100:
            logdet, product = logdet + np.log(product), 1.0
    return float(logdet + np.log(product))
