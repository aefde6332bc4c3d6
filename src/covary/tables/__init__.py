"""Any input becomes a `Table` of named float columns, which is worked on block by block."""

from covary.tables.batches import Block
from covary.tables.inputs import as_table, rows_for
from covary.tables.results import add_each
from covary.tables.table import Table

__all__ = ["Block", "Table", "add_each", "as_table", "rows_for"]
