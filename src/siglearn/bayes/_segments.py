"""Posteriors over the ways to cut a sequence, from the evidence of its stretches."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from siglearn.core.typing import Array
from siglearn.stats._conjugate import Running


class Cuts(NamedTuple):
    """The chance that each row starts a segment; each row's mean parameter; and cuts.

    ``best`` and the rows of ``draws`` list first rows, and the latter are padded with n.
    """

    probs: Array
    means: Array
    best: Array
    draws: Array


def log_placements(n: int, counts: Array) -> Array:
    """The logarithm of the number of ways to put so many changes between n rows."""
    return gammaln(n) - gammaln(counts + 1) - gammaln(n - counts)


def _pick(logs: Array, rng: np.random.Generator, size: int | None = None) -> Array:
    totals = np.exp(logs - logs.max()).cumsum()
    return totals.searchsorted(rng.random(size) * totals[-1], "right")


def _splits(running: Running, X: Array) -> tuple[Array, Array, Array]:
    """For each cut of the rows in two: the evidence, and the means before and after it."""
    (left, before), (right, after) = running(X), running(X[::-1])
    return left[:-1] + right[-2::-1], before[:-1], after[-2::-1]


def one_change(
    running: Running, X: Array, counts: Array, n_draws: int, rng: np.random.Generator
) -> tuple[Cuts, Array]:
    """For counts of 0 and 1, in O(n). Also gives the log evidence of each count."""
    n, (splits, before, after), (whole, overall) = len(X), _splits(running, X), running(X)
    # Place 0 stands for no change.
    logs = np.r_[whole[-1], splits - math.log(max(n - 1, 1))]
    evidences = np.array([logsumexp(logs[1:]) if count else logs[0] for count in counts])
    logs[~np.isin(np.arange(n) > 0, counts)] = -np.inf
    probs, means = softmax(logs), np.zeros(overall.shape)
    means[:-1] = (probs[1:, None] * before)[::-1].cumsum(axis=0)[::-1]
    means[1:] += (probs[1:, None] * after).cumsum(axis=0)
    means += probs[0] * overall[-1]
    draws = _pick(logs, rng, n_draws)
    best = np.array([1 + splits.argmax()] if counts[evidences.argmax()] else [], int)
    draws = np.where(draws, draws, n)[:, None][:, : counts.max()]
    return Cuts(np.r_[0, probs[1:]], means, best, draws), evidences


def several_changes(
    running: Running, X: Array, counts: Array, n_draws: int, rng: np.random.Generator
) -> tuple[Cuts, Array]:
    """By recursions over where each segment ends, in O(n² × the most changes)."""
    n, most = len(X), int(counts.max())

    def ending_at(t: int) -> Array:
        return running(X[t - 1 :: -1])[0][::-1]

    # Of the first t rows cut into j segments: the sum of their evidences, and the greatest.
    sums = np.full((most + 2, n + 1), -np.inf)
    sums[0, 0] = 0
    peaks, starts = sums.copy(), np.zeros(sums.shape, int)
    for t in range(1, n + 1):
        last = ending_at(t)
        sums[1:, t] = _log_sums(sums[:-1, :t] + last)
        paths = peaks[:-1, :t] + last
        peaks[1:, t], starts[1:, t] = paths.max(axis=1), paths.argmax(axis=1)
    evidences = sums[counts + 1, n] - log_placements(n, counts)
    # Of all that follows row t, when j segments are over; relative to the whole evidence.
    futures = np.full(sums.shape, -np.inf)
    futures[counts + 1, n] = -log_placements(n, counts) - logsumexp(evidences)
    probs, means = np.zeros(n), np.zeros(running(X)[1].shape)
    for s in range(n - 1, -1, -1):
        logs, levels = running(X[s:])
        paths = futures[1:, s + 1 :] + logs
        futures[:-1, s] = _log_sums(paths)
        chances = np.exp(np.maximum(paths + sums[:-1, s, None], -700)).sum(axis=0)
        probs[s] = chances.sum() * (s > 0)
        means[s:] += (chances[:, None] * levels)[::-1].cumsum(axis=0)[::-1]
    best = [n]
    for j in range(counts[evidences.argmax()] + 1, 1, -1):
        best.append(starts[j, best[-1]])
    left, ends = counts[_pick(evidences, rng, n_draws)], np.full(n_draws, n)
    draws = np.full((n_draws, most), n)
    while left.any():  # from the last change back, so that draws share their stretches' evidence
        last, here = ending_at(t := ends[left > 0].max()), (ends == t) & (left > 0)
        for j in np.unique(left[here]):
            some = np.flatnonzero(here & (left == j))
            ends[some] = draws[some, j - 1] = _pick(sums[j, :t] + last, rng, len(some))
        left[here] -= 1
    return Cuts(probs.clip(0, 1), means, np.array(best[:0:-1], int), draws), evidences


def _log_sums(logs: Array) -> Array:
    """Along rows. SciPy's takes several times as long, and subnormal terms are slow."""
    top = logs.max(axis=1)
    shifted = logs - np.where(top > -np.inf, top, 0)[:, None]
    return top + np.log(np.exp(np.maximum(shifted, -700, out=shifted), out=shifted).sum(axis=1))


def sample_changes(
    running: Running, X: Array, count: int, n_draws: int, n_warmup: int, rng: np.random.Generator
) -> Cuts:
    """Gibbs sampling, with the parameters integrated out.

    A step takes out one change and draws it again from anywhere, in O(n), so it can leap others.
    """
    n = len(X)

    @lru_cache(4 * count + 64)
    def stretch(s: int, t: int) -> tuple[float, Array, Array]:
        """Its evidence, its mean, and what a cut before each of its rows would add."""
        logs, levels = running(X[s:t])
        gains = logs[:-1] + running(X[s:t][::-1])[0][-2::-1] - logs[-1]
        return logs[-1], levels[-1], np.r_[-np.inf, gains]

    def with_another(cuts: list[int]) -> list[int]:
        gains = np.concatenate([stretch(s, t)[2] for s, t in pairwise(cuts)])
        return sorted([*cuts, int(_pick(gains, rng))])

    cuts, draws, heights = [0, n], np.zeros((n_draws, count), int), np.zeros(n_draws)
    means = np.zeros((n, len(stretch(0, n)[1])))
    for _ in range(count):
        cuts = with_another(cuts)
    for i in range(-n_warmup, n_draws):
        for j in rng.integers(max(count, 1), size=count):
            cuts = with_another(cuts[: j + 1] + cuts[j + 2 :])
        for s, t in pairwise(cuts) if i >= 0 else ():
            draws[i], heights[i] = cuts[1:-1], heights[i] + stretch(s, t)[0]
            means[s:t] += stretch(s, t)[1] / n_draws
    probs = np.bincount(draws.ravel(), minlength=n) / n_draws
    return Cuts(probs, means, draws[heights.argmax()], draws)
