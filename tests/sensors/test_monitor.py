"""The monitor on simulated sensors, where the truth is known."""

import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter

import covary
from covary import Monitor
from covary.errors import ColumnError, DataError, FileError, LimitError, ParameterError

NAMES = list("abcdef")
START = datetime(2026, 1, 1)


def sensors(rows, seed=0, dim=6, memory=0.8):
    """Unit-variance AR(1) series that share one factor."""
    rng = np.random.default_rng(seed)
    shocks = 0.8 * rng.standard_normal((rows + 50, 1)) + 0.6 * rng.standard_normal((rows + 50, dim))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[50:]


def timed(values, minutes=None):
    minutes = range(len(values)) if minutes is None else minutes
    times = pl.Series("time", [START + timedelta(minutes=int(minute)) for minute in minutes])
    return pl.DataFrame(values, schema=NAMES, orient="row").insert_column(0, times)


def worst(result):
    return max(result.event_list, key=lambda event: event.severity)


def findings(result):
    return [(f.kind, f.sensors, f.start_row, f.end_row) for f in result.finding_list]


@pytest.fixture(scope="module")
def monitor():
    return Monitor.fit(timed(sensors(4000)))


@pytest.fixture
def faulty():
    values = sensors(900, seed=1)
    values[100:130, 2] += 6
    values[300:360, 0] = values[300, 0]
    values[400:470, 4] = np.nan
    values[600:, 5] += np.linspace(0, 8, 300)
    values[np.random.default_rng(0).random(values.shape) < 0.02] = np.nan
    return values


@pytest.mark.parametrize("memory", [0, 0.9])
@pytest.mark.parametrize("gaps", [0, 0.15])
def test_false_alarms_come_at_the_promised_rate(memory, gaps, rng):
    values = sensors(26_000, memory=memory)
    values[6000:][rng.random((20_000, 6)) < gaps] = np.nan
    fitted = Monitor.fit(values[:6000], false_alarm=0.02)
    assert (fitted.serial, fitted.lags) == ((True, 2) if memory else (False, 0))
    assert 0.01 < fitted.measured_rate < 0.03
    assert 0.004 < fitted.check(values[6000:]).alarm.mean() < 0.03


def test_random_walks_keep_the_promise(rng):
    for _ in range(4):
        walks = rng.standard_normal((3000, 12)).cumsum(axis=0)
        assert Monitor.fit(walks[:1000]).check(walks[1000:]).alarm.mean() < 0.04


def test_a_limit_past_the_held_out_scores_flags_no_clean_row():
    values = np.random.RandomState(1).standard_normal((100, 2))
    assert not Monitor.fit(values, false_alarm=0.01 / 100).check(values).alarm.any()


def test_another_rate_equals_refitting(monitor):
    refitted = Monitor.fit(timed(sensors(4000)), false_alarm=0.05)
    assert monitor.with_false_alarm(0.05).limit == refitted.limit
    limits = [monitor.with_false_alarm(rate).limit for rate in (0.2, 0.05, 0.01, 1e-3, 1e-6)]
    assert limits == sorted(set(limits))


@pytest.mark.parametrize(("rows", "dim"), [(4, 1), (12, 30), (60, 52), (150, 40)])
def test_few_rows_simplify_the_model(rows, dim):
    values = sensors(rows + 500, dim=dim, memory=0.6)
    fitted = Monitor.fit(values[:rows])
    assert fitted.lags == 0
    assert fitted.check(values[rows:]).alarm.mean() < 0.1
    assert fitted.check(values[rows:] + 100 * np.eye(dim)[0]).alarm[5:].all()


def test_an_event_names_the_sensor_and_its_true_value(monitor):
    truth = sensors(300, seed=1)
    values = truth.copy()
    values[100:130, 2] += 6
    event = worst(monitor.check(timed(values)))
    assert event.sensors == ("c",)
    assert event.start_row in range(98, 102)
    assert event.end_row in range(129, 142)
    assert event.start == START + timedelta(minutes=event.start_row)
    assert event.share > 0.9
    assert event.observed == (values[event.peak_row, 2],)
    assert event.expected[0] == pytest.approx(truth[event.peak_row, 2], abs=2)
    expected = monitor.expected(values[100:130], ["c"])
    plain = [
        monitor.gaussian.impute(np.where(np.arange(6) == 2, np.nan, r))[2] for r in values[100:130]
    ]
    np.testing.assert_allclose(expected[:, 0], plain, atol=0.01)


def test_two_faults_are_both_named_and_a_common_one_is_not():
    fitted = Monitor.fit(sensors(3000, dim=20))
    values = sensors(200, seed=1, dim=20)
    two, common = values.copy(), values.copy()
    two[100, [3, 11]] += 20, -9
    common[100] += 8 * (-1) ** np.arange(20)
    assert worst(fitted.check(two)).sensors == (3, 11)
    assert worst(fitted.check(two)).peak_row == 100
    assert worst(fitted.check(common)).sensors == ()


def test_one_sensor_among_many_is_not_lost():
    values = sensors(2200, dim=120, memory=0.3)
    values[2100:2130, 77] += 3.5
    assert worst(Monitor.fit(values[:2000]).check(values[2000:])).sensors[0] == 77


def test_findings(monitor, faulty):
    frozen, vanished, drift = monitor.check(timed(faulty)).finding_list
    assert (frozen.kind, frozen.sensors, frozen.start_row) == ("frozen", ("a",), 300)
    assert (vanished.kind, vanished.sensors, vanished.end_row) == ("vanished", ("e",), 469)
    assert (drift.kind, drift.sensors, drift.ongoing) == ("drift", ("f",), True)
    assert "above" in drift.detail
    assert not monitor.check(timed(sensors(3000, seed=2))).finding_list


def test_frozen_and_vanished_sensors_set_no_alarm(monitor):
    values = sensors(600, seed=3)
    values[50:, 0], values[50:, 1], values[400] = values[50, 0], np.nan, np.nan
    result = monitor.check(values)
    assert result.alarm.mean() < 0.03
    assert np.isnan(result.score[400])
    assert np.isfinite(np.delete(result.score, 400)).all()
    assert not result.alarm[400]


def test_a_missing_column_has_vanished(monitor):
    table = timed(sensors(5, seed=1))
    assert findings(monitor.check(table.drop("b"))) == [("vanished", ("b",), 0, 4)]
    renamed = table.rename({"a": " A"}).select(pl.all().reverse().reverse(), extra=1.0)
    np.testing.assert_allclose(monitor.check(renamed).score, monitor.check(table).score)


def test_a_wandering_sensor_drifts_without_alarms(rng):
    values = sensors(3000)
    values[:, 0] = np.linspace(0, 30, 3000) + 0.1 * rng.standard_normal(3000)
    values[2500:, 0] += 3
    result = Monitor.fit(values[:600]).check(values[600:])
    assert result.alarm.mean() < 0.04
    assert [(f.kind, f.sensors) for f in result.finding_list] == [("drift", (0,))]
    event = worst(result)
    assert event.sensors == (0,)
    assert event.observed[0] - event.expected[0] == pytest.approx(3, abs=0.5)


def test_duplicates_are_a_finding_and_are_blamed_together(rng):
    values = sensors(2400)
    values[:, 5] = 1.8 * values[:, 1] + 32
    values[np.ix_(rng.random(2400) < 0.1, [1, 5])] = np.nan
    fitted, new = Monitor.fit(values[:2000]), values[2000:]
    assert findings(fitted.check(new)) == [("duplicate", (1, 5), 0, 399)]
    assert fitted.check(new).alarm.mean() < 0.04
    one, both = new.copy(), new.copy()
    one[100:110, 5] += 9
    both[100:110, [1, 5]] += 10, 18
    assert worst(fitted.check(one)).sensors == (5, 1)
    assert set(worst(fitted.check(both)).sensors) == {1, 5}


def test_a_constant_that_moves_is_one_event():
    values = sensors(1500)
    values[:, 3] = 0.1
    fitted, new = Monitor.fit(values[:1000]), values[1000:]
    assert all(3 not in event.sensors for event in fitted.check(new.astype("f4")).event_list)
    new[[50, 51, 300], 3] = 2.0
    result = fitted.check(new)
    (event,) = (event for event in result.event_list if 3 in event.sensors)
    assert (event.start_row, event.end_row, event.rows) == (50, 300, 3)
    assert (event.observed, event.expected) == ((2.0,), (0.1,))
    assert result.alarm[[50, 51, 300]].all()
    assert np.isfinite(result.score).all()


def test_an_empty_column_is_ignored():
    values = sensors(600)
    values[:500, 2] = np.nan
    fitted = Monitor.fit(values[:500])
    assert fitted.gaussian.columns == (0, 1, 3, 4, 5)
    alone = Monitor.fit(np.delete(values[:500], 2, 1)).check(np.delete(values[500:], 2, 1))
    np.testing.assert_allclose(fitted.check(values[500:]).score, alone.score)


@pytest.mark.parametrize("size", [1, 7, 250])
def test_batches_equal_one_check(monitor, faulty, size):
    table = timed(faulty, np.arange(900) + 60 * (np.arange(900) > 520))
    whole, result, scores, episodes = monitor.check(table), None, [], []
    for start in range(0, 900, size):
        batch = table.row(start, named=True) if size == 1 else table[start : start + size]
        result = monitor.check(batch, after=result)
        scores.append(result.score)
        last = start + size >= 900
        episodes += (e for e in result.event_list + result.finding_list if last or not e.ongoing)
    np.testing.assert_allclose(np.concatenate(scores), whole.score, rtol=1e-11)

    def outline(found):
        return sorted((e.start_row, e.end_row, e.start, e.sensors, e.ongoing) for e in found)

    assert outline(episodes) == outline(whole.event_list + whole.finding_list)


@pytest.mark.parametrize("kind", ["polars", "pandas", "pandas index", "pandas series"])
def test_single_rows_of_frames_equal_one_check(monitor, kind):
    values = sensors(60, seed=3)
    values[20, 1], values[30, 4] = np.nan, 9
    table = timed(values, np.arange(60) + 50 * (np.arange(60) > 40)).fill_nan(None)
    table = table.select(reversed(table.columns))
    indexed = table.to_pandas().set_index("time")
    frame = {"polars": table, "pandas": table.to_pandas()}.get(kind, indexed)
    rows = [frame.iloc[i] if kind == "pandas series" else frame[i : i + 1] for i in range(60)]
    result, scores, events = None, [], []
    for row in rows:
        result = monitor.check(row, after=result)
        scores += list(result.score)
        events += [(e.start, e.sensors) for e in result.event_list if not e.ongoing]
    whole = monitor.check(table)
    np.testing.assert_allclose(scores, whole.score)
    assert events == [(e.start, e.sensors) for e in whole.event_list]


def test_a_check_keeps_no_state(monitor, faulty):
    first = monitor.check(faulty[:110])
    events = first.events
    once, again = (monitor.check(faulty[110:], after=first) for _ in range(2))
    assert once.event_list == again.event_list
    assert pickle.loads(pickle.dumps(first)).events.equals(events)


def test_lags_never_bridge_a_break(monitor):
    values = sensors(200, seed=1)
    values[95:100] += 50
    table = timed(values, np.arange(200) + 1000 * (np.arange(200) >= 100))
    np.testing.assert_allclose(monitor.check(table).score[100:], monitor.check(table[100:]).score)


def test_unsorted_and_repeated_times(monitor, faulty, rng):
    order = rng.permutation(900)
    table, normal = timed(faulty), timed(sensors(4000))
    shuffled, whole = monitor.check(table[order]), monitor.check(table)
    np.testing.assert_allclose(shuffled.score, whole.score[order])
    assert [e.start for e in shuffled.event_list] == [e.start for e in whole.event_list]
    assert order[worst(shuffled).peak_row] == worst(whole).peak_row
    assert Monitor.fit(normal.reverse()).limit == pytest.approx(monitor.limit)
    coarse = monitor.check(timed(faulty, np.arange(900) // 3))
    np.testing.assert_allclose(coarse.score, whole.score)


@pytest.mark.parametrize("robust", [False, True])
def test_units_and_column_order_do_not_matter(faulty, robust):
    normal, scale = sensors(1500), 10.0 ** np.array([-9, -3, 0, 2, 7, 12])

    def changed(values):
        return ((values + 1000) * scale)[:, ::-1]

    plain = Monitor.fit(normal, robust=robust).check(faulty)
    other = Monitor.fit(changed(normal), robust=robust).check(changed(faulty))
    np.testing.assert_allclose(other.score, plain.score, rtol=1e-6)
    assert [e.sensors for e in other.event_list] == [
        tuple(5 - j for j in e.sensors) for e in plain.event_list
    ]


def test_every_way_in_gives_the_same_scores(monitor, faulty, tmp_path):
    table = timed(faulty)
    table.write_parquet(tmp_path / "rows.parquet")
    frame = table.to_pandas().set_index("time")
    score = monitor.check(table).score
    batches = table.iter_slices(100)
    for data in (
        faulty,
        faulty.tolist(),
        frame,
        table.to_arrow(),
        tmp_path / "rows.parquet",
        batches,
    ):
        np.testing.assert_allclose(monitor.check(data).score, score)
    assert isinstance(monitor.check(frame).events, pd.DataFrame)
    assert monitor.check(faulty).events["start"].dtype == pl.Int64
    assert monitor.check(faulty[:0]).events.is_empty()
    np.testing.assert_allclose(monitor.check(frame.iloc[0]).score, score[:1])


def test_a_long_table_is_learnt_from_stretches():
    values = sensors(120_000, dim=3)
    values[60_000:] += 3
    fitted = Monitor.fit(values)
    assert fitted.rows == 50_000
    assert 0.005 < fitted.check(values).alarm.mean() < 0.02
    np.testing.assert_allclose(fitted.gaussian.cov, np.cov(values.T, bias=True))


def test_whatif_widens_for_a_wandering_relation(monitor, rng):
    plain, answer = monitor.gaussian.condition({"a": 1.0}), monitor.whatif({"a": 1.0})
    assert answer.columns == plain.columns
    np.testing.assert_array_equal(answer.mean, plain.mean)
    np.testing.assert_allclose(answer.upper - answer.mean, 1.96 * plain.std, rtol=0.08)
    values = sensors(1000, dim=2)
    values[:, 1] += np.linspace(0, 10, 1000)
    fitted = Monitor.fit(values)
    assert fitted.whatif({0: 0.0}).std[0] > 1.15 * fitted.gaussian.condition({0: 0.0}).std[0]


def test_saving(monitor, faulty, tmp_path):
    monitor.save(tmp_path / "model")
    for copy in covary.load(tmp_path / "model"), pickle.loads(pickle.dumps(monitor)):
        assert repr(copy) == repr(monitor)
        assert copy.check(faulty).event_list == monitor.check(faulty).event_list


@pytest.mark.parametrize(
    ("part", "name", "damage"),
    [
        ("features", "columns", lambda columns: columns + 1),
        ("features", "gain", lambda gain: gain * np.nan),
        ("calibration", "scores", lambda scores: scores[:0]),
        ("calibration", "scores", lambda scores: {"a": scores}),
        ("calibration", "bulk", lambda _: {"power": 0, "centre": 1, "spread": 1}),
        ("baseline", "sums", lambda sums: sums * 0),
        ("detector", "whitener", lambda whitener: whitener * np.nan),
    ],
)
def test_a_damaged_file_is_refused_as_it_loads(monitor, tmp_path, part, name, damage):
    state = monitor.to_state()
    state["model"][part][name] = damage(state["model"][part][name])
    covary.archive.write(tmp_path / "damaged", "monitor", state)
    with pytest.raises(FileError, match="damaged"):
        covary.load(tmp_path / "damaged")


def test_a_version_1_file_keeps_its_answers(saved_v1):
    saved = covary.load(saved_v1 / "monitor.covary")
    result = saved.check([[0.0, 0.0, 0.0], [0.1, 9.0, 0.2], [0.2, np.nan, 0.1]])
    answers = [2.7491636, 0.68991429, 48.225928, 41.737134]
    np.testing.assert_allclose([saved.limit, *result.score], answers, rtol=1e-6)
    assert result.event_list[0].sensors == (1,)


def test_names_stay_text_in_a_notebook():
    table = pl.DataFrame({"<b>x": sensors(300)[:, 0], "<i>": 1.0})
    fitted = Monitor.fit(table)
    page = fitted._repr_html_() + fitted.check(table * 50)._repr_html_()
    assert "&lt;i&gt;" in page
    assert "<i>" not in page


def test_bad_input(monitor):
    infinite = sensors(50)
    infinite[7, 1] = np.inf
    for call, error, words in [
        (lambda: Monitor.fit(sensors(50), false_alarm=1), ParameterError, "between 0 and 1"),
        (lambda: monitor.with_false_alarm(0.0), ParameterError, "between 0 and 1"),
        (lambda: Monitor.fit(sensors(3)), DataError, "at least 4 rows"),
        (lambda: Monitor.fit(np.empty((0, 3))), DataError, "at least 4 rows"),
        (lambda: Monitor.fit(np.ones((50, 2))), DataError, "no column varies"),
        (lambda: Monitor.fit(np.ones((5, 2001))), LimitError, "2,000 columns"),
        (lambda: Monitor.fit(infinite), DataError, "column 1 is infinite in row 7"),
        (lambda: monitor.check(infinite), DataError, "'b' is infinite in row 7"),
        (lambda: monitor.check(sensors(5, dim=4)), ColumnError, "4 columns"),
        (lambda: monitor.check(pl.DataFrame({"z": [1.0]})), ColumnError, "no column 'a'"),
        (lambda: monitor.check(sensors(5), after=sensors(5)), ParameterError, "after="),
        (lambda: monitor.whatif({"a": 0.0}, level=95), ParameterError, "level"),
    ]:
        with pytest.raises(error, match=words):
            call()


class TestFaultsInside:
    def test_a_long_bias_cannot_hide_itself(self):
        values = sensors(2000)
        values[700:1100, 1] += 5
        result = Monitor.fit(values, robust=True).check(values)
        assert result.alarm[700:1100].mean() > 0.95
        assert np.delete(result.alarm, range(700, 1120)).mean() < 0.02
        assert worst(result).sensors == (1,)
        assert Monitor.fit(values).check(values).alarm[700:1100].mean() < 0.2

    @pytest.mark.parametrize(("memory", "share"), [(0, 0.15), (0.8, 0.01)])
    def test_scattered_spikes(self, memory, share, rng):
        values = sensors(3000, memory=memory)
        spikes = np.flatnonzero(rng.random(3000) < share)
        values[spikes, 0] += 7
        result = Monitor.fit(values, robust=True).check(values)
        assert result.alarm[spikes].mean() > 0.9

    def test_working_hours_are_not_faults(self):
        values = sensors(4000)
        values += 12 * np.maximum(np.sin(np.arange(4000) * np.pi / 100), 0)[:, None] ** 6
        values[2150:2170, 4] += 6
        result = Monitor.fit(values, robust=True).check(values)
        assert result.alarm.mean() < 0.025
        assert worst(result).sensors == (4,)

    @pytest.mark.parametrize("robust", [False, True])
    def test_rain_and_switches_do_not_flood(self, robust, rng):
        values = sensors(6000)
        raining, running = ((rng.random(600) < share).repeat(10) for share in (0.04, 0.1))
        values[:, 0] = raining * rng.exponential(1, 6000) ** 2
        values[:, 1] = running
        values[:, 2] += 20 * running
        values[:, 3] = rng.choice([18, 21, 23], 60).repeat(100)
        fitted = Monitor.fit(values, robust=robust)
        alarm = fitted.check(values).alarm
        assert max(alarm.mean(), alarm[running].mean() / 3, alarm[raining].mean() / 3) < 0.02
        stalled = np.flatnonzero(running)[25]
        values[stalled, 2] -= 20
        assert worst(fitted.check(values)).sensors == (2,)

    def test_frozen_and_vanished_sensors(self):
        values = sensors(1000)
        values[300:, 0], values[800:, 1] = values[300, 0], np.nan
        result = Monitor.fit(values, robust=True).check(values)
        assert findings(result) == [("frozen", (0,), 300, 999), ("vanished", (1,), 800, 999)]

    def test_seven_rows_of_nine_rooms(self):
        rooms = """0.1 1.4 0.2 1.8 1.0 1.0 0.1 0.1 1.1   0.2 1.3 0.1 1.9 1.1 0.9 0.1 0.1 1.1
                   0.1 0.3 1.4 2.0 0.7 0.3 0.1 0.2 0.4   0.1 1.1 0.2 2.1 1.1 1.1 0.1 0.3 0.5
                   2.7 2.6 2.5 5.1 2.4 2.8 3.2 2.5 3.1   0.1 0.4 0.2 1.8 1.3 0.4 0.1 0.4 1.0
                   0.1 1.2 0.2 1.8 1.4 1.1 0.7 0.7 0.5"""
        values = np.array(rooms.split(), float).reshape(7, 9)
        fitted = Monitor.fit(values, robust=True)
        assert np.flatnonzero(fitted.check(values).alarm).tolist() == [4]
        assert "7 rows say little" in fitted.notes[0]


@pytest.mark.parametrize("seed", range(60))
def test_any_odd_small_table_gives_finite_scores(seed):
    rng = np.random.default_rng(seed)
    rows, dim = rng.choice([5, 9, 30, 80, 200]), rng.choice([1, 2, 4, 12])
    kinds = [
        lambda: rng.standard_normal(rows),
        lambda: rng.standard_normal(rows).cumsum(),
        lambda: rng.standard_cauchy(rows) ** 3,
        lambda: np.arange(rows) * 0.1,
        lambda: rng.random(rows) < 0.2,
        lambda: np.arange(rows) // (rows // 2),
        lambda: np.where(rng.random(rows) < 0.7, np.nan, rng.standard_normal(rows)),
        lambda: np.where(np.arange(rows) < rows // 4, rng.standard_normal(rows), np.nan),
        lambda: np.zeros(rows),
    ]
    values = np.column_stack([kinds[rng.integers(9 if j else 6)]() for j in range(dim)]) * 1.0
    values[:2, 0] += 1, 2
    values[2, 0] += 3
    fitted = Monitor.fit(values, robust=seed % 2 == 0)
    result = fitted.check(np.vstack([values, values[::-1] * 3, np.full(dim, 1e300)]))
    assert np.isfinite(result.score).all()
    assert (result.score >= 0).all()
    assert 0 < fitted.limit < np.inf
    assert all(np.isfinite([e.severity, e.share, *e.observed]).all() for e in result.event_list)
    assert "Monitor(" in repr(fitted)
