"""Maximising the likelihood of independent sources, by relative gradient steps W ← (I + D) W."""

from collections import deque
from typing import NamedTuple

import numpy as np

from siglearn.core.errors import DivergenceError
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.latent._eigen import fixed_noise
from siglearn.latent._fast_ica import fixed_point
from siglearn.latent._separation import White

_MEMORY = 7
_LEAST_CURVATURE = 0.01
_MAX_FLIPS = 8  # a source that is nearly Gaussian would change its density for ever
_HALVINGS = 10


class Point(NamedTuple):
    """The moments of the sources of an unmixing matrix, for any density a|z|²/2 + k ln cosh|z|."""

    W: Array
    cov: Array
    pull: Array
    slopes: Array
    mean_slope: Array
    log_cosh: Array

    @classmethod
    def at(cls, white: White, W: Array) -> "Point":
        """One pass over the samples."""
        pull, slopes = np.zeros_like(W), np.zeros(W.shape)
        mean_slope, log_cosh = np.zeros((2, white.m))
        for _, z in white.sources(W):
            size = abs(z)
            tanh = np.tanh(size)
            slope = 1 - tanh * tanh
            if z.dtype.kind == "c":
                ratio = np.divide(tanh, size, out=np.ones_like(size), where=size > 0)
                pull += (ratio * z) @ z.conj().T
                slope = (slope + ratio) / 2
            else:
                pull += np.copysign(tanh, z) @ z.T
            slopes += slope @ (size * size).T
            mean_slope += slope.sum(axis=1)
            log_cosh += size.sum(axis=1) - np.log((1 + tanh).prod(axis=1))
        sums = pull, slopes, mean_slope, log_cosh
        return cls(W, W @ W.conj().T, *(total / white.n for total in sums))

    def spiky(self) -> Array:
        """+1 for each source that is super-Gaussian, and −1 for the others."""
        excess = self.mean_slope * self.cov.diagonal().real - self.pull.diagonal().real
        return np.where(excess >= 0, 1.0, -1.0)

    def loss(self, a: float, k: Array) -> float:
        """The negative log-likelihood of a sample, but for constants."""
        return float(
            a * self.cov.trace().real / 2 + k @ self.log_cosh - np.linalg.slogdet(self.W)[1]
        )

    def gradient(self, a: float, k: Array) -> Array:
        """E[φ(z) zᴴ] − I."""
        return a * self.cov + k[:, None] * self.pull - np.eye(len(k))

    def newton(self, a: float, k: Array, G: Array) -> Array:
        """Solve with the Hessian that independent sources would have: a 2 × 2 block for a pair."""
        h = a * self.cov.diagonal().real + k[:, None] * self.slopes
        lowest = (h + h.T - np.sqrt((h - h.T) ** 2 + 4)) / 2
        lifted = h + np.maximum(_LEAST_CURVATURE - lowest, 0)
        D = (lifted.T * G - G.conj().T) / (lifted * lifted.T - 1)
        np.fill_diagonal(D, G.diagonal() / (1 + h.diagonal()))
        return D


def maximize_likelihood(
    white: White, extended: bool, step: float | None, monitor: Monitor
) -> Array:
    """By natural gradient steps of this size or, with None, by preconditioned L-BFGS."""
    # From a mixed start, a source can take the wrong sign and hold the fit in a poor optimum.
    start = fixed_point(white, fixed_noise(white.m, white.m), "exp", Monitor(30, 1e-6))
    point = Point.at(white, start)
    a, k = float(extended), point.spiky() if extended else np.ones(white.m)
    flips, memory = np.zeros(white.m), deque[tuple[Array, Array]](maxlen=_MEMORY)
    while True:
        G = point.gradient(a, k)
        if step is None:
            D, point = _search(white, point, a, k, memory)
            if np.vdot(D, change := point.gradient(a, k) - G).real > 0:
                memory.append((D, change))
        elif abs(point.W).max() < 1e50:
            point = Point.at(white, point.W - step * G @ point.W)
        else:
            raise DivergenceError(
                f"InfomaxICA diverged in iteration {monitor.n_iter}. Lower step_size."
            )
        if extended and (flipped := (point.spiky() != k) & (flips < _MAX_FLIPS)).any():
            k, flips = np.where(flipped, -k, k), flips + flipped
            memory.clear()
        if monitor.stops(point.loss(a, k), abs(point.gradient(a, k)).max()):
            return point.W


def _search(
    white: White, point: Point, a: float, k: Array, memory: deque[tuple[Array, Array]]
) -> tuple[Array, Point]:
    """A step along the L-BFGS direction that lowers the loss; failing that, along the gradient."""
    G = rest = point.gradient(a, k)
    shares = []
    for s, y in reversed(memory):
        shares.append(np.vdot(s, rest).real / np.vdot(s, y).real)
        rest = rest - shares[-1] * y
    D = point.newton(a, k, rest)
    for (s, y), share in zip(memory, reversed(shares), strict=True):
        D += (share - np.vdot(y, D).real / np.vdot(s, y).real) * s
    loss = point.loss(a, k)
    for direction in (D, G):
        step = -direction / max(abs(direction).max(), 1)
        for _ in range(_HALVINGS):
            trial = Point.at(white, point.W + step @ point.W)
            if trial.loss(a, k) <= loss + 1e-14 * (white.m + abs(loss)):  # to rounding
                return step, trial
            step = step / 2
        memory.clear()
    return step, point
