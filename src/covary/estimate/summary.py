"""From rows, with or without gaps, to the moments that a Gaussian is fitted from."""

from collections.abc import Callable
from functools import cached_property, partial

from covary.estimate.em import Regularizer, expected_moments
from covary.estimate.roots import accurate_form
from covary.forms.base import Form
from covary.forms.dense import Dense
from covary.forms.limits import require_dense
from covary.moments import Moments
from covary.tables import Table
from covary.threads import blas_for
from covary.typing import Floats


class Summary:
    """Maximum-likelihood moments, before any regularising, and the fitted covariance after it."""

    def __init__(self, moments: Moments, make_form: Callable[[], Form]) -> None:
        self.moments, self._make_form = moments, make_form

    @cached_property
    def form(self) -> Form:
        """With divisor n. Made on request, since it may take another pass."""
        with blas_for(self.moments.dim):
            return self._make_form()


def summarize(
    data: Table | Moments,
    regularize: Regularizer | None = None,
    mean: Floats | None = None,
    tolerance: float = 1e-7,
) -> Summary:
    """`regularize` maps a covariance to the one to use, inside each step of EM if there are gaps.

    Moments are taken about `mean` if it is known. `tolerance` is EM's, in standard deviations.
    """
    require_dense(data.dim)
    moments = data if isinstance(data, Moments) else complete_moments(data)
    if isinstance(data, Table) and moments.incomplete:
        moments, form = expected_moments(data, moments, regularize, mean, tolerance)
        return Summary(moments, lambda: form)
    moments.divisor()
    moments = moments.about(mean)
    if regularize is not None:
        return Summary(moments, lambda: Dense.from_cov(regularize(moments.cov())))
    if isinstance(data, Moments):
        return Summary(moments, lambda: Dense.from_cov(moments.cov()))
    return Summary(moments, lambda: accurate_form(data, moments))


def complete_moments(table: Table) -> Moments:
    """The moments of the rows without gaps; `.incomplete` counts the others."""
    return table.reduce(partial(Moments.of_block, columns=table.columns))
