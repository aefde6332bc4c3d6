"""From a table with gaps to its expected moments."""

from dataclasses import replace

import numpy as np

from covary.estimate.em.ascent import Ascent
from covary.estimate.em.estimate import Estimate
from covary.estimate.em.expectation import GappyRows
from covary.estimate.em.likelihood import maximum_likelihood
from covary.estimate.em.regularized import regularized_fit
from covary.estimate.em.step import Regularizer
from covary.forms.dense import Dense
from covary.moments import Moments
from covary.tables import Table
from covary.threads import blas_for
from covary.typing import Floats


def expected_moments(
    table: Table,
    complete_rows: Moments,
    regularize: Regularizer | None = None,
    mean: Floats | None = None,
    tolerance: float = 1e-7,
) -> tuple[Moments, Dense]:
    """The moments at EM's fixed point, and the covariance fitted from them.

    `regularize` acts inside each step, `mean` is the mean if it is known, and `tolerance` is in
    standard deviations.
    """
    with blas_for(table.dim):
        rows = GappyRows(table, complete_rows, mean)
        if regularize is None and rows.columns.count == rows.complete.count:  # The rest are empty.
            return replace(rows.complete, incomplete=0), rows.complete_form
        ascent = Ascent(rows, regularize, tolerance)
        shift, cov = np.zeros(table.dim), np.diag(rows.columns.variance)
        start = cov if regularize is None else regularize(cov.copy())
        if not start.any():  # Every column is constant.
            form = Dense.from_cov(start)
        elif regularize is None:
            answer = maximum_likelihood(ascent).image()
            shift, cov, form = answer.mean, answer.form.cov(), answer.form
            if form.rank == form.dim:  # Its root goes back into the order of the columns.
                form = Dense.from_root(form.root())
        else:
            step = regularized_fit(ascent, Estimate.of(shift, Dense.from_cov(start)))
            assert step.added is not None
            shift, cov = step.image().mean, step.estimate.colored(step.cov)
            form = Dense.from_cov(cov + step.added)
    count, weight = rows.columns.count, rows.weight
    return Moments(table.columns, count, weight, rows.centre, shift, cov * weight), form
