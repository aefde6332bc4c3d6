"""Probabilistic PCA of a table with gaps, by parameter-expanded EM.

A scaled row is factor @ z + offset + noise, with z standard normal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from covary.decomposition.model import PCA
from covary.decomposition.scaling import divisor, scales, weighed_rows
from covary.errors import ConvergenceError
from covary.estimate.columns import ColumnMoments
from covary.estimate.em import Anderson
from covary.progress import track
from covary.tables import Block, Table
from covary.threads import single_threaded_blas
from covary.typing import Floats

TOLERANCE = 1e-7
"""Of a step of EM, in standard deviations."""

_MOST_STEPS = 2000
_BLOCK_CELLS = 1 << 17
_FEWEST_BLOCK_ROWS = 64  # A block must outweigh its sums, which are a matrix for each column.
_LEAST_NOISE = 1e-10  # Of the smallest column's variance. Without noise the likelihood has no top.


@dataclass(frozen=True)
class _Parameters:
    factor: Floats
    """(d, k)"""
    offset: Floats
    noise: float

    @cached_property
    def triangles(self) -> Floats:
        """For each column, the upper triangle of the outer product of its row of `factor`."""
        lines = np.ascontiguousarray(self.factor.T)
        down, across = np.triu_indices(len(lines))
        return np.asarray(lines[down] * lines[across]).T


@dataclass(frozen=True)
class _Sums:
    """Expected sums over rows, in terms of u = (z, 1): what regresses each column on u."""

    grams: Floats
    """For each column, the upper triangle of u u' over the rows that have it."""
    crosses: Floats
    """For each column, its value times u."""
    latent: Floats
    """u u' over all the rows."""
    squares: float
    """The squared noise in the observed cells."""
    deviance: float
    """-2 log likelihood, less a constant."""

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(**{name: value + getattr(other, name) for name, value in vars(self).items()})


class _Coordinates:
    """Parameters as one vector for the solver, whose length is about one in any units."""

    def __init__(self, variances: Floats, usual_noise: float) -> None:
        self._units = (scales(variances, standardize=True) * np.sqrt(len(variances)))[:, None]
        self._usual_noise = usual_noise
        self._least_noise = _LEAST_NOISE * variances[variances > 0].min()

    def pack(self, parameters: _Parameters) -> Floats:
        by_column = np.column_stack([parameters.factor, parameters.offset]) / self._units
        noise = max(parameters.noise, self._least_noise)
        return np.append(by_column, np.log(noise / self._usual_noise))

    def unpack(self, vector: Floats) -> _Parameters:
        by_column = vector[:-1].reshape(len(self._units), -1) * self._units
        noise = self._usual_noise * np.exp(vector[-1].clip(-200, 200))  # A leap may be wild.
        return _Parameters(by_column[:, :-1], by_column[:, -1], max(noise, self._least_noise))


def maximise(table: Table, spread: ColumnMoments, start: PCA, standardize: bool) -> PCA:
    """The most likely model with as many components as `start`, the PCA with gaps at the means."""
    if not start.residual_variance:
        return start  # It reproduces every observed cell, so no likelihood is higher.
    scale = scales(spread.variance, standardize)
    coordinates = _Coordinates(spread.variance / scale**2, start.noise_variance)
    rows = 0.0
    table = table.in_blocks_of(max(_BLOCK_CELLS, _FEWEST_BLOCK_ROWS * table.dim))

    def step(vector: Floats) -> tuple[Floats, float]:
        nonlocal rows
        sums = table.reduce(partial(_expect, spread.mean, scale, coordinates.unpack(vector)))
        rows = sums.latent[-1, -1]
        return coordinates.pack(_best_for(sums, spread.weight.sum())), sums.deviance

    first = _Parameters(
        start.components.T * np.sqrt(start.variances), np.zeros(table.dim), start.noise_variance
    )
    with single_threaded_blas():
        best = coordinates.unpack(_fixed_point(step, coordinates.pack(first)))

    mean = spread.mean + scale * best.offset
    axes, lengths, _ = np.linalg.svd(best.factor, full_matrices=False)
    variances, rest = lengths**2 + best.noise, best.noise * (table.dim - len(lengths))
    unbiased = rows / divisor(rows)
    if standardize:  # Then the scales take the correction, and the variances stay.
        scale = scales(spread.variance * unbiased, standardize)
        return PCA(table.columns, mean, scale, axes.T, variances, rest)
    return PCA(table.columns, mean, scale, axes.T, variances * unbiased, rest * unbiased)


def _expect(origin: Floats, scale: Floats, parameters: _Parameters, block: Block) -> _Sums:
    """The E-step: each row's z is Gaussian, given the cells that it has."""
    block, weights = weighed_rows(block)
    values = block.values - origin
    values /= scale
    gaps = np.isnan(values)
    values[gaps] = 0
    seen = 1.0 - gaps
    weights = weights * ~gaps.all(axis=1)
    means, covariances = _posteriors(parameters, values, seen)

    factor, offset, noise = parameters.factor, parameters.offset, parameters.noise
    regressors = np.column_stack([means, np.ones(len(means))])
    residuals = regressors @ np.vstack([factor.T, offset])
    residuals -= values
    residuals *= seen
    misfit = np.einsum("ij,ij->i", residuals, residuals)
    squares = misfit + noise * (factor.shape[1] - np.einsum("iaa->i", covariances))
    log_determinants = seen.sum(axis=1) * np.log(noise) - np.linalg.slogdet(covariances)[1]
    deviance = misfit / noise + (means**2).sum(axis=1) + log_determinants

    second_moments = np.einsum("ia,ib->iab", regressors, regressors)
    second_moments[:, :-1, :-1] += covariances
    second_moments *= weights[:, None, None]
    down, across = np.triu_indices(regressors.shape[1])
    return _Sums(
        grams=seen.T @ second_moments[:, down, across],
        crosses=values.T @ (weights[:, None] * regressors),
        latent=second_moments.sum(axis=0),
        squares=weights @ squares,
        deviance=weights @ deviance,
    )


def _posteriors(parameters: _Parameters, values: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """Each row's mean (n, k) and covariance (n, k, k) of z. `values` are 0 where not `seen`."""
    factor, offset, noise = parameters.factor, parameters.offset, parameters.noise
    rank = factor.shape[1]
    precisions = _symmetric(seen @ parameters.triangles, rank) / noise + np.eye(rank)
    covariances = np.linalg.inv(precisions)
    pull = (values @ factor - seen @ (factor * offset[:, None])) / noise
    return np.einsum("iab,ib->ia", covariances, pull), np.asarray(covariances, float)


def _symmetric(triangles: Floats, side: int) -> Floats:
    """(n, side, side) matrices, from a row for the upper triangle of each."""
    down, across = np.triu_indices(side)
    places = np.empty((side, side), int)
    places[down, across] = places[across, down] = np.arange(len(down))
    return triangles.take(places, axis=1)


def _best_for(sums: _Sums, observed_cells: float) -> _Parameters:
    """The M-step. The expansion folds the mean and covariance that z shows into the factor."""
    grams = _symmetric(sums.grams, len(sums.latent))
    coefficients = np.linalg.solve(grams, sums.crosses[:, :, None])[:, :, 0]
    factor, offset = coefficients[:, :-1], coefficients[:, -1]
    moments = sums.latent / sums.latent[-1, -1]
    centre = moments[:-1, -1]
    sizes, axes = np.linalg.eigh(moments[:-1, :-1] - np.outer(centre, centre))
    root = axes * np.sqrt(sizes.clip(0)) @ axes.T
    return _Parameters(factor @ root, offset + factor @ centre, sums.squares / observed_cells)


def _fixed_point(step: Callable[[Floats], tuple[Floats, float]], point: Floats) -> Floats:
    """Anderson acceleration, with fallbacks for a leap that raises the deviance.

    Such a leap tends to aim at a saddle, where two weak components have changed places. The way
    down is then the opposite one, so that is tried before the plain step.
    """
    anderson = Anderson(len(point))
    fallbacks: list[Floats] = []
    best = np.inf
    for _ in track(range(_MOST_STEPS), "Fitting the gaps"):
        image, deviance = step(point)
        if fallbacks and not deviance <= best + 1e-13 * abs(best):
            point = fallbacks.pop(0)
            if not fallbacks:
                anderson.forget()
            continue
        guess = anderson.guess(image, image - point)
        # A slow iteration takes small steps far from its end, but then the guess is far away.
        if max(np.linalg.norm(image - point), np.linalg.norm(guess - point)) < TOLERANCE:
            return image
        point, best = guess, deviance
        fallbacks = [2 * image - guess, image]
    raise ConvergenceError(
        "the observed cells do not determine so many components; ask for fewer, "
        "or leave out the emptiest columns"
    )
