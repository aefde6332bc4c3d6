"""The column that a model learns to predict from the others."""

from covary.errors import DataError
from covary.tables import Table
from covary.typing import Name


def split_off(table: Table, target: Name) -> tuple[Name, list[Name]]:
    """The target's name as the table spells it, and the names of the other numeric columns.

    In a table without names, -1 is the last column.
    """
    if isinstance(target, int) and -table.dim <= target < 0 and table.unnamed:
        target += table.dim
    (target,) = table.select([target]).columns
    if not (rest := [name for name in table.columns if name != target]):
        raise DataError(f"there is no numeric column to predict {target!r} from")
    return target, rest
