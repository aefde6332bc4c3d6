"""Answers for each row of a table, from the cells that the row has."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covary.forms.base import Form
from covary.forms.gaps import Completion, complete
from covary.forms.maps import FEWEST_KERNEL_CELLS, squared_norms
from covary.tables import Block, rows_for
from covary.typing import Data, Floats, Name

LOG_2PI = math.log(2 * math.pi)


def log_normal(distance: Any, rank: Any, logdet: Any) -> Any:
    """The log density at a squared distance, given the covariance's rank and log determinant."""
    return -0.5 * (distance + (rank * LOG_2PI + logdet))


def score(
    form: Form,
    mean: Floats,
    columns: Sequence[Name],
    rows: Data,
    density: Callable[[Any, Any, Any], Any] | None,
) -> Any:
    """Each row's squared distance, or its value under a `density` such as `log_normal`."""
    whole = (form.rank, form.logdet) if density else (0, 0.0)
    formula = density or (lambda distance, *_: distance)
    if (centred := _few_plain_rows(rows, form, mean)) is not None:
        white = form.whiten(centred)
        if white.ndim == 1:
            return float(formula(float(np.vdot(white, white)), *whole))
        return formula(squared_norms(white), *whole)

    def score_block(block: Block) -> Any:
        with np.errstate(invalid="ignore", over="ignore"):
            distances = form.distances(block.cells, mean)
            scores = formula(distances, *whole)
            if not distances.sum() < np.inf:
                unsettled = np.flatnonzero(~np.isfinite(distances))
                filled = completed(form, mean, columns, block, unsettled)
                distances = np.nan_to_num(filled.distance, nan=np.inf, posinf=np.inf)
                scores[unsettled] = formula(distances, filled.observed, filled.logdet)
        return scores

    table, single = rows_for(rows, columns)
    scores = table.per_row(score_block)
    return float(scores[0]) if single else scores


def whiten(form: Form, mean: Floats, columns: Sequence[Name], rows: Data) -> Floats:
    if (centred := _few_plain_rows(rows, form, mean)) is not None:
        return form.whiten(centred)

    def whiten_block(block: Block) -> Floats:
        with np.errstate(invalid="ignore"):
            white = form.whiten_cells(block.cells, mean, block.result(form.rank))
            if np.vdot(white, white) < np.inf:
                return white
        return form.whiten(completed(form, mean, columns, block).centred)

    table, single = rows_for(rows, columns)
    white = table.per_row(whiten_block)
    return np.asarray(white[0]) if single else white


def completed(
    form: Form, mean: Floats, columns: Sequence[Name], block: Block, rows: Any = slice(None)
) -> Completion:
    block.require_finite(columns)
    return complete(form, mean, block.values[rows])


def _few_plain_rows(rows: Data, form: Form, mean: Floats) -> Floats | None:
    """The centred rows, if they are few, complete, and in an array or one list.

    Such calls are common in loops, and need none of the machinery for tables.
    """
    if type(rows) is list and len(rows) == form.dim and all(type(x) in (float, int) for x in rows):
        rows = np.array(rows)
    if type(rows) is not np.ndarray or rows.dtype.kind not in "fi" or form.rank < form.dim:
        return None
    few = rows.ndim == 1 or (rows.ndim == 2 and rows.size < FEWEST_KERNEL_CELLS)
    if not few or rows.shape[-1] != form.dim:
        return None
    centred: Floats = np.subtract(rows, mean, dtype=np.float64)
    return centred if np.vdot(centred, centred) < math.inf else None  # vdot never warns.
