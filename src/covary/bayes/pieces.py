"""Work done in pieces, which fit the cache and share the thread pool, and then put together.

The pieces depend on the input's size alone, so the number of threads never changes an answer.
"""

from collections.abc import Callable

import numpy as np

from covary.gaussian.arguments import generator, require_count
from covary.threads import thread_map
from covary.typing import Floats, Seed

_PIECE_CELLS = 1 << 14


def in_pieces(function: Callable[[Floats], Floats], rows: Floats) -> Floats:
    """The same as `function(rows)`, for a function that treats each row on its own."""
    if rows.size <= _PIECE_CELLS:
        return function(rows)
    pieces = np.array_split(rows, min(rows.size // _PIECE_CELLS + 1, len(rows)))
    return np.concatenate(list(thread_map(function, pieces)))


def drawn_in_pieces(
    draw: Callable[[np.random.Generator, int], Floats], n: int, width: int, seed: Seed
) -> Floats:
    """The same as `draw(generator, n)`, where each of the n draws has `width` numbers."""
    require_count(n, "n", 0)
    random, size = generator(seed), max(_PIECE_CELLS // width, 1)
    if n <= size:
        return draw(random, n)
    entropy = int(random.integers(1 << 63))

    def piece(start: int) -> Floats:
        stream = np.random.Generator(np.random.SFC64([entropy, start]))
        return draw(stream, min(size, n - start))

    return np.concatenate(list(thread_map(piece, range(0, n, size))))
