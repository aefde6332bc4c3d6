"""Showing values to people: as small tables, in a terminal and in a notebook, and in words."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from html import escape
from itertools import islice
from typing import Any

type Rows = Mapping[str, Any]
"""A small table, as equally long columns under their headings."""

_MOST_ROWS = 40


class Displayed(ABC):
    """Shown as a caption over a table."""

    @abstractmethod
    def _summary(self) -> tuple[str, Rows]: ...

    def __repr__(self) -> str:
        return text_table(*self._summary())

    def _repr_html_(self) -> str:
        return html_table(*self._summary())


def text_table(caption: str, columns: Rows) -> str:
    rows = [list(columns), *_cells(columns)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)] for row in rows
    )
    return "\n".join([caption, *map("  ".join, lines)])


def html_table(caption: str, columns: Rows) -> str:
    def row(cells: Any, tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = row(columns, "th") + "".join(row(cells, "td") for cells in _cells(columns))
    lines = "<br>".join(map(escape, caption.splitlines()))
    return f"<p>{lines}</p><table>{body}</table>"


def short_list(values: Any, most: int = 6) -> str:
    shown = ", ".join(f"{value:.4g}" for value in values[:most])
    return f"[{shown}{', ...' if len(values) > most else ''}]"


def counted(count: int, noun: str) -> str:
    """'1 row', '2,000 rows'"""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def natural_order(name: object) -> str:
    """A key that puts "room 2" before "room 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


def _cells(columns: Rows) -> list[list[str]]:
    rows = list(islice(zip(*columns.values(), strict=True), _MOST_ROWS + 1))
    if len(rows) > _MOST_ROWS:
        rows[-1] = ("...",) * len(columns)
    return [[f"{x:.6g}" if isinstance(x, float) else str(x) for x in row] for row in rows]
