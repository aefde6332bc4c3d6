"""The principal components."""

import numpy as np

from covary import plot
from covary.decomposition import pca
from covary.reporting.analysis import Analysis
from covary.reporting.page import Caption, Section
from covary.reporting.wording import percent, sentences

_MOST_COMPONENTS = 12
_MOST_OF_THE_VARIATION = 0.9
_KEY = (
    "Principal components, with every sensor on the same scale. The bars are each sensor's weight "
    "in a pattern: those of one colour move together, against those of the other."
)


def section(analysis: Analysis) -> Section:
    if len(analysis.survey.varying) < 2:
        return Section("Main patterns", ["Patterns need at least two sensors that vary."])
    moments = analysis.moments
    count = int(min(_MOST_COMPONENTS, moments.dim, moments.count - 1))
    found = pca(moments, count, standardize=True)
    totals = np.cumsum(found.variance_ratio)
    needed = min(int(np.searchsorted(totals, _MOST_OF_THE_VARIATION)) + 1, count)
    text = sentences(
        f"The strongest pattern accounts for {percent(totals[0])} of the variation.",
        (found.components[0] > 0).all() and "In it, all sensors rise and fall together.",
        needed > 1 and f"The first {needed} account for {percent(totals[needed - 1])}.",
    )
    parts = [text, plot.scree(found), plot.loadings(found), Caption(_KEY)]
    return Section("Main patterns", parts, facts={"variance_ratio": found.variance_ratio.tolist()})
