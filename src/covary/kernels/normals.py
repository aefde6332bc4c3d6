"""Standard normal draws: Marsaglia and Tsang's ziggurat on Doty-Humphrey's SFC64 generator."""

import math

import numpy as np
from numpy.typing import NDArray

from covary.kernels.jit import helper, inlined, kernel
from covary.typing import Floats

# With this many layers, 99.8% of draws take one table look-up and one multiplication.
_LAYERS = 2048
# Where the tail must start for layers of equal area to end exactly at the peak.
_TAIL = 4.216370409511897

type State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


def _layer_edges() -> Floats:
    """Layer i spans |x| < edges[i]. The lowest is widened to hold the area of the tail."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    for _ in range(_LAYERS - 2):
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _layer_edges()
_HEIGHTS = np.exp(-(_EDGES**2) / 2)


def standard_normals(seed: NDArray[np.uint64], rows: int, columns: int) -> Floats:
    """Draws from the stream that three random words select."""
    draws = np.empty(rows * columns)
    _fill(seed, _EDGES, draws)
    return draws.reshape(rows, columns)


@kernel
def _fill(seed: NDArray[np.uint64], edges: Floats, draws: Floats) -> None:
    state = seed[0], seed[1], seed[2], np.uint64(1)
    for _ in range(12):
        _, state = _next_word(state)
    i, one, count = np.uint64(0), np.uint64(1), np.uint64(len(draws))
    while i < count:
        while i < count:  # No call in this loop, so that the state stays in registers.
            word, state = _next_word(state)
            layer = word & np.uint64(_LAYERS - 1)
            draws[i] = draw = (np.int64(word) >> 11) * 2.0**-52 * edges[layer]
            if abs(draw) >= edges[layer + one]:
                break
            i += one
        if i < count:
            draws[i], state = _beyond_core(draw, np.int64(layer), state)
            i += np.uint64(draws[i] == draws[i])


@helper
def _beyond_core(draw: float, layer: np.int64, state: State) -> tuple[float, State]:
    """Settle a draw in a layer's wedge or in the tail. NaN rejects it."""
    while layer == 0:
        first, state = _next_uniform(state)
        second, state = _next_uniform(state)
        excess = -math.log(first) / _TAIL
        if -2 * math.log(second) > excess * excess:
            return math.copysign(_TAIL + excess, draw), state
    share, state = _next_uniform(state)
    low, high = _HEIGHTS[layer], _HEIGHTS[layer + 1]
    return (draw if low + share * (high - low) < math.exp(-0.5 * draw * draw) else np.nan), state


@inlined
def _next_word(state: State) -> tuple[np.uint64, State]:
    a, b, c, counter = state
    word = a + b + counter
    turned = (c << np.uint64(24)) | (c >> np.uint64(40))
    shifted = b ^ (b >> np.uint64(11)), c + (c << np.uint64(3))
    return word, (shifted[0], shifted[1], turned + word, counter + np.uint64(1))


@helper
def _next_uniform(state: State) -> tuple[float, State]:
    """On (0, 1]."""
    word, state = _next_word(state)
    return float(np.int64(word >> np.uint64(11)) + 1) * 2.0**-53, state
