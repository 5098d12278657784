"""The first steps after a diffuse start, while some of the state is wholly unknown.

They are few, so they run in NumPy. This is the exact limit of an infinite prior variance: an
observation that sees an unknown direction is spent on settling it.
"""

from typing import NamedTuple

import numpy as np

from siglearn.core.typing import Array
from siglearn.statespace._loops import Trace, log_density
from siglearn.statespace._roots import CANCELLED
from siglearn.statespace._system import Prior, Window, as_roots, covariance_of
from siglearn.stats._summary import column_norms, triangularize

_SETTLED = 1e-11  # what is left of an unknown direction after this much cancellation is rounding


class _Conditioned(NamedTuple):
    """A state given Hx + noise. Its mean moves by ``gain`` times the innovation."""

    root: Array
    unknown: Array
    gain: Array
    whitener: Array  # its rows make the innovation's informative part white
    certain: Array  # and these must give zero
    rank: int
    log_det: float


def diffuse_step(
    state: Prior, y: Array, window: Window, t: int, first: bool, trace: Trace
) -> Prior:
    """Predict and update, and write row t of the trace, but for its covariance."""
    F, _, root, H, R, push, offset = (stack[0] for stack in window.rows(t, t + 1)[:-1])
    m, U, A = state
    if not first:
        m, U, A = F @ m + push, triangularize(U @ F.T, root), _carry(A, F)
    trace.prediction[t] = H @ m + offset
    variances = column_norms(U @ H.T) ** 2 + R.diagonal().real
    trace.prediction_var[t] = np.where(_carry(A, H).any(axis=0), np.inf, variances)
    seen = ~np.isnan(y[t])
    e, noise = (y[t] - trace.prediction[t])[seen], as_roots("observation_cov", R[None])[0]
    given = _condition(U, A, H[seen], noise[:, seen])
    distance = float(np.sum(abs(given.whitener @ e) ** 2))
    if (abs(given.certain @ e) > 1e-9 * abs(given.certain) @ (abs(e) + abs(y[t, seen]))).any():
        distance = np.inf
    trace.mean[t], trace.squared_distance[t] = m + given.gain @ e, distance
    trace.step_log_likelihood[t] = log_density(m, given.rank, given.log_det, distance)
    return Prior(trace.mean[t].copy(), given.root, given.unknown)


def smooth_diffuse(states: list[Prior], window: Window, trace: Trace, lag_cov: Array) -> None:
    """Smooth the rows of these filtered states. The last one's mean is smoothed already."""
    n = len(states) - 1
    unknown = states[n].unknown
    cov = covariance_of(states[n].root) if len(unknown) else trace.cov[n].copy()
    trace.cov[n] = states[n].cov if len(unknown) else cov
    for t in range(n - 1, -1, -1):
        step, (m, U, A) = window.rows(t + 1, t + 2), states[t]
        given = _condition(U, A, step.F[0], step.root[0])
        G = given.gain
        trace.mean[t] = m + G @ (trace.mean[t + 1] - step.F[0] @ m - step.push[0])
        if len(lag_cov):
            lag_cov[t] = cov @ G.conj().T
        cov = covariance_of(given.root) + G @ cov @ G.conj().T
        unknown = np.vstack([given.unknown, _carry(unknown, G)])
        infinite = Prior(m, 0 * U, unknown).cov
        trace.cov[t] = np.where(infinite == 0, (cov + cov.conj().T) / 2, infinite)


def _carry(A: Array, F: Array) -> Array:
    """The unknown directions after a linear map."""
    new = A @ F.T
    new[abs(new) <= _SETTLED * (abs(A) @ abs(F.T))] = 0
    return new[new.any(axis=1)]


def _condition(U: Array, A: Array, H: Array, noise: Array) -> _Conditioned:
    """The noise joins the state, so that each row of H is an exact observation."""
    k, d = H.shape
    U = np.block([[U, np.zeros((d, k))], [np.zeros((len(noise), d)), noise]])
    A, gain = np.hstack([A, np.zeros((len(A), k))]), np.zeros((d + k, k), U.dtype)
    whitener, certain, rank, log_det, sizes = [], [], 0, 0.0, column_norms(U)
    for row, h in zip(np.eye(k), np.hstack([H, np.eye(k)]), strict=True):
        innovation, f, a = row - h @ gain, U @ h, A @ h
        if (length := np.linalg.norm(a)) > _SETTLED * np.linalg.norm(abs(A) @ abs(h)):
            K = a.conj() @ A / length**2
            order = np.argsort(-abs(a))  # small entries survive only if the largest leads
            A = _carry(np.linalg.qr(a[order, None], "complete")[0][:, 1:].conj().T, A[order].T)
        elif (length := np.linalg.norm(f)) > 10 * CANCELLED * sizes @ abs(h):
            K = f.conj() @ U / length**2
            whitener.append(innovation / length)
        else:
            certain.append(innovation)
            continue
        sizes = np.maximum(sizes, np.linalg.norm(f) * abs(K))
        U, gain = U - np.outer(f, K), gain + np.outer(K, innovation)
        rank, log_det = rank + 1, log_det + 2 * np.log(length)
    U[abs(U) < CANCELLED * sizes] = 0
    white, zero = (np.reshape(rows, (len(rows), k)) for rows in (whitener, certain))
    return _Conditioned(triangularize(U[:, :d]), A[:, :d], gain[:d], white, zero, rank, log_det)
