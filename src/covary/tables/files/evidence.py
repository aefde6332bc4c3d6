"""What the cells of a column say about it, where they are not all plain numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from covary.tables.files import numbers
from covary.tables.files.numbers import GAP_WORDS, SWITCH_WORDS, holds_numbers, is_gap
from covary.tables.files.parts import Part

_EXAMPLES = 100
_MANY_WORDS = 50
# A gap in a switch is filled with a number near 0 or 1.
_STATE = re.compile("|".join([*SWITCH_WORDS, r"-?[01](?:[.,][0-9]+)?"]))


@dataclass
class Evidence:
    numbers: int = 0
    words: int = 0
    distinct_words: set[str] = field(default_factory=set)
    unit: str = ""
    is_switch: bool = False
    decimal_marks: set[str] = field(default_factory=set)
    """Those that some cell can only be read with."""
    doubt: str | None = None
    """The first cell that can be read with either mark, and where it is."""

    @property
    def is_numeric(self) -> bool:
        """A sensor may say "offline" for most of the time, and still be a sensor."""
        few_words = len(self.distinct_words) < min(_MANY_WORDS, self.numbers / 10)
        return self.numbers >= self.words or few_words


def first_values(parts: Sequence[Part], name: str, gap_words: Sequence[str]) -> pl.Series:
    """Some of a column's first cells that are no gaps. Text is stripped."""
    for part in parts:
        column = part.column(name).drop_nulls()
        if column.dtype == pl.String:
            head = [cell.strip() for cell in column.head(_EXAMPLES).to_list()]
            if {*map(str.lower, head)}.isdisjoint([*GAP_WORDS, *gap_words]):
                column = pl.Series(head, dtype=pl.String)
            else:
                column = column.filter(~is_gap(column, gap_words)).str.strip_chars()
        if len(column):
            break
    return column.head(_EXAMPLES)


def examine(parts: Sequence[Part], name: str, gap_words: Sequence[str], asked: bool) -> Evidence:
    """`asked` says that the user wants the column modelled."""
    examples = numbers.text_of(first_values(parts, name, gap_words)).to_list()
    if _is_switch(parts, name, examples, gap_words):
        return Evidence(numbers=len(examples), is_switch=True)
    unit = numbers.shared_unit(examples)
    if unit and numbers.may_be_names(examples, unit) and not asked:
        unit = ""
    if not asked and _holds_only_words(parts, name, examples):
        return Evidence(words=len(examples))
    evidence = Evidence(unit=unit)
    for part in parts:
        column = part.column(name)
        if column.dtype == pl.String:
            _add_text(evidence, column, part, gap_words)
        else:
            evidence.numbers += column.count()
    return evidence


def _is_switch(
    parts: Sequence[Part], name: str, examples: list[str], gap_words: Sequence[str]
) -> bool:
    """Whether the cells say on or off. Among other numbers or words, Off is not 0."""
    if not examples or not all(_STATE.fullmatch(cell.lower()) for cell in examples):
        return False
    cells = pl.concat(numbers.text_of(part.column(name).unique()) for part in parts)
    states = numbers.folded(cells.filter(~is_gap(cells, gap_words)))
    has_words = states.is_in(list(SWITCH_WORDS)).any()
    return has_words and states.str.contains(f"^(?:{_STATE.pattern})$").all()


def _holds_only_words(parts: Sequence[Part], name: str, examples: list[str]) -> bool:
    """Most labels are told by their first cells or first letters, which is cheap."""
    if not examples or any(numbers.unit_of(cell) is not None for cell in examples):
        return False
    if len(set(examples)) >= _MANY_WORDS:
        return True
    columns = (part.column(name) for part in parts)
    return all(
        not column.count() if holds_numbers(column.dtype) else _begins_with_letters(column)
        for column in columns
    )


def _begins_with_letters(text: pl.Series) -> bool:
    return ((text >= "A") & (text < "{")).all()


def _add_text(evidence: Evidence, column: pl.Series, part: Part, gap_words: Sequence[str]) -> None:
    cells, counts = column.alias("cell").value_counts().get_columns()
    both = numbers.readings(cells, evidence.unit)
    with_point, with_comma = both["."].is_not_null(), both[","].is_not_null()
    is_number = with_point | with_comma
    is_word = ~is_number & ~is_gap(cells, gap_words)
    evidence.numbers += int(counts.filter(is_number).sum())
    evidence.words += int(counts.filter(is_word).sum())
    evidence.distinct_words.update(cells.filter(is_word).head(_MANY_WORDS))
    for mark, only in ((".", with_point & ~with_comma), (",", with_comma & ~with_point)):
        if only.any():
            evidence.decimal_marks.add(mark)
    doubtful = cells.filter(both["."] != both[","])
    if evidence.doubt is None and len(doubtful):
        row = column.is_in(doubtful.implode()).arg_true()[0]
        evidence.doubt = f"{part.where(row)}: {column[row]!r}"
