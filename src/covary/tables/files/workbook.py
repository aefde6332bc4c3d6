"""A sheet of an xlsx workbook as text, so that one layout finder serves both."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from covary.errors import FileError, LimitError, listed
from covary.tables.files.numbers import as_text

MAX_UNPACKED_BYTES = 2 << 30
MAX_CELLS = 50_000_000

# Only cells with content count, because formatting often runs to the sheet's edge.
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]+)(\d+)["'][^>/]*>""")
# A sheet that stays within column Z and row 999,999 is within the limit.
_FAR_CELL = re.compile(rb""" r=["'][A-Z](?:[A-Z]|\d{7})""")


def sheet_as_text(path: Path, name: str, wanted: str | int | None) -> tuple[bytes, list[str]]:
    """CSV, and notes. By default, of the first sheet that is not just a cover or a few remarks."""
    notes = []
    try:
        _check_contents(path, name)
        workbook = path.read_bytes()
        titles = fastexcel.read_excel(workbook).sheet_names
        if wanted is not None:
            title = _matching_title(wanted, titles, name)
        elif len(titles) > 1:
            title = _first_table(fastexcel.read_excel(workbook))
            notes.append(f"Took sheet {title!r} of {listed(titles)} (--sheet overrides).")
        else:
            (title,) = titles
        cells = _cells(workbook, title)
    except FileError, LimitError, MemoryError:
        raise
    except Exception as error:  # Damage can surface anywhere, from zlib to the XML parser.
        reason = str(error).partition("\n")[0]
        raise FileError(
            f"{name} is not an xlsx workbook, or is damaged ({reason}); unpack it or save it again"
        ) from error
    return cells.write_csv(include_header=False).encode() if cells.width else b"", notes


def _matching_title(wanted: str | int, titles: list[str], name: str) -> str:
    known = {str(number): title for number, title in enumerate(titles, 1)}
    known |= {title.casefold(): title for title in titles}
    if (title := known.get(str(wanted).casefold())) is None:
        raise FileError(f"{name} has no sheet {wanted!r}; its sheets are {listed(titles)}")
    return title


def _cells(workbook: bytes, title: str) -> pl.DataFrame:
    """Text as it was typed, and numbers in full: loaded as text, they have nine decimals."""
    with ThreadPoolExecutor(2) as pool:
        text, numbers = pool.map(partial(_load, workbook, title), ("string", "float"))
    has_commas = any(column.str.contains(r"^-?[\d.]+,\d+$").any() for column in text)
    flags = _load(workbook, title, "boolean") if has_commas else None  # Null where a cell is text.
    cells = []
    for column in numbers:
        typed = pl.col(column.name)
        is_number = typed.str.contains(r"^-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?$")
        number = as_text(pl.lit(column), column.dtype)
        if flags is not None:
            # Beside decimal commas, the text 1.125 is in the thousands, but the number is not.
            is_number &= pl.lit(flags[column.name]).is_not_null()
            number = number.str.replace(r"\.\d{3}$", "${0}0")
        one_line = typed.str.replace_all(r"[\r\n]+", " ")
        cells.append(pl.when(is_number).then(number).otherwise(one_line).alias(column.name))
    return text.select(cells)


def _load(workbook: bytes, title: str, kind: fastexcel.DType) -> pl.DataFrame:
    book = fastexcel.read_excel(workbook)
    return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind).to_polars()


def _first_table(book: fastexcel.ExcelReader) -> str:
    counts = {}
    for title in book.sheet_names:
        sheet = book.load_sheet(title, header_row=None, dtypes="float")
        numbers = sum(column.count() for column in sheet.to_polars())
        counts[title] = numbers * (sheet.visible == "visible")
    return next(title for title, count in counts.items() if 10 * count >= max(counts.values()))


def _check_contents(path: Path, name: str) -> None:
    """Refuse a model file, which is a zip archive too, and a workbook that is too large.

    A sheet is loaded as a full rectangle, however few of its cells are filled.
    """
    with zipfile.ZipFile(path) as file:
        if "header.json" in file.namelist():
            raise FileError(f"{name} is a saved model, not a table; `covary show` describes it")
        if sum(member.file_size for member in file.infolist()) > MAX_UNPACKED_BYTES:
            raise LimitError(
                f"{name} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB; save it as CSV"
            )
        for member in filter(re.compile(r".*sheets/.*\.xml$").match, file.namelist()):
            if not any(map(_FAR_CELL.search, _pieces(file, member))):
                continue
            height, width = _rectangle(_pieces(file, member))
            if height * width > MAX_CELLS:
                raise LimitError(
                    f"{name} has a sheet of {height:,} x {width:,} cells, and the limit is "
                    f"{MAX_CELLS:,}; clear any stray cell far from the table, or save it as CSV"
                )


def _pieces(file: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """They overlap, so that every tag is whole in one of them."""
    with file.open(member) as xml:
        piece = b""
        while fresh := xml.read(1 << 22):
            yield (piece := piece[-200:] + fresh)


def _rectangle(pieces: Iterable[bytes]) -> tuple[int, int]:
    """The last row and the last column that a sheet fills."""
    height = width = 1
    for cells in map(_FILLED_CELL.findall, pieces):
        height = max([height, *map(int, {digits for _, digits in cells})])
        for letters in {letters for letters, _ in cells}:
            places = enumerate(reversed(letters))
            width = max(width, sum((code - 64) * 26**n for n, code in places))
    return height, width
