"""`covary pca` on a table."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import covary
from covary.cli import run


@pytest.fixture
def frame(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = rng.standard_normal((60, 3)) @ rng.standard_normal((3, 3))
    frame = pl.DataFrame(values, list("abc")).with_columns(site=pl.Series(["north", "south"] * 30))
    frame.write_csv("table.csv")
    return frame


def test_scores_loadings_plots_and_model_are_written(frame, capsys, tmp_path):
    assert run(["pca", "table.csv", "-k", "2", "--standardize", "-o", "out"]) == 0
    assert "PC2" in capsys.readouterr().out
    model, scores = covary.pca(frame, 2, standardize=True), pl.read_csv("out.scores.csv")
    assert_allclose(scores["PC1", "PC2"], model.transform(frame))
    assert scores["site"].equals(frame["site"])
    assert_allclose(pl.read_csv("out.loadings.csv")["PC1"], model.components[0])
    assert '"name":"north"' in (tmp_path / "out.html").read_text()
    assert run(["pca", "table.csv", "--model", "out.covary", "--whiten", "-o", "again"]) == 0
    assert_allclose(pl.read_csv("again.scores.csv")["PC2"], model.transform(frame, True)[:, 1])


def test_a_numeric_label_is_not_modelled(frame, capsys):
    assert run(["pca", "table.csv", "--labels", "c", "--json", "-k", "0.999999", "-o", "out"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["columns"] == ["a", "b"]
    assert_allclose(pl.read_csv("out.scores.csv")["c"], frame["c"])
    assert_allclose(printed["variances"], np.linalg.eigvalsh(np.cov(frame["a"], frame["b"]))[::-1])


@pytest.mark.parametrize("option", ["--labels", "--weights"])
def test_a_file_without_a_header(option, frame):
    frame.select("a", "b", pl.col("c").abs() + 1).write_csv("bare.csv", include_header=False)
    assert run(["pca", "bare.csv", option, "2", "-o", "out"]) == 0
    assert covary.load("out.covary").columns == (0, 1)


@pytest.mark.parametrize(
    "options", [["-k", "9"], ["-k", "1.5"], ["--labels", "x"], ["-o", "no/out"], ["--model", "m"]]
)
def test_bad_options(frame, options):
    assert run(["pca", "table.csv", *options]) == 2


def test_an_input_is_not_overwritten(frame):
    frame.write_csv("out.scores.csv")
    assert run(["pca", "out.scores.csv", "-o", "out"]) == 2
    assert pl.read_csv("out.scores.csv").columns == frame.columns
