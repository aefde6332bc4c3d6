"""Answers for each row of a table, from the cells that the row has."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from covary.errors import DataError, ParameterError
from covary.forms.base import FEWEST_KERNEL_CELLS, Form, squared_norms
from covary.forms.gaps import Completion, complete
from covary.gaussian.arguments import generator, numbers, positions_of, require_count
from covary.gaussian.sampling import draws_from
from covary.tables import Block, rows_for
from covary.typing import Data, FilePath, Floats, Name, Seed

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


def impute(
    form: Form,
    mean: Floats,
    columns: Sequence[Name],
    rows: Data,
    return_std: bool,
    draws: int | None,
    seed: Seed,
    out: FilePath | None,
) -> Any:
    if return_std + (draws is not None) + (out is not None) > 1:
        raise ParameterError("ask for only one of return_std, draws and out at a time")
    if draws is not None:
        require_count(draws, "draws", 1)
    table, _ = rows_for(rows, columns)

    def drawn(stream: int) -> Any:
        """A draw from the model, less its own expected value given the same cells, is distributed
        as a gap is about its expected value."""

        def draw_block(block: Block) -> Floats:
            zeros, rng = np.zeros(form.dim), np.random.default_rng([stream, block.start])
            gaps, free = np.isnan(block.values), draws_from(form, zeros, block.cells.rows, rng)
            error = free - complete(form, zeros, np.where(gaps, np.nan, free)).centred
            return completed(form, mean, columns, block).values + gaps * error

        return table.rebuild(draw_block)

    if draws is not None:
        return [drawn(int(s)) for s in generator(seed).integers(1 << 62, size=draws)]

    def fill_block(block: Block) -> Floats:
        if np.isfinite(block.values).all():
            return block.values.copy(order="K")
        return completed(form, mean, columns, block).values

    filled = table.rebuild(fill_block, out=out)
    if not return_std:
        return filled
    return filled, table.rebuild(
        lambda block: np.sqrt(complete(form, mean, block.values, variances=True).variances)
    )


def completed(
    form: Form, mean: Floats, columns: Sequence[Name], block: Block, rows: Any = slice(None)
) -> Completion:
    block.require_finite(columns)
    return complete(form, mean, block.values[rows])


def box(
    form: Form, mean: Floats, columns: Sequence[Name], lower: Data, upper: Data, tolerance: float
) -> tuple[Any, Any]:
    """The log probability of each box, and its estimated error. None leaves a side open."""
    from covary.gaussian.probability import log_box_probability

    low, one_low = _limits(lower, columns, -np.inf)
    high, one_high = _limits(upper, columns, np.inf)
    if len(low) != len(high) and not (one_low or one_high):
        raise DataError(f"there are {len(low)} rows of lower limits but {len(high)} of upper")
    low, high = np.broadcast_arrays(low - mean, high - mean)
    logs, errors = log_box_probability(form, low.copy(), high.copy(), tolerance=tolerance)
    return (float(logs[0]), float(errors[0])) if one_low and one_high else (logs, errors)


def _limits(limits: Data, columns: Sequence[Name], default: float) -> tuple[Floats, bool]:
    row = np.full((1, len(columns)), default)
    if limits is None:
        values, single = row, True
    elif isinstance(limits, Real):
        values, single = np.full_like(row, limits), True
    elif isinstance(limits, dict) and all(np.ndim(limit) == 0 for limit in limits.values()):
        row[0, positions_of(limits, columns)] = numbers(list(limits.values()), "limit")
        values, single = row, True
    else:
        table, single = rows_for(limits, columns)
        values = table.to_numpy()
    if np.isnan(values).any():
        name = columns[int(np.isnan(values).any(axis=0).argmax())]
        raise DataError(f"a limit of column {name!r} is NaN; use infinity to leave a side open")
    return values, single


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
