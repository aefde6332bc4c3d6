"""Each prior: how it makes its equations the standard ones, and how it estimates the noise.

Throughout, `noise` is the noise variance if it is known.
"""

from typing import NamedTuple

import numpy as np

from covary.bayes.regression.equations import Equations
from covary.bayes.regression.evidence import best_noise, best_ridge
from covary.bayes.regression.spreads import RootSpread, Spread, WideSpread
from covary.errors import DataError
from covary.typing import Floats

_LEAST_SPARE_ROWS = 1e-6  # Weights that add up to 1 may do so only to rounding.


class Fit(NamedTuple):
    """The posterior of the equations' unknowns, and the settings that it was found under."""

    mean: Floats
    spread: Spread
    prior: str
    ridge: float | None
    noise_variance: float
    log_evidence: float | None
    dof: float = np.inf
    """Of the estimate of the noise variance."""


def flat(equations: Equations, noise: float | None) -> Fit:
    dof = equations.rows - equations.unknowns
    _require_noise(noise, dof)
    solution = equations.solve(0.0)
    variance = noise or solution.misfit / dof
    spread = RootSpread(solution.root * np.sqrt(variance))
    return Fit(solution.mean, spread, "flat", 0.0, variance, None, np.inf if noise else dof)


def ridge(equations: Equations, strength: float, noise: float | None) -> Fit:
    _require_noise(noise, equations.rows)
    fit = _shrunk("ridge", equations, np.ones(equations.unknowns), strength, noise)
    # A given strength ties the prior's variance to the noise, so the slopes use up no rows.
    return fit if noise else fit._replace(dof=max(equations.rows, 1.0))


def evidence(equations: Equations, weight: float, noise: float | None) -> Fit:
    """`weight` is that of all the rows, which the predictors are standardised by."""
    _require_noise(noise, equations.rows)
    sizes = np.linalg.norm(equations.design / np.sqrt(weight), axis=0)
    scales = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    standard = equations.scaled(scales)
    strength = best_ridge(standard, noise)
    fit = _shrunk("evidence", standard, scales, strength, noise)
    return fit if noise else fit._replace(dof=_tuned_dof(standard, strength, len(scales)))


def gaussian(equations: Equations, mean: Floats, root: Floats, noise: float | None) -> Fit:
    """The prior has this mean and this root of its covariance. A 1-D root is diagonal."""
    _require_noise(noise, equations.rows)
    design, rows = equations.design, equations.rows
    standard = Equations(design, equations.response - design @ mean, rows).scaled(root)
    variance = noise or best_noise(standard)
    fit = _shrunk("Gaussian", standard, root, variance, variance)
    dof = np.inf if noise else _tuned_dof(standard, variance, len(mean))
    return fit._replace(mean=mean + fit.mean, ridge=None, dof=dof)


def _shrunk(
    prior: str, standard: Equations, root: Floats, strength: float, noise: float | None
) -> Fit:
    """The posterior of root @ u, where u solves the standard problem. A 1-D root is diagonal."""

    def mapped(columns: Floats) -> Floats:
        return root @ columns if root.ndim == 2 else (columns.T * root).T

    wide = root.ndim == 1 and len(standard.design) < standard.unknowns
    solution = standard.solve_wide(strength) if wide else standard.solve(strength)
    noise = float(noise or solution.misfit / standard.rows)
    spread: Spread
    if solution.root is None:
        spread = WideSpread(root * np.sqrt(noise / strength), standard, strength)
    else:
        spread = RootSpread(mapped(solution.root) * np.sqrt(noise))
    log_evidence = float(standard.log_evidence(solution.misfit, solution.log_stretch, noise))
    return Fit(mapped(solution.mean), spread, prior, strength, noise, log_evidence)


def _tuned_dof(standard: Equations, strength: float, unknowns: int) -> float:
    """The rows that are left once each direction that the data determine has used one up.

    The wider the table, the more of a prediction's variance is the prior's, which every row helps
    to estimate, and so the fewer rows count as used.
    """
    squares, rows = standard.spectrum.singular**2, standard.rows
    determined = (squares / (squares + strength)).sum()
    return float(max(rows - determined * min(rows / unknowns, 1) ** 2, 1))


def _require_noise(noise: float | None, spare_rows: float) -> None:
    if noise is None and spare_rows < _LEAST_SPARE_ROWS:
        raise DataError(
            "the rows are too few to estimate the noise from; give noise_variance, or more rows "
            "(a weight says how often a row counts)"
        )
