"""EM's expectation step, over a table that is rearranged once so that each step costs little."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from covary.forms.dense import Dense
from covary.forms.gaps import by_gaps, complete
from covary.forms.rank import triangular_root
from covary.moments import Moments
from covary.tables import Block, Table
from covary.typing import Floats

# A pattern with this many rows in a block is replaced by a few that have the same moments.
_FREQUENT = 512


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
        self._rows = table.derive(partial(_condensed, centre=centre), table.columns)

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
    gaps = np.isnan(block.values)
    weights = np.ones(len(gaps)) if block.weights is None else block.weights
    order, changes = by_gaps(gaps)
    starts, ends = np.append(0, changes), np.append(changes, len(order))
    missing = gaps[order[starts]].sum(axis=1) if len(order) else np.zeros(1)
    partial_rows = (missing > 0) & (missing < len(centre))
    frequent = partial_rows & (ends - starts >= max(_FREQUENT, 8 * len(centre)))
    rare = order[np.repeat(partial_rows & ~frequent, ends - starts)]
    parts = [(block.values[rare] - centre, weights[rare])]
    for start, end in zip(starts[frequent], ends[frequent], strict=True):
        rows = order[start:end]
        if weights[rows].any():
            parts.append(_stand_ins(block.values[rows] - centre, weights[rows]))
    values, weights = (np.concatenate(side) for side in zip(*parts, strict=True))
    return (values, weights) if weights.all() else (values[weights > 0], weights[weights > 0])


def _stand_ins(rows: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """2k rows with the mean and scatter of these, which share their k observed columns."""
    seen, total = ~np.isnan(rows[0]), weights.sum()
    mean = weights @ rows[:, seen] / total
    root = triangular_root((rows[:, seen] - mean).T * np.sqrt(weights * seen.sum() / total))
    stand_ins = np.full((2 * seen.sum(), len(seen)), np.nan)
    stand_ins[:, seen] = mean + np.vstack([root.T, -root.T])
    return stand_ins, np.full(len(stand_ins), total / len(stand_ins))
