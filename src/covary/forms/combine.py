"""Operations on two covariances, or on one and a matrix, keeping what structure survives."""

from typing import Any, NamedTuple

import numpy as np

from covary.forms.base import Form
from covary.forms.constants import independent, with_constants
from covary.forms.dense import Dense
from covary.forms.diagonal import Isotropic
from covary.forms.limits import require_dense
from covary.forms.low_rank import latent_posterior, low_rank
from covary.kernels.cells import Cells
from covary.typing import Floats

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
    rows, columns = matrix.nonzero()
    if np.array_equal(rows, np.arange(matrix.shape[0])) and len(set(columns)) == len(columns):
        factors = np.asarray(matrix.sum(axis=1)).ravel()  # It only picks columns and scales them.
        return form.take(columns.astype(np.int64)).scale(factors)
    matrix = _dense(matrix)
    return Dense.from_root(form.mapped_root(matrix), np.sqrt(matrix**2 @ form.resolution**2))


def added(first: Form, second: Form) -> Form:
    """The covariance of the sum of two independent vectors."""
    if (a := first.covariance_parts()) and (b := second.covariance_parts()):
        return _like(first, second, np.hstack([a[1], b[1]]), a[0] + b[0])
    root = np.hstack([first.root(), second.root()])
    if first.dim in (first.rank, second.rank):
        return Dense.from_root(root)
    return Dense.from_root(root, np.hypot(first.resolution, second.resolution))


def multiplied(first: Form, second: Form, difference: Floats) -> Update:
    """The product of two densities whose means differ by `difference`, seen from the first."""
    a, b = first.covariance_parts(), second.covariance_parts()
    if not (a and b):
        from scipy import sparse

        return observed(first, sparse.eye_array(first.dim, format="csr"), difference, second)
    # Given both sets of factors, each column is a product of two scalar normals.
    total = np.where(a[0] + b[0] > 0, a[0] + b[0], 1.0)
    own, other, std = b[0] / total, a[0] / total, np.sqrt(total)
    gain, root = latent_posterior(np.hstack([a[1], -b[1]]) / std[:, None])
    factor = np.hstack([a[1] * own[:, None], b[1] * other[:, None]])
    shift = other * difference + factor @ (gain @ (difference / std))
    return Update(shift, _like(first, second, factor @ root, a[0] * own))


def observed(prior: Form, matrix: Any, surprise: Floats, noise: Form) -> Update:
    """After seeing matrix @ x + noise come out `surprise` away from its mean."""
    if not isinstance(matrix, np.ndarray) and (
        (own := sparse_precision(prior)) is not None
        and (of_noise := sparse_precision(noise)) is not None
    ):
        from covary.forms.sparse import SparsePrecision

        form = SparsePrecision(own + matrix.T @ of_noise @ matrix)
        pull = matrix.T @ (of_noise @ surprise)
        return Update(form.color(form.mapped_root(pull[None]))[0], form)
    root, matrix = prior.root(), _dense(matrix)
    seen = matrix @ root
    if noise.rank == noise.dim:
        gain, latent = latent_posterior(noise.whiten(seen.T).T)
        return Update(root @ (gain @ noise.whiten(surprise)), _shrunk(prior, root @ latent))
    joint = np.block([[seen, noise.root()], [root, np.zeros((prior.dim, noise.rank))]])
    coarsest = np.hypot(np.sqrt(matrix**2 @ prior.resolution**2), noise.resolution)
    both = Dense.from_root(joint, np.concatenate([coarsest, prior.resolution]))
    posterior, shift = both.condition(np.arange(noise.dim), noise.dim + np.arange(prior.dim))
    return Update(shift(surprise[None])[0], posterior)


def relative_trace(first: Form, second: Form) -> float:
    """tr(second^-1 first), which is infinite if the first has spread off the second's support."""
    varying = second.diagonal() > 0
    if first.diagonal()[~varying].any():
        return np.inf
    if not varying.all():
        first, second = (form.take(np.flatnonzero(varying)) for form in (first, second))
    if first.dim > _MOST_CHEAP_COLUMNS and (parts := second.precision_parts()):
        entries = parts[0].tocoo()
        total = entries.data @ first.covariances(*np.array(entries.coords, dtype=np.int64))
        return float(total - np.square(first.mapped_root(parts[1].T)).sum())
    return float(second.distances(Cells(first.root().T), np.zeros(first.dim)).sum())


def sparse_precision(form: Form) -> Any:
    """The precision as a SciPy sparse array, or None if the structure does not make it sparse."""
    parts = form.precision_parts()
    return parts[0] if parts and not parts[1].size else None


def _like(first: Form, second: Form, factor: Floats, noise: Floats) -> Form:
    if isinstance(first, Isotropic) and isinstance(second, Isotropic):
        return independent(noise, Isotropic)
    return low_rank(factor, noise)


def _shrunk(prior: Form, root: Floats) -> Dense:
    """A noisy observation cannot fix anything exactly, so resolution shrinks with the spread."""
    before, after = prior.diagonal(), np.einsum("ij,ij->i", root, root)
    ratio = np.divide(after, before, out=np.ones(prior.dim), where=before > 0)
    return Dense.from_root(root, prior.resolution * np.sqrt(ratio))


def _dense(matrix: Any) -> Floats:
    if isinstance(matrix, np.ndarray):
        return matrix
    require_dense(*matrix.shape)
    return np.asarray(matrix.toarray())
