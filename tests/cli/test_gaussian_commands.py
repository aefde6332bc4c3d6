import io
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covary
from covary.cli import run

NAMES = ["room 1", "a=b", "room 3"]
TRUTH = covary.Gaussian([1, 2, 3], [[2, 1, 0], [1, 2, 1], [0, 1, 2]], NAMES)


@pytest.fixture
def model(tmp_path):
    TRUTH.save(tmp_path / "model.covary")
    return str(tmp_path / "model.covary")


@pytest.fixture
def table(tmp_path):
    pl.from_numpy(TRUTH.sample(300, seed=0), NAMES).write_csv(tmp_path / "rows.csv")
    return str(tmp_path / "rows.csv")


def test_fit_then_show(table, tmp_path, capsys):
    out = str(tmp_path / "fit.covary")
    assert run(["fit", table, "-o", out, "--shrinkage", "0.1"]) == 0
    assert "moves with" in capsys.readouterr().out
    assert run(["show", out, "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert shown["columns"] == NAMES
    assert_allclose(shown["cov"], covary.fit(TRUTH.sample(300, seed=0), shrinkage=0.1).cov)


def test_fit_does_not_replace_its_input(table):
    assert run(["fit", table, "-o", table]) == 2
    assert covary.read(table).shape == (300, 3)


def test_show_takes_every_saved_kind(saved_v1, capsys):
    for path in saved_v1.iterdir():
        assert run(["show", str(path)]) == 0
        assert capsys.readouterr().out.strip()
        assert run(["show", str(path), "--json"]) == 0
        assert json.loads(capsys.readouterr().out)


def test_whatif(model, capsys):
    assert run(["whatif", model, "--given", "a=b=4", "--given", "Room 1 = 1", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["columns"] == ["room 3"]
    assert_allclose([answer["mean"][0], answer["std"][0] ** 2], [3 + 4 / 3, 4 / 3])
    assert run(["whatif", model, "--given", "room 1=30"]) == 0
    assert "extrapolation" in capsys.readouterr().err


@pytest.mark.parametrize(("given", "message"), [("room 9=1", "no column"), ("2.7", "cannot read")])
def test_whatif_errors(model, given, message, capsys):
    assert run(["whatif", model, "--given", given]) == 2
    assert message in capsys.readouterr().err


def test_sample_streams_the_same_rows_as_python(model, tmp_path, capfd):
    assert run(["sample", model, "-n", "5", "--seed", "3"]) == 0
    assert_array_equal(pl.read_csv(io.StringIO(capfd.readouterr().out)), TRUTH.sample(5, seed=3))
    out = tmp_path / "draws.parquet"
    assert run(["sample", model, "-n", "800000", "--seed", "3", "-o", str(out)]) == 0
    assert np.array_equal(pl.read_parquet(out), TRUTH.sample(800_000, seed=3))
