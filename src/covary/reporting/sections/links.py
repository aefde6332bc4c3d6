"""Which sensors move together: direct links, and plain correlations."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from covary import plot
from covary.estimate.fit import fit
from covary.estimate.shrinkage import stable_moments
from covary.gaussian import Gaussian
from covary.plot.graphs import Link, network_of
from covary.reporting.analysis import Analysis
from covary.reporting.page import Caption, Section
from covary.reporting.wording import named, number, sentences
from covary.sensors.autocorrelation import residuals
from covary.tables import as_table
from covary.typing import Name

# With many rows, links far too weak to matter can be told from chance.
_WEAKEST = 0.1
_CHANCE = 0.01  # Of any false link at all.
_MOST_COLUMNS = 300
_ROWS_PER_COLUMN = 3
_RIDGE = 1e-4  # Or copies of a sensor would have no partial correlations.


def section(analysis: Analysis) -> Section:
    if len(analysis.survey.varying) < 2:
        return Section("Links", ["Links need at least two sensors that vary."])
    whole = fit(analysis.moments)
    plain = _most_related(whole, _MOST_COLUMNS)
    tested = _most_related(plain, max(analysis.table.rows // _ROWS_PER_COLUMN, 2))
    edges = _direct_links(analysis, tested.columns, pairs=whole.dim * (whole.dim - 1) // 2)
    facts = {
        "edges": [{"a": a, "b": b, "partial_corr": strength} for a, b, strength in edges],
        "correlation": {"columns": plain.columns, "matrix": plain.corr.tolist()},
    }
    links = Section("Links", facts=facts)

    if edges:
        closest = (
            f"{named(a)} {'with' if strength > 0 else 'against'} {named(b)}"
            for a, b, strength in edges[:3]
        )
        direct = f"The closest direct links: {'; '.join(closest)}."
        figure = network_of(edges, tested.columns)
        links.add(direct, figure, Caption(_key(analysis.monitor.serial)))
    else:
        direct = "No two sensors have a clear link of their own, once the others are allowed for."
        links.add(direct)
    least = np.nanmin(whole.corr)
    together = (
        least >= 0.5 and f"All sensors move together (the weakest correlation is {least:.2f})."
    )
    links.verdict["Links"] = sentences(together, direct)

    links.add(_correlations(plain), plot.correlation(plain, cluster=True))
    if tested.dim < whole.dim:
        chosen = f"the {tested.dim} of {whole.dim:,} sensors that are most like another"
        shown = plain.dim < whole.dim and f"The heat map has {plain.dim}."
        links.add(Caption(sentences(f"Direct links were sought among {chosen}.", shown)))
    return links


def _most_related(gaussian: Gaussian, most: int) -> Gaussian:
    """At most so many of the columns, preferring those with a close partner."""
    closest = np.sort(np.abs(np.nan_to_num(gaussian.corr)), axis=1)[:, -2]
    kept = np.sort(np.argsort(-closest, kind="stable")[:most])
    return gaussian.marginal([gaussian.columns[column] for column in kept])


def _direct_links(analysis: Analysis, columns: Sequence[Name], pairs: int) -> list[Link]:
    """The partial correlations of the residuals that are beyond chance, strongest first.

    Fisher's z is tested, with Bonferroni's allowance for the number of `pairs`.
    """
    rows = residuals(analysis.table.select(columns)).to_numpy()
    seen = ~np.isnan(rows)
    # A sensor that is seldom read in consecutive rows has too few residuals to take part.
    (usable,) = ((seen.sum(axis=0) > 2) & (np.fmax.reduce(rows) > np.fmin.reduce(rows))).nonzero()
    if len(usable) < 2:
        return []
    corr = fit(stable_moments(as_table(rows[:, usable]))).corr
    partial = Gaussian(0, corr + _RIDGE * np.eye(len(corr))).partial_corr
    shared_rows = seen[:, usable].T.astype(np.float32) @ seen[:, usable]
    errors = 1 / np.sqrt(np.maximum(shared_rows - len(usable) - 1, 1e-9))
    by_chance = np.tanh(-NormalDist().inv_cdf(_CHANCE / pairs / 2) * errors)
    linked = np.argwhere(np.triu(np.abs(partial) > np.maximum(by_chance, _WEAKEST), 1))
    links = [(columns[usable[a]], columns[usable[b]], partial.item(a, b)) for a, b in linked]
    return sorted(links, key=lambda link: -abs(link[2]))


def _key(serial: bool) -> str:
    residual = (
        "Links are found in what each sensor's own recent past does not predict, so that a shared "
        "trend is not mistaken for one."
    )
    return sentences(
        "A line joins two sensors that move together even after allowing for all the others: blue "
        "in the same direction, red in opposite ones, thicker when stronger.",
        f"Partial correlations under {_WEAKEST}, or that could be chance, are left out.",
        serial and residual,
        "A link does not show which sensor causes which.",
    )


def _correlations(gaussian: Gaussian) -> str:
    pairs = np.where(np.tri(gaussian.dim, dtype=bool), np.nan, gaussian.corr)

    def described(cell: np.intp) -> str:
        a, b = divmod(int(cell), gaussian.dim)
        value = number(pairs[a, b], 0.1 if abs(pairs[a, b]) > 0.99 else 1)
        return f"{value} ({named(gaussian.columns[a])} with {named(gaussian.columns[b])})"

    lowest, highest = described(np.nanargmin(pairs)), described(np.nanargmax(pairs))
    if gaussian.dim == 2:
        return f"The plain correlation is {highest}."
    return f"Plain correlations, which also count indirect links, run from {lowest} to {highest}."
