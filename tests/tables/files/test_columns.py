"""Times, missing codes and counters, decided from whole columns."""

from datetime import UTC, datetime

import numpy as np
import pytest

import covary
from covary.errors import ColumnError, FileError

TIMES = [datetime(2024, 3, 12, 23, 30), datetime(2024, 3, 13), datetime(2024, 3, 13, 12, 45)]


def table(**columns):
    rows = zip(*columns.values(), strict=True)
    return "".join(";".join(map(str, row)) + "\n" for row in [columns, *rows])


def spelt(pattern):
    return [time.strftime(pattern) for time in TIMES]


def seconds(scale=1):
    return [int(time.replace(tzinfo=UTC).timestamp()) * scale for time in TIMES]


@pytest.mark.parametrize(
    "columns",
    [
        *(
            {"when": spelt(pattern)}
            for pattern in (
                "%Y-%m-%dT%H:%M:%S.000",
                "%Y/%m/%d %H:%M",
                "%d/%m/%Y %H:%M",
                "%m/%d/%Y %I:%M:%S %p",
                "%d.%m.%y %H:%M",
                "%d-%b-%Y %H:%M",
                "%a, %d %B %Y %H:%M",
                "%B %d, %Y %I:%M %p",
            )
        ),
        {"when": ["2024-03-12 23:30", "2024-03-13", "2024-03-13 12:45:00"]},
        {"Date": spelt("%d/%m/%Y"), "Time": spelt("%H.%M.%S")},
        {"Date": ["2024-03-12", "2024-03-12", "2024-03-13"], "Time": ["23:30", "24:00", "12:45"]},
        {"date": spelt("%Y%m%d"), "hour": spelt("%H"), "minute": spelt("%M")},
        {"Year": spelt("%Y"), "Month": spelt("%m"), "Day": spelt("%d"), "Time": spelt("%H:%M")},
        {"timestamp": seconds()},
        {"time_ms": seconds(1000)},
        {"Date": [round(second / 86400 + 25569, 6) for second in seconds()]},
    ],
    ids=str,
)
def test_spellings_of_the_time(saved, columns):
    file = covary.scan(saved(table(**columns, x=[1.5, 7, 2])))
    assert file.columns == ("x",)
    assert next(file.batches())[file.time_column].to_list() == TIMES


@pytest.mark.parametrize("zones", [("+01:00", "+02:00"), (" +0100", " +0200"), (" CET", " CEST")])
def test_zones_become_utc(saved, zones):
    times = [f"2024-03-31 01:30:00{zones[0]}", f"2024-03-31 03:30:00{zones[1]}"]
    read = covary.read(saved(table(t=times, x=[1, 2])))["t"].to_list()
    assert read == [datetime(2024, 3, 31, hour, 30, tzinfo=UTC) for hour in (0, 1)]


def test_day_first_is_asked_about(saved):
    path = saved(table(t=["01/02/2024", "02/02/2024"], x=[1, 2]))
    with pytest.raises(FileError, match=r"line 2: '01/02/2024' in column 't'.*--day-first"):
        covary.read(path)
    assert covary.fit(path).mean == [1.5]  # A fit has no use for the times.
    assert covary.read(path, day_first=True)["t"][0] == datetime(2024, 2, 1)
    assert covary.read(path, day_first=False)["t"][0] == datetime(2024, 1, 2)
    assert covary.scan(path, time="none").time_column is None


def test_an_impossible_date_is_named(saved):
    with pytest.raises(FileError, match="line 4: '2023-02-29' in column 't'"):
        covary.read(saved(table(t=["2023-02-27", "2023-02-28", "2023-02-29"], x=[1, 2, 3])))


def test_measured_times_and_seasons_are_sensors(saved):
    columns = {"response time": [45000, 31000, 52000], "time": [3, 1, 2], "Month": [5, 5, 6]}
    assert covary.scan(saved(table(**columns))).columns == tuple(columns)


def test_daily_extremes_are_not_minutes(saved):
    path = saved(table(year=[2024] * 3, month=[1] * 3, day=[1, 2, 3], min=[3, 1, 2], max=[9, 7, 8]))
    assert covary.scan(path).columns == ("min", "max")


def test_choosing_columns(saved):
    path = saved(table(k=[5, 6, 9], **{"Room 1": [1, 2, 4], "Room 2": [3, 1, 2], "a,b": [7, 8, 1]}))
    assert covary.scan(path, columns="room 2, K").columns == ("Room 2", "k")
    assert covary.scan(path, columns=["room*", "a,b"], exclude="Room 1").columns == (
        "Room 2",
        "a,b",
    )
    assert covary.read(path, exclude="room*").columns == ["k", "a,b"]
    assert covary.scan(path, time="k").time_column == "k"
    with pytest.raises(ColumnError, match="no column 'hall'"):
        covary.scan(path, exclude="hall")


def test_counters_and_empty_columns_are_set_aside(saved, rng):
    count, noise = range(1, 31), rng.normal(size=30)
    path = saved(
        table(n=count, No=range(5, 95, 3), time=count, x=noise, step=count, dead=[""] * 30)
    )
    file = covary.scan(path)
    assert file.columns == ("x", "step")
    reasons = {"n": "row counter", "No": "row counter", "time": "elapsed time", "dead": "empty"}
    assert file.summary.set_aside == reasons
    assert covary.scan(path, columns=["n", "dead"]).columns == ("n", "dead")
    assert covary.scan(saved(table(x=count, NO=np.sort(noise)))).columns == ("x", "NO")


@pytest.mark.parametrize(
    ("centre", "spread", "codes"),
    [
        (20, 3, [-200]),
        (900, 200, [-200]),
        (0, 30, [-999]),
        (20, 3, [-999.9]),
        (20, 3, [-9999, -999]),
        (20, 3, [-99, 9999]),
        (20, 3, [-500]),
        (20, 9, [-127]),
        (8, 3, [99]),
        (8, 3, [99.9, 999]),
        (20, 3, [-3.4028235e38]),
    ],
)
def test_missing_codes_are_gaps(saved, rng, centre, spread, codes):
    readings = rng.normal(centre, spread, 60).round(2).tolist()
    path = saved(table(x=readings + codes * 3))
    assert covary.read(path)["x"].to_list() == readings + [None] * 3 * len(codes)
    assert covary.scan(path).summary.missing_codes == {"x": tuple(codes)}
    assert covary.scan(path).summary.gaps == 3 * len(codes)
    assert covary.scan(path, missing="none").summary.gaps == 0


@pytest.mark.parametrize(
    "values",
    [
        [0, 0, 0, 1012, 1013.5, 1011],
        [0, 1, 0, 1, 1, 0],
        [-1, 1, -1, 1, 1, -1],
        [-40, -40, -40, 20.5, 21, 20],
        [-200, -200, -187, -120, -20, 50],
        [-200, -200, 0, 0, 200, 200],
        [999, 999, 870, 400, 30, 2],
        [100, 100, 100, 3, 2, 4],
        [-999, 20, 21, 22, 20, 19],
        [-127, -127, -95, -80, -62, -104],
        [99, 99, 99, 3.5, 2.5, 4],
        [0, 99] * 20,
        [99, 99, 99, *range(1, 25)],
        [99, 99, 99, *np.linspace(40.5, 90, 30).tolist()],
    ],
)
def test_zeros_floors_ceilings_and_lone_outliers_are_readings(saved, values):
    assert covary.read(saved(table(x=values)))["x"].to_list() == values


def test_99_among_whole_numbers_is_a_code_only_if_several_columns_leap_to_it(saved):
    answers = [1, 2, 3, 4, 5] * 5 + [99] * 3
    assert "Kept 99 in 'a'" in str(covary.scan(saved(table(a=answers))).summary)
    file = covary.scan(
        saved(table(a=answers, b=answers[::-1], unasked=[99] * 28, age=range(72, 100)))
    )
    assert file.gaps == {"a": 3, "b": 3, "age": 0}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["On", "OFF", "NA", " on"], [1, 0, None, 1]),
        (["true", "False", "", "TRUE"], [1, 0, None, 1]),
        (["On", "Off", "0.75", "On"], [1, 0, 0.75, 1]),
        (["On", "Off", "Auto", "On"], ["On", "Off", "Auto", "On"]),
        (["100A", "101A", "102A", "100A"], ["100A", "101A", "102A", "100A"]),
        (["10A", "10.5A", "12A", "9A"], [10, 10.5, 12, 9]),
        (["10 A", "11 A", "12 A", "9 A"], [10, 11, 12, 9]),
    ],
    ids=str,
)
def test_switches_and_quantities_are_told_from_names(saved, cells, expected):
    assert covary.read(saved(table(x=cells, y=[1.5, 4, 2, 3])))["x"].to_list() == expected


def test_a_name_may_be_asked_for_as_a_quantity(saved):
    path = saved(table(current=["100A", "120A"], y=[1, 2]))
    assert covary.read(path, columns="current")["current"].to_list() == [100, 120]


@pytest.mark.parametrize("word", ["Off", "true", "100A"])
def test_a_switch_word_among_readings_is_no_number(saved, word):
    with pytest.raises(FileError, match=f"line 3: '{word}' in column 'x'"):
        covary.scan(saved(table(x=[21, word, 22, 20], y=[1, 4, 2, 3])))


def test_a_row_with_a_word_for_its_date_is_never_fitted(saved):
    with pytest.raises(FileError, match="line 3: 'Semaine 1' in column 't'"):
        covary.fit(saved(table(t=["2024-01-01", "Semaine 1", "2024-01-08"], x=[1, 9, 3])))


def test_missing_overrides(saved):
    path = saved(table(x=["-200,0", "0", "-999", "-999", "2,5"]))
    assert covary.read(path, missing="-200,0")["x"].to_list() == [None, 0, -999, -999, 2.5]
    assert covary.read(path, missing=[0, -999])["x"].to_list() == [-200, None, None, None, 2.5]


@pytest.mark.usefixtures("small_chunks")
class TestEvidenceLateInTheFile:
    def read(self, saved, early, late):
        return covary.read(saved(table(x=[early] * 400 + late, y=[7] * (400 + len(late)))))["x"]

    @pytest.mark.parametrize(
        ("early", "late", "first", "last"),
        [
            ("", ["2.5"], None, 2.5),
            ("3", ["2,5"], 3, 2.5),
            ("3", ["1.046", "2,5"], 3, 2.5),
            ("3.5", ["NA"], 3.5, None),
            ("3.5", ["-999", "-999"], 3.5, None),
            ("01/02/2024", ["13/02/2024"], datetime(2024, 2, 1), datetime(2024, 2, 13)),
            ("01/02/2024", ["01/13/2024"], datetime(2024, 1, 2), datetime(2024, 1, 13)),
            ("", ["2024-01-02"], None, datetime(2024, 1, 2)),
            ("3", [f"pump {n}" for n in range(500)], "3", "pump 499"),
        ],
    )
    def test_decides(self, saved, early, late, first, last):
        column = self.read(saved, early, late)
        assert (column[0], column[-1], len(column)) == (first, last, 400 + len(late))

    def test_a_third_state_makes_a_switch_a_label(self, saved):
        assert self.read(saved, "On", ["Off"])[-2:].to_list() == [1, 0]
        assert self.read(saved, "On", ["Auto"])[-2:].to_list() == ["On", "Auto"]

    def test_totals_are_added_up_over_all_parts(self, saved):
        rows = "".join(f"{n % 7},{n % 5}\n" for n in range(700))
        assert covary.scan(saved(f"a,b\n{rows}2100,1400\n")).rows == 700
        assert covary.scan(saved(f"a,b\n{rows}2100,1300\n")).rows == 701

    def test_thousands_points(self, saved):
        assert self.read(saved, "2,5", ["1.046"])[-1] == 1046

    def test_a_stray_word_is_named(self, saved):
        with pytest.raises(FileError, match="line 402: 'ERR' in column 'x'"):
            self.read(saved, "3.5", ["ERR", "4"])

    def test_a_sensor_that_starts_offline_is_not_dropped(self, saved):
        with pytest.raises(FileError, match="line 2: 'offline' in column 'x'"):
            self.read(saved, "offline", ["4.5"] * 100)

    def test_quoted_line_breaks_survive_the_cuts(self, saved):
        assert self.read(saved, '"a\nb\nc"', []).to_list() == ["a\nb\nc"] * 400


def test_pivot(saved):
    times = ["2024-01-01 10:00"] * 2 + ["2024-01-01 09:00"] * 2 + ["2024-01-01 11:00"] * 3
    values = [20.5, 400, 21, -999, 22, -999, 23]
    path = saved(table(at=times, tag=["T", "CO2"] * 3 + ["T"], value=values, quality=["good"] * 7))
    wide = covary.read(path, pivot=("tag", "value"))
    assert wide["at"].dt.hour().to_list() == [9, 10, 11, 11]
    assert wide["T", "CO2"].rows() == [(21, None), (20.5, 400), (22, None), (23, None)]
    assert covary.scan(path, pivot="tag,value", exclude="T").columns == ("CO2",)
    assert "--pivot 'tag,value'" in str(covary.scan(path).summary)


@pytest.mark.parametrize(
    "spellings",
    [
        {"MESS_DATUM": "%Y%m%d%H"},
        {"YYYYMMDD": "%Y%m%d", "HH": "%H"},
        {"YY": "%Y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M"},
        {"Date": "%F", "Time": "%H%M"},
        {"Date": "%F", "Time": "%H"},
    ],
    ids=str,
)
def test_weather_stations_times(saved, rng, spellings):
    times = [datetime(2024, 3, 1 + hour // 24, hour % 24) for hour in range(30)]
    columns = {name: [time.strftime(how) for time in times] for name, how in spellings.items()}
    file = covary.scan(saved(table(**columns, x=rng.normal(size=30))))
    assert file.columns == ("x",)
    assert next(file.batches())[file.time_column].to_list() == times


@pytest.mark.parametrize(
    ("name", "start"), [("temperature", 20), ("age", 18), ("Compressor run time", 25_000)]
)
def test_sweeps_and_hours_run_are_sensors(saved, rng, name, start):
    path = saved(table(**{name: range(start, start + 30)}, x=rng.normal(size=30)))
    assert covary.scan(path).columns == (name, "x")


def test_counters_may_fall_or_carry_on_from_another_file(saved, rng):
    path = saved(table(No=range(30, 0, -1), x=rng.normal(size=30), FrameNr=range(501, 531)))
    assert covary.scan(path).columns == ("x",)


@pytest.mark.parametrize("code", [-7999, -3276.8, 6553.5, -273.15])
def test_loggers_own_codes(saved, code):
    assert covary.read(saved(table(x=[20.5, code, 22, code, 19])))["x"].null_count() == 2


def test_a_code_found_in_one_column_holds_in_a_wide_one(saved):
    path = saved(table(t=[20, -999, 21, -999], flux=[-700, -999, 650, 30]))
    assert covary.read(path)["flux"].to_list() == [-700, None, 650, 30]


def test_a_lone_code_is_mentioned(saved):
    assert "lone -9999 in 'x'" in str(covary.scan(saved(table(x=[20, -9999, 21, 19]))).summary)


def test_durations_and_rain_beside_a_date_are_sensors(saved):
    days = [f"2024-03-{1 + n // 2:02}" for n in range(8)]
    assert covary.scan(saved(table(Date=days, Time=[150, 120, 141, 110] * 2))).columns == ("Time",)
    assert covary.scan(saved(table(Date=days, hh=range(8), mm=[0.5, 2] * 4))).columns == ("mm",)
