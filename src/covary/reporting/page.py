"""The parts that a report's page is made of. Text in them is plain; the template escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from plotly.graph_objects import Figure


@dataclass(frozen=True)
class Caption:
    """Small print: how to read a figure, or how a number was found."""

    text: str


@dataclass(frozen=True)
class Grid:
    """A table. The columns whose headings are in `numeric` are set to the right."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[str] = ()

    @classmethod
    def of_numbers(cls, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Self:
        """A table in which all columns but the first hold numbers."""
        return cls(headings, rows, headings[1:])


@dataclass(frozen=True)
class Card:
    """One event or finding: a heading and a few lines, beside a figure or a table."""

    tag: str
    heading: str
    when: str
    text: str
    evidence: Figure | Grid


@dataclass(frozen=True)
class Folded:
    """A part that is hidden until its summary is clicked."""

    summary: str
    part: Grid

    @classmethod
    def listing(cls, things: str, total: int, grid: Grid) -> Self:
        extent = "All" if len(grid.rows) == total else f"The worst {len(grid.rows):,} of"
        return cls(f"{extent} {total:,} {things}", grid)


type Part = str | Caption | Grid | Card | Folded | Figure


@dataclass(frozen=True)
class Section:
    """A topic: its parts on the page, its lines in the verdict, and its facts for programs."""

    heading: str
    parts: list[Part] = field(default_factory=list)
    verdict: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    def add(self, *parts: Part) -> None:
        self.parts.extend(part for part in parts if part != "")
