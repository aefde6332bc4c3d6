"""The size past which a dense matrix is refused."""

from covary.errors import LimitError

MAX_DENSE_COLUMNS = 20_000


def require_dense(rows: int, columns: int | None = None) -> None:
    """Refuse a matrix with more entries than one of `MAX_DENSE_COLUMNS` squared."""
    columns = rows if columns is None else columns
    if rows * columns > MAX_DENSE_COLUMNS**2:
        raise LimitError(
            f"this needs a dense {rows:,} x {columns:,} matrix, and the limit is "
            f"{MAX_DENSE_COLUMNS:,} x {MAX_DENSE_COLUMNS:,}; take fewer columns (`marginal`), "
            "or use a diagonal or low-rank model (`covary.pca`)"
        )
