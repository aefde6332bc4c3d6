"""The slips that people make get a message that names the cause and the remedy."""

import json

import polars as pl
import pytest

import covary
from covary.cli import run
from covary.errors import DataError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    rows = pl.from_numpy(rng.normal(size=(40, 3)), ["a", "b", "x=1,y"])
    rows.write_csv("rows.csv")
    covary.fit(rows).save("g.covary")
    covary.pca(rows, 2).save("p.covary")
    (tmp_path / "people.bed").write_bytes(b"l\x1b\x01\xf8\xe2")
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    (tmp_path / "page.html").write_text("<!doctype html>\n<p>1,2</p>\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit people.bed", "is PLINK genotypes, not a table; `covary pca`"),
        ("fit photo.png", "is a picture, not a table"),
        ("fit page.html", "is a web page, not a table"),
        ("fit g.covary", "is a saved model, not a table"),
        ("check g.covary rows.csv", "holds a Gaussian, not a monitor; `covary monitor"),
        ("image restore p.covary x.png", "holds a PCA of a table, not a compressed picture"),
        ("pca rows.csv --model g.covary -o x", "holds a Gaussian, not a PCA of a table"),
        ("pca rows.csv --model p.covary", "needs -o PREFIX"),
        ("image compress photo.png small.jpg", "write small.covary"),
        ("fit rows.csv rows.csv", "Quote a pattern"),
        ("report rows.csv -o report.pdf", "a page is HTML, not .pdf; write report.html"),
        ("graph rows.csv -o graph.png", "write graph.html"),
        ("report rows.csv --normal 1-20", "like 1..400"),
        ("whatif g.covary --given a=1,5", "cannot read --given"),
    ],
)
def test_a_slip_is_explained(command, message, capsys):
    assert run(command.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("entry", "given"), [("a=1, b=2", {"a": 1, "b": 2}), ("x=1,y=3", {"x=1,y": 3})]
)
def test_given_values_may_share_one_option(entry, given, capsys):
    assert run(["whatif", "g.covary", "--given", entry, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["given"] == given


def test_json_is_printed_beside_a_written_file(saved_v1, capsys):
    (image,) = (path for path in saved_v1.iterdir() if covary.load(path).kind == "image")
    for command in (
        ["sample", "g.covary", "-o", "x.csv"],
        ["image", "restore", str(image), "x.png"],
    ):
        assert run([*command, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["path"] == command[-1]


def test_show_names_the_kind_and_a_monitors_rates(saved_v1, capsys):
    for path in saved_v1.iterdir():
        assert run(["show", str(path), "--json"]) == 0
        shown, model = json.loads(capsys.readouterr().out), covary.load(path)
        assert shown["kind"] == model.kind
        if model.kind == "monitor":
            assert (shown["limit"], shown["mean"]) == (model.limit, list(model.gaussian.mean))


def test_the_normal_file_need_not_have_an_excluded_column(capsys):
    covary.read("rows.csv").with_columns(anomaly=pl.col("a") > 1).write_csv("run.csv")
    assert run(["report", "run.csv", "--normal", "rows.csv", "--exclude", "anomaly", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["columns"] == ["a", "b", "x=1,y"]


@pytest.mark.parametrize("source", [str, covary.scan, lambda _: "r*.csv"])
def test_a_report_in_python_never_replaces_what_it_read(source):
    before = covary.read("rows.csv")
    with pytest.raises(DataError, match="also the input"):
        covary.report(source("rows.csv"), "rows.csv")
    with pytest.raises(DataError, match="also the input"):
        covary.report(before, "rows.csv", normal=source("rows.csv"))
    assert covary.read("rows.csv").equals(before)
