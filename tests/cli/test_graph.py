import json

import numpy as np
import polars as pl
import pytest

import covary
from covary.cli import run


@pytest.fixture
def chain(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = rng.standard_normal((500, 3))
    frame = pl.DataFrame(steps.cumsum(axis=1), ["first", "middle", "last"])
    frame.write_csv("chain.csv")
    return frame


def test_prints_the_edges_and_draws_them(chain, capsys, tmp_path):
    assert run(["graph", "chain.csv"]) == 0
    assert "middle" in capsys.readouterr().out
    assert "middle" in (tmp_path / "graph.html").read_text(encoding="utf-8")


def test_json_and_the_saved_model_match_the_library(chain, capsys):
    assert run(["graph", "chain.csv", "--penalty", "0.6", "--json", "--save", "model"]) == 0
    result, right = json.loads(capsys.readouterr().out), covary.graphical_lasso(chain, 0.6)
    assert result["penalty"] == 0.6
    assert result["edges"] == [pytest.approx(edge) for edge in right.edges().to_dicts()]
    assert covary.load("model").precision == pytest.approx(right.precision)


def test_unrelated_series_are_not_linked_by_their_slow_swings(chain, rng, capsys):
    hours = np.datetime64("2024-01-01", "ms") + np.arange(1000) * np.timedelta64(1, "h")
    walks = pl.DataFrame(rng.standard_normal((1000, 5)).cumsum(axis=0))
    walks.with_columns(time=hours).write_csv("walks.csv")
    for options, linked in (([], False), (["--no-residuals"], True)):
        assert run(["graph", "walks.csv", "--json", *options]) == 0
        assert bool(json.loads(capsys.readouterr().out)["edges"]) == linked


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--penalty", "-1"], "must not be negative"),
        (["-o", "chain.csv"], "also an input"),
        (["--residuals", "--save", "model"], "leave out --residuals"),
    ],
)
def test_bad_options_are_errors(chain, capsys, options, message):
    assert run(["graph", "chain.csv", *options]) == 2
    assert message in capsys.readouterr().err
