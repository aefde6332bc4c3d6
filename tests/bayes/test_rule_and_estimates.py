import math

import numpy as np
import pytest

from covary.bayes import expectation, posterior, sample_size
from covary.errors import DataError, ParameterError


def test_a_positive_test_for_a_rare_illness():
    found = posterior({"ill": 0.01, "well": 0.99}, {"well": 0.05, "ill": 0.9})
    assert dict(found) == pytest.approx({"ill": 0.009 / 0.0585, "well": 0.0495 / 0.0585})
    assert (found.map, found.log_evidence) == ("well", pytest.approx(math.log(0.0585)))
    twice = posterior([1, 99], [[0.9, 0.9], [0.05, 0.05]])
    assert posterior(found, [0.9, 0.05])["ill"] == pytest.approx(twice[0])


def test_a_hypothesis_comes_back_from_underflow():
    first = posterior([1, 1], log_likelihood=[-1e5, -1e5 - 2000])
    assert first[1] == 0
    assert posterior(first, log_likelihood=[-2000, 0])[1] == pytest.approx(0.5)


def test_expectation_of_a_square():
    squares = expectation([0, 1, 1, 2, 2, 0, 1, 2], np.square)
    assert squares.mean == 15 / 8
    reach = 1.959963984540054 * np.std([0, 1, 1, 4, 4, 0, 1, 4], ddof=1) / math.sqrt(8)
    assert squares.interval() == pytest.approx((15 / 8 - reach, 15 / 8 + reach))


def test_a_function_may_take_one_row_or_many():
    assert expectation([1, 4, 9], math.sqrt).mean == 2
    assert expectation([1, 4, 9, 0], lambda x: 1 if x > 2 else 0).mean == 0.5
    square = [[1, 2], [3, 4]]
    assert expectation(square, lambda row: row[0] * row[1]).mean == 7
    assert expectation(square, lambda rows: rows[:, 0] * rows[:, 1]).mean == 7


def test_a_function_of_one_row_is_not_mistaken_for_one_of_many(rng):
    points = rng.normal(size=(50, 3)) + 1
    cosine = expectation(points, lambda row: row @ [1, 0, 0] / np.linalg.norm(row))
    assert cosine.mean == pytest.approx(np.mean(points[:, 0] / np.linalg.norm(points, axis=1)))
    with pytest.raises(ParameterError, match="that row alone"):
        expectation(points[:, 0], lambda x: (x - x.mean()) ** 2)
    with pytest.raises(ParameterError, match="that row alone"):
        expectation(points, lambda rows: rows[:, 0] - rows[:, 0].mean())


def test_hoeffding_has_its_stated_bound(rng):
    points = rng.random((1000, 2))
    inside = expectation(iter(np.split(points, 4)), lambda xy: 4.0 * (np.hypot(*xy.T) < 1))
    lower, upper = inside.hoeffding((0, 4), level=0.9)
    assert lower < math.pi < upper
    assert 2 * math.exp(-2 * 1000 * (upper - inside.mean) ** 2 / 16) == pytest.approx(0.1)


def test_central_limit_intervals_cover(rng):
    intervals = [expectation(rng.random(100)).interval(0.9) for _ in range(600)]
    assert np.mean([low < 0.5 < high for low, high in intervals]) == pytest.approx(0.9, abs=0.04)


def test_sample_sizes_of_a_poll():
    assert sample_size(0.03, std=0.5) == 1068
    assert sample_size(0.01, bounds=(0, 1)) == 18445


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: posterior({"a": 1, "b": 0}, {"a": 0, "b": 1}), ParameterError, "no hypothesis"),
        (lambda: posterior({"a": 1}, {"b": 1}), ParameterError, "for each of 'a'"),
        (lambda: posterior([1, 1], [-3.2, 1]), ParameterError, "likelihood of 0 is -3.2"),
        (lambda: expectation([1, np.nan], lambda x: x > 0), DataError, "row 1 has a gap"),
        (lambda: expectation([[1, 2]]), ParameterError, "one number for each row"),
        (lambda: expectation([1, 5]).hoeffding((0, 1)), ParameterError, "from 1 to 5"),
        (lambda: posterior([1, 1], 0.2), ParameterError, "by hypothesis"),
        (lambda: sample_size(0.1, bounds=3), ParameterError, "least, greatest"),
        (lambda: sample_size(0.1), ParameterError, "either std"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
