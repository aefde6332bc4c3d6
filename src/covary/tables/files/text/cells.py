"""One line of a text table as cells, and what each cell looks like."""

import csv
import re
from functools import lru_cache
from typing import Literal

from covary.tables.files import dates
from covary.tables.files.numbers import GAP_WORDS, unit_of

type Row = list[str]
type Kind = Literal["gap", "number", "quantity", "time", "word"]
"""A quantity is a number with a unit."""

JUDGED_CELLS = 64
_LONGEST_VALUE = 400
_WORD = re.compile(r'"((?:[^"]|""){0,400})"(?!\S)|(\S+)')


def split(line: str, separator: str) -> Row:
    """The stripped cells. A space as separator stands for any run of white space."""
    if '"' not in line:
        cells = line.split(None if separator == " " else separator)
    elif separator == " ":
        cells = [quoted.replace('""', '"') or bare for quoted, bare in _WORD.findall(line)]
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            cells = line.split(separator)
    return list(map(str.strip, cells))


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> Kind:
    if cell.lower() in GAP_WORDS:
        return "gap"
    if len(cell) > _LONGEST_VALUE:
        return "word"
    if (unit := unit_of(cell)) == "":
        return "number"
    if dates.is_date(cell) or dates.is_clock(cell):
        return "time"
    return "word" if unit is None else "quantity"


def values(row: Row) -> Row:
    """The numbers and times among a row's first cells."""
    return [cell for cell in row[:JUDGED_CELLS] if kind_of(cell) not in ("gap", "word")]


def filled(row: Row) -> int:
    return len(row) - row.count("")
