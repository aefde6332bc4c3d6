"""The flat on which all rows lie, found in spite of gaps. EM works within it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import null_space

from covary.estimate.roots import data_resolution
from covary.forms.dense import Dense
from covary.moments import Moments
from covary.tables import Table
from covary.typing import Floats, Ints

RESOLUTION = 1e-5
"""EM works on cross products, so a smaller spread, in standard deviations, counts as none."""


@dataclass(frozen=True)
class Support:
    """The rows x with relations @ (x - centre) / std = levels, which the `basis` columns span."""

    centre: Floats
    std: Floats
    relations: Floats
    levels: Floats
    resolution: Floats

    @classmethod
    def of_constants(cls, table: Table, centre: Floats, std: Floats) -> "Support":
        resolution = np.maximum(RESOLUTION * std, data_resolution(table.epsilon, centre, std))
        return cls(centre, std, np.zeros((0, table.dim)), np.zeros(0), resolution)

    @cached_property
    def _shape(self) -> tuple[Ints, Floats, Floats]:
        """The basis, the map from it to all columns, and a centred point of the flat."""
        varying = np.flatnonzero(self.std)
        spanning, point = np.eye(len(self.std))[:, varying], np.zeros(len(self.std))
        if not len(self.levels):
            return varying, spanning, point
        relations = self.relations[:, varying]
        root = spanning @ null_space(relations, rcond=100 * RESOLUTION) * self.std[:, None]
        form = Dense.from_root(root, self.resolution)
        dependent, sources, coefficients = form.constraints
        full = np.eye(len(self.std))
        full[np.ix_(dependent, sources)] = coefficients
        point[varying] = np.linalg.lstsq(relations, self.levels, rcond=100 * RESOLUTION)[0]
        basis = np.sort(form.basis)
        return basis, full[:, basis], point * self.std

    @property
    def basis(self) -> Ints:
        return self._shape[0]

    def lift(self, mean: Floats, form: Dense) -> tuple[Floats, Dense]:
        """A Gaussian over the basis, as one over all columns. Means are relative to `centre`."""
        basis, spanning, point = self._shape
        if len(basis) == len(self.std):
            return mean, form
        lifted = form.extended(basis, spanning, self.resolution)
        return point + spanning @ (mean - point[basis]), lifted

    def suspects(self, cov: Floats, spread: float) -> list[Ints]:
        """Groups of basis columns that are dependent to within `spread` under this covariance."""
        std = self.std[self.basis]
        coarse = Dense.from_root(Dense.from_cov(cov).root(), spread * std)
        return [self.basis[group] for group, _ in _groups(coarse, std, spread)]

    def confirming(self, table: Table, suspects: list[Ints], mean: Floats | None) -> "Support":
        """This support, narrowed by each dependence that holds in every row that can show it."""
        relations, levels = list(self.relations), list(self.levels)
        waiting, seen = [tuple(group) for group in suspects], set()
        while waiting:
            if (group := waiting.pop()) in seen or len(group) < 2:
                continue
            seen.add(group)
            columns = np.array(group)
            moments = moments_together(table, columns)
            # Any few rows lie on some flat. That counts only if there are no other rows.
            if moments.count <= len(group) and moments.incomplete:
                continue
            moments = moments.about(None if mean is None else mean[columns])
            form = Dense.from_root(Dense.from_cov(moments.cov()).root(), self.resolution[columns])
            for members, weights in _groups(form, self.std[columns], RESOLUTION / len(group)):
                if len(members) < len(group):  # Fewer columns are seen together in more rows.
                    waiting.append(tuple(columns[members]))
                    continue
                relations.append(np.zeros(table.dim))
                relations[-1][columns] = weights
                offset = (moments.origin - self.centre[columns]) + moments.offset
                levels.append(weights @ (offset / self.std[columns]))
        if len(levels) == len(self.levels):
            return self
        return replace(self, relations=np.array(relations), levels=np.array(levels))


def moments_together(table: Table, positions: Ints) -> Moments:
    """The moments of some columns, over the rows that have them all."""
    part = table.select(table.columns[j] for j in positions)
    return part.reduce(partial(Moments.of_block, columns=part.columns))


def _groups(form: Dense, std: Floats, smallest: float) -> list[tuple[Ints, Floats]]:
    """Each constraint's columns, with weights under which their standardised sum is constant."""
    dependent, sources, coefficients = form.constraints
    groups = []
    for column, row in zip(dependent, coefficients, strict=True):
        weights = np.zeros(form.dim)
        weights[sources], weights[column] = row * std[sources] / std[column], -1.0
        members = np.flatnonzero(np.abs(weights) > smallest)
        groups.append((members, weights[members] / np.linalg.norm(weights)))
    return groups
