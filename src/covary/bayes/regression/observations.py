"""From a table to what a regression needs to know of it. The target is the last column."""

from dataclasses import dataclass, replace

import numpy as np

from covary.bayes.regression.filler import Filler
from covary.errors import ConvergenceError
from covary.estimate.columns import ColumnMoments
from covary.estimate.fit import fit
from covary.estimate.roots import accurate_form, centred_root, data_resolution
from covary.estimate.shrinkage import shrink
from covary.estimate.summary import Summary, complete_moments, summarize
from covary.forms.dense import Dense
from covary.forms.gaps import complete
from covary.forms.limits import require_dense
from covary.gaussian import Gaussian
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Floats

# Cross products lose twice the digits that QR does. That is accepted only where QR would take
# noticeable time, and no column's spread given the others is below this share of its own.
_QUICK_QR_WORK = 1e6
_SAFE_SPREAD = 1e-3
# Rows with gaps keep some weight even if the fit has less noise than this share of the target.
_LEAST_NOISE = 1e-12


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
    """For each column, the spread that rounding alone could have put into it."""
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
    return _wide(table)


def _wide(table: Table) -> Observations:
    """The rows are their own root, so no d x d matrix is needed."""
    require_dense(table.dim, table.rows)
    each = ColumnMoments.of(table)
    predictors = Gaussian.diagonal(each.mean[:-1], each.variance[:-1])
    resolution = data_resolution(table.epsilon, each.mean, np.sqrt(each.variance))
    root, weight = centred_root(table, each.origin, each.offset), float(each.weight[-1])
    return Observations(each.mean, root, weight, weight, predictors, resolution, each.count)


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
    """The observations, and how their gaps were dealt with."""
    if table.rows <= table.dim:
        predictors = fit(table.select(table.columns[:-1]), "diagonal")
        return _filled(table, predictors), "with so few rows, the column means stand in"
    try:
        joint = summarize(table)
    except ConvergenceError:
        intensity = table.dim / (table.rows + table.dim)
        rough = summarize(table, lambda cov: shrink(cov, intensity, standardize=True))
        how = "a shrunken fit filled them, as the likelihood has no single maximum"
        return _filled(table, _predictors(rough)), how
    return _by_likelihood(table, joint), "the fit is by likelihood"


def _predictors(joint: Summary) -> Gaussian:
    mean = joint.moments.mean[:-1]
    return Gaussian.from_form(mean, joint.form.take(np.arange(len(mean))))


def _by_likelihood(table: Table, joint: Summary) -> Observations:
    """The line of the maximum-likelihood joint Gaussian, known as well as the seen cells allow."""
    predictors, mean = _predictors(joint), joint.moments.mean
    residual, shift = joint.form.condition(np.arange(predictors.dim), np.array([predictors.dim]))
    slopes, noise = shift(np.eye(predictors.dim))[:, 0], float(residual.diagonal()[0])
    # A row with gaps is a noisier look at the same line. A seldom-seen column adds more noise
    # still, because the way to fill it is itself uncertain.
    seen = ColumnMoments.of(table).weight
    filler = Filler(predictors, slopes * np.sqrt(seen[-1] / seen[:-1]))
    floor = max(noise, _LEAST_NOISE * joint.form.diagonal()[-1], np.finfo(float).tiny)

    def discounted(block: Block) -> tuple[Floats, Floats]:
        filled, hidden = filler(block.values[:, :-1])
        weights = floor / (floor + hidden) * (1 if block.weights is None else block.weights)
        return np.column_stack([filled, block.values[:, -1]]), weights

    # The discounted rows give the design. Their target gives way to the line and its noise.
    design = observe(table.derive(discounted, table.columns))
    worth = max(design.weight, min(seen[-1], table.dim + 3))
    root = np.pad(design.root, ((0, 0), (0, 1)))
    root[-1] = np.append(slopes @ design.root[:-1], np.sqrt(worth * noise))
    centre = np.append(design.mean[:-1], mean[-1] + slopes @ (design.mean - mean)[:-1])
    return replace(design, mean=centre, root=root, noise_weight=worth, predictors=predictors)


def _filled(table: Table, predictors: Gaussian) -> Observations:
    """When the rows do not determine a joint Gaussian, regress on the gaps' expected values."""

    def expected(block: Block) -> tuple[Floats, Floats | None]:
        filled = complete(predictors.form, predictors.mean, block.values[:, :-1]).values
        return np.column_stack([filled, block.values[:, -1]]), block.weights

    return replace(observe(table.derive(expected, table.columns)), predictors=predictors)


def _count_gaps(block: Block) -> Floats:
    """The rows that have no target, and those that have any gap."""
    gaps = np.isnan(block.values if block.weights is None else block.values[block.weights > 0])
    return np.array([gaps[:, -1].sum(), gaps.any(axis=1).sum()])


def _labelled(block: Block) -> tuple[Floats, Floats | None]:
    kept = ~np.isnan(block.values[:, -1])
    return block.values[kept], None if block.weights is None else block.weights[kept]
