"""scikit-learn estimators. Each keeps the covary model that does the work, and accepts NaN gaps.

Parameters that only choose, seed or stop one of scikit-learn's solvers are accepted and unused.
"""

from covary.errors import MissingExtraError

try:
    import sklearn.base  # noqa: F401
except ImportError as error:
    raise MissingExtraError.of("sklearn") from error

from covary.sklearn.classifier import GaussianClassifier
from covary.sklearn.covariance import Covariance, GraphicalLasso, OutlierDetector
from covary.sklearn.imputer import Imputer
from covary.sklearn.pca import PCA
from covary.sklearn.regressor import BayesianRegressor

__all__ = [
    "PCA",
    "BayesianRegressor",
    "Covariance",
    "GaussianClassifier",
    "GraphicalLasso",
    "Imputer",
    "OutlierDetector",
]
