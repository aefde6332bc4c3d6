"""Decide from whole columns which are numbers, which tell the time, and which are labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from covary.errors import FileError
from covary.tables.files.evidence import Evidence, examine, first_values
from covary.tables.files.numbers import Style, doubt_about, holds_numbers, is_gap
from covary.tables.files.options import Options, matching
from covary.tables.files.parts import Part, Store
from covary.tables.files.time_columns import find_timing, may_be_time
from covary.tables.files.timing import Timing

NOT_CHOSEN = "not chosen"
_PLAIN = Style()


@dataclass(frozen=True)
class Plan:
    numeric: Mapping[str, Style]
    timing: Timing | None
    set_aside: Mapping[str, str]
    """The reason for each column that is not numeric."""
    gap_words: Sequence[str]
    """The user's marks for a gap."""

    @property
    def codes(self) -> list[float]:
        """The numbers among the user's marks for a gap."""
        marks = pl.Series(self.gap_words, dtype=pl.String)
        return marks.cast(pl.Float64, strict=False).drop_nulls().to_list() if len(marks) else []

    def with_floats(self, part: Part, store: Store) -> Part:
        """The part with floats in its numeric columns. Text is converted now, and only once."""
        types = {name: kind for name, kind in part.other_types.items() if name in self.numeric}
        texts = [name for name, kind in types.items() if kind == pl.String]
        floats = [self._converted(part, part.column(name)) for name in texts]
        return part.with_columns(floats, store).as_floats(types.keys() - texts)

    def _converted(self, part: Part, text: pl.Series) -> pl.Series:
        numbers = self.numeric[text.name].numbers(text)
        unread = numbers.is_null().arg_true()
        strays = unread.filter(~is_gap(text.gather(unread), self.gap_words))
        if len(strays):
            word = text[strays[0]].strip()[:60]
            raise FileError(
                f"{part.where(strays[0])}: {word!r} in column {text.name!r} is not a number; "
                f"if it marks a gap pass --missing {word!r}, or else --exclude {text.name!r}"
            )
        return numbers


def make_plan(
    parts: Sequence[Part], options: Options, decimal: str | None, all_numeric: bool = False
) -> Plan:
    """The reading that fits all the parts. Raises if there is more than one.

    `decimal` is the mark that the first lines show. `all_numeric` takes every chosen column for
    numbers, whatever it has held so far.
    """
    names, gap_words = list(parts[0].types), options.missing_marks(decimal)
    chosen = options.chosen(names)
    asked = set() if options.columns is None else set(chosen)
    not_plain = {name for part in parts for name in _not_plain(part)}
    candidates = _time_candidates(names, not_plain, asked, options)
    examples = {name: first_values(parts, name, gap_words) for name in candidates}
    timing, time_columns = find_timing(examples, names, asked=options.time is not None)
    if timing is not None:
        timing.refuse_words(parts)

    set_aside = dict.fromkeys(time_columns, "time")
    seen = {}
    for name in (name for name in chosen if name in not_plain and name not in set_aside):
        if not all(_is_text_or_numbers(part.types[name]) for part in parts):
            set_aside[name] = "text"
            continue
        evidence = examine(parts, name, gap_words, name in asked)
        if all_numeric or evidence.is_numeric or (name in asked and evidence.numbers):
            seen[name] = evidence
        else:
            set_aside[name] = "mostly text" if evidence.numbers else "text"

    numeric = dict.fromkeys((name for name in chosen if name not in set_aside), _PLAIN)
    for name, evidence in seen.items():
        mark = options.decimal or _decimal_mark(name, seen, decimal)
        numeric[name] = Style(mark, evidence.unit, evidence.is_switch)
    others = dict.fromkeys((name for name in names if name not in numeric), NOT_CHOSEN)
    return Plan(numeric, timing, others | set_aside, gap_words)


def _not_plain(part: Part) -> list[str]:
    return [name for name, kind in part.other_types.items() if not holds_numbers(kind)]


def _is_text_or_numbers(kind: pl.DataType) -> bool:
    return kind == pl.String or holds_numbers(kind)


def _time_candidates(
    names: Sequence[str], not_plain: Collection[str], asked: Collection[str], options: Options
) -> list[str]:
    if options.time is not None:
        return matching(options.time, names)
    ruled_out = {name for name in asked if name not in not_plain}
    ruled_out.update(matching(options.exclude, names))
    if "max" in map(str.lower, names):  # Then "min" is no minute.
        ruled_out.update(name for name in names if name.lower() == "min")
    possible = (name for name in names if name in not_plain or may_be_time(name))
    return [name for name in possible if name not in ruled_out]


def _decimal_mark(name: str, seen: Mapping[str, Evidence], decimal: str | None) -> str:
    """By the column's own cells, else by the file's first lines, else by the other columns."""
    if (doubt := seen[name].doubt) is None:
        return "."
    marks = seen[name].decimal_marks or set(decimal or "")
    marks = marks or {mark for other in seen.values() for mark in other.decimal_marks}
    if len(marks) != 1:
        raise doubt_about(doubt, name)
    return next(iter(marks))
