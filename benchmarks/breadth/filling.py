"""Filling gaps. IterativeImputer is timed only where it takes under a few seconds."""

import numpy as np
from scipy.signal import lfilter

import covary
from benchmarks.accuracy.filling import iterative_imputer
from benchmarks.breadth import LARGE, TINY, USUAL, WIDE, Case, survey

LONE, SHORT_AND_WIDE = (100_000, 1), (300, 1_000)
SHAPES = (TINY, (3_000, 12), LONE, USUAL, LARGE, WIDE, SHORT_AND_WIDE)
MOST_PEER_CELLS = 50_000


@survey("fill, independent rows", SHAPES, gaps=[0.05])
def independent(table):
    quick = table.size <= MOST_PEER_CELLS
    return Case(
        covary.fill, {"IterativeImputer": lambda: iterative_imputer(table)} if quick else {}
    )


@survey("fill, time series", SHAPES, gaps=[0.05])
def series(table):
    gaps = np.isnan(table)
    table[:] = lfilter([1], [1, -0.9], np.where(gaps, np.nanmean(table, axis=0), table), axis=0)
    table[gaps] = np.nan
    return independent(table)


@survey("fill, a sensor stops", (TINY, USUAL), gaps=[0.01])
def stopped(table):
    case = series(table)
    table[len(table) // 2 :, 0] = np.nan
    return case
