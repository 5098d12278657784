"""Gaussian posteriors of u ~ N(0, I), when each row has a likelihood of one value f = zᵀu.

Each method stands a Gaussian site, exp(shift × f − precision × f²/2), in for every likelihood.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import linalg
from scipy.special import log_expit

from siglearn.bayes._ascent import ascend
from siglearn.bayes._links import Link, Tilted
from siglearn.bayes._table import inverse_of, shifted_root, squares
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array

Moments: TypeAlias = Callable[[Array, Array, slice], Tilted]
"""`Tilted` for some of the rows, from a mean and a variance for each."""

_SHORTEST = 2.0**-40
_LEAST_DAMPING = 2.0**-10
_PLUNGE = 10.0  # nats, beyond one for each weight


class Sites(NamedTuple):
    """The sites, and the posterior N(``mean``, ``root rootᵀ``) that they give."""

    precisions: Array
    shifts: Array
    mean: Array
    root: Array
    log_evidence: float

    @classmethod
    def of(cls, Z: Array, precisions: Array, shifts: Array) -> Self:
        """With the logarithm of the prior's mean of their product as the evidence."""
        if (precisions >= 0).all():
            R = shifted_root(Z * np.sqrt(precisions)[:, None])
        else:
            R = linalg.cholesky(np.eye(Z.shape[1]) + (Z.T * precisions) @ Z)
        root = inverse_of(R)
        white = (shifts @ Z) @ root
        evidence = white @ white / 2 - np.log(abs(R.diagonal())).sum()
        return cls(precisions, shifts, root @ white, root, float(evidence))

    def marginals(self, Z: Array) -> tuple[Array, Array]:
        """The mean and the variance of each f."""
        return Z @ self.mean, squares(Z @ self.root, 1)


def laplace(Z: Array, signs: Array, link: Link, monitor: Monitor, start: Array | None) -> Sites:
    """Newton's method for the mode, from zero or from a start that is higher."""

    def expand(f: Array) -> Sites:
        _, slope, bend, _ = link.derivatives(signs * f)
        return Sites.of(Z, bend, signs * slope + bend * f)

    def height(u: Array) -> float:
        return float(link.derivatives(signs * (Z @ u))[0].sum() - u @ u / 2)

    u = np.zeros(Z.shape[1])
    if start is not None and height(start) > height(u):
        u = start
    value, sites = height(u), expand(Z @ u)
    while True:
        step, length = sites.mean - u, 1.0
        while (trial := height(u + length * step)) < value - 1e-12 * len(Z) and length > _SHORTEST:
            length /= 2
        u, value = u + length * step, trial
        sites = expand(f := Z @ u)
        # What the next step would move each f by, as far as its likelihood cares.
        gap = sites.precisions @ (Z @ sites.mean - f) ** 2 / len(Z)
        evidence = value + np.log(abs(sites.root.diagonal())).sum()
        if monitor.stops(evidence, np.sqrt(gap)):
            return sites._replace(mean=u, log_evidence=float(evidence))


def tangent_bound(Z: Array, signs: Array, monitor: Monitor, start: Array | None) -> Sites:
    """Jaakkola and Jordan's bound, whose parabolas touch the log-logistic at ±ξ."""

    def bound(xi: Array) -> Sites:
        xi = np.maximum(abs(xi), 1e-8)
        sites = Sites.of(Z, bends := np.tanh(xi / 2) / (2 * xi), signs / 2)
        constants = np.sum(log_expit(xi) - xi / 2 + bends * xi**2 / 2)
        return sites._replace(log_evidence=sites.log_evidence + float(constants))

    def step(logs: Array) -> tuple[float, Array]:
        mean, var = (sites := bound(np.expm1(logs))).marginals(Z)
        return sites.log_evidence, np.log1p(np.sqrt(mean**2 + var))

    logs = np.zeros(len(Z)) if start is None else np.log1p(abs(Z @ start))
    return bound(np.expm1(ascend(step, logs, monitor, len(Z))))


def _matched(
    mean: Array, var: Array, site: Array, moments: Moments, rows: slice
) -> tuple[Array, Array]:
    """The sites that match the tilted moments, and each row's term of the evidence."""
    precision, shift = site
    proper = (left := 1 - precision * var) > 0  # a site with no proper cavity stays as it is
    left = np.where(proper, left, 1.0)
    center, spread = (mean - var * shift) / left, var / left
    log_mass, slope, bend = moments(center, spread, rows)
    new = np.array([bend, slope + center * bend]) / np.maximum(1 - spread * bend, 1e-15)
    own = np.log(left) + left * (shift * (2 * center + shift * spread) - precision * center**2)
    return np.where(proper, new, site), np.where(proper, log_mass - own / 2, np.nan)


def _sweep(Z: Array, sites: Sites, moments: Moments, damping: float) -> Array:
    """Update the sites one after another."""
    new, mean = np.array([sites.precisions, sites.shifts]), sites.mean.copy()
    cov = sites.root @ sites.root.T
    for i, z in enumerate(Z):
        line, row = cov @ z, slice(i, i + 1)
        f, var = np.array([[z @ mean], [max(z @ line, 0)]])
        change = damping * (_matched(f, var, new[:, row], moments, row)[0] - new[:, row])
        new[:, row] += change
        mean += line * ((change[1] - change[0] * f) / (1 + change[0] * var))
        cov -= np.outer(line, line * (change[0] / (1 + change[0] * var)))
    return new


class _Stage(NamedTuple):
    """Some sites, with EP's evidence; the mean of each f; the sites wanted; and how far off."""

    sites: Sites
    mean: Array
    wanted: Array
    gap: float

    @classmethod
    def of(cls, Z: Array, now: Array, moments: Moments) -> Self:
        mean, var = (sites := Sites.of(Z, *now)).marginals(Z)
        wanted, terms = _matched(mean, var, now, moments, slice(None))
        misses, evidence = wanted - now, float(sites.log_evidence + terms.sum())
        gap = np.max(abs(misses[0]) * var + abs(misses[1] - misses[0] * mean) * np.sqrt(var))
        gap = gap if np.isfinite(evidence) else np.inf
        return cls(sites._replace(log_evidence=evidence), mean, wanted, gap)


def propagate(
    Z: Array,
    moments: Moments,
    monitor: Monitor,
    start: Sites | None = None,
    damping: float = 1.0,
    sequential: bool = False,
) -> Sites:
    """Expectation propagation. It stops when no site would move its own marginal."""
    now = np.zeros((2, len(Z))) if start is None else np.array(start[:2])
    stage, moved, length = _Stage.of(Z, now, moments), np.zeros(len(Z)), damping
    while True:
        old = stage
        if sequential:
            step = _sweep(Z, old.sites, moments, length) - now
        else:
            step = length * (old.wanted - now)
        # Sites that all move at once can overshoot so far that the evidence plunges.
        floor = old.sites.log_evidence - _PLUNGE - Z.shape[1]
        while True:
            with suppress(linalg.LinAlgError):  # negative sites outweighed the prior
                stage = _Stage.of(Z, now + step, moments)
                if sequential or length <= _LEAST_DAMPING or not stage.sites.log_evidence < floor:
                    break
            step, length = step / 2, length / 2
        swings = (stage.mean - old.mean) @ moved < 0 and stage.gap > 0.6 * old.gap
        length = max(0.6 * length, _LEAST_DAMPING) if swings else min(1.1 * length, damping)
        now, moved = now + step, stage.mean - old.mean
        if monitor.stops(stage.sites.log_evidence, stage.gap):
            return stage.sites


def discord(Z: Array, signs: Array, link: Link, sites: Sites) -> float:
    """How much worse the whole of Laplace's Gaussian predicts the labels than its mode does.

    It is near zero if the posterior is Gaussian. With separable classes and a broad prior it is
    large, though Laplace's evidence is high: much of the Gaussian then lies on the wrong side.
    """
    mean, var = sites.marginals(Z)
    loss = link.derivatives(signs * mean)[0] - link.moments(mean, var, signs)[0]
    return max(float(loss.sum()), 0.0)


def approximate(
    method: str, Z: Array, signs: Array, link: Link, monitor: Monitor, near: Sites | None = None
) -> Sites:
    """By the name of a method, from scratch or from the sites of a like problem."""
    if method == "ep":
        near = near or laplace(Z, signs, link, Monitor(50, 1e-3), None)
        return propagate(Z, lambda m, v, rows: link.moments(m, v, signs[rows]), monitor, near)
    start = None if near is None else Sites.of(Z, near.precisions, near.shifts).mean
    if method == "variational":
        return tangent_bound(Z, signs, monitor, start)
    return laplace(Z, signs, link, monitor, start)
