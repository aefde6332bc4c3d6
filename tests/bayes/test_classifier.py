import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats

from covary.bayes import Classifier
from covary.errors import DataError, ParameterError, SingularError

COVARIANCES = ["full", "shared", "diagonal"]


@pytest.fixture
def labelled(rng):
    labels = rng.choice(3, 150, p=[0.5, 0.3, 0.2])
    rows = rng.normal(size=(150, 4)) @ rng.normal(size=(4, 4)) * (1 + labels[:, None])
    return rows + rng.normal(size=(3, 4))[labels] * 2, labels


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("seen", [[0, 1, 2, 3], [1, 3]])
def test_bayes_rule_on_the_cells_that_a_row_has(covariance, seen, labelled):
    rows, labels = labelled
    counts, groups = np.bincount(labels), [rows[labels == c][:, seen] for c in range(3)]
    covs = [np.cov(group.T, ddof=0) for group in groups]
    covs = {
        "full": covs,
        "shared": [np.average(covs, 0, counts)] * 3,
        "diagonal": [np.diag(cov.diagonal()) for cov in covs],
    }[covariance]
    scores = np.log(counts + 1) + np.transpose(
        [
            stats.multivariate_normal(group.mean(axis=0), cov).logpdf(rows[:, seen])
            for group, cov in zip(groups, covs, strict=True)
        ]
    )
    model, gappy = Classifier.fit(rows, labels, covariance, shrinkage=0), np.full((150, 4), np.nan)
    gappy[:, seen] = rows[:, seen]
    assert model.log_probabilities(gappy) == pytest.approx(special.log_softmax(scores, axis=1))
    assert model.predict(gappy).tolist() == scores.argmax(axis=1).tolist()
    assert model.probabilities([np.nan] * 4) == pytest.approx((counts + 1) / 153)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_units_order_and_constant_columns_do_not_matter(covariance, labelled, rng):
    rows, labels = labelled
    rows[rng.random(rows.shape) < 0.1] = np.nan
    moved = np.column_stack([np.full(150, 0.3), ((rows + 1e4) * [1e-20, 1, 5, 1e20])[:, ::-1]])
    found = Classifier.fit(moved[::-1], labels[::-1], covariance).probabilities(moved)
    expected = Classifier.fit(rows, labels, covariance).probabilities(rows)
    assert found == pytest.approx(expected, abs=1e-5)


def test_labels_by_name_and_weights(labelled, rng):
    rows, labels = labelled
    repeats, words = rng.integers(3, size=150), np.array(["ash", "elm", "oak"])
    expected = Classifier.fit(np.repeat(rows, repeats, axis=0), np.repeat(labels, repeats))
    columns = dict(zip("abcd", rows.T, strict=True))
    for frame in (pd.DataFrame, pl.DataFrame):
        for column, classes in ((words[labels], tuple(words)), (labels, (0, 1, 2))):
            table = frame(columns | {"tree": column, "n": repeats})
            model = Classifier.fit(table, "tree", weights="n")
            assert (model.classes, model.columns) == (classes, tuple("abcd"))
            assert model.probabilities(table) == pytest.approx(expected.probabilities(rows))
            assert model.predict(rows[0]) == classes[expected.predict(rows[0])]


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_rows_without_a_label_are_left_out(covariance, labelled):
    rows, labels = labelled
    expected = Classifier.fit(rows[20:], labels[20:], covariance).probabilities(rows)
    table = np.column_stack([rows, labels])
    table[:20] = [1e9, 0, 0, 0, np.nan]
    assert Classifier.fit(table, -1, covariance).probabilities(rows) == pytest.approx(expected)


def test_the_default_shrinkage_by_formula(rng):
    labels = rng.integers(3, size=900)
    rows = rng.exponential(size=(900, 70)) * (rng.random((900, 70)) < np.linspace(0.02, 1, 70))
    rows += 1e8 * (np.arange(70) == 69)
    variances = np.array([rows[labels == c].var(axis=0) for c in range(3)])
    moving = (rows > rows.min(axis=0)).mean(axis=0)
    widening = np.minimum(stats.kurtosis(rows, fisher=False) / 3, 1 / moving)
    target = np.average(variances, 0, np.bincount(labels)) * widening
    share = 70 / (np.bincount(labels)[:, None] + 70)
    for data in (rows, iter(np.split(rows, 3))):
        found = [g.std**2 for g in Classifier.fit(data, labels, "diagonal").gaussians]
        assert found == pytest.approx((1 - share) * variances + share * target)


def test_a_faint_first_row_far_away_costs_no_digits(labelled):
    rows, labels = labelled
    far, weights = np.vstack([np.full(4, 1e9), rows]), np.append(1e-40, np.ones(150))
    found = Classifier.fit(far, np.append(0, labels), "diagonal", shrinkage=0, weights=weights)
    assert found.gaussians[0].std == pytest.approx(rows[labels == 0].std(axis=0), rel=1e-10)


def test_a_class_of_one_row_needs_shrinkage(labelled):
    rows, labels = labelled
    labels[0], rows[0] = 9, 50
    assert Classifier.fit(rows, labels).predict(rows[0] + 0.1) == 9
    with pytest.raises(SingularError, match="in class 9, column 0"):
        Classifier.fit(rows, labels, shrinkage=0)


def test_bad_input_is_named(labelled):
    rows, labels = labelled
    with pytest.raises(DataError, match="each of the 150 rows"):
        Classifier.fit(rows, labels[1:])
    with pytest.raises(DataError, match="too long to tell apart"):
        Classifier.fit(pd.DataFrame({"x": rows[:, 0], "id": labels + 2**60}), "id")
    with pytest.raises(DataError, match="row 0 is too far"):
        Classifier.fit(rows, labels).predict([1e200, 0, 0, 0])
    with pytest.raises(DataError, match="column 0 is too large"):
        Classifier.fit(rows * 1e200, labels)
    with pytest.raises(ParameterError, match="from 0 to 1"):
        Classifier.fit(rows, labels, shrinkage="oas")
    with pytest.raises(ParameterError, match="'shared'"):
        Classifier.fit(rows, labels, "tied")


def test_digits(data_dir):
    images, labels = (
        np.frombuffer(gzip.decompress((data_dir / "mnist" / name).read_bytes()), np.uint8)
        for name in ("t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz")
    )
    images, labels = images[16:].reshape(-1, 784), labels[8:]
    model = Classifier.fit(images[::2], labels[::2], shrinkage=0, ridge=0.05 * 255**2)
    assert np.mean(model.predict(images[1::10]) == labels[1::10]) > 0.94
    default = Classifier.fit(images[::2], labels[::2])
    assert np.mean(default.predict(images[1::10]) == labels[1::10]) > 0.93


def test_a_column_that_seldom_moves_does_not_decide_alone(rng):
    labels = np.repeat([0, 1], 100)
    flags = np.zeros((200, 4))
    flags[range(100, 104), range(4)] = 1
    rows = np.column_stack([rng.normal(size=200) + 8 * labels, flags])
    assert Classifier.fit(rows, labels).predict([0, 1, 0, 0, 0]) == 0
    batches = Classifier.fit(iter(np.array_split(-rows, 7)), labels)
    assert batches.probabilities(-rows) == pytest.approx(
        Classifier.fit(rows, labels).probabilities(rows)
    )
