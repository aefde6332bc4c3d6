"""`covary.regress`"""

from typing import Any, Literal, NamedTuple

import numpy as np

from covary.bayes.linear import Problem
from covary.bayes.observations import Observations, observe
from covary.bayes.regression import INTERCEPT, Line, Regression
from covary.errors import ColumnError, DataError, ParameterError, SingularError, listed
from covary.forms.base import others
from covary.forms.dense import Dense
from covary.gaussian import Gaussian
from covary.tables import Table, as_table
from covary.tables.names import is_unnamed
from covary.typing import Data, Floats, Name

Prior = Literal["evidence", "flat"] | float | Gaussian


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
    if not (isinstance(prior, Gaussian) or prior in ("evidence", "flat") or _is_size(prior)):
        raise ParameterError(
            f"prior is {prior!r}; use 'evidence', 'flat', a ridge strength or a Gaussian"
        )
    if noise_variance is not None and not (_is_size(noise_variance) and noise_variance > 0):
        raise ParameterError(f"noise_variance is {noise_variance!r}; give a positive one, or None")
    table = _target_last(as_table(data, weights), target)
    *columns, target = table.columns
    if intercept and INTERCEPT in columns:
        raise ColumnError(f"a column is named {INTERCEPT!r}; rename it, or pass intercept=False")
    return _solved(
        observe(table), tuple(columns), target, prior or "flat", noise_variance, intercept
    )


def _is_size(value: object) -> bool:
    return isinstance(value, int | float | np.number) and 0 <= value < np.inf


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


def _solved(
    seen: Observations,
    columns: tuple[Name, ...],
    target: Name,
    prior: Prior,
    noise_variance: float | None,
    intercept: bool,
) -> Regression:
    rows, centre, level = seen.root.T, seen.mean[:-1], np.sqrt(seen.weight)
    prior = _lined_up(prior, columns, intercept) if isinstance(prior, Gaussian) else prior
    # About the data's centre, a flat intercept is independent of the slopes, and takes one row.
    free_height = intercept and not (isinstance(prior, Gaussian) and prior.dim > len(columns))
    if not free_height:
        rows = np.vstack([rows, level * seen.mean])
    if not intercept:
        centre = np.zeros(len(columns))
    design, response = rows[:, :-1], rows[:, -1]
    total = (seen.root[-1] ** 2).sum() if intercept else response @ response
    if intercept and not free_height:
        design = np.column_stack([np.zeros(len(rows)), design])
        design[-1, 0], design[-1, 1:] = level, 0.0

    basis = _basis(prior, design, seen.weight, centre)
    scaled = design @ basis.root if basis.root.ndim == 2 else design * basis.root
    problem = Problem(scaled, response - design @ basis.origin, seen.noise_weight - free_height)
    if prior == "flat":
        _require_determined(design / level, seen.resolution[:-1], columns)
    if noise_variance is None and problem.rows <= (len(columns) if prior == "flat" else 0):
        raise DataError(
            f"rows worth {seen.noise_weight:g} leave nothing to estimate the noise from; give "
            "noise_variance, or more rows (a weight says how often a row counts)"
        )
    ridge = _ridge(problem, prior, noise_variance)
    solution = problem.solve(ridge, thin=basis.root.ndim == 1 and len(rows) < len(columns))

    if noise_variance is not None:
        noise, dof = float(noise_variance), np.inf
    elif prior == "flat":
        noise, dof = solution.misfit / (dof := problem.rows - len(columns)), dof
    else:
        noise = ridge if isinstance(prior, Gaussian) else solution.misfit / problem.rows
        # A tuned noise variance is estimated from the residuals alone, if any are left over.
        spare = problem.rows > len(columns) and not _is_size(prior)
        dof = problem.rows - spare * solution.parameters

    mean = basis.origin + basis.mapped(solution.mean)
    root = basis.mapped(solution.root) * np.sqrt(noise)
    residuals = response - design @ mean
    if len(mean) == len(columns):
        mean = np.append(seen.mean[-1] * intercept, mean)
        root = np.pad(root, ((1, 0), (1, 0)))
        root[0, 0] = np.sqrt(noise) / level * intercept
    unseen = None if solution.seen is None else basis.root * np.sqrt(noise / ridge)
    evidence = problem.log_evidence(solution.misfit, solution.log_stretch, noise)
    return Regression(
        target=target,
        columns=columns,
        intercept=bool(intercept),
        prior="Gaussian"
        if isinstance(prior, Gaussian)
        else "ridge"
        if _is_size(prior)
        else str(prior),
        ridge=None if isinstance(prior, Gaussian) else ridge,
        noise_variance=float(noise),
        dof=float(dof),
        log_evidence=None if prior == "flat" else float(evidence - free_height * np.log(level)),
        r_squared=float(1 - residuals @ residuals / total) if total else 1.0,
        count=seen.count,
        notes=_notes(seen, prior == "evidence" and solution.parameters < 1e-6),
        line=Line(centre, mean, root, unseen, solution.seen),
        predictors=seen.predictors,
    )


def _lined_up(prior: Gaussian, columns: tuple[Name, ...], intercept: bool) -> Gaussian:
    names = (INTERCEPT, *columns) if intercept and prior.dim > len(columns) else columns
    if prior.dim != len(names):
        raise ParameterError(
            f"the prior has {prior.dim} columns; give one for each of {listed(columns)}"
            + ", and one before them if it covers the intercept" * intercept
        )
    return prior if is_unnamed(prior.columns) else prior.marginal(names)


def _basis(prior: Prior, design: Floats, weight: float, centre: Floats) -> _Basis:
    zeros = np.zeros(len(centre))
    if prior == "evidence":
        sizes = np.linalg.norm(design, axis=0) / np.sqrt(weight)
        return _Basis(zeros, np.divide(1, sizes, out=zeros.copy(), where=sizes > 0))
    if not isinstance(prior, Gaussian):
        return _Basis(zeros, zeros + 1)
    if prior.dim == len(centre):
        return _Basis(prior.mean, prior.std if prior.form.independent else prior.form.root())
    origin, root = prior.mean.copy(), prior.form.root().copy()
    origin[0] += centre @ origin[1:]  # From the intercept to the height at the centre.
    root[0] += centre @ root[1:]
    return _Basis(origin, root)


def _ridge(problem: Problem, prior: Prior, noise_variance: float | None) -> float:
    signal, spread = (problem.design**2).sum(), problem.response @ problem.response
    if isinstance(prior, Gaussian):  # Here u has variance 1, so the ridge is the noise variance.
        most = 10 * spread / problem.rows
        return noise_variance or problem.best_ridge(lambda ridge, _: ridge, 1e-30 * most, most)
    if prior != "evidence":
        return 0.0 if prior == "flat" else float(prior)
    signal = signal or 1.0
    if noise_variance is None:
        return problem.best_ridge(
            lambda _, misfit: misfit / problem.rows, 1e-22 * signal, 1e12 * signal
        )
    least = min(1e-22, 1e-6 * noise_variance / (spread or 1.0)) * signal
    return problem.best_ridge(lambda *_: noise_variance, least, 1e12 * signal)


def _require_determined(design: Floats, resolution: Floats, columns: tuple[Name, ...]) -> None:
    form = Dense.from_root(design.T, resolution)
    if form.rank < form.dim:
        dependent = listed(columns[j] for j in others(form.basis, form.dim))
        raise SingularError(
            f"least squares has no single answer: in these rows, {dependent} is constant or follows "
            "from the other columns; leave it out, or use prior='evidence' or a ridge"
        )


def _notes(seen: Observations, no_signal: bool) -> tuple[str, ...]:
    notes = {
        f"{seen.unlabelled:,} rows have no target, and were left out.": seen.unlabelled,
        f"{seen.gappy:,} rows have gaps, and were kept: filled by {seen.fill}.": seen.gappy,
        "The evidence is greatest with every slope at zero; prior='flat' shows how large they "
        "could be.": no_signal,
    }
    return tuple(note for note, applies in notes.items() if applies)
