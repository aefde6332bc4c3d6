"""Tables in files, as people save them. See docs/files.md."""

from covary.tables.files.data_file import DataFile, read, scan
from covary.tables.files.summary import ReadSummary
from covary.tables.files.writing import write

__all__ = ["DataFile", "ReadSummary", "read", "scan", "write"]
