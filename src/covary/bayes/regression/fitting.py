"""`covary.regress`: checking its arguments, and the steps from a table to a fitted model."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from covary.bayes.common import is_size
from covary.bayes.regression import priors
from covary.bayes.regression.line import Line
from covary.bayes.regression.linear import Problem
from covary.bayes.regression.model import INTERCEPT, Regression
from covary.bayes.regression.observations import Observations, observe
from covary.errors import ColumnError, DataError, ParameterError, SingularError, listed
from covary.forms.base import others
from covary.forms.dense import Dense
from covary.gaussian import Gaussian
from covary.tables import Block, Table, as_table
from covary.tables.names import is_unnamed
from covary.threads import blas_for
from covary.typing import Data, Floats, Name

Prior = Literal["evidence", "flat"] | float | Gaussian
Names = tuple[Name, ...]

# Extended precision is slow, and on some processors no longer than float64.
_MOST_REFINED_CELLS = 20_000 if np.finfo(np.longdouble).eps < 1e-18 else 0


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
    if not (named or isinstance(prior, Gaussian) or is_size(prior)):
        raise ParameterError(
            f"prior is {prior!r}; use 'evidence', 'flat', a ridge strength or a Gaussian"
        )
    if noise_variance is not None and not (is_size(noise_variance) and noise_variance > 0):
        raise ParameterError(f"noise_variance is {noise_variance!r}; give a positive one, or None")
    table = _target_last(as_table(data, weights), target)
    if intercept and INTERCEPT in table.columns[:-1]:
        raise ColumnError(f"a column is named {INTERCEPT!r}; rename it, or pass intercept=False")
    if isinstance(prior, Gaussian):
        prior = _lined_up(prior, table.columns[:-1], intercept)
    with blas_for(table.dim):
        return _fitted(table, "flat" if prior == 0 else prior, noise_variance, bool(intercept))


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
        optional = ", and one before them if it covers the intercept" if intercept else ""
        raise ParameterError(
            f"the prior has {prior.dim} columns; give one for each of {listed(columns)}{optional}"
        )
    return prior if is_unnamed(prior.columns) else prior.marginal(names)


def _fitted(table: Table, prior: Prior, noise: float | None, intercept: bool) -> Regression:
    seen, columns = observe(table), table.columns[:-1]
    centre = seen.mean[:-1] if intercept else np.zeros(len(columns))
    covers_intercept = isinstance(prior, Gaussian) and prior.dim > len(columns)
    problem = _equations(seen, intercept, covers_intercept)

    if isinstance(prior, Gaussian):
        posterior = priors.gaussian(problem, prior, centre, noise)
    elif prior == "evidence":
        posterior = priors.evidence(problem, seen.weight, noise)
    elif prior == "flat":
        _require_determined(problem, seen, columns)
        posterior = priors.flat(problem, noise)
    else:
        posterior = priors.ridge(problem, float(prior), noise)

    line = Line.of(posterior, centre, seen if intercept else None)
    if prior == "flat" and not seen.notes and table.rows * table.dim <= _MOST_REFINED_CELLS:
        line = _refined(line, table, posterior.noise_variance)
    log_evidence = posterior.log_evidence
    if log_evidence is not None and intercept and not covers_intercept:
        log_evidence -= float(np.log(seen.weight)) / 2  # What the flat intercept integrates to.
    misses = problem.response - problem.design @ posterior.mean
    spread = seen.root[-1] if intercept else problem.response
    return Regression(
        target=table.columns[-1],
        columns=columns,
        intercept=intercept,
        prior=posterior.prior,
        ridge=posterior.ridge,
        noise_variance=posterior.noise_variance,
        dof=posterior.dof if noise is None else np.inf,
        log_evidence=log_evidence,
        r_squared=float(1 - misses @ misses / (spread @ spread)) if spread.any() else 1.0,
        count=seen.count,
        notes=seen.notes,
        line=line,
        predictors=seen.predictors,
    )


def _equations(seen: Observations, intercept: bool, covers_intercept: bool) -> Problem:
    """The scatter's root holds the equations for the slopes, and the mean is one more."""
    equations, rows, level = seen.root.T, seen.noise_weight, np.sqrt(seen.weight)
    if covers_intercept:  # The line's height at the centre becomes the first unknown.
        equations = np.pad(equations, ((0, 1), (1, 0)))
        equations[-1, 0] = level
        equations[-1, -1] = level * seen.mean[-1]
    elif intercept:  # A height with a flat prior uses up the mean, whatever the slopes are.
        rows -= 1
    else:
        equations = np.vstack([equations, level * seen.mean])
    return Problem(equations[:, :-1], equations[:, -1], rows)


def _require_determined(problem: Problem, seen: Observations, columns: Names) -> None:
    form = Dense.from_root(problem.design.T / np.sqrt(seen.weight), seen.resolution[:-1])
    if form.rank < form.dim:
        dependent = listed(columns[j] for j in others(form.basis, form.dim))
        raise SingularError(
            f"least squares has no single answer: in these rows, {dependent} is constant or "
            "follows from the other columns; leave it out, or use prior='evidence' or a ridge"
        )


def _refined(line: Line, table: Table, noise_variance: float) -> Line:
    """A least-squares line, less the error that residuals in extended precision show."""
    if not noise_variance:
        return line
    exact = line.mean.astype(np.longdouble)

    def gradient(block: Block) -> Floats:
        rows = np.nan_to_num(block.values).astype(np.longdouble)  # Only weightless rows have gaps.
        design = np.column_stack([np.ones(len(rows)), rows[:, :-1] - line.centre])
        weights = 1 if block.weights is None else block.weights
        return np.asarray(((rows[:, -1] - design @ exact) * weights) @ design)

    for _ in range(2):
        exact += line.root @ (line.root.T @ table.reduce(gradient)) / noise_variance
    return replace(line, mean=exact.astype(np.float64))
