"""What all commands share: exit codes, output, and behaviour when things go wrong."""

import gzip
import json
import os
import signal
import subprocess
import sys
import time
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import covary
from covary.cli import output, run, waiting

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def table(tmp_path):
    (tmp_path / "rooms.csv").write_text("a,b,note\n1,2,x\n4,3,y\n2,7,z\n5,1,x\n")
    return str(tmp_path / "rooms.csv")


@pytest.fixture
def model(tmp_path):
    covary.Gaussian([0, 0], np.eye(2)).save(tmp_path / "model.covary")
    return str(tmp_path / "model.covary")


def started(*arguments, limit=None):
    """A real process, under a resource limit such as ("FSIZE", 100)."""
    code = "from covary.cli import main; main()"
    if limit:
        code = f"import resource as r; r.setrlimit(r.RLIMIT_{limit[0]}, ({limit[1]},) * 2); {code}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    threads = dict.fromkeys(["POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"], "2")
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | threads, **pipes)


def test_help_and_version_load_nothing_heavy():
    code = "import sys; from covary.cli import run; run(['--version']); run(['fit', '--help']);"
    code += "print({'numpy', 'numba', 'polars', 'scipy', 'plotly', 'rich'} & set(sys.modules))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.startswith(f"covary {covary.__version__}\n")
    assert "--day-first" in printed
    assert printed.endswith("set()\n")


def test_what_was_read_goes_to_stderr(table, tmp_path, capsys):
    assert run(["fit", table, "-o", str(tmp_path / "out"), "--exclude", "b"]) == 0
    printed = capsys.readouterr()
    assert "4 rows, 1 column, no gaps.\nSet aside 'b' (not chosen); 'note' (text)." in printed.err
    assert "Set aside" not in printed.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "absent.covary"], "no model file"),
        (["graph", "absent.csv"], "no file at absent.csv"),
        (["graph", "absent.csv", "--decimal", "x"], "decimal mark"),
        (["fit"], "Missing argument"),
        (["unknown"], "No such command"),
    ],
)
def test_errors_exit_with_2(arguments, message, capsys):
    assert run(arguments) == 2
    assert message in capsys.readouterr().err


def test_an_input_is_replaced_only_when_asked(table, tmp_path, capsys):
    os.link(table, tmp_path / "link.csv")
    for given, out in (
        (table, table),
        (f"{tmp_path}/r*.csv", table),
        (table, tmp_path / "link.csv"),
    ):
        assert run(["fit", given, "-o", str(out)]) == 2
        assert "--overwrite" in capsys.readouterr().err
    assert covary.scan(table).rows == 4
    assert run(["fit", table, "-o", table, "--overwrite"]) == 0
    assert covary.load(table).columns == ("a", "b")


def test_a_file_in_a_folder_of_inputs_is_not_replaced(tmp_path, capsys):
    pl.DataFrame({"a": [1.0, None, 4.0]}).write_parquet(part := tmp_path / "part.parquet")
    assert run(["fill", str(tmp_path), "-o", str(part)]) == 2
    assert "--overwrite" in capsys.readouterr().err


def test_users_text_stays_text(capsys):
    output.show_table(["[red]name", "x"], [["\x1b[2J\n", 1.23456789], ["室", float("nan")]])
    assert capsys.readouterr().out.splitlines() == [
        "[red]name        x",
        "---------  -------",
        "\\x1b[2J\\n  1.23457",
        "室",
    ]


def test_json_is_strict(capsys):
    frame = pl.DataFrame({"at": [datetime(2024, 1, 2)], "x": [float("inf")]})
    output.show_json({0: np.array([[1.5, np.nan]]), "rows": frame, "flag": np.True_})
    assert json.loads(capsys.readouterr().out, parse_constant=pytest.fail) == {
        "0": [[1.5, None]],
        "rows": [{"at": "2024-01-02T00:00:00", "x": None}],
        "flag": True,
    }


def test_a_slow_loop_gets_a_bar_only_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(waiting, "_PATIENCE_SECONDS", -1)
    assert list(waiting.progress_bar(range(5), "Reading [b]", 5)) == [0, 1, 2, 3, 4]
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert list(waiting.progress_bar(range(5), "Reading [b]", 5)) == [0, 1, 2, 3, 4]
    assert "Reading [b]" in capsys.readouterr().err


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_command_leaves_no_output(model, tmp_path, name):
    with started("sample", model, "-n", 10**9, "-o", tmp_path / "out.csv") as process:
        while not any(path.stat().st_size for path in tmp_path.glob(".partial*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number := getattr(signal, name))
        assert "Traceback" not in process.communicate()[1]
    assert not (tmp_path / "out.csv").exists()
    if name != "SIGKILL":
        assert (process.returncode, os.listdir(tmp_path)) == (128 + number, ["model.covary"])  # noqa: PTH208


@posix
@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_full_disk_keeps_the_old_output(model, tmp_path, name):
    (out := tmp_path / name).write_text("old")
    process = started("sample", model, "-n", 100_000, "-o", out, limit=("FSIZE", 1 << 19))
    (message,) = [line for line in process.communicate()[1].splitlines() if "Compil" not in line]
    assert (process.returncode, "File too large" in message) == (2, True)
    assert (out.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)


@posix
def test_a_closed_pipe_ends_quietly(model):
    with started("sample", model, "-n", 10**6) as process:
        process.stdout.readline()
        process.stdout.close()
        assert [line for line in process.stderr if "Compil" not in line] == []
    assert process.returncode == 0


@posix
@pytest.mark.parametrize(
    ("name", "message"), [("line.csv.gz", "line of more than 16 MiB"), ("wide.npy", "the limit is")]
)
def test_limits_are_met_before_memory_is(tmp_path, name, message):
    if name == "wide.npy":
        np.save(tmp_path / name, np.eye(3, 25_000))
    else:
        (tmp_path / name).write_bytes(gzip.compress(b"1," * (1 << 23), 1) * 200)
    process = started("graph", tmp_path / name, limit=("DATA", 2 << 30))
    last = process.communicate()[1].splitlines()[-1]
    assert (process.returncode, message in last, "out of memory" in last) == (2, True, False)
