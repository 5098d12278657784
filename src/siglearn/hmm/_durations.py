"""How long a state lasts: hazards, counts that allow for unfinished visits, and two families."""

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import gammaln

from siglearn.core.typing import Array
from siglearn.hmm._tables import UNSEEN, reestimated

FAMILIES = ("table", "poisson", "negative_binomial")

_STEEPEST = 60.0  # a tilt by e⁶⁰ a step puts all the probability on one end
_LOWEST = -600.0  # no duration that a family allows may round to probability zero


def hazards(durations: Array) -> tuple[Array, Array]:
    """For a visit of each age, the probabilities that it ends now and that it goes on."""
    survival = np.cumsum(durations[:, ::-1], axis=1)[:, ::-1]
    ends, stays, alive = np.ones(durations.shape), np.zeros(durations.shape), survival > 0
    np.divide(durations, survival, out=ends, where=alive)
    np.divide(survival[:, 1:], survival[:, :-1], out=stays[:, :-1], where=alive[:, :-1])
    return ends, stays


def completed_counts(durations: Array, ended: Array, stayed: Array) -> Array:
    """Visits by their length. One that the data cut short is shared among those it could have."""
    ends, stays = hazards(durations)
    unfinished = np.maximum(stayed[:, :-1] - ended[:, 1:] - stayed[:, 1:], 0)
    counts, pending = ended.copy(), np.zeros(len(ended))
    for age in range(1, durations.shape[1]):
        pending += unfinished[:, age - 1]
        counts[:, age] += pending * ends[:, age]
        pending *= stays[:, age]
    return counts


def fit_durations(durations: Array, counts: Array, family: str, pseudo_count: float) -> Array:
    """The likeliest durations. In a family, length − 1 has that law, cut off at the longest."""
    table = reestimated(durations, counts, pseudo_count)
    if family != "table":
        for state in np.flatnonzero(counts.sum(axis=1) + pseudo_count > UNSEEN):
            table[state] = np.exp(np.maximum(_project(table[state], family), _LOWEST))
    return table


def _project(shares: Array, family: str) -> Array:
    extra = np.arange(len(shares))
    poisson, mean = -gammaln(extra + 1), float(shares @ extra)
    if family == "poisson":
        return _with_mean(poisson, mean)

    def shaped(log_size: float) -> Array:
        rising = np.r_[0, np.cumsum(np.log1p(extra[:-1] / np.exp(log_size)))]
        return _with_mean(poisson + rising, mean)

    found = minimize_scalar(lambda s: -shares @ shaped(s), bounds=(-7, 16), method="bounded")
    return shaped(found.x)


def _with_mean(log_base: Array, mean: float) -> Array:
    """Log probabilities ∝ base × θⁿ. The likeliest θ is the one that matches the mean."""
    extra = np.arange(len(log_base))

    def tilt(slope: float) -> Array:
        logs = log_base + slope * extra
        logs -= logs.max()
        return logs - np.log(np.exp(logs).sum())

    def excess(slope: float) -> float:
        return float(np.exp(tilt(slope)) @ extra - mean)

    if excess(-_STEEPEST) >= 0:
        return tilt(-_STEEPEST)
    return tilt(_STEEPEST if excess(_STEEPEST) <= 0 else brentq(excess, -_STEEPEST, _STEEPEST))
