"""One Gaussian for each class, shrunk towards the variances that the classes share."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from covary.bayes.classes import Classes
from covary.bayes.sparsity import widening
from covary.errors import DataError, SingularError
from covary.estimate.columns import ColumnMoments
from covary.estimate.summary import summarize
from covary.forms.base import Form, others
from covary.forms.constants import independent
from covary.forms.dense import Dense
from covary.gaussian import Gaussian
from covary.threads import thread_map
from covary.typing import Floats, Name

Covariance = Literal["full", "shared", "diagonal"]


@dataclass(frozen=True)
class _Shrinker:
    """A covariance is a matrix, or the vector of a diagonal one."""

    columns: list[Name]
    target: Floats
    shrinkage: float | None
    ridge: float

    def shrunk(self, cov: Floats, rows: float) -> Floats:
        share = len(cov) / (rows + len(cov)) if self.shrinkage is None else self.shrinkage
        result = (1 - share) * cov
        result[np.diag_indices(len(cov), cov.ndim)] += share * self.target + self.ridge
        return result

    def form(self, cov: Floats, rows: float, owner: str) -> Form:
        """It must have full rank, as densities on different supports cannot be compared."""
        cov = self.shrunk(cov, rows)
        form = Dense.from_cov(cov) if cov.ndim == 2 else independent(cov)
        if form.rank < form.dim:
            dependent = cov.argmin() if cov.ndim == 1 else others(form.dense.basis, form.dim)[0]
            raise SingularError(
                f"in {owner}, column {self.columns[dependent]!r} is constant or follows from the "
                "others; raise shrinkage or ridge"
            )
        return form


def class_gaussians(
    classes: Classes, covariance: Covariance, shrinkage: float | None, ridge: float
) -> tuple[Gaussian, ...]:
    """Over the columns that vary."""
    each = [tally.columns for tally in classes.tallies.values()]
    overall = reduce(ColumnMoments.__add__, each)
    if not len(varying := np.flatnonzero(overall.variance)):
        raise DataError("no column varies, so none can tell the classes apart")
    columns = [classes.table.columns[j] for j in varying]
    pooled = np.sum([own.scatter for own in each], axis=0) / overall.weight
    target = np.where(pooled > 0, pooled, overall.variance)
    if shrinkage is None:
        target *= widening(classes.labelled_rows(), overall)
    shrinker = _Shrinker(columns, target[varying], shrinkage, ridge)
    total = sum(classes.counts.values())

    def mean_and_cov(name: Name) -> tuple[Floats, Floats]:
        tally = classes.tallies[name]
        if covariance == "diagonal":
            return tally.columns.mean[varying], tally.columns.variance[varying]
        moments = tally.moments.select(columns)
        if moments.incomplete:
            rows = total if covariance == "shared" else tally.weight
            gappy = classes.rows_of(name).select(columns)
            moments = summarize(gappy, lambda cov: shrinker.shrunk(cov, rows)).moments
        return moments.mean, moments.cov()

    means, covs = {}, {}
    for name in classes.tallies:
        means[name], covs[name] = mean_and_cov(name)

    def own_form(name: Name) -> Form:
        return shrinker.form(covs[name], classes.tallies[name].weight, f"class {name!r}")

    if covariance == "shared":
        shared = np.average(list(covs.values()), axis=0, weights=list(classes.counts.values()))
        forms = [shrinker.form(shared, total, "every class")] * len(means)
    else:
        forms = list(thread_map(own_form, covs))
    pairs = zip(means.values(), forms, strict=True)
    return tuple(Gaussian.from_form(mean, form, columns) for mean, form in pairs)
