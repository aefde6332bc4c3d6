"""EM's expectation step, over a table that is rearranged once so that each step costs little."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from covary.forms.dense import Dense
from covary.forms.gaps import complete
from covary.forms.patterns import by_gaps
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Floats, read_only

# The more rows a block has, the more of them share their gaps.
_CONDENSED_CELLS = 3 << 18
# Each block of each step has a fixed cost and a d x d result, which its rows must outweigh.
_STEP_CELLS = 1 << 18


@dataclass(frozen=True)
class Expected:
    """The moments of the filled rows, the gaps' own covariance, and the rows' log determinants."""

    filled: Moments
    spread: Floats
    logdet: float

    def __add__(self, other: "Expected") -> "Expected":
        return Expected(
            self.filled + other.filled, self.spread + other.spread, self.logdet + other.logdet
        )


class GappyRows:
    """Rows less `centre`: the complete ones as moments, and the others grouped by their gaps."""

    def __init__(self, table: Table, complete_rows: Moments, centre: Floats) -> None:
        self._complete = replace(complete_rows, origin=complete_rows.origin - centre, incomplete=0)
        condense = partial(_condensed, centre=centre)
        rows = table.in_blocks_of(_CONDENSED_CELLS).derive(condense, table.columns)
        self._rows = rows.in_blocks_of(max(_STEP_CELLS, 10 * table.dim**2))

    def expect(self, mean: Floats, form: Dense) -> tuple[Moments, Floats, float]:
        """The expected moments; and per row, the gaps' covariance and the log likelihood."""
        columns = self._complete.columns

        def expect_block(block: Block) -> Expected:
            assert block.weights is not None
            rows = complete(form, mean, block.values, block.weights)
            filled = Moments.of_block(Block(rows.centred, block.weights), columns)
            return Expected(filled, rows.spread, float(block.weights @ rows.logdet))

        gappy = self._rows.reduce(expect_block)
        filled = self._complete + replace(gappy.filled, origin=gappy.filled.origin + mean)
        distances = np.trace(form.whiten(form.whiten(filled.about(mean).scatter).T))
        logdets = gappy.logdet + self._complete.weight * form.logdet
        spread = (gappy.spread + gappy.spread.T) / 2
        moments = replace(filled, scatter=filled.scatter + spread)
        return moments, spread / filled.weight, -float(distances + logdets) / (2 * filled.weight)


def _condensed(block: Block, centre: Floats) -> tuple[Floats, Floats]:
    from covary.kernels.condense import condense

    rows, weights = block.values, block.weights
    if weights is None:
        weights = np.ones(len(rows))
    else:
        rows, weights = rows[weights > 0], weights[weights > 0]
    out, out_weights = np.empty(rows.shape), np.empty(len(rows))
    rows, weights, centre = map(read_only, (rows, weights, centre))
    count = condense(rows, weights, centre, *by_gaps(np.isnan(rows)), out, out_weights)
    if count > len(rows) // 2:
        return out[:count], out_weights[:count]
    return out[:count].copy(), out_weights[:count].copy()
