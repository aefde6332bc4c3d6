"""`covary.regress`: from a table and a prior to the one problem that `linear` solves."""

from typing import Any, Literal, NamedTuple

import numpy as np

from covary.bayes.linear import Problem
from covary.bayes.observations import observe, refined
from covary.bayes.regression import INTERCEPT, Line, Regression
from covary.errors import ColumnError, DataError, ParameterError, SingularError, listed
from covary.forms.base import others
from covary.forms.dense import Dense
from covary.gaussian import Gaussian
from covary.tables import Table, as_table
from covary.tables.names import is_unnamed
from covary.threads import blas_for
from covary.typing import Data, Floats, Name

Prior = Literal["evidence", "flat"] | float | Gaussian
Names = tuple[Name, ...]


class _Basis(NamedTuple):
    """weights = origin + root @ u, for independent u. A 1-D root is a diagonal one."""

    origin: Floats
    root: Floats

    def mapped(self, columns: Floats) -> Floats:
        return self.root @ columns if self.root.ndim == 2 else (columns.T * self.root).T


def regress(
    data: Data,
    target: Any,
    prior: Prior = "evidence",
    *,
    noise_variance: float | None = None,
    intercept: bool = True,
    weights: Any = None,
) -> Regression:
    """Bayesian linear regression: target = intercept + slopes @ the other columns + noise.

    Args:
        data: Any table. Rows with gaps count for the cells they have.
        target: The name of a column, or one value for each row.
        prior: "evidence" gives the slopes of standardised predictors one variance, that of greatest
            evidence. "flat" is least squares. A number is a ridge strength, so the prior is
            N(0, noise_variance / ridge). A Gaussian covers the slopes, or all the coefficients.
        noise_variance: Estimated if None.
        intercept: Whether there is one. Its prior is flat, unless a Gaussian prior covers it.
        weights: How often each row counts: an array, or the name of a column.
    """
    named = isinstance(prior, str) and prior in ("evidence", "flat")
    if not (named or isinstance(prior, Gaussian) or _is_size(prior)):
        raise ParameterError(
            f"prior is {prior!r}; use 'evidence', 'flat', a ridge strength or a Gaussian"
        )
    if noise_variance is not None and not (_is_size(noise_variance) and noise_variance > 0):
        raise ParameterError(f"noise_variance is {noise_variance!r}; give a positive one, or None")
    table = _target_last(as_table(data, weights), target)
    if intercept and INTERCEPT in table.columns[:-1]:
        raise ColumnError(f"a column is named {INTERCEPT!r}; rename it, or pass intercept=False")
    if isinstance(prior, Gaussian):
        prior = _lined_up(prior, table.columns[:-1], intercept)
    with blas_for(table.dim):
        return _solved(table, prior or "flat", noise_variance, intercept)


def _is_size(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and 0 <= float(value) < np.inf


def _target_last(table: Table, target: Any) -> Table:
    if np.ndim(target):
        name = "target"
        while name in (*table.columns, *table.label_columns):
            name += "_"
        return table.with_column(name, target)
    if table.unnamed and isinstance(target, int) and -table.dim <= target < 0:
        target += table.dim
    (target,) = table.select([target]).columns
    if target in table.label_columns:
        raise DataError(f"the target {target!r} is not numeric; bayes.Classifier predicts labels")
    if not (rest := [name for name in table.columns if name != target]):
        raise DataError(f"there is no numeric column to predict {target!r} from")
    return table.select([*rest, target])


def _lined_up(prior: Gaussian, columns: Names, intercept: bool) -> Gaussian:
    names = (INTERCEPT, *columns) if intercept and prior.dim > len(columns) else columns
    if prior.dim != len(names):
        raise ParameterError(
            f"the prior has {prior.dim} columns; give one for each of {listed(columns)}"
            + ", and one before them if it covers the intercept" * intercept
        )
    return prior if is_unnamed(prior.columns) else prior.marginal(names)


def _solved(
    table: Table, prior: Prior, noise_variance: float | None, intercept: bool
) -> Regression:
    seen = observe(table)
    columns, level = table.columns[:-1], np.sqrt(seen.weight)
    kind = "Gaussian" if isinstance(prior, Gaussian) else "ridge" if _is_size(prior) else str(prior)
    # At the data's centre, a line's height is independent of its slopes. If its prior is flat, it
    # takes up the mean and one row; if not, the mean is one more equation for the rest.
    flat_height = intercept and not (isinstance(prior, Gaussian) and prior.dim > len(columns))
    centre, equations = seen.mean[:-1] * intercept, seen.root.T
    if not intercept:
        equations = np.vstack([equations, level * seen.mean])
    elif not flat_height:
        equations = np.pad(equations, ((0, 1), (1, 0)))
        equations[-1, [0, -1]] = level, level * seen.mean[-1]
    design, response = equations[:, :-1], equations[:, -1]

    if kind == "flat":
        _require_determined(design / level, seen.resolution[:-1], columns)
    basis = _basis(prior, design / level, centre)
    scaled = design @ basis.root if basis.root.ndim == 2 else design * basis.root
    problem = Problem(scaled, response - design @ basis.origin, seen.noise_weight - flat_height)
    if noise_variance is None and problem.rows <= len(columns) * (kind == "flat"):
        raise DataError(
            f"rows worth {seen.noise_weight:g} leave nothing to estimate the noise from; give "
            "noise_variance, or more rows (a weight says how often a row counts)"
        )
    if isinstance(prior, Gaussian):
        ridge = noise_variance or problem.best_noise()
    elif prior == "evidence":
        ridge = problem.best_ridge(noise_variance)
    else:
        ridge = 0.0 if prior == "flat" else float(prior)
    solution = problem.solve(ridge, thin=basis.root.ndim == 1 and len(design) < len(columns))

    # Fitted slopes use up rows. But the wider the table, the more of a prediction's variance is
    # the prior's, which every row helps to estimate. A given ridge ties the two, and uses none.
    used = solution.parameters * min(problem.rows / len(columns), 1) ** 2 * (kind != "ridge")
    dof = max(problem.rows - used, 0 if kind == "flat" else 1)
    noise = noise_variance or solution.misfit / (dof if kind == "flat" else problem.rows)
    noise = ridge if kind == "Gaussian" else noise
    evidence = problem.log_evidence(solution.misfit, solution.log_stretch, noise)

    mean, root = basis.origin + basis.mapped(solution.mean), basis.mapped(solution.root)
    misses, spread = response - design @ mean, seen.root[-1] if intercept else response
    if len(mean) == len(columns):
        mean, root = np.append(seen.mean[-1] * intercept, mean), np.pad(root, ((1, 0), (1, 0)))
        root[0, 0] = intercept / level
    if kind == "flat" and not seen.notes:
        mean = refined(table, centre, mean, root)
    unseen = None if solution.seen is None else basis.root * np.sqrt(noise / ridge)
    return Regression(
        target=table.columns[-1],
        columns=columns,
        intercept=bool(intercept),
        prior=kind,
        ridge=None if kind == "Gaussian" else ridge,
        noise_variance=float(noise),
        dof=float(dof) if noise_variance is None else np.inf,
        log_evidence=None if kind == "flat" else float(evidence - flat_height * np.log(level)),
        r_squared=float(1 - misses @ misses / (spread @ spread)) if spread.any() else 1.0,
        count=seen.count,
        notes=seen.notes,
        line=Line(centre, mean, root * np.sqrt(noise), unseen, solution.seen),
        predictors=seen.predictors,
    )


def _basis(prior: Prior, design: Floats, centre: Floats) -> _Basis:
    zeros = np.zeros(len(centre))
    if prior == "evidence":
        sizes = np.linalg.norm(design, axis=0)
        return _Basis(zeros, np.divide(1, sizes, out=zeros.copy(), where=sizes > 0))
    if not isinstance(prior, Gaussian):
        return _Basis(zeros, zeros + 1)
    if prior.dim == len(centre):
        return _Basis(prior.mean, prior.std if prior.form.independent else prior.form.root())
    origin, root = prior.mean.copy(), prior.form.root().copy()
    origin[0] += centre @ origin[1:]  # From the intercept to the height at the centre.
    root[0] += centre @ root[1:]
    return _Basis(origin, root)


def _require_determined(design: Floats, resolution: Floats, columns: Names) -> None:
    form = Dense.from_root(design.T, resolution)
    if form.rank < form.dim:
        dependent = listed(columns[j] for j in others(form.basis, form.dim))
        raise SingularError(
            f"least squares has no single answer: in these rows, {dependent} is constant or "
            "follows from the other columns; leave it out, or use prior='evidence' or a ridge"
        )
