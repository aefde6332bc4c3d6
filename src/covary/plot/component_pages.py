"""The pages that `covary pca` writes: all the pictures of one PCA."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import polars as pl

from covary.plot.components import loadings, scores, scree
from covary.plot.page import write_page
from covary.typing import FilePath, Floats, Name
lazy from covary.decomposition import PCA
lazy from covary.genotypes import GenotypePCA, Projection
lazy from covary.tables import Table

_MOST_ROWS = 200_000
_MOST_COLORS = 20


def write_population_page(
    path: FilePath,
    pca: GenotypePCA,
    labels: Sequence[str | None] | None = None,
    new: Projection | None = None,
    title: str = "Principal components",
) -> None:
    """The samples on the first four components, and the scree.

    `labels` has one for each of the fitted samples, and then one for each of the `new` ones.
    Those are drawn hollow, in their population's colour.
    """
    samples, points, heading = pca.samples, pca.scores, "Samples"
    common: dict[str, Any] = {"shares": pca.variance_ratio}
    if new is not None:
        samples, points = samples + new.samples, np.vstack([points, new.scores])
        heading = "Samples, with the new ones hollow"
        common["hollow"] = [row >= len(pca.samples) for row in range(len(samples))]
        labels = [
            label or ("new" if row >= len(pca.samples) else "fitted")
            for row, label in enumerate(labels or [None] * len(samples))
        ]
    elif labels is not None:
        labels = [label or "unlabelled" for label in labels]
    common["names"] = [sample.id for sample in samples]
    figures = {heading: scores(points, labels, **common)}
    if len(pca.variances) >= 4:
        figures["Finer structure"] = scores(points, labels, (3, 4), **common)
    write_page(path, figures | {"Variance": scree(pca)}, title)


def write_table_page(
    path: FilePath, model: PCA, table: Table, label: Name | None, whiten: bool, title: str
) -> None:
    """The scree, the scores of a table that was read from a file, and the loadings."""
    step = -(-table.rows // _MOST_ROWS)
    points, tags = _sampled_scores(model, table, label, whiten, step)
    colors = _first_grouping(tags) if label is None else _as_colors(tags.to_series())
    heading = "Scores" if step == 1 else f"Scores of one row in {step:,}"
    figures = {
        "Variance": scree(model),
        heading: scores(points, colors, shares=model.variance_ratio),
        "Loadings": loadings(model),
    }
    write_page(path, figures, title)


def _sampled_scores(
    model: PCA, table: Table, label: Name | None, whiten: bool, step: int
) -> tuple[Floats, pl.DataFrame]:
    """Every `step`th row's first two scores, and its label, or else all its text."""
    modelled = [str(name) for name in table.columns]
    points, tags = [], []
    for batch in table.source.file.batches():
        sample = batch.gather_every(step)
        points.append(model.transform(sample[modelled], whiten)[:, :2])
        tags.append(sample.select(pl.selectors.string() if label is None else str(label)))
    return np.vstack(points), pl.concat(tags)


def _first_grouping(texts: pl.DataFrame) -> pl.Series | None:
    return next((column for column in texts if 1 < column.n_unique() <= _MOST_COLORS), None)


def _as_colors(labels: pl.Series) -> pl.Series:
    """Many distinct labels that are all numbers are a quantity, and get a colour scale."""
    numbers = labels.cast(float, strict=False)
    if labels.n_unique() > _MOST_COLORS and numbers.count() == labels.count():
        return numbers.fill_null(np.nan)
    return labels
