"""Lining up the columns of some data with those of a model."""

from dataclasses import replace

from covary.errors import DataError
from covary.moments import Moments
from covary.tables import Table, rows_for
from covary.tables.names import match_by_position
from covary.typing import Data, Name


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


def rows_or_moments(data: Data, columns: tuple[Name, ...]) -> Table | Moments:
    """In the order of these columns: by name, or by position if one side has no names."""
    if not isinstance(data, Moments):
        return rows_for(data, columns)[0]
    if match_by_position(data.columns, columns):
        return replace(data, columns=columns)
    return data.select(columns)
