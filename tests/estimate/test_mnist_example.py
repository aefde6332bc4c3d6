import re
import runpy
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "mnist.py"


def test_the_lasso_is_far_sparser_than_ridge(data_dir, tmp_path, monkeypatch, capsys):
    images, page = data_dir / "mnist" / "t10k-images-idx3-ubyte.gz", tmp_path / "digits.html"
    monkeypatch.setattr(sys, "argv", ["mnist.py", str(images), "-o", str(page)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    printed = capsys.readouterr().out.replace(",", "")
    ridge, lasso = map(int, re.search(r"links (\d+) pairs and the lasso (\d+)", printed).groups())
    assert 0 < lasso < ridge / 50
    assert page.read_text("utf-8").count('class="figure"') == 5
