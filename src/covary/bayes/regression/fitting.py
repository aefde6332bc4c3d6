"""`covary.regress`: checking its arguments, and the steps from a table to a fitted model."""

from dataclasses import replace
from numbers import Real
from typing import Any, Literal, cast

import numpy as np

from covary.bayes.columns import split_off
from covary.bayes.regression import priors
from covary.bayes.regression.equations import Equations
from covary.bayes.regression.gaps import observe
from covary.bayes.regression.line import Line
from covary.bayes.regression.model import INTERCEPT, Regression
from covary.bayes.regression.observations import Observations
from covary.bayes.regression.spreads import RootSpread
from covary.errors import ColumnError, DataError, ParameterError, SingularError, listed
from covary.forms.base import others
from covary.forms.dense import Dense
from covary.gaussian import Gaussian
from covary.tables import Block, Table, as_table
from covary.tables.names import is_unnamed
from covary.threads import blas_for
from covary.typing import Data, Floats, Name

type Prior = Literal["evidence", "flat"] | float | Gaussian
type Names = tuple[Name, ...]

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
    _require_valid(prior, noise_variance)
    table = _target_last(as_table(data, weights), target)
    if intercept and INTERCEPT in table.columns[:-1]:
        raise ColumnError(f"a column is named {INTERCEPT!r}; rename it, or pass intercept=False")
    if isinstance(prior, Gaussian):
        prior = _lined_up(prior, table.columns[:-1], intercept)
    with blas_for(min(table.dim, table.rows)):
        return _fitted(table, "flat" if prior == 0 else prior, noise_variance, bool(intercept))


def _require_valid(prior: Prior, noise_variance: float | None) -> None:
    named = isinstance(prior, str) and prior in ("evidence", "flat")
    ridge = isinstance(prior, Real) and 0 <= prior < np.inf
    if not (named or ridge or isinstance(prior, Gaussian)):
        raise ParameterError(
            f"prior is {prior!r}; use 'evidence', 'flat', a ridge strength or a Gaussian"
        )
    known = isinstance(noise_variance, Real) and 0 < noise_variance < np.inf
    if not (known or noise_variance is None):
        raise ParameterError(f"noise_variance is {noise_variance!r}; give a positive one, or None")


def _target_last(table: Table, target: Any) -> Table:
    if np.ndim(target):
        name = "target"
        while name in (*table.columns, *table.label_columns):
            name += "_"
        return table.with_column(name, target)
    target, rest = split_off(table, target)
    if target in table.label_columns:
        raise DataError(f"the target {target!r} is not numeric; bayes.Classifier predicts labels")
    return table.select([*rest, target])


def _lined_up(prior: Gaussian, columns: Names, intercept: bool) -> Gaussian:
    """The prior, with its columns in the order of the coefficients that it covers."""
    names = (INTERCEPT, *columns) if intercept and prior.dim > len(columns) else columns
    if prior.dim != len(names):
        optional = ", and one before them if it covers the intercept" if intercept else ""
        raise ParameterError(
            f"the prior has {prior.dim} columns; give one for each of {listed(columns)}{optional}"
        )
    return prior if is_unnamed(prior.columns) else prior.marginal(names)


def _fitted(table: Table, prior: Prior, noise: float | None, intercept: bool) -> Regression:
    seen, columns = observe(table), table.columns[:-1]
    covers_intercept = isinstance(prior, Gaussian) and prior.dim > len(columns)
    equations = _equations(seen, intercept, covers_intercept)
    if prior == "flat":
        _require_determined(equations, seen, columns)
    fit = _solved(equations, prior, seen, noise)
    line, log_evidence = _line(fit, seen, intercept, covers_intercept), fit.log_evidence
    if prior == "flat" and not seen.notes and table.rows * table.dim <= _MOST_REFINED_CELLS:
        line = _refined(line, table, fit.noise_variance)
    if log_evidence is not None and intercept and not covers_intercept:
        log_evidence -= float(np.log(seen.weight)) / 2  # What the flat height integrates to.
    target = seen.root[-1] if intercept else equations.response  # About its mean, or about zero.
    return Regression(
        target=table.columns[-1],
        columns=columns,
        intercept=intercept,
        prior=fit.prior,
        ridge=fit.ridge,
        noise_variance=fit.noise_variance,
        dof=fit.dof,
        log_evidence=log_evidence,
        r_squared=_r_squared(equations, fit.mean, target),
        count=seen.count,
        notes=seen.notes,
        line=line,
        predictors=seen.predictors,
    )


def _equations(seen: Observations, intercept: bool, covers_intercept: bool) -> Equations:
    """The scatter's root holds the equations for the slopes, and the mean is one more."""
    both, rows, level = seen.root.T, seen.noise_weight, np.sqrt(seen.weight)
    if covers_intercept:  # The line's height at the mean becomes the first unknown.
        both = np.pad(both, ((0, 1), (1, 0)))
        both[-1, 0], both[-1, -1] = level, level * seen.mean[-1]
    elif intercept:  # A height with a flat prior uses up the mean, whatever the slopes are.
        rows -= 1
    else:
        both = np.vstack([both, level * seen.mean])
    return Equations(both[:, :-1], both[:, -1], rows)


def _solved(
    equations: Equations, prior: Prior, seen: Observations, noise: float | None
) -> priors.Fit:
    if isinstance(prior, Gaussian):
        return priors.gaussian(equations, *_mean_and_root(prior, seen.mean[:-1]), noise)
    if prior == "evidence":
        return priors.evidence(equations, seen.weight, noise)
    if prior == "flat":
        return priors.flat(equations, noise)
    return priors.ridge(equations, float(prior), noise)


def _mean_and_root(prior: Gaussian, centre: Floats) -> tuple[Floats, Floats]:
    """Of the equations' unknowns, in which the height at the centre stands for the intercept."""
    if prior.dim == len(centre):
        return prior.mean, prior.std if prior.form.independent else prior.form.root()
    mean, root = prior.mean.copy(), prior.form.root().copy()
    mean[0] += centre @ mean[1:]
    root[0] += centre @ root[1:]
    return mean, root


def _line(fit: priors.Fit, seen: Observations, intercept: bool, covers_intercept: bool) -> Line:
    centre = seen.mean[:-1]
    if covers_intercept:
        return Line.from_joint(centre, fit.mean, cast(RootSpread, fit.spread).root)
    if not intercept:
        return Line(np.zeros(len(centre)), 0.0, 0.0, fit.mean, fit.spread)
    height_std = (fit.noise_variance / seen.weight) ** 0.5
    return Line(centre, float(seen.mean[-1]), height_std, fit.mean, fit.spread)


def _r_squared(equations: Equations, solution: Floats, target: Floats) -> float:
    """The share of the target's sum of squares that the solution accounts for."""
    misses = equations.response - equations.design @ solution
    return float(1 - misses @ misses / (target @ target)) if target.any() else 1.0


def _require_determined(equations: Equations, seen: Observations, columns: Names) -> None:
    form = Dense.from_root(equations.design.T / np.sqrt(seen.weight), seen.predictors.resolution)
    if form.rank < form.dim:
        dependent = listed(columns[j] for j in others(form.basis, form.dim))
        raise SingularError(
            f"least squares has no single answer: in these rows, {dependent} is constant or "
            "follows from the other columns; leave it out, or use prior='evidence' or a ridge"
        )


def _refined(line: Line, table: Table, noise_variance: float) -> Line:
    """A least-squares line, less the error that its residuals show in extended precision."""
    if not noise_variance:
        return line

    def gradient(block: Block) -> Floats:
        values, weights = block.values, block.weights
        if weights is not None:  # A row of no weight may have gaps.
            values, weights = values[weights > 0], weights[weights > 0]
        offsets = np.subtract(values[:, :-1], line.centre, dtype=np.longdouble)
        misses = values[:, -1] - offsets.dot(line.slopes) - line.height
        misses *= 1 if weights is None else weights
        return np.append(misses.sum(), misses.dot(offsets))

    pull = table.reduce(gradient).astype(float) / noise_variance
    root = cast(RootSpread, line.spread).root
    height = line.height + line.height_std**2 * pull[0]
    return replace(line, height=float(height), slopes=line.slopes + root @ (pull[1:] @ root))
