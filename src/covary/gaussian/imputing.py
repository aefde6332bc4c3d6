"""Replacing each gap by its expected value given the rest of its row, or by a random one."""

from functools import partial
from typing import Any

import numpy as np
lazy from scipy.special import ndtri

from covary.errors import ParameterError
from covary.forms.gaps import complete
from covary.gaussian.arguments import generator, require_count
from covary.tables import Block, rows_for
from covary.typing import Data, FilePath, Floats, Seed
lazy from covary.gaussian.model import Gaussian


def impute(
    gaussian: Gaussian,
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
        return [table.rebuild(partial(with_drawn_fills, gaussian, stream)) for stream in streams]
    filled = table.rebuild(partial(_expected, gaussian), out=out)
    return (filled, table.rebuild(partial(_errors, gaussian))) if return_std else filled


def _expected(gaussian: Gaussian, block: Block) -> Floats:
    if np.isfinite(block.values).all():
        return block.values.copy(order="K")
    block.require_finite(gaussian.columns)
    return complete(gaussian.form, gaussian.mean, block.values).values


def _errors(gaussian: Gaussian, block: Block) -> Floats:
    return np.sqrt(complete(gaussian.form, gaussian.mean, block.values, variances=True).variances)


def with_drawn_fills(gaussian: Gaussian, stream: int, block: Block) -> Floats:
    """A row's draws depend on its position alone, so it does not matter how the table is cut."""
    block.require_finite(gaussian.columns)
    form, values = gaussian.form, block.values
    random = np.random.Generator(np.random.PCG64(stream).advance(block.start * form.rank))
    free = form.color(ndtri(random.uniform(1e-300, 1, (len(values), form.rank))))
    # What the other cells leave unexplained in a free draw is distributed as a gap's error is.
    expected = complete(form, gaussian.mean, values - free).values
    return np.where(np.isnan(values), expected + free, values)
