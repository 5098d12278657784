"""The echo canceller's model: in every frequency bin, three Kalman filters and a blend of them.

Bins are the last axis of every array, with real and imaginary parts apart, so that each inner loop
vectorises. The two parts are whole planes: were their rows interleaved, the compiler's check for
overlap would fail and fall back to scalar code.

A covariance P is Hermitian and is stored as one real matrix: the real part on and above
the diagonal, and the imaginary part of the upper triangle mirrored below it.
"""

from typing import Any

import numpy as np

from siglearn.adaptive._path_prior import new_prior, peak_power, revise_prior
from siglearn.core.arrays import aligned_zeros
from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2, clear, copy, energy, fill

_TRANSITIONS = (0.9999, 0.998, 0.98)  # a frame: a still room, a slow drift, a moving talker
_N_FILTERS = len(_TRANSITIONS)
_WATCHED = 1  # the filter whose error is searched for echo that all of them have missed
_SMOOTHING = 0.6  # of error powers, a frame
_TINY = 1e-290


def new_bank(n_weights: int, n_bins: int) -> tuple[dict[str, Array], tuple[Array, ...]]:
    """The state and the scratch arrays of a bank with ``n_weights`` weights a filter."""
    check_memory(
        8 * _N_FILTERS * n_weights * (n_weights + 5) * n_bins,
        f"An echo canceller with {n_weights} weights in each of {n_bins} bins",
        "Shorten the tail, or use fewer reference channels.",
    )
    n = -(-n_bins // 8) * 8  # padded with idle bins, so that every row starts on a cache line
    state = {
        "spectra": aligned_zeros((2, n_weights, n)),
        "weights": aligned_zeros((_N_FILTERS, 2, n_weights, n)),
        "covariances": aligned_zeros((_N_FILTERS, n_weights, n_weights, n)),
        # The last row is the microphone's own power: subtracting nothing is a candidate too.
        "error_powers": aligned_zeros((_N_FILTERS + 1, n)),
        "coherence": aligned_zeros((2, n_weights, n)),
        "active_bins": np.zeros(n_weights),
        "recent_powers": np.zeros(2),
        "prior": new_prior(),
    }
    scratch = (_N_FILTERS, 2, n), (2, n), (2, n_weights, n), (_N_FILTERS + 1, n)
    return state, tuple(aligned_zeros(shape) for shape in scratch)


def blended_weights(state: dict[str, Array], n_bins: int) -> Array:
    """The complex weights that the present blend amounts to, of shape (n_weights, n_bins)."""
    shares = np.empty_like(state["error_powers"])
    _share_out(shares, state["error_powers"])
    parts = np.einsum("fb,fckb->ckb", shares[:-1], state["weights"])
    return (parts[0] + 1j * parts[1])[:, :n_bins]


@compiled(inline=True)
def run_bank(
    references: Array, Y: Array, learn: bool, heard: bool, scratch: Any, state: Any
) -> None:
    """Take in one frame, and replace the microphone's spectrum ``Y`` by that of its echo.

    A microphone that was not ``heard`` is unknown, not muted, so its echo is still estimated.
    """
    echoes, error, z, shares = scratch
    X, W, P, powers, coherence, active_bins, recent_powers, prior = state
    _shift_in(X, references)
    x_power, y_power = energy(X.reshape(X.size)) / (X.shape[1] * Y.size), energy(Y) / Y.size
    if x_power == 0 or (heard and y_power == 0):  # digital silence holds no echo and no lesson
        fill(Y, 0)
        return
    if learn:
        afresh, added = revise_prior(prior, x_power, y_power)
        for f in range(_N_FILTERS):
            if afresh:
                clear(W[f])
                clear(P[f])
                copy(powers[f], powers[-1])
            for k in range(X.shape[1] if added else 0):
                for b in range(Y.size):
                    P[f, k, k, b] += 0.5 * added
        for b in range(Y.size):
            powers[-1, b] = _SMOOTHING * powers[-1, b] + (1 - _SMOOTHING) * abs2(Y[b])
    for f in range(_N_FILTERS):
        _predict(echoes[f], W[f], X)
        if learn:
            _measure(error, powers[f], Y, echoes[f])
            _project(z, shares[0], P[f], X, powers[f])
            _update(W[f], P[f], z, shares[0], error, _TRANSITIONS[f] ** 2)
            if f == _WATCHED:
                recent_powers[0] = 0.7 * recent_powers[0] + x_power
                recent_powers[1] = (
                    0.7 * recent_powers[1] + energy(error.reshape(error.size)) / Y.size
                )
                _correlate(coherence, active_bins, error, X, 1e-5 * x_power)
    if learn:
        missed_gain = recent_powers[1] / (recent_powers[0] + 0.03 * peak_power(prior))
        _reopen(P, coherence, active_bins, missed_gain)
    _share_out(shares, powers)
    fill(Y, 0)
    for f in range(_N_FILTERS):
        for b in range(Y.size):
            Y[b] += complex(shares[f, b] * echoes[f, 0, b], shares[f, b] * echoes[f, 1, b])


@compiled(inline=True)
def _shift_in(X: Array, references: Array) -> None:
    for k in range(X.shape[1] - 1, len(references) - 1, -1):
        for part in range(2):
            copy(X[part, k], X[part, k - len(references)])
    for j in range(len(references)):
        for b in range(references.shape[1]):
            X[0, j, b], X[1, j, b] = references[j, b].real, references[j, b].imag


@compiled(inline=True)
def _predict(echo: Array, w: Array, X: Array) -> None:
    real, imag = echo[0], echo[1]
    fill(real, 0)
    fill(imag, 0)
    for k in range(X.shape[1]):
        for b in range(real.size):
            wr, wi, xr, xi = w[0, k, b], w[1, k, b], X[0, k, b], X[1, k, b]
            real[b] += wr * xr - wi * xi
            imag[b] += wr * xi + wi * xr


@compiled(inline=True)
def _measure(error: Array, power: Array, Y: Array, echo: Array) -> None:
    for b in range(Y.size):
        er, ei = Y[b].real - echo[0, b], Y[b].imag - echo[1, b]
        error[0, b], error[1, b] = er, ei
        power[b] = _SMOOTHING * power[b] + (1 - _SMOOTHING) * (er * er + ei * ei)


@compiled(inline=True)
def _project(z: Array, root: Array, P: Array, X: Array, noise: Array) -> None:
    """Find root = (xᵀP x* + Ψ)^(−1/2) and z = P x* · root."""
    n = root.size
    for b in range(n):
        root[b] = 0.7 * noise[b]  # the rest of the error is put down to echo
    for i in range(X.shape[1]):
        zr, zi, xr, xi, p = z[0, i], z[1, i], X[0, i], X[1, i], P[i, i]
        for b in range(n):
            zr[b], zi[b] = p[b] * xr[b], -p[b] * xi[b]
            # Without noise, this bounds the condition of P so that rounding leaves it positive.
            root[b] += 1e-9 * p[b] * (xr[b] * xr[b] + xi[b] * xi[b])
        for j in range(X.shape[1]):
            if j != i:
                pr, pi, sign = (
                    P[min(i, j), max(i, j)],
                    P[max(i, j), min(i, j)],
                    1.0 if i < j else -1.0,
                )
                ur, ui = X[0, j], X[1, j]
                for b in range(n):
                    a, c, vr, vi = pr[b], sign * pi[b], ur[b], ui[b]
                    zr[b] += a * vr + c * vi
                    zi[b] += c * vr - a * vi
        for b in range(n):
            root[b] += xr[b] * zr[b] - xi[b] * zi[b]
    for b in range(n):
        root[b] = 1 / np.sqrt(root[b]) if root[b] > _TINY else 0.0
    for i in range(X.shape[1]):
        for part in range(2):
            row = z[part, i]
            for b in range(n):
                row[b] *= root[b]


@compiled(inline=True)
def _update(w: Array, P: Array, z: Array, root: Array, error: Array, kept: float) -> None:
    """The step w ← w + z e · root, and P ← A²(P − zzᴴ) + (1 − A²) diag |w|²."""
    for i in range(w.shape[1]):
        zr, zi, wr, wi, p = z[0, i], z[1, i], w[0, i], w[1, i], P[i, i]
        for b in range(root.size):
            a, c, er, ei = zr[b], zi[b], error[0, b] * root[b], error[1, b] * root[b]
            real, imag = wr[b] + (a * er - c * ei), wi[b] + (a * ei + c * er)
            left = max(p[b] - (a * a + c * c), 0.0)
            wr[b], wi[b], p[b] = real, imag, kept * left + (1 - kept) * (real * real + imag * imag)
        for j in range(i + 1, w.shape[1]):
            pr, pi, ur, ui = P[i, j], P[j, i], z[0, j], z[1, j]
            for b in range(root.size):
                a, c, vr, vi = zr[b], zi[b], ur[b], ui[b]
                pr[b], pi[b] = kept * (pr[b] - a * vr - c * vi), kept * (pi[b] - c * vr + a * vi)


@compiled(inline=True)
def _correlate(coherence: Array, active_bins: Array, error: Array, X: Array, floor: float) -> None:
    """Average the phase of the error against each frame of the reference, where that has power."""
    er, ei = error[0], error[1]
    for b in range(er.size):
        shrink = 0.1 / np.sqrt(er[b] * er[b] + ei[b] * ei[b] + _TINY)
        er[b] *= shrink
        ei[b] *= shrink
    for k in range(X.shape[1]):
        cr, ci, xr, xi = coherence[0, k], coherence[1, k], X[0, k], X[1, k]
        n_active = 0
        for b in range(er.size):
            a, c = xr[b], xi[b]
            active = a * a + c * c > floor
            shrink = active / np.sqrt(a * a + c * c + _TINY)
            real, imag = er[b] * a + ei[b] * c, ei[b] * a - er[b] * c
            cr[b], ci[b] = 0.9 * cr[b] + real * shrink, 0.9 * ci[b] + imag * shrink
            n_active += active
        active_bins[k] = 0.9 * active_bins[k] + 0.1 * n_active


@compiled(inline=True)
def _reopen(P: Array, coherence: Array, active_bins: Array, missed_gain: float) -> None:
    """Raise the variance of any frame's weights with which the error keeps in phase.

    A Kalman filter takes a sudden error for near-end speech, so by itself it would stay locked
    after a path change or an unmuted microphone. Speech is not coherent with the reference: it
    scores about 0.1 here, by chance.
    """
    for k in range(active_bins.size):
        score = (energy(coherence[0, k]) + energy(coherence[1, k])) / max(active_bins[k], 64.0)
        variance = 2 * (score - 0.15) * missed_gain
        if variance > 0:
            for f in range(_N_FILTERS):
                p = P[f, k, k]
                for b in range(p.size):
                    p[b] = max(p[b], variance)


@compiled
def _share_out(shares: Array, powers: Array) -> None:
    """Weigh the candidates in each bin by the inverse fourth power of their errors' power."""
    for b in range(powers.shape[1]):
        least, total = np.inf, 0.0
        for f in range(_N_FILTERS + 1):
            least = min(least, powers[f, b])
        for f in range(_N_FILTERS + 1):
            shares[f, b] = ((least + _TINY) / (powers[f, b] + _TINY)) ** 4
            total += shares[f, b]
        for f in range(_N_FILTERS + 1):
            shares[f, b] *= 1 / total
