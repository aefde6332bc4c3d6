"""The scripts in examples/ run, and show what they claim to."""

import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(monkeypatch, script, *arguments):
    monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
    return runpy.run_path(str(EXAMPLES / script), run_name="__main__")


def test_on_digits_the_lasso_is_far_sparser_than_ridge(data_dir, tmp_path, monkeypatch, capsys):
    images, page = data_dir / "mnist" / "t10k-images-idx3-ubyte.gz", tmp_path / "digits.html"
    run(monkeypatch, "mnist.py", images, "-o", page)
    printed = capsys.readouterr().out.replace(",", "")
    ridge, lasso = map(int, re.search(r"links (\d+) pairs and the lasso (\d+)", printed).groups())
    assert 0 < lasso < ridge / 50
    assert page.read_text("utf-8").count('class="figure"') == 5


def test_averages_settle_and_become_gaussian(tmp_path, monkeypatch):
    figures = run(monkeypatch, "limit_theorems.py", tmp_path / "page.html")["figures"]
    settling, errors = (figure.data for figure in figures.values())
    assert settling[2].y[-1] == pytest.approx(0.2, abs=0.003)
    assert errors[2].y == pytest.approx(errors[3].y, abs=0.03)
    assert (tmp_path / "page.html").exists()
