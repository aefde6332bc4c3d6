"""PCA from the n x n Gram matrix of the rows, built from slabs of columns."""

from functools import reduce

import numpy as np

from covary.decomposition import spectrum
from covary.decomposition.choice import Choice
from covary.decomposition.model import PCA
from covary.decomposition.scaling import counted, divisor, scales
from covary.progress import track
from covary.tables import Table
from covary.threads import thread_map
from covary.typing import Floats

_SLAB_COLUMNS = 3200


def fit(table: Table, components: float | None, standardize: bool) -> PCA | None:
    """None if a cell is not finite."""
    blocks, row_weights = zip(*map(counted, table.blocks()), strict=True)
    parts, weights = [block.values for block in blocks], np.concatenate(row_weights)
    freedom = divisor(weights.sum())
    choice, roots = Choice.of(components, len(weights), table.dim), np.sqrt(weights)
    origin, ends = next(part[0] for part in parts if len(part)), np.cumsum([*map(len, parts)])
    mean, scale = np.empty(table.dim), np.ones(table.dim)
    count = -(-table.dim // _SLAB_COLUMNS)
    count += count % 2 if count > 1 else 0  # An odd slab out would leave a thread idle.
    slabs = [slice(table.dim * i // count, table.dim * (i + 1) // count) for i in range(count)]

    def shifted(slab: slice) -> Floats:
        values = np.empty((len(weights), len(origin[slab])))
        for part, end in zip(parts, ends, strict=True):
            np.subtract(part[:, slab], origin[slab], out=values[end - len(part) : end])
        return values

    def centred(slab: slice) -> Floats:
        values = shifted(slab)
        offset = weights @ values / weights.sum()
        values -= offset
        mean[slab] = origin[slab] + offset
        if table.weighted:
            values *= roots[:, None]
        if standardize:
            scale[slab] = scales(np.einsum("ij,ij->j", values, values) / freedom, True)
            values /= scale[slab]
        return values

    @np.errstate(invalid="ignore", over="ignore")
    def row_products(slab: slice) -> Floats:
        return (values := centred(slab)) @ values.T

    gram = reduce(np.add, track(thread_map(row_products, slabs), "Comparing rows", len(slabs)))
    if not np.isfinite(gram.trace() + scale.sum()):
        return None
    if rows := spectrum.of_gram(gram, choice, len(weights) - 1):
        # Each mix of rows sums to zero, so it takes the mean off by itself.
        mixes = rows.vectors * roots / np.sqrt(rows.values)[:, None]
        axes = np.hstack([*thread_map(lambda slab: mixes @ shifted(slab), slabs)])
        found = rows._replace(vectors=axes / scale)
    else:
        found = spectrum.of_root(np.hstack([*thread_map(centred, slabs)]), choice, exact_rank=False)
    return PCA(
        table.columns, mean, scale, found.vectors, found.values / freedom, found.rest / freedom
    )
