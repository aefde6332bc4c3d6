"""The distribution of some columns, given the values of the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.errors import ColumnError, DataError, SingularError, listed
from covary.forms.base import others
from covary.gaussian.arguments import positions_of
from covary.gaussian.marginals import Interval, central_interval
from covary.kernels.cells import Cells
from covary.tables import Block, Table, as_table, rows_for
from covary.tables.names import as_names
from covary.typing import Data, Floats, Ints, Name, frozen

if TYPE_CHECKING:
    from covary.gaussian.model import Gaussian


@dataclass(frozen=True, eq=False, repr=False)
class Conditionals:
    """One Gaussian for each row of given values. They differ only in their means."""

    mean: Floats
    """(rows, columns)"""
    residual: "Gaussian"
    """The distribution about each row's mean."""

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.residual.columns

    @property
    def std(self) -> Floats:
        return self.residual.std

    @property
    def cov(self) -> Floats:
        return self.residual.cov

    def interval(self, level: float = 0.95) -> Interval:
        return central_interval(self.mean, self.std, level)

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, row: int) -> "Gaussian":
        return self.residual.from_form(self.mean[row], self.residual.form, self.columns)

    def __repr__(self) -> str:
        return f"Conditionals(rows={len(self)}, columns=[{listed(self.columns)}])"


def condition(gaussian: "Gaussian", given: Data, columns: Any) -> Any:
    if isinstance(given, Mapping) and not given:
        return gaussian
    if columns is None:
        if isinstance(given, np.ndarray | list | tuple):
            raise ColumnError(
                "say which columns the values belong to: pass a mapping, a table with column "
                "names, or columns="
            )
        if not (isinstance(given, Mapping) or getattr(given, "ndim", 2) == 1):
            given = as_table(given)
        columns = given.columns if isinstance(given, Table) else list(given.keys())
    names = as_names(columns)
    table, single = rows_for(given, names)
    known = positions_of(names, gaussian.columns)
    rest = others(known, gaussian.dim)
    if not len(rest):
        raise ColumnError("every column is given, so none is left; `logpdf` scores a whole row")
    values = table.to_numpy()
    Block(values).require_finite(names)
    if np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0]
        raise DataError(
            f"the given value of {names[column]!r} is missing in row {row}; leave that column out, "
            "or use `impute` for rows with different gaps"
        )
    if gaussian.rank < gaussian.dim:
        _require_possible(gaussian, known, values)
    form, shift = gaussian.form.condition(known, rest)
    means = gaussian.mean[rest] + shift(values - gaussian.mean[known])
    left = tuple(gaussian.columns[j] for j in rest)
    if single:
        return gaussian.from_form(means[0], form, left)
    return Conditionals(frozen(means), gaussian.from_form(np.zeros(len(rest)), form, left))


def _require_possible(gaussian: "Gaussian", known: Ints, values: Floats) -> None:
    marginal, mean = gaussian.form.take(known), gaussian.mean[known]
    impossible = np.flatnonzero(np.isinf(marginal.distances(Cells(values), mean)))
    if not len(impossible):
        return
    centred = values[impossible[:1]] - mean
    nearest = marginal.color(marginal.whiten(centred))[0]
    scale = np.sqrt(marginal.diagonal()) + np.abs(centred[0]) + np.finfo(float).tiny
    worst = int((np.abs(centred[0] - nearest) / scale).argmax())
    where = f" in row {impossible[0]}" if len(values) > 1 else ""
    reason = "the other given values fix it" if marginal.diagonal()[worst] else "it is constant"
    raise SingularError(
        f"{gaussian.columns[known[worst]]!r} cannot be {values[impossible[0], worst]:.10g}{where}: "
        f"{reason} at {mean[worst] + nearest[worst]:.10g}; change it or leave it out"
    )
