"""Whether data with gaps determine their fit, and which columns are the cause if not."""

import numpy as np

from covary.errors import ConvergenceError, listed
from covary.estimate.columns import ColumnMoments
from covary.estimate.em.ascent import Ascent, Step
from covary.estimate.em.support import Support, moments_together
from covary.tables import Block, Table
from covary.typing import Floats, Ints

_REMEDY = "Leave one of them out, or fit with shrinkage= or ridge="
# The size of a push, in standard deviations. The others are shares of the distance from the answer.
_PUSH = 0.1
_RETURNED = 3e-3
_STALLED = 1e-5


def require_pairs(table: Table, support: Support) -> None:
    """Name two columns that no row has together, unless an exact dependence might link them."""

    def together(block: Block) -> Floats:
        seen = ~np.isnan(block.values)
        seen = (seen if block.weights is None else seen[block.weights > 0]).astype(np.float32)
        return np.asarray(seen.T @ seen, dtype=np.float64)

    apart = np.argwhere(table.reduce(together)[np.ix_(support.basis, support.basis)] == 0)
    if len(apart) and not len(support.levels):
        first, second = (table.columns[j] for j in support.basis[apart[0]])
        raise ConvergenceError(
            f"columns {first!r} and {second!r} are never seen together, so the data say nothing of "
            f"their correlation. {_REMEDY}"
        )


def require_unique(table: Table, ascent: Ascent, answer: Step) -> None:
    """Push the answer in a random direction. EM brings back whatever the data determine."""
    dim, push = answer.form.dim, _PUSH / answer.form.dim
    noise = np.random.default_rng(0).standard_normal((dim, dim)) * push
    root = answer.form.root() @ (np.eye(dim) + noise)
    pushed = np.vstack([answer.estimate[0], root @ root.T])
    step = answer
    first_away = answer.size(pushed - answer.image)
    for step, left in ascent.climb(pushed):
        away = answer.size(step.image - answer.image)
        if away < max(_RETURNED * first_away, 100 * answer.noise):
            return
        if left < _STALLED * away:
            break
    # Other entries of either matrix move along with an undetermined one, but not those of both.
    moved = np.ones((dim, dim))
    for after, before in (
        (step.form.cov(), answer.form.cov()),
        (step.form.precision(), answer.form.precision()),
    ):
        moved *= np.abs(after - before) / np.sqrt(np.outer(before.diagonal(), before.diagonal()))
    raise ConvergenceError(
        f"the data do not determine how columns {_names(table, ascent.support, moved)} relate: "
        f"they do not vary enough in the rows that have them together. {_REMEDY}"
    )


def _names(table: Table, support: Support, moved: Floats) -> str:
    sizes = np.triu(moved, 1)
    involved = np.unique(np.argwhere(sizes >= sizes.max() / 3))
    return listed(table.columns[j] for j in support.basis[involved])


def overfits(table: Table, step: Step, suspects: list[Ints]) -> bool:
    """Whether a near dependence rests on so few rows that it can fit them exactly."""
    shares, _ = step.shown
    if shares.min() * step.moments.count > 2 * step.form.dim:
        return False
    return any(moments_together(table, group).count <= len(group) for group in suspects)


def collapse(table: Table, support: Support, step: Step) -> ConvergenceError:
    """EM ran towards a singular covariance, or crawled, without the rows to justify it."""
    group = support.suspects(step.estimate[1:], min(3 / step.inflation**0.5, 0.999))
    columns = group[0] if group and step.inflation > 1e4 else support.basis
    counts = ColumnMoments.of(table).weight[columns]
    names = listed(table.columns[j] for j in columns[np.argsort(counts, kind="stable")])
    return ConvergenceError(
        f"the likelihood has no maximum that the data can fix: only "
        f"{moments_together(table, columns).count} rows have all {len(columns)} of the columns "
        f"{names} (most gaps first). {_REMEDY}"
    )
