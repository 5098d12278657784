"""Fitting a filter, a polynomial and a second filter in a row."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.polynomial import polyval
from scipy import linalg

from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array


class Cascade(NamedTuple):
    """The system g ∗ p(h ∗ u) + offset, where p has the coefficients c from the first power up."""

    h: Array
    c: Array
    g: Array
    offset: Array

    def __call__(self, u: Array) -> Array:
        """The response from rest."""
        s = _filtered(u, self.h)
        return _filtered(s * polyval(s, self.c), self.g) + self.offset.sum()

    def scaled(self, first: complex, second: complex) -> Self:
        """The same system, with h divided by one gain and g by another."""
        c = self.c * first ** np.arange(1, len(self.c) + 1) * second
        return self._replace(h=self.h / first, c=c, g=self.g / second)

    def moved(self, step: Array) -> Self:
        """With a step added to all the parameters, in order."""
        parts = np.split(step, np.cumsum([len(part) for part in self])[:-1])
        return type(self)(*(old + change for old, change in zip(self, parts, strict=True)))


class Record(NamedTuple):
    """An input, and the outputs at some times. Both are of about unit size."""

    u: Array
    times: Array
    d: Array
    centered: bool

    def error(self, system: Cascade) -> float:
        """The mean squared error."""
        with np.errstate(over="ignore", invalid="ignore"):  # such a trial step is just refused
            return float(np.mean(abs(self.d - system(self.u)[self.times]) ** 2))

    def delayed(self, signal: Array, n_taps: int) -> Array:
        """The rows of a signal's delay matrix at the times."""
        return sliding_window_view(signal, n_taps)[self.times - n_taps + 1, ::-1]

    def regress(self, columns: list[Array]) -> tuple[Array, Array]:
        """The least-squares weights of some columns, and the offset if there is one."""
        A = np.column_stack([*columns, np.ones((len(self.d), int(self.centered)))])
        x = linalg.lstsq(A, self.d, cond=1e-12, check_finite=False)[0]
        return x[: len(x) - self.centered], x[len(x) - self.centered :]

    def powers(self, s: Array, g: Array, order: int) -> list[Array]:
        """What each coefficient of the polynomial adds to the output."""
        return [_filtered(power, g)[self.times] for power in _powers(s, order)]

    def completed(self, h: Array, g: Array, order: int) -> Cascade:
        """The best system with these filters."""
        h, g = h / (_rms(_filtered(self.u, h)) or 1), g / (linalg.norm(g) or 1)
        c, offset = self.regress(self.powers(_filtered(self.u, h), g, order))
        return Cascade(h, c, g, offset)

    def starts(self, n_h: int, n_g: int, order: int, rng: np.random.Generator) -> Iterator[Cascade]:
        """Guesses without end, the most promising first.

        For a Gaussian input, the best linear filter is a multiple of h ∗ g, so each of its zeros
        belongs to one of them. Random filters take turns with those, for an even polynomial.
        """
        linear = self.regress([self.delayed(self.u, n_h + n_g - 1)])[0]
        linear = linear if linear.any() else np.ones(len(linear))
        # The weights of the delayed powers of a Hammerstein system are a matrix of rank one.
        table = self.regress([self.delayed(power, n_g) for power in _powers(self.u, order)])[0]
        g = linalg.svd(table.reshape(order, n_g))[2][0]
        if n_g > 1 or n_h == 1:
            yield self.completed(np.eye(n_h)[0], g, order)
        yield self.completed(linear[:n_h] + 1e-9, np.eye(n_g)[0], order)
        zeros = np.sort_complex(np.roots(linear).round(9)) if n_h > 1 < n_g else np.zeros(0)
        real = linear.dtype.kind != "c"
        while True:
            for _ in range(3 * bool(len(zeros))):
                h, g = _shared_out(zeros, n_h, n_g, real, rng)
                yield self.completed(h, g, order)
            yield self.completed(rng.standard_normal(n_h), rng.standard_normal(n_g), order)

    def refined(self, system: Cascade, monitor: Monitor) -> Cascade:
        """Levenberg and Marquardt's method. The damping also copes with the two free gains."""
        damping, error, order = 1e-3, self.error(system), len(system.c)
        floor = 1e-20 * _rms(self.d) ** 2 or 1.0
        while True:
            h, c, g, offset = system
            s = _filtered(self.u, h)
            slope = polyval(s, c * np.arange(1, order + 1))
            lagged = (np.r_[np.zeros(i), self.u[: len(self.u) - i]] for i in range(len(h)))
            J = np.vstack(
                [
                    *(_filtered(slope * u, g)[self.times] for u in lagged),
                    *self.powers(s, g, order),
                    self.delayed(s * polyval(s, c), len(g)).T,
                    np.ones((len(offset), len(self.d))),
                ]
            )
            curvature, pull = J.conj() @ J.T, J.conj() @ (self.d - system(self.u)[self.times])
            sizes = np.sqrt(curvature.diagonal().real)
            sizes[sizes == 0] = 1
            values, axes = linalg.eigh(curvature / np.outer(sizes, sizes))
            pull = np.where(values > 1e-13, axes.conj().T @ (pull / sizes), 0)
            before, values = error, values.clip(1e-13)
            while damping < 1e10:
                trial = system.moved(axes @ (pull / (values + damping)) / sizes)
                if (found := self.error(trial)) < error:
                    gains = _rms(_filtered(self.u, trial.h)) or 1, linalg.norm(trial.g) or 1
                    system, error, damping = trial.scaled(*gains), found, max(damping / 5, 1e-14)
                    break
                damping *= 4
            if monitor.stops(error, (before - error) / (error + floor)):
                return system


def _filtered(signal: Array, taps: Array) -> Array:
    return np.convolve(signal, taps)[: len(signal)]


def _powers(signal: Array, order: int) -> Array:
    return np.cumprod(np.broadcast_to(signal, (order, len(signal))), axis=0)


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(abs(values) ** 2)))


def _shared_out(
    zeros: Array, n_h: int, n_g: int, real: bool, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Two filters that have these zeros between them. Conjugates stay together where they fit."""
    if real:
        sets = [[z, z.conjugate()] if z.imag else [z] for z in zeros[zeros.imag >= 0]]
    else:
        sets = [[z] for z in zeros]
    shuffled = np.array([z for i in rng.permutation(len(sets)) for z in sets[i]])
    filters = []
    for own, n_taps in zip(np.split(shuffled, [n_h - 1]), (n_h, n_g), strict=True):
        taps = np.atleast_1d(np.poly(own))
        taps = np.pad(taps.real if real else taps, (0, n_taps - len(taps)))
        filters.append(taps / abs(taps).max())
    return filters[0], filters[1]
