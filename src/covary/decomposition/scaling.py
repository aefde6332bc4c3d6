"""The rules that every route shares: which rows count, the divisor, and the columns' scales."""

import numpy as np

from covary.errors import DataError
from covary.tables import Block
from covary.typing import Floats


def weighed_rows(block: Block) -> tuple[Block, Floats]:
    """A block and its weights, without the rows of zero weight, whose values must not matter."""
    weights = np.ones(block.cells.rows) if block.weights is None else block.weights
    if weights.all():
        return block, weights
    return Block(block.values[weights > 0]), weights[weights > 0]


def divisor(weight: float) -> float:
    """n - 1, where n counts each row as often as its weight says."""
    if weight < 2:
        raise DataError(
            f"a PCA needs at least two rows, and there are {weight:g}; "
            "if they are weighted, scale the weights to add up to the number of rows"
        )
    return weight - 1


def scales(variances: Floats, standardize: bool) -> Floats:
    """What each column is divided by. A constant column stays as it is."""
    if not standardize:
        return np.ones(len(variances))
    return np.sqrt(np.where(variances > 0, variances, 1))
