"""Each prior: how it makes its problem the standard one, and how it estimates the noise.

`noise` is the noise variance if it is known.
"""

from typing import NamedTuple

import numpy as np

from covary.bayes.regression.linear import Problem, Solution
from covary.errors import DataError
from covary.gaussian import Gaussian
from covary.typing import Floats

_LEAST_SPARE_ROWS = 1e-6  # Weights that add up to 1 may do so only to rounding.


class Posterior(NamedTuple):
    """Of a problem's unknowns, with its covariance held as a `Line` holds it."""

    prior: str
    ridge: float | None
    noise_variance: float
    dof: float
    log_evidence: float | None
    mean: Floats
    root: Floats
    unseen: Floats | None = None
    seen: Floats | None = None


def flat(problem: Problem, noise: float | None) -> Posterior:
    dof = problem.rows - problem.width
    _require_noise(noise, dof)
    solution = problem.solve(0.0)
    noise = noise or solution.misfit / dof
    return Posterior("flat", 0.0, noise, dof, None, solution.mean, solution.root * np.sqrt(noise))


def ridge(problem: Problem, strength: float, noise: float | None) -> Posterior:
    _require_noise(noise, problem.rows)
    posterior = _shrunk("ridge", problem, np.ones(problem.width), strength, noise)
    # A given strength ties the prior's variance to the noise, so the slopes use up no rows.
    return posterior._replace(dof=max(problem.rows, 1.0))


def evidence(problem: Problem, weight: float, noise: float | None) -> Posterior:
    _require_noise(noise, problem.rows)
    sizes = np.linalg.norm(problem.design / np.sqrt(weight), axis=0)
    scales = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    standard = problem.scaled(scales)
    return _shrunk("evidence", standard, scales, standard.best_ridge(noise), noise)


def gaussian(problem: Problem, prior: Gaussian, centre: Floats, noise: float | None) -> Posterior:
    _require_noise(noise, problem.rows)
    origin, root = _origin_and_root(prior, centre)
    rest = Problem(problem.design, problem.response - problem.design @ origin, problem.rows)
    standard = rest.scaled(root)
    noise = noise or standard.best_noise()
    posterior = _shrunk("Gaussian", standard, root, noise, noise)
    return posterior._replace(ridge=None, mean=origin + posterior.mean)


def _origin_and_root(prior: Gaussian, centre: Floats) -> tuple[Floats, Floats]:
    if prior.dim == len(centre):
        return prior.mean, prior.std if prior.form.independent else prior.form.root()
    origin, root = prior.mean.copy(), prior.form.root().copy()
    origin[0] += centre @ origin[1:]  # From the intercept to the height at the centre.
    root[0] += centre @ root[1:]
    return origin, root


def _shrunk(
    name: str, standard: Problem, root: Floats, strength: float, noise: float | None
) -> Posterior:
    """The posterior of root @ u, where u solves the standard problem. A 1-D root is diagonal."""

    def mapped(columns: Floats) -> Floats:
        return root @ columns if root.ndim == 2 else (columns.T * root).T

    thin = root.ndim == 1 and len(standard.design) < standard.width
    solution = standard.solve_thin(strength) if thin else standard.solve(strength)
    noise = float(noise or solution.misfit / standard.rows)
    return Posterior(
        prior=name,
        ridge=strength,
        noise_variance=noise,
        dof=_dof(solution, standard.rows, len(root)),
        log_evidence=float(standard.log_evidence(solution.misfit, solution.log_stretch, noise)),
        mean=mapped(solution.mean),
        root=mapped(solution.root) * np.sqrt(noise),
        unseen=root * np.sqrt(noise / strength) if thin else None,
        seen=solution.seen,
    )


def _dof(solution: Solution, rows: float, unknowns: int) -> float:
    """Fitted slopes use up rows. But the wider the table, the more of a prediction's variance is
    the prior's, which every row helps to estimate.
    """
    used = solution.parameters * min(rows / unknowns, 1) ** 2
    return float(max(rows - used, 1))


def _require_noise(noise: float | None, spare_rows: float) -> None:
    if noise is None and spare_rows < _LEAST_SPARE_ROWS:
        raise DataError(
            "the rows are too few to estimate the noise from; give noise_variance, or more rows "
            "(a weight says how often a row counts)"
        )
