"""The graphical lasso: a Gaussian whose precision is sparse."""

from covary.estimate.lasso.fitting import best_graph, graphical_lasso, graphical_lasso_path

__all__ = ["best_graph", "graphical_lasso", "graphical_lasso_path"]
