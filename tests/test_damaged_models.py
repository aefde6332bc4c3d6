"""However a model file is damaged, loading it succeeds or raises one of our errors."""

import io
import json
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import covary
from covary.errors import CovaryError, FileError, LimitError

MODELS = sorted((Path(__file__).parent / "fixtures" / "v1").glob("*.covary"))
JUNK = [None, True, -1, 0, 10**12, 1e308, float("nan"), "x", [], [[]], {}, {"$array": "0.npy"}]
ARRAY_DAMAGE = [
    lambda array: array.ravel()[:-1],
    lambda array: np.repeat(array[None], 2, axis=0),
    lambda array: array.astype(complex),
    lambda array: array.astype("U3"),
    lambda array: np.zeros_like(array),
    lambda array: np.full(array.shape, np.nan),
    lambda array: np.full(array.shape, 2**30).astype(array.dtype),
    lambda array: np.full(array.shape, -1).astype(array.dtype),
]


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def packed(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return buffer.getvalue()


def damaged(model, random_):
    with zipfile.ZipFile(model) as file:
        members = {name: file.read(name) for name in file.namelist()}
    name, kind = random_.choice(list(members)), random_.random()
    if kind < 0.2:
        whole = bytearray(model.read_bytes())
        whole[random_.randrange(len(whole))] = random_.randrange(256)
        return whole
    if kind < 0.6 or name == "header.json":
        parent, key = random_.choice(list(places(header := json.loads(members["header.json"]))))
        parent[key] = random_.choice(JUNK)
        return packed(members | {"header.json": json.dumps(header)})
    np.save(
        buffer := io.BytesIO(), random_.choice(ARRAY_DAMAGE)(np.load(io.BytesIO(members[name])))
    )
    return packed(members | {name: buffer.getvalue()})


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.stem)
def test_only_our_errors_come_out(model, tmp_path):
    random_, refusals = random.Random(0), 30
    for _ in range(30):
        (tmp_path / "model").write_bytes(damaged(model, random_))
        with suppress(CovaryError):
            covary.load(tmp_path / "model")
            refusals -= 1
    assert refusals > 10


def test_a_huge_count_in_place_of_names_is_refused(saved_v1, tmp_path):
    with zipfile.ZipFile(saved_v1 / "dirichlet.covary") as file:
        members = {name: file.read(name) for name in file.namelist()}
    header = json.loads(members["header.json"])
    header["state"]["categories"] = 10**12
    (tmp_path / "model").write_bytes(packed(members | {"header.json": json.dumps(header)}))
    with pytest.raises(FileError, match="damaged"):
        covary.load(tmp_path / "model")


def test_sizes_are_checked_before_anything_is_unpacked(tmp_path, monkeypatch):
    header = {"format": "covary", "version": 1, "kind": "moments", "state": {"$array": "0.npy"}}
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(array := io.BytesIO(), claim)
    path = tmp_path / "model"
    path.write_bytes(packed({"header.json": json.dumps(header), "0.npy": array.getvalue()}))
    with pytest.raises(FileError, match="shorter than its header"):
        covary.load(path)
    monkeypatch.setattr(covary.archive, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(LimitError, match="unpacks to more"):
        covary.load(path)
