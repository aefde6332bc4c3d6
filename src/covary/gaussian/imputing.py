"""Replacing each gap by its expected value given the rest of its row, or by a random one."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from covary.errors import ParameterError
from covary.forms.gaps import complete
from covary.gaussian.arguments import generator, require_count
from covary.gaussian.sampling import draws_from
from covary.tables import Block, rows_for
from covary.typing import Data, FilePath, Floats, Seed

if TYPE_CHECKING:
    from covary.gaussian.model import Gaussian


def impute(
    gaussian: "Gaussian",
    rows: Data,
    return_std: bool,
    draws: int | None,
    seed: Seed,
    out: FilePath | None,
) -> Any:
    if return_std + (draws is not None) + (out is not None) > 1:
        raise ParameterError("ask for only one of return_std, draws and out at a time")
    table, _ = rows_for(rows, gaussian.columns)
    if draws is not None:
        require_count(draws, "draws", 1)
        streams = generator(seed).integers(1 << 62, size=draws).tolist()
        return [table.rebuild(partial(_drawn, gaussian, stream)) for stream in streams]
    filled = table.rebuild(partial(_expected, gaussian), out=out)
    return (filled, table.rebuild(partial(_errors, gaussian))) if return_std else filled


def _expected(gaussian: "Gaussian", block: Block) -> Floats:
    if np.isfinite(block.values).all():
        return block.values.copy(order="K")
    block.require_finite(gaussian.columns)
    return complete(gaussian.form, gaussian.mean, block.values).values


def _errors(gaussian: "Gaussian", block: Block) -> Floats:
    return np.sqrt(complete(gaussian.form, gaussian.mean, block.values, variances=True).variances)


def _drawn(gaussian: "Gaussian", stream: int, block: Block) -> Floats:
    """A draw from the model, less its own expected value given the same cells, is distributed as a
    gap is about its expected value."""
    form, zeros = gaussian.form, np.zeros(gaussian.dim)
    free = draws_from(form, zeros, block.cells.rows, np.random.default_rng([stream, block.start]))
    gaps = np.isnan(block.values)
    error = free - complete(form, zeros, np.where(gaps, np.nan, free)).centred
    return np.asarray(_expected(gaussian, block) + gaps * error)
