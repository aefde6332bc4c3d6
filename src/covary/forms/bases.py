"""Choosing, for rows with gaps, which columns of a singular covariance count as the free ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from covary.forms.base import others
from covary.forms.dense import Dense
from covary.forms.patterns import by_gaps, patterns
from covary.typing import Bools, Floats, Ints

# An observed column leaves the basis only if no gap has even this share of its weight in a rule.
_RELUCTANCE = 1e-8
_ROUNDING = 1e-12
_BATCH_CELLS = 1 << 17


class Basis(NamedTuple):
    """In these rows, centred[outside] = relation @ centred[columns]."""

    rows: Ints
    columns: Ints
    outside: Ints
    relation: Floats
    is_gap: Bools
    """Which of the outside columns the rows lack."""


def bases_for(form: Dense, gaps: Bools) -> Iterator[Basis]:
    """For each row, a basis with as few gaps in it as possible. Many rows share one."""
    dependent, sources, coefficients = form.constraints
    involved = np.concatenate([sources, dependent])
    std = np.sqrt(form.diagonal()[involved])
    rules = np.hstack([-coefficients, np.eye(len(dependent))]) * std / std[len(sources) :, None]
    gaps = gaps[:, involved]
    leaving = _leaving(rules, gaps)
    for marks, rows in patterns(np.hstack([leaving, leaving & gaps])):
        left_out = np.flatnonzero(marks[: len(involved)])
        solved = -np.linalg.solve(rules[:, left_out], rules)
        solved[np.abs(solved) <= _ROUNDING] = 0.0  # It would look large across different units.
        relation = np.zeros((len(left_out), form.dim))
        relation[:, involved] = solved * std[left_out, None] / std
        columns = others(involved[left_out], form.dim)
        yield Basis(
            rows, columns, involved[left_out], relation[:, columns], gaps[rows[0], left_out]
        )


def _leaving(rules: Floats, gaps: Bools) -> Bools:
    """For each row, the columns that the rules are solved for."""
    order, edges = by_gaps(gaps)
    distinct = gaps[order[edges[:-1]]]
    batches = np.array_split(distinct, len(distinct) * rules.size // _BATCH_CELLS + 1)
    pivots = np.concatenate([_pivots(rules, batch) for batch in batches])
    leaving = np.empty_like(gaps)
    leaving[order] = pivots.repeat(np.diff(edges), axis=0)
    return leaving


def _pivots(rules: Floats, gaps: Bools) -> Bools:
    """Gaussian elimination with full pivoting that prefers gaps, for many patterns at once."""
    each, pivots = np.arange(len(gaps)), np.zeros_like(gaps)
    preference = np.where(gaps, 1.0, _RELUCTANCE)[:, None]
    remaining = np.tile(rules, (len(gaps), 1, 1))
    for _ in rules:
        sizes = (np.abs(remaining) * preference).reshape(len(gaps), rules.size)
        rule, column = np.unravel_index(sizes.argmax(axis=1), rules.shape)
        pivots[each, column] = True
        solved = remaining[each, rule] / remaining[each, rule, column][:, None]
        remaining -= remaining[each, :, column][:, :, None] * solved[:, None]
        remaining[each, rule] = 0.0
    return pivots
