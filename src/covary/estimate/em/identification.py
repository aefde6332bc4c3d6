"""Whether data with gaps determine their fit, and which columns are the cause if not."""

import numpy as np

from covary.errors import ConvergenceError, listed
from covary.estimate.em.ascent import MAX_STEPS, Ascent
from covary.estimate.em.estimate import Estimate
from covary.estimate.em.expectation import GappyRows
from covary.estimate.em.step import Step
from covary.estimate.em.support import Support, seen_cells, together
from covary.tables import Block
from covary.typing import Floats, Ints

_REMEDY = "Leave one of them out, or fit with shrinkage= or ridge="
# The size of a push, in standard deviations. The others are shares of the distance from the answer.
_PUSH = 0.1
_RETURNED = 3e-3
_STALLED = 1e-5
# A cell that holds this share of its column's variance is far from all others.
_FAR_SHARE = 0.9


def require_rows(support: Support) -> None:
    """With no more rows than columns, only exact dependences could fix a fit. They would show in
    the fullest columns."""
    columns, basis = support.rows.columns, support.basis
    if columns.count > len(basis):
        return
    if not support.rows.missed[basis].any():  # Only constant columns have gaps.
        return
    if len(support.few_free) == len(support.fullest):
        raise ConvergenceError(
            f"{columns.count} rows with gaps do not determine a fit of {len(basis)} varying "
            "columns. Fit with shrinkage= or ridge=, or use fewer columns"
        )


def require_pairs(support: Support) -> None:
    """Name two columns that no row has together, unless an exact dependence might link them."""

    def pair_counts(block: Block) -> Floats:
        seen = seen_cells(block).astype(np.float32)
        return np.asarray(seen.T @ seen, dtype=np.float64)

    if support.levels:
        return
    table, basis = support.rows.table, support.basis
    if len(apart := np.argwhere(table.reduce(pair_counts)[np.ix_(basis, basis)] == 0)):
        first, second = (table.columns[j] for j in basis[apart[0]])
        raise ConvergenceError(
            f"columns {first!r} and {second!r} are never seen together, so the data say nothing of "
            f"their correlation. {_REMEDY}"
        )


def require_unique(ascent: Ascent, answer: Step) -> None:
    """Push the answer in a random direction. EM brings back whatever the data determine."""
    home = reached = answer.image()
    rank = len(home.basis)
    push = np.triu(np.random.default_rng(0).standard_normal((rank, rank))) * _PUSH / rank
    pushed = home.after(np.vstack([np.zeros(rank), np.eye(rank) + push]))
    near_enough = max(_RETURNED * home.distance_to(pushed), 100 * answer.noise)
    for progress in ascent.climb(home.like(pushed)):
        reached = progress.step.image()
        away = home.distance_to(reached.stacked)
        if away < near_enough:
            return
        if progress.left < _STALLED * away:
            break
    names = listed(ascent.rows.table.columns[j] for j in np.sort(_most_changed(home, reached)))
    raise ConvergenceError(
        f"the data do not determine how columns {names} relate: "
        f"they do not vary enough in the rows that have them together. {_REMEDY}"
        + _far_row(ascent.rows)
    )


def unsettled(rows: GappyRows) -> ConvergenceError:
    """There is a maximum, but EM crawled towards it."""
    return ConvergenceError(
        f"the fit around the gaps did not settle in {MAX_STEPS:,} steps. Leave out the columns "
        f"with the most gaps, or fit with shrinkage= or ridge={_far_row(rows)}"
    )


def _far_row(rows: GappyRows) -> str:
    """A sentence on a row with gaps that holds nearly all of a column's variance, if there is one.

    The fit follows such a row's fills wherever they go, so EM hardly moves them.
    """
    centre, scatter = rows.centre, np.where(rows.std, rows.columns.scatter, 1.0)

    def far_cells(block: Block) -> list[tuple[int, int]]:
        roots = 1.0 if block.weights is None else np.sqrt(block.weights)[:, None]
        far = np.abs(block.values - centre) * roots > np.sqrt(_FAR_SHARE * scatter)
        far &= np.isnan(block.values).any(axis=1, keepdims=True)
        return [(block.start + row, column) for row, column in np.argwhere(far)[:1]]

    if not (cells := rows.table.reduce(far_cells)):
        return ""
    row, column = cells[0]
    return (
        f". Row {row} has gaps, and a value of column {rows.table.columns[column]!r} far from all "
        "others: make that NaN if it is a code, or fit with robust=True"
    )


def _most_changed(before: Estimate, after: Estimate) -> Ints:
    """The columns of the pairs whose covariance and precision both changed most.

    Other entries of either matrix move along with an undetermined one, but not those of both.
    """
    square, changes = np.ix_(before.basis, before.basis), np.ones((len(before.basis),) * 2)
    for old, new in (
        (before.form.cov()[square], after.form.cov()[square]),
        (before.form.precision()[square], after.form.precision()[square]),
    ):
        changes *= np.abs(new - old) / np.sqrt(np.outer(old.diagonal(), old.diagonal()))
    changes = np.triu(changes, 1)
    return before.basis[np.unique(np.argwhere(changes >= changes.max() / 3))]


def overfits(rows: GappyRows, step: Step, suspects: list[Ints]) -> bool:
    """Whether a near dependence rests on so few rows that it can fit them exactly."""
    shares, _ = step.shown
    if shares.min() * rows.columns.count > 2 * len(shares):
        return False
    return any(together(rows.table, group)[1].count <= len(group) for group in suspects)


def collapse(support: Support, estimate: Estimate) -> ConvergenceError:
    """EM ran towards a singular covariance, or crawled, without the rows to justify it."""
    table = support.rows.table
    groups = support.suspects(estimate.form, min(3 / estimate.inflation**0.5, 0.999))
    columns = groups[0] if groups and estimate.inflation > 1e4 else support.basis
    counts = support.rows.columns.weight[columns]
    names = listed(table.columns[j] for j in columns[np.argsort(counts, kind="stable")])
    return ConvergenceError(
        f"the likelihood has no maximum that the data can fix: only "
        f"{together(table, columns)[1].count} rows have all {len(columns)} of the columns "
        f"{names} (most gaps first). {_REMEDY}{_far_row(support.rows)}"
    )
