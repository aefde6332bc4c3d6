"""The accuracy that docs/monitoring.md states, on the public data."""

import numpy as np
import pytest

import covary
from benchmarks.accuracy import alarms
from covary.reporting.building import simulate_building


@pytest.mark.usefixtures("data_dir")
class TestPublicData:
    def test_tennessee_eastman(self):
        false, detected = alarms.plant_rates(alarms.monitor)
        assert false <= 0.015
        assert detected >= 0.83

    def test_skab(self):
        f1, false = alarms.pump_rates(alarms.monitor)
        assert f1 >= 0.81
        assert false <= 0.10

    def test_house_and_air(self):
        for periods in alarms.house_weeks()[::3], alarms.air_years()[:2]:
            assert np.mean([alarms.monitor(a)(b).mean() for a, b in periods]) <= 0.02

    def test_blame(self):
        plant = alarms.plant("d00"), alarms.plant("d00_te")
        for normal, new in plant, alarms.house_weeks()[0]:
            assert alarms.named_first(normal, new)["covary"] >= 0.9

    def test_whatif(self):
        assert 0.92 <= alarms.whatif_coverage(alarms.house_weeks()[::2])["covary"] <= 0.98

    def test_a_fifth_of_a_file_faulty(self):
        values = alarms.plant("d00_te").to_numpy().copy()
        values[400:592] = alarms.plant("d11_te").to_numpy()[300:492]
        alarm = covary.Monitor.fit(values, robust=True).check(values).alarm
        assert alarm[400:592].mean() > 0.9
        assert np.delete(alarm, range(400, 600)).mean() < 0.02

    def test_a_biased_station_does_not_hide_in_smog(self):
        values = alarms.numbers(alarms.air_years()[0][0]).copy()
        values[3000:4750, 7] += values[:, 7].std()
        found = covary.Monitor.fit(values, robust=True).check(values).finding_list
        drift = max((f for f in found if f.kind == "drift"), key=lambda f: f.end_row - f.start_row)
        assert drift.sensors == (7,)
        assert 2950 < drift.start_row < drift.end_row < 4800


@pytest.mark.parametrize("seed", range(3))
def test_the_planted_faults_are_found_and_nothing_else_is_serious(seed):
    table, faults = simulate_building(seed)
    result = covary.Monitor.fit(table, robust=True).check(table)

    def matches(found, fault):
        overlaps = found.start_row < fault.rows.stop and found.end_row >= fault.rows.start
        return overlaps and found.sensors == (fault.room,)

    for fault in faults:
        named = [f for f in result.finding_list if f.kind == fault.kind]
        assert any(matches(found, fault) for found in named or result.event_list), fault
    for found in *result.finding_list, *(e for e in result.event_list if e.severity > 1.5):
        assert any(matches(found, fault) for fault in faults), found


def test_the_working_days_of_one_week_are_not_events():
    week = simulate_building()[0][:1008]
    events = covary.Monitor.fit(week, robust=True).check(week).event_list
    assert [event.sensors for event in events if event.severity > 2] == [("room 3",)]
