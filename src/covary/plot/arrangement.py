"""Where the dots of a network go."""

import numpy as np

from covary.typing import Floats, Ints

_LONGEST_LINK_PIXELS = 230
_ROUNDS = 80


def arrange(count: int, pairs: Ints, lengths: Floats, room: Floats) -> Floats:
    """Places within `room` (width, height), for dots linked in `pairs` at `lengths` near 1.

    Each connected group is laid out alone, and the groups are set side by side on shelves.
    """
    paths = _shortest_paths(count, pairs, lengths)
    groups = list(dict.fromkeys(tuple(np.flatnonzero(np.isfinite(row))) for row in paths))
    shapes = [_spread(paths[np.ix_(group, group)]) for group in groups]
    sizes = np.array([shape.max(axis=0) + 1 for shape in shapes]).reshape(-1, 2)
    area = 1.2 * sizes.prod(axis=1).sum()  # Shelves are never quite full.
    width = max(np.sqrt(area * room[0] / room[1]), sizes[:, 0].max(initial=0))

    places = np.zeros((count, 2))
    left = top = bottom = 0.0
    for tallest in np.lexsort(-sizes.T):
        if left + sizes[tallest, 0] > width:
            left, top = 0.0, bottom
        places[list(groups[tallest])] = shapes[tallest] + [left, top]
        left += sizes[tallest, 0]
        bottom = max(bottom, top + sizes[tallest, 1])
    used = places.max(axis=0, initial=0)
    pixels = room / np.maximum(used, room / _LONGEST_LINK_PIXELS)
    return np.asarray(room / 2 + (places - used / 2) * pixels * [1, -1])


def _shortest_paths(count: int, pairs: Ints, lengths: Floats) -> Floats:
    paths = np.full((count, count), np.inf)
    paths[pairs[:, 0], pairs[:, 1]] = paths[pairs[:, 1], pairs[:, 0]] = lengths
    np.fill_diagonal(paths, 0)
    for via in range(count):
        paths = np.minimum(paths, paths[:, via, None] + paths[via])
    return paths


def _spread(paths: Floats) -> Floats:
    """Places whose distances follow the path lengths: classical scaling, then majorisation."""
    if len(paths) < 3:
        return np.column_stack([paths[0], np.zeros(len(paths))])
    centring = np.eye(len(paths)) - 1 / len(paths)
    values, vectors = np.linalg.eigh(-0.5 * centring @ paths**2 @ centring)
    places = vectors[:, -2:] * np.abs(values[-2:]) ** 0.5
    places += np.random.default_rng(0).normal(0, 0.05, places.shape)  # Twins would never part.

    pull = np.divide(1, paths**2, out=np.zeros_like(paths), where=paths > 0)
    solver = np.linalg.inv(np.diag(pull.sum(axis=1)) - pull + 1)
    for _ in range(_ROUNDS):
        distances = np.linalg.norm(places[:, None] - places, axis=2)
        push = pull * paths / np.maximum(distances, 1e-9)
        places = solver @ (push.sum(axis=1)[:, None] * places - push @ places)

    places = places @ np.linalg.svd(places, full_matrices=False)[2].T  # The long side lies flat.
    growth = max(1, len(paths) ** 0.5 / np.ptp(places))  # Each dot of a dense group needs room.
    return np.asarray(growth * (places - places.min(axis=0)))
