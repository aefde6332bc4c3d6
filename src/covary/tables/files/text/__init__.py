"""Tables in text.

`chunks` cuts a stream into runs of lines, and `layout` finds the separator and the header in the
first. `delimited` parses each chunk. `clutter` and `footer` take out the rows that are no readings.
`transposing` rewrites a table that was saved on its side.
"""

from covary.tables.files.text.file import TextFile, parse_chunks
from covary.tables.files.text.layout import Layout, find_layout
from covary.tables.files.text.naming import distinct
from covary.tables.files.text.transposing import transposed

__all__ = ["Layout", "TextFile", "distinct", "find_layout", "parse_chunks", "transposed"]
