"""Ordinary columns that are far from Gaussian must not look like faults, nor hide them."""

import numpy as np
import pytest
from scipy.signal import lfilter

from covary import Monitor


def slow_noise(rng, *shape, memory=0.9):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.standard_normal(shape), axis=0)


def found(result):
    return [(finding.kind, finding.sensors) for finding in result.finding_list]


@pytest.mark.parametrize("direction", [1, -1])
def test_a_meter_does_not_drift_but_its_neighbour_and_its_leaps_are_seen(rng, direction):
    values = slow_noise(rng, 6000, 4)
    values[:, 0] = direction * rng.gamma(2, 1, 6000).cumsum()
    monitor, new = Monitor.fit(values[:1000]), values[1000:].copy()
    assert not found(monitor.check(new))
    assert np.abs(monitor.expected(new, [1])).max() < 2
    new[4000:, 2] += np.linspace(0, 8, 1000)
    new[500:, 0] += 100
    result = monitor.check(new)
    assert found(result) == [("drift", (2,))]
    assert result.alarm[500]


def test_a_daily_total_that_starts_over_is_no_event(rng):
    values = slow_noise(rng, 20 * 144, 4)
    values[:, 0] = rng.gamma(4, 1, (20, 144)).cumsum(axis=1).ravel()
    values[1000, 2] += 6
    events = Monitor.fit(values, robust=True).check(values).event_list
    assert [(e.peak_row, e.sensors) for e in events if e.severity > 2] == [(1000, (2,))]


def test_a_meter_behind_a_switch_and_a_wind_vane_give_no_events(rng):
    values = slow_noise(rng, 30 * 144, 4)
    running = np.arange(len(values)) % 144 < 60
    values[:, 0] = (1 + 5 * running + rng.gamma(2, 0.1, len(values))).cumsum()
    values[:, 1] = (180 + 90 * slow_noise(rng, len(values), memory=0.99)) % 360
    values[1000, 2] += 6
    events = Monitor.fit(values, robust=True).check(values).event_list
    assert [(e.peak_row, e.sensors) for e in events if e.severity > 2] == [(1000, (2,))]


@pytest.mark.parametrize("robust", [False, True])
def test_sunlight_may_stay_at_nought_all_night_but_not_at_noon_s_value(rng, robust):
    values = slow_noise(rng, 30 * 144, 3)
    sun = np.maximum(np.sin(2 * np.pi * np.arange(len(values)) / 144), 0)
    values[:, 0] = sun.round(6) * np.exp(0.1 * values[:, 0])
    monitor, new = Monitor.fit(values[:2880], robust=robust), values[2880:].copy()
    assert not found(monitor.check(new))
    assert not found(monitor.check(new[:140]))
    new[20:50, 0] = new[20, 0]
    new[500:900, 0] = 0
    assert found(monitor.check(new)) == [("frozen", (0,))] * 2


def test_many_random_walks_keep_the_promise():
    walks = np.random.default_rng(1).standard_normal((2000, 60)).cumsum(axis=0)
    monitor = Monitor.fit(walks[:1000])
    assert monitor.model.features.differenced.all()
    assert monitor.check(walks[1000:]).alarm.mean() < 0.03


def test_skewed_columns_do_not_flood_the_robust_fit(rng):
    values = np.exp(0.8 * rng.standard_normal((3000, 1)) + 0.6 * rng.standard_normal((3000, 6)))
    values[7, 3] = 500
    result = Monitor.fit(values, robust=True).check(values)
    assert result.alarm.mean() < 0.02
    assert result.score.argmax() == 7


def test_a_bias_in_a_sixth_of_the_rows_is_not_taken_for_skew(rng):
    values = rng.standard_normal((3000, 3))
    values[:500] += 3.5
    order = rng.permutation(3000)
    alarm = Monitor.fit(values[order], robust=True).check(values).alarm
    assert alarm[:500].mean() > 0.9


@pytest.mark.parametrize("start", [0, 1500])
def test_a_drift_over_most_of_a_table_does_not_hide_but_a_shared_trend_is_no_fault(rng, start):
    values = 0.9 * slow_noise(rng, 3000, 1) + 0.4 * slow_noise(rng, 3000, 5)
    ramp = np.maximum(np.arange(3000) - start, 0) / (3000 - start)
    shared = values + 2 * ramp[:, None]
    assert not found(Monitor.fit(shared, robust=True).check(shared))
    values[:, 3] -= 4 * ramp
    assert set(found(Monitor.fit(values, robust=True).check(values))) == {("drift", (3,))}


@pytest.mark.parametrize("spell", [range(700), range(500, 1300), range(1200, 2000)])
def test_a_bias_over_two_fifths_of_a_table_does_not_hide_but_a_mode_is_no_fault(rng, spell):
    values = 0.8 * slow_noise(rng, 2000, 1) + 0.6 * slow_noise(rng, 2000, 6)
    inside = np.isin(np.arange(2000), spell)
    mode, biased = values + 5 * inside[:, None], values + 5 * np.outer(inside, np.eye(6)[1])
    assert Monitor.fit(mode, robust=True).check(mode).alarm.mean() < 0.03
    result = Monitor.fit(biased, robust=True).check(biased)
    assert result.alarm[inside].mean() > 0.95
    assert result.alarm[~inside].mean() < 0.03
    assert found(result) == [("drift", (1,))]


def test_slow_columns_learnt_from_few_rows_seldom_drift(rng):
    """300 rows hold about one swing of such a column, so later ones often go further."""
    drifting = 0
    for values in np.split(slow_noise(rng, 2000, 40, memory=0.995)[1000:], 8, axis=1):
        drifting += len(set(found(Monitor.fit(values[:300]).check(values[300:]))))
    assert drifting < 40 / 4


def test_a_rainy_season_is_no_long_fault(rng):
    values = slow_noise(rng, 3000, 4)
    chance = np.where(np.arange(3000) // 1000 == 1, 0.4, 0.02)
    values[:, 0] = (rng.random(3000) < chance) * rng.exponential(size=3000)
    assert Monitor.fit(values, robust=True).check(values).alarm.mean() < 0.02
