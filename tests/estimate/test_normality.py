import numpy as np
import pytest
from sklearn.datasets import load_iris

from covary import Moments, normality
from covary.errors import DataError, LimitError, ParameterError


@pytest.mark.parametrize("shape", [(50, 1), (300, 6), (40, 20)])
def test_the_statistics_follow_their_definition(rng, shape):
    table = rng.exponential(size=shape)
    centred = table - table.mean(axis=0)
    products = centred @ np.linalg.solve(centred.T @ centred / len(table), centred.T)
    result = normality(table)
    assert result.skewness == pytest.approx(np.mean(products**3))
    assert result.kurtosis == pytest.approx(np.mean(products.diagonal() ** 2))


def test_iris_setosa_passes_and_the_three_species_together_do_not():
    flowers = load_iris().data
    assert normality(flowers[:50]).p_value > 0.05
    assert normality(flowers).p_value < 1e-4


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_normal_columns_need_not_be_jointly_normal(rng, gaps):
    first = rng.standard_normal(1000)
    table = np.column_stack([first, first * rng.choice([-1, 1], 1000)])
    table[rng.random(table.shape) < gaps] = np.nan
    assert min(normality(column).p_value for column in table.T) > 0.01
    assert normality(table).p_value < 1e-10


def test_gaussian_rows_are_rejected_about_as_often_as_promised(rng):
    p_values = np.array([normality(rng.standard_normal((60, 3)))[::2] for _ in range(400)])
    assert 0.02 < np.mean(p_values[:, 0] < 0.05) < 0.08
    assert np.mean(p_values[:, 1:] < 0.5, axis=0) == pytest.approx(0.5, abs=0.08)


def test_gaps_that_depend_on_other_columns_are_no_departure(rng):
    table = rng.standard_normal((3000, 3)) + rng.standard_normal((3000, 1))
    table[table[:, 0] > 0, 1] = np.nan
    assert normality(table).p_value > 0.01
    assert normality(table[table[:, 0] <= 0]).p_value < 1e-10


def test_with_gaps_it_does_not_matter_how_the_rows_are_cut(rng):
    table = rng.exponential(size=(200, 3))
    table[rng.random(table.shape) < 0.2] = np.nan
    assert normality(iter(np.array_split(table, 7))) == pytest.approx(normality(table), rel=1e-4)


def test_affine_maps_dependent_columns_and_weights(rng):
    table, weights = rng.exponential(size=(80, 3)), rng.integers(0, 3, 80)
    right = normality(table.repeat(weights, axis=0))
    wider = table @ (rng.standard_normal((3, 5)) * [1e-6, 1, 1e6, 1, 0])
    assert normality(wider, weights=weights) == pytest.approx(right)


def test_bad_input_names_the_remedy(rng):
    with pytest.raises(DataError, match="more rows"):
        normality(rng.standard_normal((7, 9)))
    with pytest.raises(ParameterError, match="rows themselves"):
        normality(Moments.of(np.eye(3)))
    with pytest.raises(LimitError, match="256 columns"):
        normality(np.broadcast_to(0.0, (60_000, 300)))
