import json
import pickle
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import covary
from covary.cli import run
from covary.errors import ColumnError, DataError
from covary.reporting import wording
from covary.reporting.building import ROOMS, matched, simulate_building

SEVEN_ROWS = """\
0.1 1.4 0.2 1.8 1.0 1.0 0.1 0.1 1.1
0.2 1.3 0.1 1.9 1.1 0.9 0.1 0.1 1.1
0.1 0.3 1.4 2.0 0.7 0.3 0.1 0.2 0.4
0.1 1.1 0.2 2.1 1.1 1.1 0.1 0.3 0.5
2.7 2.6 2.5 5.1 2.4 2.8 3.2 2.5 3.1
0.1 0.4 0.2 1.8 1.3 0.4 0.1 0.4 1.0
0.1 1.2 0.2 1.8 1.4 1.1 0.7 0.7 0.5
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def building(tmp_path_factory):
    table, faults = simulate_building()
    return table, faults, covary.report(table, tmp_path_factory.mktemp("demo") / "report.html")


def as_json(capsys, *arguments):
    assert run([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_demo_says_it_is_simulated_and_finds_what_it_planted(capsys, tmp_path):
    assert run(["demo"]) == 0
    printed = capsys.readouterr()
    assert "simulated" in printed.err
    assert "Planted" in printed.out
    assert "not found" not in printed.out
    assert {path.name for path in tmp_path.iterdir()} == {"demo.html", "simulated-building.csv"}


def test_planted_faults_are_found_in_other_weeks_too():
    table, faults = simulate_building(seed=1)
    result = covary.report(table).result
    assert [fault.kind for fault in faults if matched(fault, result) is None] == []
    planted = [row for fault in faults for row in fault.rows]
    assert np.delete(result.alarm, planted).mean() < 0.03


def test_the_verdict_names_the_spike_and_the_crowded_room(building):
    table, _, report = building
    verdict = dict(report.verdict)
    assert verdict["Worst event"].startswith("6 Mar 2026 0")
    worst = report.facts["events"][0]
    assert worst["observed"][0] == table["room 3"][worst["peak_row"]]
    assert worst["observed"][0] - worst["expected"][0] == pytest.approx(350, abs=40)
    assert f"room 3 read {worst['observed'][0]:.0f} where" in verdict["Worst event"]
    assert verdict["Levels"].startswith("The highest on average is room 6")
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_the_strongest_links_are_the_twelve_shared_walls(building):
    plan = {room: np.array(divmod(order, 3)) for order, room in enumerate(ROOMS)}
    links = building[2].facts["edges"][:12]
    assert len(links) == 12
    assert all(np.abs(plan[link["a"]] - plan[link["b"]]).sum() == 1 for link in links)


def test_shared_trends_make_no_links(rng):
    walks = rng.normal(size=(3_000, 6)).cumsum(axis=0)
    assert covary.report(walks).facts["edges"] == []


def test_sensor_statistics_match_polars(building):
    table, _, report = building
    for sensor in report.facts["sensors"]:
        column = table[sensor["name"]]
        assert (sensor["lowest"], sensor["highest"]) == (column.min(), column.max())
        assert sensor["median"] == pytest.approx(column.median())
        assert sensor["gaps"] == column.null_count()


def test_row_order_does_not_change_the_verdict(building):
    table, _, report = building
    assert covary.report(table.sample(fraction=1, shuffle=True, seed=0)).verdict == report.verdict


def test_a_mean_is_not_misled_by_when_a_sensor_was_off(rng):
    rows = np.repeat([0.0, 10.0], 300)[:, None] + rng.normal(size=(600, 3)) + [0, 1, 2]
    rows[300:550, 2] = np.nan  # The highest sensor misses most of the high season.
    assert "highest on average is column 2" in dict(covary.report(rows).verdict)["Levels"]


def test_unlike_sensors_are_not_ranked(rng):
    rows = rng.normal(size=(300, 3)) * [1, 50, 0.01] + [20, 900, 0]
    assert "Levels" not in dict(covary.report(rows).verdict)


def test_seven_rows_say_how_little_they_show_and_point_at_row_5(capsys, tmp_path):
    (tmp_path / "rooms.txt").write_text(SEVEN_ROWS)
    verdict = as_json(capsys, "report", "rooms.txt")["verdict"]
    assert verdict["Few rows"].startswith("7 rows show very little about 9 sensors")
    assert verdict["Worst event"].startswith("Row 5:")
    assert str(tmp_path) not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_normal_may_be_a_file_or_a_period(capsys, tmp_path, rng):
    rows = rng.normal(size=(1_000, 1)) + 0.2 * rng.normal(size=(1_000, 4))
    rows[400:, 2] += 3  # Most of the file is faulty, which only known normal rows can show.
    table = pl.DataFrame(rows, list("abcd"))
    table.write_csv("all.csv")
    table[:400, ::-1].write_csv("normal.csv")
    for normal in ("normal.csv", "1..400", f"../{tmp_path.name}/normal.csv"):
        facts = as_json(capsys, "report", "all.csv", "--normal", normal)
        assert facts["events"][0]["sensors"] == ["c"]
        assert facts["alarm_share"] == pytest.approx(0.6, abs=0.02)
    assert covary.report(table, normal=rows[:400]).facts["events"][0]["sensors"] == ("c",)
    with pytest.raises(ColumnError, match="'d'"):
        covary.report(table, normal=table.drop("d"))


def test_a_mild_fault_that_lasts_is_not_called_chance(rng):
    rows = rng.normal(size=(2_000, 60))
    rows[1_500:] *= 1.25
    report = covary.report(rows, normal="1..1000")
    assert max(event.severity for event in report.result.event_list) < 2
    assert not report.headline.startswith("Nothing")
    assert covary.report(rows[:1_500], normal="1..1000").headline.startswith("Nothing")


def test_zoned_times_are_called_utc(building):
    zoned = building[0][:300].with_columns(pl.col("time").dt.replace_time_zone("Asia/Tokyo"))
    page = covary.report(zoned).path.read_text(encoding="utf-8")
    assert "1 Mar 2026 15:00 to" in page
    assert "All times are UTC." in page


def test_a_report_never_replaces_its_input(capsys, tmp_path):
    (tmp_path / "rooms.txt").write_text(SEVEN_ROWS)
    assert run(["report", "rooms.txt", "-o", "rooms.txt"]) == 2
    assert "also an input" in capsys.readouterr().err
    with pytest.raises(DataError, match="also the input"):
        covary.report("rooms.txt", "rooms.txt")
    assert (tmp_path / "rooms.txt").read_text() == SEVEN_ROWS


def awkward_tables():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 3))
    times = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(200)]
    frame = pl.DataFrame(rows.cumsum(axis=0), list("abc"))
    spotty = np.where(rng.random((12, 20)) < 0.3, np.nan, rng.normal(size=(12, 20)))
    return {
        "one column": rows[:, 0],
        "constant and empty columns": np.column_stack([rows, np.ones(200), np.full(200, np.nan)]),
        "copies": rows[:, [0, 0, 0]],
        "tiny and huge units": rows * [1e-30, 1, 1e30],
        "wide with gaps": spotty,
        "one time": frame.with_columns(time=times[0]),
        "some times missing": frame.with_columns(time=pl.Series([None, *times[1:-1], None])),
        "no times": frame.with_columns(time=pl.lit(None, pl.Datetime)),
    }


@pytest.mark.parametrize("shape", awkward_tables())
def test_awkward_tables_get_a_clean_page(shape):
    report = covary.report(awkward_tables()[shape])
    page = report.path.read_text(encoding="utf-8").partition("<footer>")[0]
    assert page.count("<h2>") == 7
    assert "could not be worked out" not in page
    assert "nan" not in str(report).lower().split()


def test_a_long_table_stays_under_8_mb_and_keeps_its_peak(rng):
    rows = rng.normal(size=(200_000, 3))
    rows[123_456, 1] = 60
    start = np.datetime64("2024-01-01T00:00:00.000001")
    times = start + np.arange(len(rows)) * np.timedelta64(1_000_003, "us")
    report = covary.report(pl.DataFrame(rows, list("abc")).with_columns(time=times))
    assert report.path.stat().st_size < 8e6
    assert report.facts["events"][0]["peak_row"] == 123_456
    assert str(times[123_456])[:19] in report.path.read_text(encoding="utf-8")


def test_the_beijing_stations(data_dir, capsys):
    facts = as_json(capsys, "report", data_dir / "beijing" / "pm25_wide.csv")
    assert (facts["rows"], facts["gaps"]) == (35_064, 8_739)
    assert "highest on average is Dongsi" in facts["verdict"]["Levels"]
    assert "lowest is Dingling" in facts["verdict"]["Levels"]
    assert {"Changping", "Dingling"} in [{link["a"], link["b"]} for link in facts["edges"][:5]]
    assert facts["fill"]["error"] < facts["fill"]["baseline_error"]


def test_missing_codes_do_not_reach_the_correlations(data_dir, capsys):
    facts = as_json(capsys, "report", data_dir / "air_quality_uci" / "AirQualityUCI.csv")
    columns, matrix = facts["correlation"].values()
    assert matrix[columns.index("T")][columns.index("RH")] == pytest.approx(-0.58, abs=0.01)


@pytest.mark.parametrize(
    "name",
    [
        "beijing/PRSA_Data_Aotizhongxin_*.csv",
        "appliances_energy/testing.csv",
        "skab/valve1/0.csv",
        "tennessee_eastman/d00_te.dat",
        "missing_classics/cholesterol.txt",
    ],
)
def test_real_files_need_no_flags_and_are_not_flooded(data_dir, capsys, tmp_path, name):
    facts = as_json(capsys, "report", data_dir / name)
    assert len(facts["events"]) <= 2 + facts["rows"] / 100
    assert (tmp_path / "report.html").stat().st_size < 8e6


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (wording.number(1234.567, 500), "1,235"),
        (wording.number(-0.0004, 2), "0.00"),
        (wording.number(2705.26, 20), "2,705.3"),
        (wording.number(1.23456e-12), "1.23e\u221212"),
        (wording.number(np.nan), "\u2013"),
        (wording.percent(0.00001), "<0.1%"),
        (wording.percent(0.9999), ">99.9%"),
        (wording.percent(1), "100%"),
        (wording.duration(timedelta(minutes=90)), "90 minutes"),
        (wording.duration(timedelta(hours=60)), "2.5 days"),
        (wording.names(["a", 2, "c", "d", "e"], 3), "a, column 2 and 3 more"),
    ],
)
def test_wording(written, expected):
    assert written == expected


def test_a_plant_wide_upset_is_one_shift_and_not_dozens_of_faulty_sensors(data_dir):
    """Tennessee Eastman's first fault starves the feed of A, so its flow and valve go up."""
    runs = data_dir / "tennessee_eastman"
    report = covary.report(runs / "d01_te.dat", normal=runs / "d00_te.dat")
    assert report.headline == "1 abnormal event stands out."
    assert report.facts["events"][0]["sensors"] == ()
    worst = dict(report.verdict)["Worst event"]
    assert "from row 162" in worst
    assert "left their usual levels (column 0, column 43," in worst


def test_a_shutdown_is_one_event_that_names_its_cause(data_dir):
    """In Tennessee Eastman's sixth fault the feed of A is lost, and later most readings stop."""
    runs = data_dir / "tennessee_eastman"
    report = covary.report(runs / "d06_te.dat", normal=runs / "d00_te.dat")
    assert report.headline == "1 abnormal event stands out."
    worst = dict(report.verdict)["Worst event"]
    assert worst.startswith("It began with column 0 (row 161)")
    assert "from row 279 on" in worst


def test_a_sensor_that_keeps_freezing_is_one_fault(rng):
    rows = rng.normal(size=(2_000, 3))
    for start in range(1_100, 1_900, 100):
        rows[start : start + 30, 1] = rows[start, 1]
    report = covary.report(rows, normal="1..1000")
    assert report.headline == "1 sensor fault stands out."
    assert "the longest of 8 spells" in dict(report.verdict)["Sensor faults"]


def test_an_odd_start_may_be_the_normal_part(data_dir):
    verdict = dict(covary.report(data_dir / "tennessee_eastman" / "d04_te.dat").verdict)
    assert verdict["Which is normal"].startswith("The start, up to row 16")


def test_one_shared_cause_makes_no_direct_links(rng):
    rows = rng.normal(size=(1_500, 1)) + rng.normal(size=(1_500, 60))
    rows[:, 7] += rows[:, 3]
    assert [(link["a"], link["b"]) for link in covary.report(rows).facts["edges"]] == [(3, 7)]


def test_scattered_alarms_question_the_normal_rows_but_one_long_fault_does_not(rng):
    noisier, biased = rng.normal(size=(2, 3_000, 4))
    noisier[1_000:] *= 1.4
    biased[2_000:, 0] += 9
    assert "season or mode" in str(covary.report(noisier, normal="1..1000"))
    assert "season or mode" not in str(covary.report(biased, normal="1..1000"))
