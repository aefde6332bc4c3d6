"""The graphical lasso: a Gaussian whose precision is sparse."""

from covary.estimate.lasso.path import best_graph, graphical_lasso, graphical_lasso_path, moments_of

__all__ = ["best_graph", "graphical_lasso", "graphical_lasso_path", "moments_of"]
