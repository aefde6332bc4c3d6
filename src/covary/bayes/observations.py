"""From a table to what a regression needs to know of it. The target is the last column."""

from dataclasses import dataclass, replace

import numpy as np

from covary.errors import ConvergenceError
from covary.estimate.columns import ColumnMoments
from covary.estimate.fit import fit
from covary.estimate.roots import accurate_form, centred_root, data_resolution
from covary.estimate.summary import complete_moments, summarize
from covary.forms.dense import Dense
from covary.forms.gaps import complete
from covary.forms.limits import require_dense
from covary.gaussian import Gaussian
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Floats

# Cross products lose twice the digits that QR does. That is accepted only where QR would take
# noticeable time, and no column's spread given the others is below this share of its own.
_QUICK_QR_WORK = 1e7
_SAFE_SPREAD = 1e-3
_MOST_REFINED_CELLS = 20_000


@dataclass(frozen=True)
class Observations:
    """Rows, reduced to their mean and a (columns, k) root of their scatter."""

    mean: Floats
    root: Floats
    weight: float
    """How many rows the mean is worth."""
    noise_weight: float
    """How many rows the residual variance is worth."""
    predictors: Gaussian
    resolution: Floats
    count: int
    notes: tuple[str, ...] = ()


def observe(table: Table) -> Observations:
    if table.rows > table.dim:
        require_dense(table.dim)
        if not (moments := complete_moments(table)).incomplete:
            return _tall(table, moments)
    unlabelled, gappy = table.reduce(_count_gaps).tolist()
    if unlabelled:  # Such a row says nothing of how the target depends on the others.
        seen = observe(table.derive(_labelled, table.columns))
        note = f"{unlabelled:,} rows have no target, and were left out."
        return replace(seen, notes=(note, *seen.notes))
    if gappy:
        seen, how = _around_gaps(table)
        return replace(seen, notes=(f"{gappy:,} rows have gaps, and were kept: {how}.",))
    require_dense(table.dim, table.rows)
    each = ColumnMoments.of(table)
    predictors = Gaussian.diagonal(each.mean[:-1], each.variance[:-1])
    resolution = data_resolution(table.epsilon, each.mean, np.sqrt(each.variance))
    root, weight = centred_root(table, each.origin, each.offset), float(each.weight[-1])
    return Observations(each.mean, root, weight, weight, predictors, resolution, each.count)


def refined(table: Table, centre: Floats, line: Floats, root: Floats) -> Floats:
    """A least-squares (height, slopes), less the error that residuals in extended precision show.

    root root' is the inverse of the design's cross products. Extended precision is slow, and not on
    every processor, so the line may come back as it is.
    """
    if table.rows * table.dim > _MOST_REFINED_CELLS or np.finfo(np.longdouble).eps > 1e-18:
        return line
    exact = line.astype(np.longdouble)

    def gradient(block: Block) -> Floats:
        rows = np.nan_to_num(block.values).astype(np.longdouble)  # Only weightless rows have gaps.
        design = np.column_stack([np.ones(len(rows)), rows[:, :-1] - centre])
        weights = 1 if block.weights is None else block.weights
        return np.asarray(((rows[:, -1] - design @ exact) * weights) @ design)

    for _ in range(2):
        exact += root @ (root.T @ table.reduce(gradient))
    return exact.astype(np.float64)


class Filler:
    """Gives gaps their expected values, and says how much variance that hides from slopes @ x."""

    def __init__(self, predictors: Gaussian, slopes: Floats) -> None:
        self.predictors, self.slopes = predictors, slopes
        if not predictors.form.independent:
            # One more column, slopes @ x plus noise, that is never seen. Its variance given a row
            # is the answer, and the noise keeps the whole from being singular.
            root = predictors.form.root()
            signal = slopes @ root
            self.noise = float(signal @ signal)
            blank = np.zeros((predictors.dim, 1))
            self.joint = Dense.from_root(np.block([[root, blank], [signal, np.sqrt(self.noise)]]))

    def __call__(self, rows: Floats) -> tuple[Floats, Floats]:
        gaps, mean = np.isnan(rows), self.predictors.mean
        if self.predictors.form.independent:
            return np.where(gaps, mean, rows), gaps @ (self.slopes * self.predictors.std) ** 2
        widened = np.column_stack([rows, np.full(len(rows), np.nan)])
        filled = complete(self.joint, np.append(mean, 0.0), widened, variances=True)
        hidden = np.maximum(filled.variances[:, -1] - self.noise, 0.0)
        return filled.values[:, :-1], hidden * gaps.any(axis=1)


def _tall(table: Table, moments: Moments) -> Observations:
    cov, weight = moments.cov(), moments.weight
    form, std = Dense.from_cov(cov), np.sqrt(cov.diagonal())
    safe = (form.basis_spread() > _SAFE_SPREAD * std[form.basis]).all()
    if safe and moments.count * table.dim**2 > _QUICK_QR_WORK:
        form = form if form.rank == form.dim else accurate_form(table, moments)
        root = form.root() * np.sqrt(weight)
    else:
        root = centred_root(table, moments.origin, moments.offset)
    resolution = data_resolution(table.epsilon, moments.mean, std)
    spread = Dense.from_root(root[:-1] / np.sqrt(weight), resolution[:-1])
    predictors = Gaussian.from_form(moments.mean[:-1], spread)
    return Observations(moments.mean, root, weight, weight, predictors, resolution, moments.count)


def _around_gaps(table: Table) -> tuple[Observations, str]:
    """The line of the maximum-likelihood joint Gaussian, known as well as the seen cells allow."""
    others, last = np.arange(table.dim - 1), np.array([table.dim - 1])
    if table.rows <= table.dim:
        predictors = fit(table.select(table.columns[:-1]), "diagonal")
        return _filled(table, predictors), "with so few rows, the column means stand in"
    try:
        joint = summarize(table)
    except ConvergenceError:
        kept = table.rows / (table.rows + table.dim)
        rough = summarize(table, lambda cov: kept * cov + (1 - kept) * np.diag(cov.diagonal()))
        predictors = Gaussian.from_form(rough.moments.mean[:-1], rough.form.take(others))
        return _filled(table, predictors), "with so few rows, a shrunken Gaussian filled them"
    mean = joint.moments.mean
    predictors = Gaussian.from_form(mean[:-1], joint.form.take(others))
    residual, shift = joint.form.condition(others, last)
    slopes, noise = shift(np.eye(len(others)))[:, 0], float(residual.diagonal()[0])
    # A row with gaps is a noisier look at the same line. A seldom-seen column adds more noise
    # still, because the way to fill it is itself uncertain.
    seen = ColumnMoments.of(table).weight
    filler = Filler(predictors, slopes * np.sqrt(seen[-1] / seen[:-1]))
    floor = max(noise, 1e-12 * joint.form.diagonal()[-1], 1e-300)

    def discounted(block: Block) -> tuple[Floats, Floats]:
        filled, hidden = filler(block.values[:, :-1])
        weights = floor / (floor + hidden) * (1 if block.weights is None else block.weights)
        return np.column_stack([filled, block.values[:, -1]]), weights

    design = observe(table.derive(discounted, table.columns))
    worth = max(design.weight, min(seen[-1], table.dim + 3))
    root = np.pad(design.root, ((0, 0), (0, 1)))
    root[-1] = np.append(slopes @ design.root[:-1], np.sqrt(worth * noise))
    centre = np.append(design.mean[:-1], mean[-1] + slopes @ (design.mean - mean)[:-1])
    line = replace(design, mean=centre, root=root, noise_weight=worth, predictors=predictors)
    return line, "the fit is by likelihood"


def _filled(table: Table, predictors: Gaussian) -> Observations:
    """When the rows do not determine a joint Gaussian, regress on the gaps' expected values."""

    def expected(block: Block) -> tuple[Floats, Floats | None]:
        filled = complete(predictors.form, predictors.mean, block.values[:, :-1]).values
        return np.column_stack([filled, block.values[:, -1]]), block.weights

    return replace(observe(table.derive(expected, table.columns)), predictors=predictors)


def _count_gaps(block: Block) -> Floats:
    gaps = np.isnan(block.values if block.weights is None else block.values[block.weights > 0])
    return np.array([gaps[:, -1].sum(), gaps.any(axis=1).sum()])


def _labelled(block: Block) -> tuple[Floats, Floats | None]:
    kept = ~np.isnan(block.values[:, -1])
    return block.values[kept], None if block.weights is None else block.weights[kept]
