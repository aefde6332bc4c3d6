"""What the models here share: display, intervals, merging and random numbers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from html import escape
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from scipy.special import stdtrit

from covary.errors import ParameterError
from covary.gaussian.arguments import require_level
from covary.gaussian.marginals import Interval
from covary.threads import single_threaded_blas
from covary.typing import Seed

Rows: TypeAlias = Mapping[str, Any]
"""A small table, as equally long columns under their headings."""

_MOST_SHOWN = 40


class Displayed(ABC):
    """Shown as a caption over a table, in a terminal and in a notebook."""

    @abstractmethod
    def _summary(self) -> tuple[str, Rows]: ...

    def _cells(self) -> tuple[str, list[list[str]]]:
        caption, columns = self._summary()
        rows = list(islice(zip(*columns.values(), strict=True), _MOST_SHOWN + 1))
        rows[_MOST_SHOWN:] = [("...",) * len(columns)] * (len(rows) > _MOST_SHOWN)
        cells = [[f"{x:.6g}" if isinstance(x, float) else str(x) for x in row] for row in rows]
        return caption, [list(columns), *cells]

    def __repr__(self) -> str:
        caption, rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
        return "\n".join([caption, *map("  ".join, lines)])

    def _repr_html_(self) -> str:
        caption, rows = self._cells()
        body = ""
        for number, row in enumerate(rows):
            tag = "td" if number else "th"
            body += "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        return f"<p>{escape(caption).replace(chr(10), '<br>')}</p><table>{body}</table>"


def tails_of(level: float) -> tuple[float, float]:
    """The quantiles that bound a central interval."""
    require_level(level)
    return (1 - level) / 2, (1 + level) / 2


def student_interval(centre: Any, scale: Any, dof: float, level: float) -> Interval:
    reach = -float(stdtrit(dof, tails_of(level)[0])) * scale
    return Interval(centre - reach, centre + reach)


def with_interval(columns: Rows, model: Any) -> Rows:
    lower, upper = map(np.atleast_1d, model.interval(0.95))
    return {**columns, "2.5%": lower, "97.5%": upper}


def blas_for(dim: int) -> AbstractContextManager[None]:
    """On small matrices, NumPy's and SciPy's BLAS threads mostly wait for each other."""
    return single_threaded_blas() if dim <= 1000 else nullcontext()


def merged(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
    """Summaries by group: those of a group that both have are added."""
    return first | {key: first[key] + own if key in first else own for key, own in second.items()}


def generator(n: int, seed: Seed) -> np.random.Generator:
    if not isinstance(n, int | np.integer) or n < 0:
        raise ParameterError(f"n is {n!r}; give a whole number of draws, 0 or more")
    return np.random.default_rng(seed)
