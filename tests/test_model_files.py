import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import covary
from covary.errors import FileError, ParameterError

COV = [[2, 1, 0], [1, 2, 0], [0, 0, 0]]
SAVED_COVARIANCES = {
    "gaussian": [[2, 1, 0], [1, 2, 1], [0, 1, 2]],
    "gaussian-singular": [[1, 2, 3], [2, 5, 7], [3, 7, 10]],
    "gaussian-isotropic": 2 * np.eye(3),
    "gaussian-diagonal": np.diag([1, 0, 3]),
    "gaussian-low-rank": np.ones((3, 3)) + np.diag([1, 2, 3]),
    "gaussian-sparse": np.array([[3, 2, 1], [2, 4, 2], [1, 2, 3]]) / 4,
}


@pytest.mark.parametrize("name", SAVED_COVARIANCES)
def test_version_1_gaussians_open(name, saved_v1):
    g = covary.load(saved_v1 / f"{name}.covary")
    right = covary.Gaussian([1, 2, 3], SAVED_COVARIANCES[name])
    assert (g.columns, list(g.mean)) == (("a", "b", 2), [1, 2, 3])
    assert_allclose(g.cov, right.cov, atol=1e-14)
    assert g.logpdf([2, 2, 4]) == pytest.approx(right.logpdf([2, 2, 4]))


def test_version_1_moments_open(saved_v1):
    moments = covary.load(saved_v1 / "moments.covary") + covary.Moments.of([[7, 5]])
    assert_allclose(moments.cov(), [[5.25, 2.625], [2.625, 2.1875]])


@pytest.fixture
def saved(tmp_path):
    covary.Gaussian([1, 2, 3], COV).save(tmp_path / "model.covary")
    return tmp_path / "model.covary"


def test_a_truncated_file(saved):
    saved.write_bytes(saved.read_bytes()[:-40])
    with pytest.raises(FileError, match="truncated or damaged"):
        covary.load(saved)


def test_a_foreign_file(tmp_path):
    np.savez(tmp_path / "arrays.npz", x=[1])
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    for name in "arrays.npz", "rows.csv":
        with pytest.raises(FileError, match="not a covary model"):
            covary.load(tmp_path / name)


def test_a_newer_file(saved):
    header = json.loads(zipfile.ZipFile(saved).read("header.json"))
    with zipfile.ZipFile(saved, "w") as file:
        file.writestr("header.json", json.dumps({**header, "version": 99}))
    with pytest.raises(FileError, match=r"version 99.*upgrade"):
        covary.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before = saved.read_bytes()
    with pytest.raises(ParameterError, match="cannot save"):
        covary.Gaussian(0, 1, [object()]).save(saved)

    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(np.lib.format, "write_array", interrupted)
    with pytest.raises(KeyboardInterrupt):
        covary.Gaussian(0, 1).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
