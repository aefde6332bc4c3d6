"""The distribution of some columns, given the values of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covary.errors import ColumnError, DataError, SingularError, listed
from covary.forms.base import Form, others
from covary.gaussian.arguments import positions_of
from covary.gaussian.marginals import Interval, central_interval
from covary.tables import Block, as_table, rows_for
from covary.tables.conversion import is_frame
from covary.tables.names import as_names
from covary.typing import Data, Floats, Name, read_only
lazy from covary.gaussian.model import Gaussian


@dataclass(frozen=True, eq=False, repr=False)
class Conditionals:
    """One Gaussian for each row of given values. They differ only in their means."""

    mean: Floats
    """(rows, columns)"""
    residual: Gaussian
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

    def __getitem__(self, row: int) -> Gaussian:
        return self.residual.from_form(self.mean[row], self.residual.form, self.columns)

    def __repr__(self) -> str:
        return f"Conditionals(rows={len(self)}, columns=[{listed(self.columns)}])"


def condition(gaussian: Gaussian, given: Data, columns: Any) -> Any:
    if isinstance(given, Mapping) and not given:
        return gaussian
    if columns is None:
        given, columns = _with_names(given)
    names = as_names(columns)
    table, single = rows_for(given, names)
    known = positions_of(names, gaussian.columns)
    rest = others(known, gaussian.dim)
    if not len(rest):
        raise ColumnError("every column is given, so none is left; `logpdf` scores a whole row")
    form, shift = gaussian.form.condition(known, rest)
    known_mean, rest_mean = gaussian.mean[known], gaussian.mean[rest]
    support = gaussian.form.take(known) if gaussian.rank < gaussian.dim else None

    def means_of(block: Block) -> Floats:
        _require_complete(block, names)
        if support is not None:
            _require_possible(block, support, known_mean, names, single)
        return rest_mean + shift(block.values - known_mean)

    means = np.asarray(table.per_row(means_of))
    form = form.allowing(np.abs(rest_mean))
    left = tuple(gaussian.columns[j] for j in rest)
    if single:
        return gaussian.from_form(means[0], form, left)
    return Conditionals(read_only(means), gaussian.from_form(np.zeros(len(rest)), form, left))


def _with_names(given: Data) -> tuple[Data, Any]:
    """The given values, in a form that can be read again, and the names that came with them."""
    first = given[0] if isinstance(given, list | tuple) and given else None
    named = isinstance(first, dict) or is_frame(first)
    if isinstance(given, np.ndarray | list | tuple) and not named:
        raise ColumnError(
            "say which columns the values belong to: pass a mapping, a table with column names, "
            "or columns="
        )
    if isinstance(given, Mapping) or getattr(given, "ndim", 2) == 1:
        return given, list(given.keys())
    table = as_table(given)
    return table, table.columns


def _require_complete(block: Block, names: Sequence[Name]) -> None:
    if np.isfinite(block.values).all():
        return
    block.require_finite(names)
    row, column = np.argwhere(np.isnan(block.values))[0]
    raise DataError(
        f"the given value of {names[column]!r} is missing in row {block.start + row}; leave that "
        "column out, or use `impute` for rows with different gaps"
    )


def _require_possible(
    block: Block, support: Form, mean: Floats, names: Sequence[Name], single: bool
) -> None:
    impossible = np.flatnonzero(np.isinf(support.distances(block.cells, mean)))
    if not len(impossible):
        return
    values = block.values[impossible[0]]
    centred = values - mean
    nearest = support.color(support.whiten(centred[None]))[0]
    scale = np.sqrt(support.diagonal()) + np.abs(centred) + np.finfo(float).tiny
    worst = int((np.abs(centred - nearest) / scale).argmax())
    where = "" if single else f" in row {block.start + impossible[0]}"
    reason = "the other given values fix it" if support.diagonal()[worst] else "it is constant"
    raise SingularError(
        f"{names[worst]!r} cannot be {values[worst]:.10g}{where}: "
        f"{reason} at {mean[worst] + nearest[worst]:.10g}; change it or leave it out"
    )
