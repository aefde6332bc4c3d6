"""From any table to its observations, by the route that its gaps call for."""

from dataclasses import dataclass, replace

import numpy as np

from covary.bayes.regression.observations import Observations, is_wide, of_tall, of_wide
from covary.bayes.regression.predictors import Filler, Predictors
from covary.errors import ConvergenceError, DataError
from covary.estimate.fit import fit
from covary.estimate.roots import data_resolution
from covary.forms.dense import Dense
from covary.forms.limits import require_dense
from covary.gaussian import Gaussian
from covary.moments import Moments
from covary.tables import Block, Table, add_each
from covary.typing import Floats

# Rows with gaps keep some weight even if the fit has less noise than this share of the target.
_LEAST_NOISE = 1e-12


@dataclass(frozen=True)
class _Gaps:
    """Only rows of positive weight count."""

    no_target: int = 0
    gappy: int = 0
    """The rows that have a target, but lack some predictor."""
    gappy_weight: float = 0.0
    missing: Floats | float = 0.0
    """For each predictor, the weight of those rows that lack it."""

    @classmethod
    def of(cls, block: Block) -> _Gaps:
        gaps = np.isnan(block.values)
        weights = np.ones(len(gaps)) if block.weights is None else block.weights
        counted = gaps.any(axis=1) & (weights > 0)
        gappy = counted & ~gaps[:, -1]
        count, own = int(gappy.sum()), weights[gappy]
        return cls(int(counted.sum()) - count, count, own.sum(), own @ gaps[gappy, :-1])

    def __add__(self, other: _Gaps) -> _Gaps:
        return _Gaps(*add_each(vars(self).values(), vars(other).values()))


def observe(table: Table) -> Observations:
    """The target is the last column. Rows without one say nothing of the line."""
    moments, gaps = (None, table.reduce(_Gaps.of)) if is_wide(table) else _survey(table)
    notes = []
    if gaps.no_target:
        if gaps.no_target == table.rows:
            raise DataError(f"the target {table.columns[-1]!r} has no values")
        table = table.where_present(table.columns[-1])
        notes.append(f"{gaps.no_target:,} rows have no target, and were left out.")
    if not gaps.gappy:
        seen = of_wide(table) if moments is None else of_tall(table, moments)
    else:
        seen, how = _around_gaps(table, moments, gaps)
        notes.append(f"{gaps.gappy:,} rows have gaps, and were kept: {how}.")
    return replace(seen, notes=tuple(notes)) if notes else seen


def _survey(table: Table) -> tuple[Moments, _Gaps]:
    """The moments of the complete rows, and the gaps in the others, in one pass."""
    require_dense(table.dim)

    def survey(block: Block) -> tuple[Moments, _Gaps]:
        moments = Moments.of_block(block, table.columns)
        return moments, _Gaps.of(block) if moments.incomplete else _Gaps()

    return table.reduce(survey, add_each)


def _around_gaps(table: Table, moments: Moments | None, gaps: _Gaps) -> tuple[Observations, str]:
    """The observations, and how their gaps were dealt with. `moments` are the complete rows'."""
    if moments is None or (rows := moments.count + gaps.gappy) <= table.dim:
        rough = fit(table, "diagonal")
        return _filled(table, rough), "with so few rows, the column means stand in"
    try:
        joint = fit(table)
    except ConvergenceError:
        rough = fit(table, shrinkage=table.dim / (rows + table.dim))
        how = "a shrunken fit filled them, as the likelihood has no single maximum"
        return _filled(table, rough), how
    return _by_likelihood(table, joint, moments, gaps), "the fit is by likelihood"


def _predictors(table: Table, joint: Gaussian) -> Predictors:
    """From a Gaussian that also covers the target."""
    form, mean, std = joint.form, joint.mean[:-1], joint.std[:-1]
    resolution = np.maximum(form.resolution[:-1], data_resolution(table.epsilon[:-1], mean, std))
    return Predictors(mean, std if form.independent else form.root()[:-1], resolution)


def _filled(table: Table, rough: Gaussian) -> Observations:
    """When the rows do not determine a joint Gaussian, regress on the gaps' expected values."""
    predictors = _predictors(table, rough)
    filler = Filler(predictors, np.zeros(table.dim - 1))

    def expected(block: Block) -> tuple[Floats, Floats | None]:
        filled, _ = filler.fill(block.values[:, :-1])
        return np.column_stack([filled, block.values[:, -1]]), block.weights

    return replace(observe(table.derive(expected, table.columns)), predictors=predictors)


def _by_likelihood(table: Table, joint: Gaussian, whole: Moments, gaps: _Gaps) -> Observations:
    """The line of the maximum-likelihood joint Gaussian, known as well as the seen cells allow."""
    predictors, last = _predictors(table, joint), table.dim - 1
    residual, gain = joint.form.condition(np.arange(last), np.array([last]))
    slopes, noise = gain(np.eye(last))[:, 0], float(residual.diagonal()[0])

    # A row with gaps is a noisier look at the same line. A seldom-seen column adds more noise
    # still, because the way to fill it is itself uncertain.
    total = whole.weight + gaps.gappy_weight
    filler = Filler(predictors, slopes * np.sqrt(total / (total - gaps.missing)))
    floor = max(noise, _LEAST_NOISE * joint.form.diagonal()[-1], np.finfo(float).tiny)
    design = whole.select(table.columns[:-1]) + _discounted(table, filler, floor)

    # Those rows give the design. In place of their target stand the line and its noise.
    spread = Dense.from_gram(design.cov()).root() * np.sqrt(design.weight)
    noise_weight = max(design.weight, min(total, table.dim + 3))
    root = np.pad(np.vstack([spread, slopes @ spread]), ((0, 0), (0, 1)))
    root[-1, -1] = np.sqrt(noise_weight * noise)
    centre = np.append(design.mean, joint.mean[-1] + slopes @ (design.mean - predictors.mean))
    count = whole.count + gaps.gappy
    return Observations(centre, root, design.weight, noise_weight, predictors, count)


def _discounted(table: Table, filler: Filler, noise: float) -> Moments:
    """The predictors of the rows with gaps, filled, and weighed down by what the gaps hide."""

    def discounted(block: Block) -> Moments:
        gappy = np.isnan(block.values).any(axis=1)
        filled, hidden = filler.fill(block.values[gappy, :-1])
        weights = noise / (noise + hidden) * (1 if block.weights is None else block.weights[gappy])
        return Moments.of_block(Block(filled, weights), table.columns[:-1])

    return table.reduce(discounted)
