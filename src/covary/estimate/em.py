"""Maximum likelihood with gaps: find the support, climb, and check that the answer is unique."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from covary.errors import ConvergenceError, listed
from covary.estimate.ascent import Ascent, Estimate, Regularizer, Step
from covary.estimate.columns import ColumnMoments
from covary.estimate.expectation import GappyRows
from covary.estimate.support import RESOLUTION, Support, moments_together
from covary.forms.dense import Dense
from covary.moments import Moments
from covary.progress import track
from covary.tables import Block, Table
from covary.threads import single_threaded_blas
from covary.typing import Floats

MAX_STEPS = 1000
_REMEDY = "Leave one of them out, or fit with shrinkage= or ridge="


def expected_moments(
    table: Table,
    complete_rows: Moments,
    regularize: Regularizer | None,
    mean: Floats | None,
    tolerance: float,
) -> tuple[Moments, Dense]:
    """The moments at EM's fixed point, and the covariance fitted from them."""
    columns = ColumnMoments.of(table).about(mean)
    centre, std = columns.mean, np.sqrt(columns.variance)
    # A column seen in a share of the rows converges at about that rate.
    tolerance *= columns.weight.min() / columns.weight.max()
    # A regulariser may give even a constant column some variance.
    support = Support.of_constants(table, centre, std if regularize is None else np.ones(len(std)))
    ascent = Ascent(GappyRows(table, complete_rows, centre), support, regularize, mean is not None)
    complete_rows = complete_rows.about(mean)
    with single_threaded_blas():
        if not len(support.basis):
            point = Dense.from_cov(np.zeros((table.dim, table.dim)))
            moments, form = ascent.rows.expect(np.zeros(table.dim), point)[0], point
        else:
            if regularize is None:
                ascent, step = _maximum_likelihood(table, ascent, complete_rows, mean, tolerance)
            else:
                start = np.vstack([np.zeros(table.dim), regularize(np.diag(std**2))])
                step = _regularized(ascent, start, tolerance)
            moments = step.moments
            form = ascent.support.lift(step.image[0], Dense.from_cov(step.image[1:]))[1]
    return replace(moments, origin=centre, offset=moments.mean, count=columns.count), form


def _climb(ascent: Ascent, start: Estimate) -> Iterable[tuple[Step, float, float]]:
    return track(islice(ascent.steps(start), MAX_STEPS), "Fitting around the gaps")


def _regularized(ascent: Ascent, start: Estimate, tolerance: float) -> Step:
    for step, residual, left in _climb(ascent, start):
        if max(residual, left) <= max(tolerance, step.noise):
            return step
    raise ConvergenceError(
        f"the fit around the gaps did not settle in {MAX_STEPS} steps; "
        "regularise more strongly, or leave out the columns with the most gaps"
    )


def _maximum_likelihood(
    table: Table, ascent: Ascent, complete_rows: Moments, mean: Floats | None, tolerance: float
) -> tuple[Ascent, Step]:
    def narrowed(cov: Floats, spread: float) -> Ascent:
        support = ascent.support.confirming(table, ascent.support.suspects(cov, spread), mean)
        return ascent if support is ascent.support else replace(ascent, support=support)

    if complete_rows.count > table.dim:
        basis = ascent.support.basis
        ascent = narrowed(complete_rows.cov()[np.ix_(basis, basis)], RESOLUTION)
    while True:
        start, identified = _start(ascent.support, complete_rows)
        if not identified:
            _require_pairs(table, ascent.support)
        # A dependence shows itself as a covariance that keeps shrinking in one direction.
        spread, last = 0.0 if identified else 0.03, None
        for last, residual, left in _climb(ascent, start):
            if last.inflation * spread**2 > 4:
                if (changed := narrowed(last.image[1:], spread)) is not ascent:
                    ascent = changed
                    break
                if spread < 0.01 and _overfits(table, ascent.support, last, spread):
                    raise _collapsed(table, ascent.support, last)
                spread /= 4
            if max(left, residual) <= max(tolerance, last.noise):
                if not identified:
                    _require_unique(table, ascent, last)
                return ascent, last
        else:
            assert last is not None
            raise _collapsed(table, ascent.support, last)


def _start(support: Support, complete_rows: Moments) -> tuple[Estimate, bool]:
    """Where to begin, and whether the complete rows alone determine a full-rank answer."""
    basis, std = support.basis, support.std[support.basis]
    start = np.vstack([np.zeros(len(basis)), np.diag(std**2)])
    if complete_rows.count <= len(basis):
        return start, False
    cov = complete_rows.cov()[np.ix_(basis, basis)]
    if support.suspects(cov, RESOLUTION):
        return start, False
    if complete_rows.count > 4 * len(basis):
        start[0], start[1:] = (complete_rows.mean - support.centre)[basis], cov
    return start, True


def _require_pairs(table: Table, support: Support) -> None:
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


def _require_unique(table: Table, ascent: Ascent, answer: Step) -> None:
    """Push the answer in a random direction. EM brings back whatever the data determine."""
    dim, push = answer.form.dim, 0.1 / answer.form.dim
    noise = np.random.default_rng(0).standard_normal((dim, dim)) * push
    root = answer.form.root() @ (np.eye(dim) + noise)
    pushed = np.vstack([answer.estimate[0], root @ root.T])
    step = answer
    first_away = answer.size(pushed - answer.image)
    for step, _, left in _climb(ascent, pushed):
        away = answer.size(step.image - answer.image)
        if away < max(3e-3 * first_away, 100 * answer.noise):
            return
        if left < 1e-5 * away:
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


def _overfits(table: Table, support: Support, step: Step, spread: float) -> bool:
    """Whether a near dependence rests on so few rows that it can fit them exactly."""
    if step.shown[0].min() * step.moments.count > 2 * step.form.dim:
        return False
    groups = support.suspects(step.estimate[1:], spread)
    return any(moments_together(table, group).count <= len(group) for group in groups)


def _collapsed(table: Table, support: Support, step: Step) -> ConvergenceError:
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
