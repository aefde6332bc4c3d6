"""Answers for each row of a table, from the cells that the row has."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from covary.errors import DataError, ParameterError
from covary.forms.base import Form
from covary.forms.gaps import Completion, complete
from covary.gaussian.arguments import generator, numbers, positions_of, require_count
from covary.gaussian.sampling import draws_from
from covary.tables import Block, rows_for
from covary.typing import Data, FilePath, Floats, Name, Seed

LOG_2PI = math.log(2 * math.pi)


def score(form: Form, mean: Floats, columns: Sequence[Name], rows: Data, density: bool) -> Any:
    """Each row's log density, or else its squared distance."""
    constant = form.rank * LOG_2PI + form.logdet if density else 0.0
    # One complete row is common in loops, and needs none of the machinery for tables.
    if form.rank == form.dim and (row := _plain_row(rows, form.dim)) is not None:
        white = form.whiten(row - mean)
        distance = float(np.vdot(white, white))
        return -0.5 * (distance + constant) if density else distance

    def score_block(block: Block) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            scores = form.distances(block.cells, mean)
            unsettled = () if scores.sum() < np.inf else np.flatnonzero(~np.isfinite(scores))
            scores += constant
            if len(unsettled):
                filled = completed(form, mean, columns, block, unsettled)
                scores[unsettled] = np.nan_to_num(filled.distance, nan=np.inf, posinf=np.inf)
                if density:
                    scores[unsettled] += filled.observed * LOG_2PI + filled.logdet
        if density:
            scores *= -0.5
        return scores

    table, single = rows_for(rows, columns)
    scores = table.per_row(score_block)
    return float(scores[0]) if single else scores


def whiten(form: Form, mean: Floats, columns: Sequence[Name], rows: Data) -> Floats:
    def whiten_block(block: Block) -> Floats:
        with np.errstate(invalid="ignore"):
            white = form.whiten_cells(block.cells, mean)
            if np.isfinite(white.sum()):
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


def _plain_row(rows: Data, dim: int) -> Floats | None:
    """The input as one row of ordinary numbers, if that is what it is."""
    if type(rows) is list and len(rows) == dim and all(type(x) in (float, int) for x in rows):
        rows = np.array(rows)
    if type(rows) is not np.ndarray or rows.shape != (dim,) or rows.dtype.kind not in "fi":
        return None
    return rows if float(np.vdot(rows, rows)) < math.inf else None  # vdot never warns.
