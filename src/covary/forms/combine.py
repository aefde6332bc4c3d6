"""Operations on two covariances, or on one and a matrix, keeping what structure survives."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from covary.forms.base import Form
from covary.forms.constants import independent, with_constants
from covary.forms.dense import Dense
from covary.forms.diagonal import Isotropic
from covary.forms.limits import require_dense
from covary.forms.low_rank import latent_posterior, low_rank
from covary.forms.maps import squared_norms
from covary.kernels.cells import Cells
from covary.threads import blas_for
from covary.typing import Floats, Ints
lazy from covary.forms.sparse import SparsePrecision

# Up to this width a dense root is cheap, and it is the more accurate way.
_MOST_CHEAP_COLUMNS = 2000


class Update(NamedTuple):
    """How far the mean moves, and the new covariance."""

    shift: Floats
    form: Form


def scaled(form: Form, factors: Floats) -> Form:
    """The covariance of factors * x, where factors may be zero."""
    kept = factors != 0
    remaining = form if kept.all() else form.take(np.flatnonzero(kept))
    return with_constants(remaining.scale(factors[kept]), kept)


def mapped(form: Form, matrix: Any) -> Form:
    """The covariance of matrix @ x, for a dense or SciPy sparse matrix."""
    if picked := _as_picking(matrix):
        positions, factors = picked
        return form.take(positions).scale(factors)
    matrix = _dense(matrix)
    return Dense.from_root(form.mapped_root(matrix), np.sqrt(matrix**2 @ form.resolution**2))


def added(first: Form, second: Form) -> Form:
    """The covariance of the sum of two independent vectors."""
    own, other = first.covariance_parts(), second.covariance_parts()
    if own and other:
        return _like(first, second, np.hstack([own.factor, other.factor]), own.noise + other.noise)
    for parts, thin in (own, second), (other, first):
        if parts and parts.noise.all() and 2 * thin.rank < thin.dim:
            return low_rank(np.hstack([parts.factor, thin.root()]), parts.noise)
    root = np.hstack([first.root(), second.root()])
    if first.dim in (first.rank, second.rank):
        return Dense.from_root(root)
    return Dense.from_root(root, np.hypot(first.resolution, second.resolution))


def multiplied(first: Form, second: Form, positions: Ints, difference: Floats) -> Update:
    """The product of two densities, seen from the first.

    The second covers the columns at `positions`, where its mean is greater by `difference`.
    """
    own, other = first.covariance_parts(), second.covariance_parts()
    if not (own and other):
        count = len(positions)
        entries = np.ones(count), positions, np.arange(count + 1)
        picking = sparse.csr_array(entries, shape=(count, first.dim))
        return _observed_by_matrix(first, picking, difference, second)
    # Given both sets of factors, each shared column is a product of two scalar normals.
    total = own.noise[positions] + other.noise
    total[total == 0] = 1.0
    own_share, other_share = other.noise / total, own.noise[positions] / total
    std = np.sqrt(total)
    gain, root = latent_posterior(np.hstack([own.factor[positions], -other.factor]) / std[:, None])

    factor = np.hstack([own.factor, np.zeros((first.dim, other.factor.shape[1]))])
    factor[positions] = np.hstack(
        [own.factor[positions] * own_share[:, None], other.factor * other_share[:, None]]
    )
    shift = factor @ (gain @ (difference / std))
    shift[positions] += other_share * difference
    noise = own.noise.copy()
    noise[positions] *= own_share
    return Update(shift, _like(first, second, factor @ root, noise))


def observed(prior: Form, matrix: Any, surprise: Floats, noise: Form) -> Update:
    """After seeing matrix @ x + noise come out `surprise` away from its mean."""
    if picked := _as_picking(matrix):
        positions, factors = picked
        return multiplied(prior, noise.scale(1 / factors), positions, surprise / factors)
    return _observed_by_matrix(prior, matrix, surprise, noise)


def _observed_by_matrix(prior: Form, matrix: Any, surprise: Floats, noise: Form) -> Update:
    if update := _observed_sparsely(prior, matrix, surprise, noise):
        return update
    root = prior.root()
    seen = matrix @ root
    if noise.rank == noise.dim:
        with blas_for(prior.dim):
            gain, latent = latent_posterior(noise.whiten(seen.T).T)
            return Update(root @ (gain @ noise.whiten(surprise)), _shrunk(prior, root @ latent))
    require_dense(prior.dim + noise.dim, prior.rank + noise.rank)
    joint = np.block([[seen, noise.root()], [root, np.zeros((prior.dim, noise.rank))]])
    coarsest = np.hypot(np.sqrt(matrix**2 @ prior.resolution**2), noise.resolution)
    both = Dense.from_root(joint, np.concatenate([coarsest, prior.resolution]))
    posterior, shift = both.condition(np.arange(noise.dim), noise.dim + np.arange(prior.dim))
    return Update(shift(surprise[None])[0], posterior)


def _observed_sparsely(prior: Form, matrix: Any, surprise: Floats, noise: Form) -> Update | None:
    """Precisions add. None where their sum would not be sparse, or a dense root is as cheap."""
    local = prior.dim > _MOST_CHEAP_COLUMNS and _touches_few(matrix)
    if isinstance(matrix, np.ndarray) and not local:
        return None
    own, of_noise = sparse_precision(prior), sparse_precision(noise)
    if of_noise is None and local and noise.rank == noise.dim:
        of_noise = sparse.csr_array(noise.precision())
    if own is None or of_noise is None:
        return None

    matrix = sparse.csr_array(matrix)
    form = SparsePrecision(own + matrix.T @ of_noise @ matrix)
    pull = matrix.T @ (of_noise @ surprise)
    return Update(form.color(form.mapped_root(pull[None]))[0], form)


def relative_trace(first: Form, second: Form) -> float:
    """tr(second^-1 first), which is infinite if the first has spread off the second's support."""
    varying = second.diagonal() > 0
    if first.diagonal()[~varying].any():
        return np.inf
    if not varying.all():
        first, second = (form.take(np.flatnonzero(varying)) for form in (first, second))
    if first.dim > _MOST_CHEAP_COLUMNS and (parts := second.precision_parts()):
        entries = parts.sparse.tocoo()
        total = entries.data @ first.covariances(*np.array(entries.coords, dtype=np.int64))
        return float(total - np.square(first.mapped_root(parts.removed.T)).sum())
    return float(second.distances(Cells(first.root().T), np.zeros(first.dim)).sum())


def sparse_precision(form: Form) -> Any:
    """The precision as a SciPy sparse array, or None if the structure does not make it sparse."""
    parts = form.precision_parts()
    return parts.sparse if parts and not parts.removed.size else None


def _as_picking(matrix: Any) -> tuple[Ints, Floats] | None:
    """The positions and factors of a matrix that only picks distinct columns and scales them."""
    if (matrix != 0).sum() != matrix.shape[0]:
        return None
    rows, columns = matrix.nonzero()
    if len(np.unique(rows)) < len(rows) or len(np.unique(columns)) < len(columns):
        return None
    return columns.astype(np.int64), np.asarray(matrix.sum(axis=1)).ravel()


def _touches_few(matrix: Any) -> bool:
    return bool(np.count_nonzero((matrix != 0).sum(axis=0)) <= _MOST_CHEAP_COLUMNS // 2)


def _like(first: Form, second: Form, factor: Floats, noise: Floats) -> Form:
    if isinstance(first, Isotropic) and isinstance(second, Isotropic) and first.dim == second.dim:
        return independent(noise, Isotropic)
    return low_rank(factor, noise)


def _shrunk(prior: Form, root: Floats) -> Dense:
    """A noisy observation cannot fix anything exactly, so resolution shrinks with the spread."""
    before, after = prior.diagonal(), squared_norms(root)
    ratio = np.divide(after, before, out=np.ones(prior.dim), where=before > 0)
    return Dense.from_root(root, prior.resolution * np.sqrt(ratio))


def _dense(matrix: Any) -> Floats:
    if isinstance(matrix, np.ndarray):
        return matrix
    require_dense(*matrix.shape)
    return np.asarray(matrix.toarray())
