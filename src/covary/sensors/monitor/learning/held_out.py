"""Fitting Gaussians to standardised rows, and scoring each row with its block of time left out."""

from itertools import pairwise

import numpy as np

from covary.estimate.robust import Ellipsoid
from covary.forms.gaps import zero_filled
from covary.sensors.monitor.model.calibration import BLOCKS
from covary.sensors.monitor.model.detector import Detector
from covary.sensors.monitor.model.features import Windows
from covary.threads import thread_map
from covary.typing import Bools, Floats

_MOST_FITTED_ROWS = 6_000
_FEWEST_THREADED_CELLS = 1 << 17
_EM_STEPS, _EM_STEPS_FOR_FEW_GAPS = 6, 2
_FEW_GAPS = 0.05  # Of the column that has most.
_OVERFITTED = 2.0
_SHRINKAGE = 0.05
_NEGLIGIBLE = 0.02  # So few rows with gaps are left out rather than filled.
# Of unit variances. An exact rule between columns must break by a thousandth to count as broken.
_LEAST_VARIANCE = 1e-6


def cross_validate(
    windows: Windows, trusted: Bools, noise: Floats, dim: int, cut_at: Bools | None = None
) -> tuple[Detector, Floats]:
    """The detector of the trusted windows, and each window's surprise with its block left out.

    Blocks begin at trusted rows, or at those of `cut_at`, so a long fault falls within one.
    """
    cells, width = windows.cells, len(noise)
    fitted = thinned(trusted, width)
    rows = int(fitted.sum())

    def attempt(shrinkage: float) -> tuple[Detector, Floats]:
        floor, surprises = noise**2 + shrinkage, np.zeros(len(cells))
        whole = fit_rows(cells[fitted], floor)

        def score_without(block: slice) -> None:
            others = fitted.copy()
            others[block] = False
            # With few rows, a start from the whole fit would leak the block into its own model.
            fit = fit_rows(cells[others], floor, whole if rows >= 8 * width else None)
            surprises[block] = Detector(dim, fit.mean, fit.whitener).surprises(windows.take(block))
            if not shrinkage:
                surprises[block] *= _inflation(rows, width) / _inflation(int(others.sum()), width)

        parts = blocks(trusted if cut_at is None else cut_at, rows if rows <= 20 else BLOCKS)
        list((thread_map if cells.size > _FEWEST_THREADED_CELLS else map)(score_without, parts))
        return Detector(dim, whole.mean, whole.whitener), surprises

    def deviance(outcome: tuple[Detector, Floats]) -> float:
        """Minus twice the log likelihood of a typical held-out cell, give or take a constant."""
        return float(
            np.median(outcome[1][trusted]) - 2 * np.log(outcome[0].whitener.diagonal()).mean()
        )

    shrinkage = shrinkage_for(rows, width)
    outcome = attempt(shrinkage)
    # Slow series hold less than their rows suggest. Then held-out rows score far above 1.
    if not shrinkage and np.median(outcome[1][trusted]) > _OVERFITTED:
        return min(outcome, attempt(_SHRINKAGE), key=deviance)
    return outcome


def fit_rows(rows: Floats, floor: Floats, start: Ellipsoid | None = None) -> Ellipsoid:
    """The Gaussian of the rows with `floor` added to its variances. Gaps take a few steps of EM:
    more would only fit the noise in the rows' tightest relations.
    """
    gaps = np.isnan(rows)
    floor = len(rows) * np.diag(floor + _LEAST_VARIANCE)
    if (gappy := gaps.any(axis=1)).mean() < _NEGLIGIBLE:
        return Ellipsoid.around(rows[~gappy], floor)
    if start is not None:
        return start.refitted(rows, floor)
    counts = gaps.sum(axis=0)
    fit = Ellipsoid.around(zero_filled(rows), floor + np.diag(counts))
    for _ in range(_EM_STEPS_FOR_FEW_GAPS if counts.max() < _FEW_GAPS * len(rows) else _EM_STEPS):
        fit = fit.refitted(rows, floor)
    return fit


def blocks(counted: Bools, count: int) -> list[slice]:
    """Consecutive runs of rows, each with as many of the counted ones."""
    rows = np.flatnonzero(counted)
    starts = [part[0] for part in np.array_split(rows, min(count, len(rows)))]
    return [slice(*ends) for ends in pairwise([0, *starts[1:], len(counted)])]


def thinned(trusted: Bools, width: int) -> Bools:
    """No more of the trusted rows than a covariance needs. Their neighbours would add little."""
    share = max(_MOST_FITTED_ROWS, 30 * width) / trusted.sum()
    return np.asarray(trusted & (np.random.default_rng(0).random(len(trusted)) < share))


def shrinkage_for(rows: int, width: int) -> float:
    """What to add to unit variances when, with a block left out, rows are few for the columns."""
    enough = rows * (BLOCKS - 1) / BLOCKS >= 1.6 * width + 8
    return 0.0 if enough else width / (4 * rows)


def _inflation(rows: int, width: int) -> float:
    """By how much a Gaussian fitted to this many rows overstates a new row's squared distance."""
    return rows / max(rows - width - 2, 1)
