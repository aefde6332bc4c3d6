"""Principal components of a table of any shape."""

from covary.decomposition.model import PCA
from covary.decomposition.routes import pca

__all__ = ["PCA", "pca"]
