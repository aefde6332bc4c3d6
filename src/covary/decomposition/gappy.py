"""Probabilistic PCA by maximum likelihood, for gaps in a table too wide for a full covariance.

A row is mean + factor @ z + noise, with z standard normal. Parameter-expanded EM starts from the
PCA of the table with its gaps at the column means.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from covary.decomposition.choice import Choice
from covary.decomposition.model import PCA
from covary.decomposition.scaling import counted, divisor, scales
from covary.errors import ConvergenceError
from covary.estimate.acceleration import Anderson
from covary.estimate.columns import ColumnMoments
from covary.progress import track
from covary.tables import Block, Table
from covary.threads import single_threaded_blas
from covary.typing import Floats

_TOLERANCE = 1e-7
_MOST_STEPS = 2000
_FILLING_RANK = 10


def fit(
    table: Table, components: float | None, standardize: bool, complete_pca: Callable[..., PCA]
) -> PCA:
    """`complete_pca` is `pca`, for tables without gaps."""
    spread = ColumnMoments.of(table)
    choice, side = Choice.of(components, table.rows, table.dim), min(table.rows, table.dim)
    # With nearly as many components as rows, any values at all would fit in the gaps.
    determined = choice.share is None and choice.count <= side // 2
    rank = choice.count if determined else min(max(side // 4, 1), _FILLING_RANK)
    Choice(rank**2).check_size(table.dim)
    model = _maximise(table, spread, rank, standardize, complete_pca)
    if determined:
        return model
    filled = _filled(table, lambda values: np.asarray(model.reconstruct(values)))
    return complete_pca(filled, components, standardize=standardize)


def _filled(table: Table, guess: Callable[[Floats], Floats]) -> Table:
    def fill(block: Block) -> tuple[Floats, Floats]:
        block, weights = counted(block)
        gaps = np.isnan(block.values)
        return np.where(gaps, guess(block.values), block.values), weights * ~gaps.all(axis=1)

    return table.derive(fill, table.columns)


def _maximise(
    table: Table,
    spread: ColumnMoments,
    rank: int,
    standardize: bool,
    complete_pca: Callable[..., PCA],
) -> PCA:
    variances = spread.variance
    scale = scales(variances, standardize)
    start = complete_pca(_filled(table, lambda _: spread.mean), rank, standardize=standardize)
    if not start.residual_variance:
        return start  # It reproduces every observed cell, so no likelihood is higher.
    least_noise = 1e-10 * (variances / scale**2)[variances > 0].min()
    # The solver's vector: the factor and the mean, by column, then the log noise. Its length is
    # about one in any units.
    units = (scales(variances, True) / scale * np.sqrt(table.dim))[:, None]
    rows = 0.0

    def unpack(vector: Floats) -> tuple[Floats, float]:
        noise = start.noise_variance * np.exp(vector[-1].clip(-200, 200))
        return vector[:-1].reshape(-1, rank + 1) * units, max(noise, least_noise)

    def step(vector: Floats) -> tuple[Floats, float]:
        nonlocal rows
        expect = partial(_expect, spread.mean, scale, *unpack(vector))
        grams, crosses, latent, squares, deviance = table.reduce(expect, _add)
        factor = np.linalg.solve(grams, crosses[:, :, None])[:, :, 0]
        # The expansion: give z the mean and covariance that it shows, and fold them in.
        rows, centre = latent[-1, -1], latent[:-1, -1] / latent[-1, -1]
        sizes, axes = np.linalg.eigh(latent[:-1, :-1] / rows - np.outer(centre, centre))
        factor[:, -1] += factor[:, :-1] @ centre
        factor[:, :-1] = factor[:, :-1] @ (axes * np.sqrt(sizes.clip(0)) @ axes.T)
        noise = max(squares / spread.weight.sum(), least_noise)
        return np.append(factor / units, np.log(noise / start.noise_variance)), deviance

    first = np.pad(start.components.T * np.sqrt(start.variances), ((0, 0), (0, 1))) / units
    with single_threaded_blas():
        factor, noise = unpack(_fixed_point(step, np.append(first, 0.0)))
    mean, factor = spread.mean + scale * factor[:, -1], factor[:, :-1]
    axes, lengths, _ = np.linalg.svd(factor, full_matrices=False)
    values, rest, unbiased = lengths**2 + noise, noise * (table.dim - rank), rows / divisor(rows)
    if standardize:
        scale, unbiased = scales(variances * unbiased, True), 1.0
    return PCA(table.columns, mean, scale, axes.T, values * unbiased, rest * unbiased)


def _expect(
    origin: Floats, scale: Floats, factor: Floats, noise: float, block: Block
) -> tuple[Any, ...]:
    """Over the cells seen, the sums that regress each column on (z, 1); then -2 log likelihood."""
    block, weights = counted(block)
    factor, mean, rank = factor[:, :-1], factor[:, -1], factor.shape[1] - 1
    values = (block.values - origin) / scale
    gaps = np.isnan(values)
    seen, weights = 1.0 - gaps, weights * ~gaps.all(axis=1)
    values[gaps] = 0
    pairs = np.einsum("ja,jb->jab", factor, factor).reshape(len(factor), -1)
    precisions = (seen @ pairs).reshape(-1, rank, rank) / noise + np.eye(rank)
    covariances = np.linalg.inv(precisions)
    pull = (values @ factor - seen @ (factor * mean[:, None])) / noise
    means = np.einsum("iab,ib->ia", covariances, pull)
    residuals = means @ factor.T + mean - values
    misfit = np.einsum("ij,ij,ij->i", residuals, residuals, seen)
    squares = misfit + noise * (rank - np.einsum("iaa->i", covariances))
    deviance = misfit / noise + (means**2).sum(axis=1) + np.linalg.slogdet(precisions)[1]
    deviance += seen.sum(axis=1) * np.log(noise)
    means = np.pad(means, ((0, 0), (0, 1)), constant_values=1)
    second = np.einsum("ia,ib->iab", means, means)
    second[:, :-1, :-1] += covariances
    second *= weights[:, None, None]
    crosses = values.T @ (weights[:, None] * means)
    return (
        np.tensordot(seen.T, second, 1),
        crosses,
        second.sum(0),
        weights @ squares,
        weights @ deviance,
    )


def _add(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(np.add, first, second))


def _fixed_point(step: Callable[[Floats], tuple[Floats, float]], point: Floats) -> Floats:
    """Anderson acceleration. A leap that raises the deviance gives way to the plain step."""
    anderson, plain, best = Anderson(len(point)), point, np.inf
    for _ in track(range(_MOST_STEPS), "Fitting the gaps"):
        image, deviance = step(point)
        if point is not plain and not deviance <= best + 1e-13 * abs(best):
            anderson.forget()
            point = plain
            continue
        guess = anderson.guess(image, image - point)
        # A slow iteration takes small steps far from its end, but then the guess is far away.
        if max(np.linalg.norm(image - point), np.linalg.norm(guess - point)) < _TOLERANCE:
            return image
        point, plain, best = guess, image, deviance
    raise ConvergenceError(
        "the observed cells do not determine so many components; ask for fewer, "
        "or leave out the emptiest columns"
    )
