"""The summary of a table that a Gaussian is fitted from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from covary.archive import Saved, State, expect
from covary.errors import ColumnError, DataError, listed
from covary.forms.limits import require_dense
from covary.tables import Block, as_table
from covary.tables.names import as_names, find
from covary.typing import Data, Floats, Name
lazy from covary.kernels.moments import centred_sums

_TINY = np.finfo(np.float64).tiny


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Saved):
    """The weight, mean and centred cross products of some complete rows.

    `Moments.of(a) + Moments.of(b)` equals the moments of both together, so a table can be
    summarised in pieces, anywhere. The mean is kept as `origin + offset`, with the origin among the
    data: that way merging loses no digits, however far from zero the data lie.
    """

    kind: ClassVar[str] = "moments"

    columns: tuple[Name, ...]
    count: int
    """The rows summarised."""
    weight: float
    """The sum of their weights, which is `count` when there are none."""
    origin: Floats
    offset: Floats
    scatter: Floats
    """The weighted sum of (row - mean)(row - mean)'."""
    incomplete: int = 0
    """The rows left out for having gaps."""

    def __post_init__(self) -> None:
        for array in (self.origin, self.offset, self.scatter):
            array.setflags(write=False)

    @classmethod
    def of(cls, data: Data, weights: Any = None) -> Moments:
        """Summarise complete rows. Gaps are an error: `covary.fit` takes them into account."""
        table = as_table(data, weights)
        require_dense(table.dim)

        def summarise(block: Block) -> Moments:
            moments = cls.of_block(block, table.columns)
            if moments.incomplete:
                counted = True if block.weights is None else block.weights[:, None] > 0
                row, column = np.argwhere(np.isnan(block.values) & counted)[0]
                raise DataError(
                    f"column {table.columns[column]!r} has a gap in row {block.start + row}, and "
                    "moments summarise complete rows only; pass the rows themselves to covary.fit"
                )
            return moments

        return table.reduce(summarise)

    @classmethod
    def of_block(cls, block: Block, columns: Sequence[Name]) -> Moments:
        """The moments of a block's complete rows; `incomplete` counts the others."""
        sums = centred_sums(block.cells, block.weights)
        if sums.incomplete:
            block.require_finite(columns)
        require_squarable(sums.scatter.diagonal(), sums.offset, columns)
        return cls(tuple(columns), **vars(sums))

    @property
    def dim(self) -> int:
        """The number of columns."""
        return len(self.columns)

    @property
    def mean(self) -> Floats:
        """The weighted mean."""
        return self.origin + self.offset

    def cov(self, ddof: float = 0) -> Floats:
        """The scatter divided by `weight - ddof`."""
        return self.scatter / self.divisor(ddof)

    def divisor(self, ddof: float = 0) -> float:
        """`weight - ddof`, which must be positive."""
        return divisor(self.weight, ddof)

    def about(self, mean: Floats | None) -> Moments:
        """The same rows with their scatter taken about a known mean, if there is one."""
        if mean is None:
            return self
        step = (self.origin - mean) + self.offset
        scatter = self.scatter + self.weight * np.outer(step, step)
        return replace(self, origin=mean.copy(), offset=np.zeros(self.dim), scatter=scatter)

    def select(self, columns: Sequence[Name]) -> Moments:
        """The moments of these columns, in this order."""
        picked = find(as_names(columns), self.columns, "the summary")
        return replace(
            self,
            columns=tuple(self.columns[j] for j in picked),
            origin=self.origin[picked],
            offset=self.offset[picked],
            scatter=self.scatter[np.ix_(picked, picked)],
        )

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        if other.columns != self.columns:
            if other.dim != self.dim:
                differing = listed(set(self.columns) ^ set(other.columns))
                raise ColumnError(f"only one of the two summaries has column {differing}")
            other = other.select(self.columns)
        incomplete = self.incomplete + other.incomplete
        if not (self.weight and other.weight):
            return replace(self if self.weight else other, incomplete=incomplete)
        weight = self.weight + other.weight
        step = (other.origin - self.origin) + (other.offset - self.offset)
        between = step * np.sqrt(self.weight * (other.weight / weight))
        scatter = np.outer(between, between)
        scatter += self.scatter
        scatter += other.scatter
        offset = self.offset + step * (other.weight / weight)
        count = self.count + other.count
        return Moments(self.columns, count, weight, self.origin, offset, scatter, incomplete)

    def __radd__(self, other: int) -> Moments:
        """Lets `sum` start from zero."""
        return self if other == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"Moments(count={self.count}, columns=[{listed(self.columns)}])"

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        columns = as_names(state["columns"])
        dim = len(columns)
        return cls(
            columns,
            int(state["count"]),
            float(state["weight"]),
            expect(state["origin"], dim),
            expect(state["offset"], dim),
            expect(state["scatter"], dim, dim),
            int(state["incomplete"]),
        )


def require_rows(weight: float) -> None:
    if weight == 0:
        raise DataError("the table is empty: it has no row with a value and a positive weight")


def divisor(weight: float, ddof: float) -> float:
    require_rows(weight)
    if weight <= ddof:
        raise DataError(f"ddof={ddof} needs more than {ddof} rows, not {weight:g}")
    return weight - ddof


def require_squarable(scatters: Floats, offsets: Floats, columns: Sequence[Name]) -> None:
    if not scatters.max() < np.inf:
        raise DataError(
            f"column {columns[int(np.isfinite(scatters).argmin())]!r} is too large to square; "
            "use larger units, or NaN where the value stands for a gap"
        )
    # A constant column has no scatter either, but then the origin is its value.
    if scatters.min() < _TINY and (lost := (scatters < _TINY) & (offsets != 0)).any():
        name = columns[int(lost.argmax())]
        raise DataError(f"column {name!r} is too small to square; use smaller units")
