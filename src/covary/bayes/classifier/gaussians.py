"""One Gaussian for each class, shrunk towards the variances that the classes share."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from covary.bayes.classifier.classes import Classes, over_classes
from covary.bayes.classifier.sparsity import widening
from covary.errors import DataError, SingularError
from covary.estimate.columns import ColumnMoments
from covary.estimate.summary import summarize
from covary.forms.base import Form, others
from covary.forms.constants import independent
from covary.forms.dense import Dense
from covary.gaussian import Gaussian
from covary.typing import Floats, Ints, Name

type Covariance = Literal["full", "shared", "diagonal"]


@dataclass(frozen=True)
class _Shrinker:
    """Each covariance here is a matrix, or the vector of a diagonal one, from so many `rows`."""

    columns: list[Name]
    target: Floats
    shrinkage: float | None
    ridge: float

    def shrunk(self, cov: Floats, rows: float) -> Floats:
        share = len(cov) / (rows + len(cov)) if self.shrinkage is None else self.shrinkage
        added = share * self.target + self.ridge
        return (1 - share) * cov + (added if cov.ndim == 1 else np.diag(added))

    def form(self, cov: Floats, rows: float, owner: str) -> Form:
        """It must have full rank, as densities on different supports cannot be compared."""
        cov = self.shrunk(cov, rows)
        form = Dense.from_gram(cov) if cov.ndim == 2 else independent(cov)
        if form.rank < form.dim:
            dependent = cov.argmin() if cov.ndim == 1 else others(form.dense.basis, form.dim)[0]
            raise SingularError(
                f"in {owner}, column {self.columns[dependent]!r} is constant or follows from the "
                "others; raise shrinkage or ridge"
            )
        return form


def class_gaussians(
    classes: Classes, covariance: Covariance, shrinkage: float | None, ridge: float
) -> tuple[dict[Name, float], tuple[Gaussian, ...]]:
    """The weight of each class that has any, and its Gaussian over the columns that vary."""
    weights, tally = classes.tally()
    present = _present(classes, weights, tally)
    names, weights = [classes.names[code] for code in present], weights[present]
    target = _target(classes, tally, widen=shrinkage is None)
    if not len(varying := np.flatnonzero(target)):
        raise DataError("no column varies, so none can tell the classes apart")
    columns = [classes.table.columns[j] for j in varying.tolist()]
    shrinker = _Shrinker(columns, target[varying], shrinkage, ridge)

    owners = [f"class {name!r}" for name in names]
    if covariance == "diagonal":
        used = np.ix_(present, varying)
        means, variances = tally.mean[used], tally.scatter[used] / tally.weight[used]
        forms = list(map(shrinker.form, variances, weights, owners, strict=True))
    elif covariance == "shared":
        total = weights.sum()
        means, covs = _means_and_covariances(classes, present, shrinker, [total] * len(names))
        forms = [shrinker.form(np.average(covs, 0, weights), total, "every class")] * len(names)
    else:
        means, covs = _means_and_covariances(classes, present, shrinker, weights)
        each = zip(covs, weights, owners, strict=True)
        forms = list(over_classes(lambda own: shrinker.form(*own), each, len(columns)))
    gaussians = map(partial(Gaussian.from_form, columns=columns), means, forms, strict=True)
    return dict(zip(names, weights.tolist(), strict=True)), tuple(gaussians)


def _present(classes: Classes, weights: Floats, tally: ColumnMoments) -> Ints:
    """The codes of the classes that have any weight. Each must have values in every column."""
    if not len(present := np.flatnonzero(weights)):
        raise DataError("no row has both a label and a positive weight")
    if not tally.weight[present].all():
        place, column = np.argwhere(tally.weight[present] == 0)[0]
        raise DataError(
            f"in class {classes.names[present[place]]!r}, column "
            f"{classes.table.columns[column]!r} has no values; leave it out"
        )
    return present


def _target(classes: Classes, tally: ColumnMoments, widen: bool) -> Floats:
    """Each column's variance within the classes, or over them all if it has none within."""
    weight = tally.weight.sum(axis=0)
    origin = tally.origin[tally.weight[:, 0].argmax()]
    steps = np.where(tally.weight > 0, (tally.origin - origin) + tally.offset, 0.0)
    offset = (tally.weight * steps).sum(axis=0) / weight
    within = tally.scatter.sum(axis=0) / weight
    overall = within + (tally.weight * (steps - offset) ** 2).sum(axis=0) / weight
    target: Floats = np.where(within > 0, within, overall)
    return target * widening(classes, weight, origin + offset, overall) if widen else target


def _means_and_covariances(
    classes: Classes, present: Ints, shrinker: _Shrinker, rows: Iterable[float]
) -> tuple[Any, Any]:
    """Before any shrinking. A class with gaps is fitted by likelihood, shrunk at every step."""
    complete, fitted = classes.moments(shrinker.columns), []
    for code, own_rows in zip(present, rows, strict=True):
        moments = complete[code]
        if moments.incomplete:
            gappy = classes.rows_of(code).select(shrinker.columns)
            moments = summarize(gappy, partial(shrinker.shrunk, rows=own_rows)).moments
        fitted.append(moments)
    return [moments.mean for moments in fitted], [moments.cov() for moments in fitted]
