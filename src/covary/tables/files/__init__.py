"""Tables in files, as people save them. See docs/files.md.

Reading has three steps, each of which uses only those before it:

1. `source` parses each file once into `parts`: runs of rows whose cells are numbers or text.
   It calls on `text`, `binary` and `workbook`, and `pivot` may reshape the result.
2. `plan` decides from whole columns which are numbers (`evidence`, `numbers`) and which tell the
   time (`time_columns`, `timing`, `dates`). The rest are labels.
3. `data_file` looks among the numbers for missing `codes` and row `counters`, and serves batches.

`live` takes a stream through the same steps as it arrives. `writing` goes the other way.
"""

from covary.tables.files.data_file import DataFile, read, scan
from covary.tables.files.live import follow
from covary.tables.files.source import expand
from covary.tables.files.summary import ReadSummary
from covary.tables.files.writing import format_of, write

__all__ = ["DataFile", "ReadSummary", "expand", "follow", "format_of", "read", "scan", "write"]
