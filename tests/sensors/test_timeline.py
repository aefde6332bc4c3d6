from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from covary.errors import ParameterError
from covary.sensors import timeline
from covary.sensors.autocorrelation import effective_rows, is_serial, residuals
from covary.tables import as_table
from covary.tables.batches import NO_TIME


@pytest.fixture
def hours():
    times = [datetime(2026, 1, 1) + timedelta(hours=hour) for hour in range(100)]
    return as_table(pl.DataFrame({"time": times, "hour": np.arange(100.0)}))


def test_steps_breaks_and_order():
    times = np.array([0, 10, 20, 20, NO_TIME, 30, 60, 70, 50])
    assert timeline.sampling_step(times) == 10
    assert np.flatnonzero(timeline.breaks(times, 10)).tolist() == [0, 6, 8]
    assert timeline.time_order(times).tolist() == [0, 1, 2, 3, 4, 5, 8, 6, 7]
    assert timeline.time_order(times[:-1]) is None


@pytest.mark.parametrize(
    ("period", "first", "last"),
    [
        ("2026-01-02..2026-01-03", 24, 71),
        ("..2026-01-01 05:00", 0, 5),
        ("2026-01-05T02:00+01:00..", 97, 99),
        ("1..40", 0, 39),
    ],
)
def test_a_period_includes_both_ends(hours, period, first, last):
    assert timeline.during(hours, period).to_numpy()[:, 0].tolist() == [*range(first, last + 1)]


@pytest.mark.parametrize(
    "period", ["January", "2026-13-01..", "2030-01-01..", "9..3", "..9999-12-31"]
)
def test_a_bad_period(hours, period):
    with pytest.raises(ParameterError, match="period"):
        timeline.during(hours, period)


def test_stretches_are_spread_and_parted(hours):
    values, _ = timeline.stretches(hours, 50)
    assert (np.nanmin(values), np.nanmax(values), np.isfinite(values).sum()) == (0, 99, 50)
    assert np.nanmax(np.diff(values[:, 0])) == 1


def test_serial_dependence_and_effective_rows(rng):
    shocks = rng.standard_normal((4000, 40))
    slow = lfilter([1], [1, -0.8], shocks, axis=0)
    shocks[100:102, 0] = 1000
    assert is_serial(slow[:200, :1])
    assert not is_serial(shocks)
    assert effective_rows(slow).mean() == pytest.approx(4000 * 0.2 / 1.8, rel=0.1)


def test_residuals_recover_the_shocks(rng):
    shocks = rng.multivariate_normal([0, 0, 0], [[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]], 3000)
    left = residuals(as_table(lfilter([1], [1, -1.5, 0.51], shocks, axis=0))).to_numpy()
    np.testing.assert_allclose(np.corrcoef(left[2:].T), np.corrcoef(shocks.T), atol=0.01)
