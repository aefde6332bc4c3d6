"""What is left of each column once its own past is taken out."""

import numpy as np

from covary.estimate.robust import Units
from covary.sensors import timeline
from covary.tables import Table, sources
from covary.tables.batches import ArrayBatch

_SAMPLE_CELLS = 1 << 20
_FURTHEST = 10


def residuals(table: Table) -> Table:
    """The AR(2) residuals of a bounded sample, in typical deviations, or the standardised rows if
    they are independent. Series that only share slow swings look related; their residuals do not.

    Residuals are clipped, so that a few faults cannot decide a correlation.
    """
    table, _ = timeline.in_time_order(table)
    values, times = timeline.stretches(table, max(_SAMPLE_CELLS // table.dim, 10 * table.dim))
    rows = Units.of(values).standardise(values)
    if timeline.is_serial(rows):
        broken = timeline.breaks(times, timeline.sampling_step(times))
        joined = ~broken[2:] & ~broken[1:-1]
        for column in rows.T:
            lagged = np.column_stack([column[2:], column[1:-1], column[:-2], np.ones(len(joined))])
            whole = joined & ~np.isnan(lagged).any(axis=1)
            now, past = lagged[whole, 0], lagged[whole, 1:]
            column[:] = np.nan
            left = now - past @ np.linalg.lstsq(past.T @ past, past.T @ now)[0]
            column[2:][whole] = left.round(9)  # Or a counter's rounding errors would be its signal.
        rows = Units.of(rows).standardise(rows)
    reach = _FURTHEST * np.maximum(np.sqrt(np.nan_to_num(np.clip(rows, -100, 100) ** 2).mean(0)), 1)
    return Table(sources.in_memory(ArrayBatch(np.clip(rows, -reach, reach), table.columns)))
