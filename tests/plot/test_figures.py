import html
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import covary
from covary import plot
from covary.errors import ParameterError, SingularError
from covary.plot import graphs, style, timelines

COV = np.array([[4.0, 1.5, -1.0], [1.5, 1.0, 0.0], [-1.0, 0.0, 9.0]])
GAUSSIAN = covary.Gaussian([10.0, -2.0, 0.0], COV, ["a", "b", "c"])


def chain(dim):
    precision = np.eye(dim) - 0.4 * (np.eye(dim, k=1) + np.eye(dim, k=-1))
    return covary.Gaussian.from_precision(np.zeros(dim), precision)


def test_density_is_the_marginal_pdf():
    (curve,) = plot.density(GAUSSIAN, ["c"]).data
    np.testing.assert_allclose(curve.y, stats.norm(0, 3).pdf(curve.x))
    (contours,) = plot.density(GAUSSIAN).data
    oracle = stats.multivariate_normal([10, -2], COV[:2, :2])
    assert contours.z[100, 70] == pytest.approx(oracle.pdf([contours.x[70], contours.y[100]]))


def test_density_refuses_what_it_cannot_draw():
    with pytest.raises(SingularError, match="ellipses"):
        plot.density(covary.Gaussian([0, 0], [[1, 1], [1, 1]]))
    with pytest.raises(ParameterError, match="one or two"):
        plot.density(GAUSSIAN, ["a", "b", "c"])


def test_ellipses_hold_their_levels_over_the_chosen_columns():
    rows = GAUSSIAN.sample(50, seed=0)
    rows[0, 2] = np.nan
    points, ellipse = plot.ellipses(GAUSSIAN, rows, ["c", "a"], levels=[0.9]).data
    np.testing.assert_array_equal(np.column_stack([points.x, points.y]), rows[1:, [2, 0]])
    centred = np.column_stack([ellipse.x, ellipse.y]) - [0, 10]
    distances = (centred @ np.linalg.inv([[9, -1], [-1, 4]]) * centred).sum(axis=1)
    np.testing.assert_allclose(distances, stats.chi2(2).ppf(0.9))


def test_a_thinned_cloud_keeps_its_outlier_and_says_so():
    rows = GAUSSIAN.sample(100_000, seed=0)
    rows[77_777, 1] = 40
    for figure in (plot.ellipses(GAUSSIAN, rows), plot.scores(rows)):
        assert len(figure.data[0].y) < 11_000
        assert figure.data[0].y.max() == 40
        assert "of 100,000 rows" in figure.layout.title.text


def test_clustering_moves_names_with_their_correlations(rng):
    rows = rng.normal(size=(500, 2))[:, [0, 1, 0, 1, 0, 1]] + 0.3 * rng.normal(size=(500, 6))
    (cells,) = plot.correlation(covary.fit(rows), cluster=True).data
    order = [int(label[1:]) for label in cells.x]
    assert len({column % 2 for column in order[:3]}) == 1
    np.testing.assert_allclose(cells.z, np.corrcoef(rows[:, order].T), atol=1e-6)


def test_network_draws_each_edge_between_its_columns():
    *lines, _, dots = plot.network(chain(6)).data
    names = dict(zip(zip(dots.x, dots.y, strict=True), dots.hovertext, strict=True))
    ends = [names[x, y] for line in lines for x, y in zip(line.x, line.y, strict=True) if x == x]
    drawn = sorted(sorted(pair) for pair in zip(ends[::2], ends[1::2], strict=True))
    assert drawn == [[str(j), str(j + 1)] for j in range(5)]
    assert all(dots.text)


def test_a_crowded_network_is_cut_down_and_its_dots_stay_apart():
    figure = plot.network(chain(300))
    dots = np.column_stack([figure.data[-1].x, figure.data[-1].y])
    assert len(dots) <= graphs.MOST_DOTS
    assert "of 299 links" in figure.layout.title.text
    assert min(np.hypot(*(a - b)) for a, b in combinations(dots, 2)) > 3


@pytest.mark.parametrize("dim", [1, 2, 5, 40])
def test_a_network_without_edges_has_no_lines(dim):
    figure = plot.network(covary.Gaussian(np.zeros(dim), np.eye(dim)))
    assert [trace.mode for trace in figure.data if trace.mode == "lines"] == []


def test_scree_and_loadings_show_the_components(rng):
    rows = rng.normal(size=(200, 60))
    rows[:, 41] *= 30
    pca = covary.pca(rows, 4)
    each, together = plot.scree(pca).data
    variances = np.linalg.eigvalsh(np.cov(rows.T))[::-1]
    np.testing.assert_allclose(each.y, variances[:4] / variances.sum())
    np.testing.assert_allclose(together.y, np.cumsum(each.y))
    first = plot.loadings(pca, most=10).data[0]
    assert len(first.x) == 10
    assert first.hovertext[np.argmax(first.x)] == "41"


def test_scores_are_grouped_by_label_in_natural_order():
    scores = np.arange(8.0).reshape(4, 2)
    figure = plot.scores(scores, ["r10", "r2", "r10", None])
    assert [(trace.name, list(trace.x)) for trace in figure.data] == [
        ("None", [6]),
        ("r2", [2]),
        ("r10", [0, 4]),
    ]
    assert list(plot.scores(scores[:, :1]).data[0].y) == [0, 2, 4, 6]
    with pytest.raises(ParameterError, match="3 labels for 4 rows"):
        plot.scores(scores, "abc")


def test_a_thinned_timeline_keeps_every_isolated_peak(rng):
    score = rng.chisquare(5, 1_000_000)
    peaks = np.arange(137, len(score), 9_973)
    score[peaks] = 1_000
    score[500_000:500_100] = np.nan
    line = plot.timeline(score, 20).data[0]
    assert len(line.y) <= timelines.MOST_POINTS
    np.testing.assert_array_equal(line.x[line.y == 50], peaks + 1)


def test_long_names_keep_the_part_that_tells_them_apart():
    names = [f"Plant/North building/AHU-{n}/SupplyAirTemperature.PresentValue" for n in (1, 11, 21)]
    assert style.short_labels(names, 28) == ["…1…", "…11…", "…21…"]
    assert style.short_labels(["room 1", "room 2"], 28) == ["room 1", "room 2"]


def test_text_round_trips_and_holds_no_markup():
    name = "<b>%{x}</b> &lt; $y$"
    assert html.unescape(style.text(name)) == name
    assert not set("<>%$") & set(style.text(name))
    assert style.shortened("building 7/" + "x" * 60 + "/room 12").endswith("room 12")


def test_scores_may_be_the_table_that_a_pca_returns():
    import polars as pl

    table = pl.DataFrame({"site": ["a", "b"], "PC1": [1.0, 2.0], "PC2": [3.0, 4.0]})
    figure = plot.scores(table, names=table["site"], shares=np.array([0.5, 0.25]))
    assert (list(figure.data[0].y), figure.data[0].hovertext) == ([3, 4], ("a", "b"))
    assert figure.layout.yaxis.title.text == "PC2 (25.0%)"


def test_long_names_keep_their_own_rows_of_a_heat_map_and_do_not_swell_it():
    names = [f"{n % 2}{'<' * 200}{n}{'>' * 200}{n % 3}" for n in range(300)]
    figure = plot.correlation(covary.Gaussian(np.zeros(300), np.eye(300), names))
    assert len(set(figure.data[0].x)) == 300
    assert len(figure.to_json()) < 1e6


def test_hollow_rows_keep_their_groups_colour():
    points, hollow = [[0, 0], [1, 1], [2, 2], [3, 3]], [False, False, True, False]
    north, south = plot.scores(points, ["north", "south"] * 2, hollow=hollow).data
    assert north.marker.symbol == ("circle", "circle-open")
    assert south.marker.symbol == ("circle", "circle")


@pytest.mark.parametrize("draw", [plot.density, plot.ellipses, plot.correlation, plot.network])
def test_rows_in_place_of_a_gaussian_are_told_to_be_fitted(draw):
    with pytest.raises(ValueError, match=r"covary\.fit\(data\)"):
        draw(np.eye(3))
