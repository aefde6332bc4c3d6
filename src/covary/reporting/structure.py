"""The sections on how sensors move together: links, correlations and principal components."""

import numpy as np

from covary import plot
from covary.decomposition import pca
from covary.estimate.fit import fit
from covary.estimate.graphical_lasso import graphical_lasso
from covary.gaussian import Gaussian
from covary.moments import Moments
from covary.reporting import wording
from covary.reporting.page import Caption, Section
from covary.reporting.survey import Survey
from covary.reporting.wording import counted, named, percent
from covary.sensors.monitor import Monitor
from covary.sensors.residuals import residuals

WEAKEST_LINK = 0.1
_MOST_COLUMNS = 300
_MOST_COMPONENTS = 12


def links(survey: Survey, moments: Moments, monitor: Monitor) -> Section:
    """Direct links, from what each sensor's own past does not explain, and plain correlations."""
    if moments.dim < 2:
        return Section("Links", ["Links need at least two sensors that vary."])
    plain = fit(moments)
    if plain.dim > _MOST_COLUMNS:
        closest = np.sort(np.abs(np.nan_to_num(plain.corr)), axis=1)[:, -2]
        kept = np.sort(np.argsort(-closest, kind="stable")[:_MOST_COLUMNS])
        plain = plain.marginal([plain.columns[column] for column in kept])
    surprises = residuals(survey.table.select(plain.columns))
    known = np.isfinite(surprises.to_numpy()).sum(axis=0) > 2
    usable = [name for name, enough in zip(plain.columns, known, strict=True) if enough]
    graph = graphical_lasso(surprises.select(usable))
    edges = graph.edges(WEAKEST_LINK)

    pairs = [
        f"{named(a)} {'with' if partial > 0 else 'against'} {named(b)}"
        for a, b, partial in edges.head(3).rows()
    ]
    sentence = f"The closest direct ties: {'; '.join(pairs)}."
    sentence = sentence if pairs else "No direct tie between sensors can be told from chance."
    section = Section("Links", [sentence], {"Links": sentence}, {"links": edges.to_dicts()})
    if pairs:
        basis = (
            " They are found in what each sensor's own recent past does not predict, so a shared "
            "trend or daily cycle is not mistaken for a link."
        )
        caption = (
            "A line joins two sensors that move together even after allowing for all the others: "
            "blue in the same direction, red in opposite ones, thicker when stronger. Partial "
            f"correlations under {WEAKEST_LINK} are left out.{basis * monitor.serial} "
            "A link does not show which causes which."
        )
        section.parts.extend([plot.network(graph, WEAKEST_LINK), Caption(caption)])

    pairings = np.where(np.tri(plain.dim, dtype=bool), np.nan, plain.corr)
    bottom, top = (_pairing(plain, pick(pairings)) for pick in (np.nanargmin, np.nanargmax))
    extent = f"run from {bottom} to {top}" if plain.dim > 2 else f"come to {top}"
    section.parts.append(f"Plain correlations, which also count indirect ties, {extent}.")
    if (least := np.nanmin(pairings)) >= 0.5 and plain.dim == moments.dim > 2:
        together = f"All sensors move together (the weakest correlation is {least:.2f})."
        section.verdict["Links"] = f"{together} {sentence}"
    section.parts.append(plot.correlation(plain, cluster=True))
    if plain.dim < moments.dim:
        chosen = f"the {plain.dim} of {moments.dim:,} sensors that are most like another"
        section.parts.append(Caption(f"This section covers {chosen}."))
    section.facts["correlation"] = {"columns": plain.columns, "matrix": plain.corr.tolist()}
    return section


def _pairing(gaussian: Gaussian, cell: np.intp) -> str:
    a, b = divmod(int(cell), gaussian.dim)
    value = gaussian.corr[a, b]
    number = wording.number(value, 0.1 if abs(value) > 0.99 else 1)
    return f"{number} ({named(gaussian.columns[a])} with {named(gaussian.columns[b])})"


def components(moments: Moments) -> Section:
    if moments.dim < 2:
        return Section("Main patterns", ["Patterns need at least two sensors that vary."])
    count = int(min(_MOST_COMPONENTS, moments.dim, moments.count - 1))
    found = pca(moments, count, standardize=True)
    shares, totals = found.variance_ratio, np.cumsum(found.variance_ratio)
    together = (found.components[0] > 0).all()
    sentence = (
        f"The strongest pattern{', in which all sensors rise and fall together,' * bool(together)} "
        f"accounts for {percent(shares[0])} of the variation."
    )
    if (enough := min(int(np.searchsorted(totals, 0.9)) + 1, count)) > 1:
        sentence += f" {counted(enough, 'pattern')} account for {percent(totals[enough - 1])}."
    caption = (
        "Principal components, with every sensor on the same scale. The bars are each sensor's "
        "weight in a pattern: those of one colour move together, against those of the other."
    )
    parts = [sentence, plot.scree(found), plot.loadings(found), Caption(caption)]
    return Section("Main patterns", parts, {}, {"variance_ratio": shares.tolist()})
