"""What every kind of PCA says about its variances."""

from covary.display import html_table
from covary.typing import Floats


class Explained:
    variances: Floats
    residual_variance: float

    @property
    def names(self) -> tuple[str, ...]:
        """PC1, PC2, ..."""
        return component_names(len(self.variances))

    @property
    def total_variance(self) -> float:
        return float(self.variances.sum() + self.residual_variance)

    @property
    def variance_ratio(self) -> Floats:
        """Each component's share of the total variance."""
        return self.variances / (self.total_variance or 1)

    def _repr_html_(self) -> str:
        figures = {"": self.names, "variance": self.variances, "share": self.variance_ratio}
        return html_table(repr(self), figures)


def component_names(count: int) -> tuple[str, ...]:
    return tuple(f"PC{number}" for number in range(1, count + 1))
