"""Every public call, on many shapes and through each way in. Run `python -m benchmarks.breadth`.

The races measure a few large workloads with care. This survey is wide and quick instead: it ranks
the calls, so that the worst can be mended first. Each module of this package is one area:

    @survey("logpdf", gaps=(0, 0.05))
    def logpdf(table):
        model = covary.fit(table)
        return Case(model.logpdf, {"SciPy": lambda: scipy_model.logpdf(table)})
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.race import correlated_rows

TINY, USUAL, LARGE, WIDE = (200, 5), (50_000, 20), (500_000, 20), (2_000, 300)


@dataclass(frozen=True)
class Case:
    """`ours` is given the table in each container. The peers take no arguments.

    Start a peer's name with "bare" if it is only the BLAS call or the parse: a floor, not a rival.
    A call that takes no table ignores its argument, and sets `takes_table` to False.
    """

    ours: Callable[[Any], Any]
    peers: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    takes_table: bool = True


@dataclass(frozen=True)
class Entry:
    call: str
    shape: tuple[int, int]
    gaps: float
    prepare: Callable[[np.ndarray], Case]

    @property
    def title(self) -> str:
        gaps = f", {self.gaps:.0%} gaps" if self.gaps else ""
        return f"{self.call}, {self.shape[0]:,} x {self.shape[1]:,}{gaps}"

    def table(self) -> np.ndarray:
        table = correlated_rows(*self.shape)
        table[np.random.default_rng(1).random(self.shape) < self.gaps] = np.nan
        return table


ENTRIES: list[Entry] = []


def survey(
    call: str,
    shapes: Sequence[tuple[int, int]] = (TINY, USUAL, LARGE, WIDE),
    gaps: Sequence[float] = (0,),
) -> Callable[[Any], Any]:
    """Register `function(table) -> Case`, for each shape and each share of missing cells."""

    def register(function: Any) -> Any:
        ENTRIES.extend(Entry(call, shape, share, function) for share in gaps for shape in shapes)
        return function

    return register
