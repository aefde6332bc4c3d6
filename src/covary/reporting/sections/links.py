"""Which sensors move together: direct links, and plain correlations."""

import numpy as np

from covary import plot
from covary.estimate.fit import fit
from covary.estimate.lasso import graphical_lasso
from covary.gaussian import Gaussian
from covary.reporting.analysis import Analysis
from covary.reporting.page import Caption, Section
from covary.reporting.wording import named, number, sentences
from covary.sensors.autocorrelation import residuals
from covary.tables import Table

# With many rows, links far too weak to matter can be told from chance.
_WEAKEST = 0.1
_MOST_COLUMNS = 300


def section(analysis: Analysis) -> Section:
    if len(analysis.survey.varying) < 2:
        return Section("Links", ["Links need at least two sensors that vary."])
    whole = fit(analysis.moments)
    plain = _most_related(whole)
    graph = _direct_links(analysis.table.select(plain.columns))
    edges = graph.edges(_WEAKEST).rows()
    facts = {
        "links": [{"a": a, "b": b, "partial_corr": strength} for a, b, strength in edges],
        "correlation": {"columns": plain.columns, "matrix": plain.corr.tolist()},
    }
    links = Section("Links", facts=facts)

    if edges:
        closest = (
            f"{named(a)} {'with' if strength > 0 else 'against'} {named(b)}"
            for a, b, strength in edges[:3]
        )
        direct = f"The closest direct links: {'; '.join(closest)}."
        links.add(direct, plot.network(graph, _WEAKEST), Caption(_key(analysis.monitor.serial)))
    else:
        direct = "No direct link between sensors can be told from chance."
        links.add(direct)
    least = np.nanmin(whole.corr)
    together = (
        least >= 0.5 and f"All sensors move together (the weakest correlation is {least:.2f})."
    )
    links.verdict["Links"] = sentences(together, direct)

    links.add(_correlations(plain), plot.correlation(plain, cluster=True))
    if plain.dim < whole.dim:
        chosen = f"the {plain.dim} of {whole.dim:,} sensors that are most like another"
        links.add(Caption(f"This section covers {chosen}."))
    return links


def _most_related(gaussian: Gaussian) -> Gaussian:
    """As many columns as a heat map can show, preferring those with a close partner."""
    closest = np.sort(np.abs(np.nan_to_num(gaussian.corr)), axis=1)[:, -2]
    kept = np.sort(np.argsort(-closest, kind="stable")[:_MOST_COLUMNS])
    return gaussian.marginal([gaussian.columns[column] for column in kept])


def _direct_links(table: Table) -> Gaussian:
    surprises = residuals(table)
    # A sensor that is seldom read in consecutive rows has too few residuals to take part.
    counts = np.isfinite(surprises.to_numpy()).sum(axis=0)
    return graphical_lasso(surprises.select(table.columns[j] for j in np.flatnonzero(counts > 2)))


def _key(serial: bool) -> str:
    residual = (
        "Links are found in what each sensor's own recent past does not predict, so that a shared "
        "trend is not mistaken for one."
    )
    return sentences(
        "A line joins two sensors that move together even after allowing for all the others: blue "
        "in the same direction, red in opposite ones, thicker when stronger.",
        f"Partial correlations under {_WEAKEST} are left out.",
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
