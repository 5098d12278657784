"""The smoothed moments of a linear-Gaussian model's residuals.

They are taken about the present parameters, so an offset in the data costs no digits.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from siglearn.core.typing import Array
from siglearn.statespace._results import GaussianEstimates
from siglearn.statespace._system import System, Window


class Residuals(NamedTuple):
    """Over n rows with residuals v and regressors x: ΣE vvᴴ, ΣE vxᴴ and ΣE xxᴴ."""

    n: int
    square: Array
    cross: Array
    regressors: Array

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        """The moments of several sets of rows together."""
        return cls._make(map(sum, zip(*parts, strict=True)))

    @classmethod
    def of(cls, v: Array, x: Array, vv: Array, vx: Array, xx: Array) -> Self:
        """From means, and sums of covariances. Those of x cover only its first columns."""
        cross, regressors = v.T @ x.conj(), x.T @ x.conj()
        cross[:, : len(xx)] += vx
        regressors[: len(xx), : len(xx)] += xx
        return cls(len(v), v.T @ v.conj() + vv, cross, regressors)


def residuals_of(
    system: System, window: Window, y: Array, u: Array | None, smoothed: GaussianEstimates
) -> list[Residuals]:
    """Of the transition, of the observation and of the prior, for one sequence."""
    m, P, C = smoothed.mean, smoothed.cov, smoothed.lag_cov
    assert C is not None

    def regressors(states: Array, matrix: Array | None, rows: slice) -> Array:
        return states if matrix is None or u is None else np.hstack([states, u[rows]])

    later = window.rows(1, len(y))
    F = later.F
    v = m[1:] - (F @ m[:-1, :, None])[..., 0] - later.push
    before, lagged = _pooled(P[:-1], F), _pooled(C, F)
    vx = lagged - F @ before
    vv = P[1:].sum(axis=0) - (vx @ _adjoint(F) + F @ _adjoint(lagged)).sum(axis=0)
    x = regressors(m[:-1], system.control, slice(1, None))
    moved = Residuals.of(v, x, vv, vx.sum(axis=0), before.sum(axis=0))

    v = y - (window.H @ m[:, :, None])[..., 0] - window.offset
    observed = _observed(window, v, regressors(m, system.feedthrough, slice(None)), P)
    none = np.zeros((m.shape[1], 0))
    first = Residuals.of(m[:1] - system.prior.mean, np.ones((1, 1)), P[0], none, none[:0])
    return [moved, observed, first]


def _observed(window: Window, v: Array, x: Array, P: Array) -> Residuals:
    """A missing entry's residual is predicted from those of its row that are there."""
    gaps, R, parts = np.isnan(v), window.R[0], []
    keys = np.packbits(gaps, axis=1)
    _, firsts, groups = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], True, True)
    scales = np.sqrt(R.diagonal().real) + (R.diagonal() == 0)
    unit = R / np.outer(scales, scales)
    for group, first in enumerate(firsts):
        seen = ~gaps[first]
        rows = (groups == group) & seen.any()
        H = window.H[:, seen] if len(window.H) == 1 else window.H[rows][:, seen]
        cov = _pooled(P[rows], H)
        vx = -H @ cov
        vv = -(vx @ _adjoint(H)).sum(axis=0)
        n, square, cross, gram = Residuals.of(v[rows][:, seen], x[rows], vv, vx.sum(0), cov.sum(0))
        J = scales[:, None] * unit[:, seen] @ linalg.pinvh(unit[np.ix_(seen, seen)]) / scales[seen]
        parts.append(Residuals(n, J @ square @ J.conj().T + n * (R - J @ R[seen]), J @ cross, gram))
    return Residuals.total(parts)


def _pooled(covariances: Array, matrices: Array) -> Array:
    """One sum is enough if the matrix that they meet is constant."""
    return covariances.sum(axis=0, keepdims=True) if len(matrices) == 1 else covariances


def _adjoint(matrices: Array) -> Array:
    return matrices.conj().swapaxes(-1, -2)
