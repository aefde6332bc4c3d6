"""Learning what each sensor reads given the others, and which sensors copy each other."""

import numpy as np

from covary.estimate.robust import Units
from covary.sensors.monitor.learning.held_out import blocks, fit_rows, shrinkage_for, thinned
from covary.sensors.monitor.learning.sample import Sample
from covary.sensors.monitor.model.baseline import FEWEST_ROWS_FOR_COPIES, Baseline
from covary.sensors.monitor.model.calibration import BLOCKS
from covary.typing import Bools, Ints

_EXACT_CORRELATION = 1 - 1e-11


def learn_baseline(sample: Sample, trusted: Bools) -> Baseline:
    columns = sample.varying
    values = sample.values[trusted][:, columns]
    centre, everyone = Units.of(values).centre, np.ones(len(values), bool)
    scale = sample.spread(values - centre)
    rows = (values - centre) / scale
    shrinkage = shrinkage_for(*rows.shape)
    fit = fit_rows(rows[thinned(everyone, len(columns))], np.full(len(columns), shrinkage))
    sums = []
    for block in blocks(everyone, BLOCKS):
        own = fit.refitted(rows[block])
        with_one = np.append(own.mean, 1.0)
        sums.append(len(rows[block]) * (np.outer(with_one, with_one) + np.pad(own.cov, (0, 1))))
    return Baseline(columns, centre, scale, np.array(sums), shrinkage, sample.counters[columns])


def exact_copies(sample: Sample, baseline: Baseline) -> Ints:
    """For each varying column, the first of which it is a linear copy. That may be itself."""
    copies = np.arange(len(baseline.columns))
    for group in baseline.near_copies:
        values = sample.values[:, baseline.columns[group]]
        rows = Units.of(values).standardise(values[~np.isnan(values).any(axis=1)])
        if len(rows) >= FEWEST_ROWS_FOR_COPIES and rows.std(axis=0).all():
            exact = np.abs(np.corrcoef(rows.T)) > _EXACT_CORRELATION
            copies[group] = group[exact.argmax(axis=1)]
    return copies
