import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import covary
from covary.cli import run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """normal.csv and its model; quiet.csv; and new.csv, where b spikes and then c freezes."""
    folder, rng = tmp_path_factory.mktemp("monitor"), np.random.default_rng(0)
    values = rng.standard_normal((1200, 1)) + 0.3 * rng.standard_normal((1200, 3))
    values[1050, 1] += 9
    values[1100:1150, 2] = values[1100, 2]
    times = [datetime(2026, 1, 1) + timedelta(hours=hour) for hour in range(1200)]
    table = pl.DataFrame({"time": times, **dict(zip("abc", values.T, strict=True))})
    for name, rows in {
        "normal": table[:1000],
        "new": table[1000:],
        "quiet": table[1000:1020],
    }.items():
        rows.write_csv(folder / f"{name}.csv")
    covary.Monitor.fit(folder / "normal.csv", 0.001).save(folder / "model")
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_monitor_says_what_it_measured(capsys):
    assert run(["monitor", "normal.csv", "-o", "other"]) == 0
    assert f"{covary.load('other').measured_rate:.1%} measured" in capsys.readouterr().out
    options = ["--normal", "..2026-01-10", "--false-alarm", "0.05", "--robust", "--json"]
    assert run(["monitor", "normal.csv", "-o", "other", *options]) == 0
    said = json.loads(capsys.readouterr().out)
    assert (said["rows"], said["false_alarm"], len(said["block_rates"])) == (240, 0.05, 5)


def test_check_exits_with_1_when_it_finds_something(capsys):
    assert run(["check", "model", "quiet.csv"]) == 0
    assert run(["check", "model", "quiet.csv", "--false-alarm", "0.5"]) == 1
    capsys.readouterr()
    assert run(["check", "model", "new.csv"]) == 1
    assert "'c' did not change in 50 readings" in capsys.readouterr().out
    assert run(["check", "model", "new.csv", "--json"]) == 1
    event = max(json.loads(capsys.readouterr().out)["events"], key=lambda e: e["severity"])
    assert (event["start"], event["sensors"]) == ("2026-02-13T18:00:00", ["b"])


@pytest.mark.parametrize("dead", [pl.exclude("b"), [pl.exclude("b"), pl.lit(None).alias("b")]])
def test_a_dead_sensor_has_vanished(dead, capsys):
    pl.read_csv("quiet.csv").select(dead).write_csv("dead.csv")
    assert run(["check", "model", "dead.csv", "--json"]) == 1
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert (finding["kind"], finding["sensors"]) == ("vanished", ["b"])


def test_a_live_stream_without_a_column(monkeypatch, capsys):
    pl.read_csv("quiet.csv").drop("b").write_csv("dead.csv")
    with Path("dead.csv").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert run(["check", "model", "-"]) == 1
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(line["kind"], line["ongoing"]) for line in lines] == [
        ("vanished", True),
        ("vanished", False),
    ]


def test_check_needs_a_monitor(capsys):
    covary.fit("normal.csv").save("gaussian")
    assert run(["check", "gaussian", "new.csv"]) == 2
    assert "covary monitor" in capsys.readouterr().err


def test_a_live_stream_reports_an_event_before_more_rows_come(folder):
    lines = (folder / "new.csv").read_text().splitlines(keepends=True)
    command = [sys.executable, "-m", "covary", "check", "model", "-"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as live:
        live.stdin.write("".join(lines[:52]))
        live.stdin.flush()
        first = json.loads(live.stdout.readline())
        rest = live.communicate("".join(lines[52:]), timeout=60)[0].splitlines()
    assert (first["kind"], first["sensors"], first["ongoing"]) == ("event", ["b"], True)
    whole = covary.load("model").check("new.csv")
    ended = [line["start_row"] for line in map(json.loads, rest) if not line["ongoing"]]
    assert sorted(ended) == sorted(e.start_row for e in whole.event_list + whole.finding_list)
    assert live.returncode == 1


def test_an_excluded_sensor_is_not_scored(capsys):
    assert run(["check", "model", "new.csv", "--exclude", "b", "--json"]) == 1
    said = json.loads(capsys.readouterr().out)
    assert not any("b" in event["sensors"] for event in said["events"])
    assert [(each["kind"], each["sensors"]) for each in said["findings"]] == [("frozen", ["c"])]

    monitor = covary.load("model")
    streamed, held = (
        monitor.check(way("new.csv", exclude="b")) for way in (covary.scan, covary.read)
    )
    np.testing.assert_array_equal(streamed.score, held.score)
    assert run(["check", "model", "new.csv", "--exclude", "a,b,c"]) == 2


@pytest.mark.parametrize("source", ["new.csv", "-"])
@pytest.mark.parametrize("choice", ["--exclude=b,c", "--columns=A", "--exclude=time,b*,c"])
def test_leaving_out_the_faulty_sensors_leaves_nothing_to_find(source, choice, monkeypatch):
    with Path("new.csv").open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert run(["check", "model", source, choice]) == 0
