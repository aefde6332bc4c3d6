"""Tables in files, as people save them. See docs/files.md.

bytes (streams, workbook) -> layout -> parts (source, text_table, delimited) -> plan -> DataFile
"""

from covary.tables.files.data_file import DataFile, read, scan
from covary.tables.files.live import follow
from covary.tables.files.summary import ReadSummary
from covary.tables.files.writing import write

__all__ = ["DataFile", "ReadSummary", "follow", "read", "scan", "write"]
