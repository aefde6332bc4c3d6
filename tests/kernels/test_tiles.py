"""The tile kernels at every awkward size and layout, against NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covary.kernels import normals
from covary.kernels.cells import Cells, Columns
from covary.kernels.columns import scaled_norms
from covary.kernels.moments import centred_sums
from covary.kernels.project import Projection

LAYOUTS = {
    "rows": lambda x: Cells(x),
    "columns": lambda x: Cells(np.asfortranarray(x)),
    "float32": lambda x: Cells(x.astype(np.float32)),
    "int64": lambda x: Cells(x.astype(np.int64)),
    "int16": lambda x: Cells(x.astype(np.int16)),
    "strided": lambda x: Cells(x.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2]),
    "mixed": lambda x: Columns.of([c.astype("fdqebi"[j % 6]) for j, c in enumerate(x.T)]),
    "picked": lambda x: Cells(x[:, ::-1].copy()).take(np.arange(x.shape[1])[::-1]),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (255, 7), (256, 8), (523, 17), (300, 203)])
def test_moments_and_projections(layout, shape, rng):
    values = rng.integers(-50, 50, (shape[0] + 2, shape[1])).astype(float)
    cells, values = layout(values).between(1, shape[0] + 1), values[1:-1]
    for weights in None, rng.uniform(0.1, 2, len(values)):
        sums = centred_sums(cells, weights)
        assert_allclose(sums.origin + sums.offset, np.average(values, 0, weights), atol=1e-12)
        right = np.cov(values, rowvar=False, aweights=weights, ddof=0) if len(values) > 1 else 0
        assert_allclose(sums.scatter / sums.weight, right, atol=1e-10)
    for outputs in 1, shape[1], shape[1] + 10:
        matrix, offset = np.tril(rng.normal(size=(outputs, shape[1]))), rng.normal(size=outputs)
        right, projection = (values - values[0]) @ matrix.T, Projection(matrix)
        assert_allclose(projection.apply(cells, values[0], offset), right + offset, atol=1e-10)
        assert_allclose(projection.squared_norms(cells, values[0]), (right**2).sum(axis=1))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_very_wide_rows_are_taken_a_panel_at_a_time(layout, rng):
    values = rng.integers(-50, 50, (300, 2077)).astype(float)
    cells, centred, matrix = layout(values), values - values[0], rng.normal(size=(7, 2077))
    right, projection = centred @ matrix.T, Projection(matrix)
    assert_allclose(projection.apply(cells, values[0], np.ones(7)), right + 1, atol=1e-9)
    assert_allclose(projection.squared_norms(cells, values[0]), (right**2).sum(axis=1))
    scaled = scaled_norms(cells, values[0], matrix[0])
    assert_allclose(scaled, ((centred * matrix[0]) ** 2).sum(axis=1))


def test_rows_with_gaps_are_counted_and_left_out(rng):
    values = rng.normal(size=(1000, 5))
    values[:600, 2] = values[700::9, 4] = np.nan
    whole = values[~np.isnan(values).any(axis=1)]
    sums = centred_sums(Cells(values), None)
    assert (sums.count, sums.incomplete) == (len(whole), 1000 - len(whole))
    assert_allclose(sums.scatter, np.cov(whole.T) * (len(whole) - 1))


def test_the_ziggurat_closes_at_the_peak():
    lowest, top = normals._EDGES[:2], normals._EDGES[-2]
    area = lowest[0] * math.exp(-(lowest[1] ** 2) / 2)
    assert top * -math.expm1(-(top**2) / 2) == pytest.approx(area, rel=1e-9)
