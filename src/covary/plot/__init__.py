"""Results to Plotly figures. Names and labels are always drawn as plain text."""

from covary.plot.component_pages import write_population_page
from covary.plot.components import loadings, scores, scree
from covary.plot.gaussians import correlation, density, ellipses
from covary.plot.graphs import network
from covary.plot.page import write_page
from covary.plot.timelines import timeline

__all__ = [
    "correlation",
    "density",
    "ellipses",
    "loadings",
    "network",
    "scores",
    "scree",
    "timeline",
    "write_page",
    "write_population_page",
]
