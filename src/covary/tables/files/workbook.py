"""A sheet of an xlsx workbook as text, so that one layout finder serves both."""

import re
import zipfile
from pathlib import Path

import fastexcel
import polars as pl

from covary.errors import FileError, LimitError, listed
from covary.tables.files.numbers import as_text

MAX_UNPACKED_BYTES = 2 << 30
MAX_CELLS = 50_000_000


def sheet_as_text(path: Path, name: str, wanted: str | int | None, notes: list[str]) -> bytes:
    """CSV. By default, of the first sheet that is not just a cover or a few notes."""
    try:
        _check_size(path, name)
        book = fastexcel.read_excel(path.read_bytes())
        titles = book.sheet_names
        if wanted is None:
            title = titles[0] if len(titles) == 1 else _first_table(book)
            if len(titles) > 1:
                notes.append(f"Took sheet {title!r} of {listed(titles)} (--sheet overrides).")
        else:
            numbered = {str(number): title for number, title in enumerate(titles, 1)}
            known = numbered | {title.casefold(): title for title in titles}
            if not (title := known.get(str(wanted).casefold(), "")):
                raise FileError(f"{name} has no sheet {wanted!r}; its sheets are {listed(titles)}")
        cells = _cells(book, title)
    except (FileError, LimitError, MemoryError):
        raise
    except Exception as error:  # Damage can surface anywhere, from zlib to the XML parser.
        raise FileError(
            f"{name} is not an xlsx workbook, or is damaged ({str(error).splitlines()[:1]}); "
            "unpack it or save it again"
        ) from error
    return cells.write_csv(include_header=False).encode() if cells.width else b""


def _cells(book: fastexcel.ExcelReader, title: str) -> pl.DataFrame:
    """Text as it was typed, and numbers in full: loaded as text, they have nine decimals."""
    text, numbers = _load(book, title, "string"), _load(book, title, "float")
    has_commas = any(column.str.contains(r"^-?[\d.]+,\d+$").any() for column in text)
    flags = _load(book, title, "boolean") if has_commas else None  # Null where a cell is text.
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


def _load(book: fastexcel.ExcelReader, title: str, kind: "fastexcel.DType") -> pl.DataFrame:
    return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind).to_polars()


def _first_table(book: fastexcel.ExcelReader) -> str:
    counts = {}
    for title in book.sheet_names:
        sheet = book.load_sheet(title, header_row=None, dtypes="float")
        numbers = sum(column.count() for column in sheet.to_polars())
        counts[title] = numbers * (sheet.visible == "visible")
    return next(title for title, count in counts.items() if 10 * count >= max(counts.values()))


def _check_size(path: Path, name: str) -> None:
    """A sheet is loaded as a full rectangle, however few of its cells are filled."""
    with zipfile.ZipFile(path) as file:
        if sum(member.file_size for member in file.infolist()) > MAX_UNPACKED_BYTES:
            raise LimitError(
                f"{name} unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB; save it as CSV"
            )
        for member in filter(re.compile(r".*sheets/.*\.xml$").match, file.namelist()):
            height = width = 1
            with file.open(member) as xml:
                piece = b""
                while fresh := xml.read(1 << 22):
                    piece = piece[-200:] + fresh
                    # Only cells with content count: formatting often runs to the sheet's edge.
                    filled = re.findall(rb""" r=["']([A-Z]+)(\d+)["'][^>/]*>""", piece)
                    for letters in {letters for letters, _ in filled}:
                        places = enumerate(reversed(letters))
                        width = max(width, sum((code - 64) * 26**n for n, code in places))
                    height = max([height, *map(int, {digits for _, digits in filled})])
            if height * width > MAX_CELLS:
                raise LimitError(
                    f"{name} has a sheet of {height:,} x {width:,} cells, and the limit is "
                    f"{MAX_CELLS:,}; clear any stray cell far from the table, or save it as CSV"
                )
