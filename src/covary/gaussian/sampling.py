"""Random rows, the same for any number of threads."""

from collections.abc import Iterator

import numpy as np

from covary.forms.base import Form
from covary.gaussian.arguments import generator, require_count
from covary.threads import thread_map
from covary.typing import Floats, Seed
lazy from covary.kernels.normals import standard_normals

_BLOCK_CELLS = 1 << 18


def draws_from(form: Form, mean: Floats, count: int, seed: Seed) -> Floats:
    """Each block of rows has its own stream, so blocks can be drawn in any order."""
    require_count(count, "the number of rows to draw", 0)
    size = _block_rows(form)
    out, starts = np.empty((count, form.dim)), range(0, count, size)
    streams = generator(seed).bit_generator.random_raw((len(starts), 3))

    def draw(start: int) -> None:
        rows = out[start : start + size]
        form.draw(standard_normals(streams[start // size], len(rows), form.rank), mean, rows)

    for _ in thread_map(draw, starts):
        pass
    return out


def batches_of_draws(form: Form, mean: Floats, count: int, seed: Seed) -> Iterator[Floats]:
    """The same rows as `draws_from`, in bounded memory."""
    rng, size = generator(seed), 8 * _block_rows(form)
    for start in range(0, count, size):
        yield draws_from(form, mean, min(size, count - start), rng)


def _block_rows(form: Form) -> int:
    return max(_BLOCK_CELLS // form.dim, 16)
