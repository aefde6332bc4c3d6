"""One step of EM, and the longer one that Fisher scoring makes of it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpotrf, dsyevd

from covary.estimate.em.estimate import Estimate
from covary.estimate.em.expectation import Expectation
from covary.forms.rank import EPSILON
from covary.typing import Floats

type Regularizer = Callable[[Floats], Floats]
"""Maps the (d, d) covariance of the filled rows to the one to use."""

# If no direction is hidden in a larger share of the rows, scoring costs more than it gains.
_MOST_HIDDEN_UNSCORED = 0.2


class Step:
    """The maximisation that follows an expectation, in the estimate's r whitened coordinates."""

    def __init__(
        self,
        estimate: Estimate,
        expectation: Expectation,
        regularize: Regularizer | None,
        known_mean: bool,
    ) -> None:
        self.estimate, self.expectation = estimate, expectation
        self._identity = np.eye(len(expectation.mean))
        shift = 0 * expectation.mean if known_mean else expectation.mean
        self.cov = fitted = expectation.products + expectation.hidden - shift * shift[:, None]
        """The covariance of the filled rows, the gaps' own included."""
        self.added: Floats | None = None
        """What regularising adds to that, in the columns' own units."""
        condition = expectation.condition
        if regularize is not None:
            plain, condition = estimate.colored(self.cov), estimate.inflation
            self.added = regularize(plain.copy()) - plain
            fitted = fitted + estimate.whitened(self.added)
        self.residual = np.concatenate([shift[None], fitted - self._identity])
        """(r + 1, r): how the mean changes, and below it how the covariance does."""
        self.noise = 30 * EPSILON * condition * len(shift) ** 0.5
        """What rounding alone can put into the residual."""
        self._move = np.concatenate([shift[None], _upper_root(fitted)])

    def image(self) -> Estimate:
        """Where plain EM goes."""
        return self.estimate.like(self.estimate.after(self._move))

    @cached_property
    def shown(self) -> tuple[Floats, Floats]:
        """The share of the rows that show each of some directions, and those as columns."""
        hidden, axes, _ = dsyevd(self.expectation.hidden)
        return np.maximum(1 - hidden, 1e-9), axes

    def scored(self, pace: float) -> tuple[Floats, Floats]:
        """The stacked mean and root where scoring goes, and a residual halfway to its own.

        Along a direction of which the rows show only a share, EM goes that share of the way. A
        covariance between two directions is shown at most as often as the rarer of them.
        """
        _, failed = dpotrf(_MOST_HIDDEN_UNSCORED * self._identity - self.expectation.hidden)
        if not failed:
            return self.estimate.after(self._move), self.residual
        shown, axes = self.shown
        shares = np.concatenate([shown[None], np.minimum(shown, shown[:, None])])
        turned = _turned(self.residual, axes)
        further = _turned(turned * (pace / shares - 1), axes.T)
        # To first order, a root changes by the covariance's upper triangle and half its diagonal.
        further[1:] *= np.tri(len(shown)).T - self._identity / 2
        return self.estimate.after(self._move + further), _turned(turned / np.sqrt(shares), axes.T)

    def improves_on(self, other: Step) -> bool:
        """Whether the likelihood, less a regulariser's penalty, is no lower.

        Adding A to the covariance is what the penalty tr(A P) / 2 does to the precision P. Where A
        itself depends on the estimate, its average over the move stands in for it.
        """
        gain = self.expectation.log_likelihood - other.expectation.log_likelihood
        if self.added is not None and other.added is not None:
            change = self.estimate.form.precision() - other.estimate.form.precision()
            gain -= float(np.vdot(self.added + other.added, change)) / 4
        return bool(gain >= -other.noise)


def _upper_root(cov: Floats) -> Floats:
    """Cholesky's. If rounding has hidden a tiny variance, a small one stands in for this step."""
    root, failed = dpotrf(cov)
    if failed:
        variances = np.linalg.eigvalsh(cov)
        root, _ = dpotrf(cov + (1e-12 * variances[-1] + abs(variances[0])) * np.eye(len(cov)))
    return np.asarray(root)


def _turned(residual: Floats, axes: Floats) -> Floats:
    """A mean with a covariance below it, along other axes."""
    turned = residual @ axes
    turned[1:] = axes.T @ turned[1:]
    return turned
