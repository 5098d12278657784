"""Trend models in continuous time, fitted to one series by maximum likelihood.

The state is a value and its first derivatives, the last of which is a random walk, and then a pair
of states for each harmonic of a season. Times count typical steps, and the series is standardised,
so that the search is the same in any units.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import softmax

from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.statespace import KalmanFilter

ORDERS = {"level": 1, "velocity": 2, "trend": 2, "acceleration": 3}
"""The states of each model. A trend is a velocity model whose level wanders by itself too."""

_MAX_HARMONICS = 6
_VAGUE = 1e12  # the square-root smoother loses no digits to such a prior
_LOWEST, _HIGHEST = -45.0, 17.0  # of the log ratio of a drift's variance to the noise's


class Curve(NamedTuple):
    """The signal at each row, its rate a step, and each measurement's surprise in deviations."""

    mean: Array
    std: Array
    rate: Array
    surprise: Array


class Structure(NamedTuple):
    """A kind of model, on some steps of time. ``period`` counts typical steps."""

    name: str
    period: float | None
    alternates: bool  # whether the last harmonic only flips its sign, and so needs one state

    @classmethod
    def of(cls, name: str, period: float | None, steps: Array) -> "Structure":
        """With as many harmonics as the steps can show."""
        halves = 0 if period is None else period / 2
        regular = abs(steps - steps.round()).max() < 0.1
        even = 1 <= round(halves) <= _MAX_HARMONICS and abs(halves - round(halves)) < 0.03 * halves
        return cls(name, period, bool(regular and even))

    @property
    def order(self) -> int:
        """The states before the season's."""
        return ORDERS[self.name]

    @property
    def n_pairs(self) -> int:
        """The harmonics that have two states."""
        if self.period is None:
            return 0
        if self.alternates:
            return round(self.period / 2) - 1
        return min(math.ceil(self.period / 2) - 1, _MAX_HARMONICS)

    @property
    def n_states(self) -> int:
        """Of the whole model."""
        return self.order + 2 * self.n_pairs + self.alternates

    @property
    def drifts(self) -> list[str]:
        """What has a variance of its own, beside the noise."""
        return [
            "drift",
            *["level"] * (self.name == "trend"),
            *["season"] * (self.period is not None),
        ]

    def matrices(self, steps: Array) -> tuple[Array, Array]:
        """F, and Q for a unit variance of each drift: for each step, or one for all."""
        dt = steps[-1:] if (steps[1:] == steps[-1]).all() else steps
        p, d = self.order, self.n_states
        check_memory(40 * len(dt) * d * d, f"A model of {len(dt):,} rows", "Track fewer of them.")
        F, Q = np.zeros((len(dt), d, d)), np.zeros((len(self.drifts), len(dt), d, d))
        for i in range(p):
            for j in range(p):
                F[:, i, j] = dt ** (j - i) / math.factorial(j - i) if j >= i else 0
                power, rest = (
                    2 * p - 1 - i - j,
                    math.factorial(p - 1 - i) * math.factorial(p - 1 - j),
                )
                Q[0, :, i, j] = dt**power / (power * rest)
        if self.name == "trend":
            Q[1, :, 0, 0] = dt
        for i in range(p, d):
            Q[-1, :, i, i] = dt
        for harmonic, i in enumerate(range(p, p + 2 * self.n_pairs, 2), 1):
            angle = 2 * np.pi * harmonic * dt / (self.period or 1)
            F[:, i, i] = F[:, i + 1, i + 1] = np.cos(angle)
            F[:, i, i + 1], F[:, i + 1, i] = np.sin(angle), -np.sin(angle)
        if self.alternates:
            F[:, -1, -1] = 1 - 2 * (dt.round() % 2)
        return F, Q

    def filter(self, season_size: float) -> KalmanFilter:
        """What does not depend on the steps or on the noises."""
        h = np.zeros(self.n_states)
        h[0] = h[self.order :: 2] = 1
        prior = [_VAGUE] * self.order + [season_size] * (self.n_states - self.order)
        return KalmanFilter(observation=h, initial_cov=prior)


class Trend(NamedTuple):
    """A fitted model, and each candidate's AIC above it.

    The variances are the noise's and then each drift's, in the series' units and for one step.
    """

    structure: Structure
    variances: Array
    season_size: float
    aic: dict[str, float]

    def curve(self, steps: Array, y: Array, causal: bool) -> Curve:
        """Filter or smooth."""
        first, unit = y[~np.isnan(y)][0], np.sqrt(self.variances.sum())
        (F, Q), (r, *shares) = self.structure.matrices(steps), self.variances / unit**2
        kf, z = self.structure.filter(self.season_size), (y - first) / unit
        run = kf.filter if causal else kf.smooth
        found = run(z, transition=F, transition_cov=_mix(shares, Q), observation_cov=r)
        h = np.asarray(kf.observation)
        mean, variance = (
            np.einsum("td,d->t", found.mean, h),
            np.einsum("tde,d,e->t", found.cov, h, h),
        )
        if causal:
            surprise = (z - found.prediction[:, 0]) / found.prediction_std[:, 0]
        else:  # against what all the other rows say, unless rounding hides that
            surprise = (z - mean) / np.sqrt(np.where(r - variance > 1e-9 * r, r - variance, np.inf))
        rate = unit * found.mean[:, 1] if self.structure.order > 1 else np.full(len(y), np.nan)
        return Curve(first + unit * mean, unit * np.sqrt(np.maximum(variance, 0)), rate, surprise)


def fit_trend(steps: Array, y: Array, names: Sequence[str], period: float | None) -> Trend | None:
    """The best by AIC of the models that the rows can support, if any. The simplest comes first."""
    seen = y[~np.isnan(y)]
    simplest, *others = (Structure.of(name, period, steps) for name in names)
    if len(seen) <= simplest.n_states + len(simplest.drifts):
        return None
    structures = [simplest, *(s for s in others if len(seen) > s.n_states + 5)]
    unit = np.sqrt(np.mean(np.diff(seen) ** 2)) or abs(seen[0]) or 1.0
    z, size = (y - seen[0]) / unit, 1e4 * (1 + seen.var() / unit**2)
    # A model spends its first rows on its vague start, so all are judged on the rows after those.
    fits = {s: _maximize(s, steps, z, size, structures[-1].n_states) for s in structures}
    aic = {s: 2 * (s.n_states + len(s.drifts) - fit[1]) for s, fit in fits.items()}
    best = min(aic, key=aic.__getitem__)
    return Trend(best, unit**2 * fits[best][0], size, {s.name: aic[s] - aic[best] for s in aic})


def _mix(shares: Sequence[float] | Array, Q: Array) -> Array:
    return np.einsum("v,vtij->tij", shares, Q)


def _maximize(
    structure: Structure, steps: Array, z: Array, season_size: float, n_skipped: int
) -> tuple[Array, float]:
    """The variances, and the log-likelihood of the rows after the first few."""
    (F, Q), kf = structure.matrices(steps), structure.filter(season_size)
    rows = np.flatnonzero(~np.isnan(z))[structure.n_states :]

    # A drift matters as long as it adds up to anything over the whole span.
    lowest = min(_LOWEST, -(2 * structure.order - 1) * np.log(steps.sum() + 1) - 10)

    def evaluate(logs: Array) -> tuple[Array, Array]:
        """The variances in those ratios at their best common factor, and each row's cost."""
        logs = logs - logs.max()
        shares = softmax(np.r_[max(logs[0], -_HIGHEST), logs[1:].clip(lowest)])
        found = kf.filter(
            z, transition=F, transition_cov=_mix(shares[1:], Q), observation_cov=shares[0]
        )
        distances, stds = found.squared_distance[rows], found.prediction_std[rows, 0]
        factor = max(distances.mean(), 1e-20)
        return factor * shares, (np.log(factor * stds**2) + distances / factor) / 2

    def cost(logs: Array) -> float:
        return float(evaluate(logs)[1].sum())

    def scan(logs: Array, *places: int) -> Array:
        """Try each of some variances over its whole range, since the surface has plateaus."""
        for place in places:
            free, top = np.arange(len(logs)) == place, np.delete(logs, place).max()
            trials = (np.where(free, top + x, logs) for x in np.arange(_HIGHEST, lowest - 4, -4))
            logs = min([logs, *trials], key=cost)
        return logs

    n, quiet = len(Q) + 1, np.r_[0, [lowest] * len(Q)]
    if n == 2:
        rough = scan(quiet, 1)[1]
        options: dict[str, Any] = {"xatol": 1e-6}
        found = optimize.minimize_scalar(
            lambda x: cost(np.r_[0, x]), bounds=(rough - 4.2, rough + 4.2), options=options
        )
        best = np.r_[0, found.x]
    else:
        # Whichever drift goes first takes all the motion, so each of the trend's gets its turn.
        firsts = (1, 2) if structure.name == "trend" else (1,)
        starts = (scan(quiet, first, *(i for i in range(1, n) if i != first)) for first in firsts)
        best = min((_polish(cost, start) for start in starts), key=cost)
        if (moved := scan(best, *range(n))) is not best:
            best = _polish(cost, moved)
    variances, costs = evaluate(best)
    return variances, -costs[n_skipped - structure.n_states :].sum()


def _polish(cost: Callable[[Array], float], logs: Array) -> Array:
    """Nelder-Mead, with the greatest of the variances held."""
    top, rest = logs.argmax(), np.delete(logs - logs.max(), logs.argmax())
    simplex = np.vstack([rest, rest - 1.5 * np.eye(len(rest))])
    options = {"initial_simplex": simplex, "xatol": np.inf, "fatol": 0.005}
    found = optimize.minimize(
        lambda x: cost(np.insert(x, top, 0)), rest, method="Nelder-Mead", options=options
    )
    return np.insert(found.x, top, 0)
