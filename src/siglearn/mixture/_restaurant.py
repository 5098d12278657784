"""Markov chain moves over partitions, with each cluster's mean and covariance integrated out.

The prior's mean is zero. A cluster is a slot in three tables: its count, the mean of its posterior,
and a lower triangular root of its scale Ψ. The first slots are the prior and three for working in.
"""

import math
from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array

PRIOR, _SPARE, _LEFT, _RIGHT, FIRST = range(5)
_CANCELLED = 1e-6  # a removal that leaves this share of a determinant has lost too many digits


class Room(NamedTuple):
    """The slots, with the log of each one's determinant, and what the prior fixes."""

    counts: Array
    means: Array
    roots: Array
    log_dets: Array
    peaks: Array
    """By a cluster's count, the log of its predictive density at its mean, were |Ψ| = 1."""
    kappa: float
    nu: float
    work: Array

    def widened(self) -> "Room":
        """With twice the slots."""
        counts, means, roots, log_dets = (np.concatenate([a, np.zeros_like(a)]) for a in self[:4])
        return self._replace(counts=counts, means=means, roots=roots, log_dets=log_dets)


@compiled(allocates=False)
def refill(room: Room, X: Array, labels: Array) -> None:
    """Build every cluster afresh from its rows."""
    for k in range(FIRST, room.counts.size):
        _copy(room, PRIOR, k)
    for i in range(labels.size):
        _change(room, labels[i], X[i], 1)


@compiled
def sweep(
    room: Room, X: Array, gaps: Array, labels: Array, alpha: float, start: int, draws: Array
) -> int:
    """Reseat each row from ``start`` on. Return where it stopped, if the slots ran out.

    Each row has a uniform number in ``draws``. One with gaps is seated by what it has, and they
    are then drawn. For that, ``gaps`` holds d standard exponential numbers, which are NaN where
    the row is observed, and then d cosines of uniform angles. It is empty if no row has a gap.
    """
    counts, d = room.counts, X.shape[1]
    logs, factor, order = np.empty(counts.size), np.empty((d, d)), np.empty(d, np.int64)
    for i in range(start, labels.size):
        if _vacant(counts) < 0:
            return i
        x, own = X[i], labels[i]
        n_seen = _observed_first(gaps[i], order) if gaps.size else d
        _copy(room, own, _SPARE)
        if counts[own] == 1 or not _change(room, own, x, -1):
            _copy(room, PRIOR, own)
            for j in range(labels.size if counts[_SPARE] > 1 else 0):
                if labels[j] == own and j != i:
                    _change(room, own, X[j], 1)
        vacant, most, total = _vacant(counts), -np.inf, 0.0
        for k in range(FIRST, counts.size):
            if counts[k] or k == vacant:
                slot = k if counts[k] else PRIOR
                if n_seen == d:
                    logs[k] = _log_predictive(room, slot, x)
                else:
                    logs[k] = _log_marginal(room, slot, x, order, n_seen, factor)
                most = max(most, logs[k])
        for k in range(FIRST, counts.size):
            if counts[k] or k == vacant:
                total += (counts[k] if counts[k] else alpha) * math.exp(logs[k] - most)
            logs[k] = total
        label = FIRST
        while logs[label] <= draws[i] * total and logs[label] < total:
            label += 1
        if label == own and n_seen == d:
            _copy(room, _SPARE, own)
            continue
        if not counts[label]:
            _copy(room, PRIOR, label)
        if n_seen < d:
            _log_marginal(room, label, x, order, n_seen, factor)
            _impute(room, label, x, order, n_seen, factor, gaps[i])
        _change(room, label, x, 1)
        labels[i] = label
    return labels.size


@compiled
def split_or_merge(
    room: Room, X: Array, labels: Array, alpha: float, order: Array, draws: Array
) -> None:
    """Propose to split the cluster of the first two rows of ``order``, or to merge their two.

    The other members are dealt to one side or the other in that order (Dahl's sequential
    allocation). A vacant slot must exist.
    """
    a, b = labels[order[0]], labels[order[1]]
    for slot in (_SPARE, _LEFT, _RIGHT):
        _copy(room, PRIOR, slot)
    # The log of the posterior odds of the split, over the chance of proposing it.
    odds, goes_right = math.log(alpha), np.zeros(labels.size, np.bool_)
    for t in range(order.size):
        i = order[t]
        if labels[i] != a and labels[i] != b:
            continue
        x, is_right = X[i], t == 1
        odds -= _log_predictive(room, _SPARE, x) + math.log(max(room.counts[_SPARE], 1))
        if t < 2:
            odds += _log_predictive(room, PRIOR, x)
        else:
            left = _log_predictive(room, _LEFT, x) + math.log(room.counts[_LEFT])
            right = _log_predictive(room, _RIGHT, x) + math.log(room.counts[_RIGHT])
            either = np.logaddexp(left, right)
            is_right = labels[i] == b if a != b else draws[t] < math.exp(right - either)
            odds += either
        goes_right[i] = is_right
        _change(room, _RIGHT if is_right else _LEFT, x, 1)
        _change(room, _SPARE, x, 1)
    if not math.log(draws[0]) < (odds if a == b else -odds):
        return
    target = _vacant(room.counts) if a == b else a
    _copy(room, _LEFT if a == b else PRIOR, b)
    _copy(room, _RIGHT if a == b else _SPARE, target)
    for i in range(labels.size):
        if goes_right[i]:
            labels[i] = target


@compiled
def disagreements(partitions: Array, candidates: Array) -> Array:
    """How far each candidate is from the chances that two rows share a cluster, less a constant.

    That is Σ (same − chance)² over the pairs, from tables of counts and not from the pairs.
    """
    losses, sizes = np.zeros(candidates.size), np.array([p.max() + 1 for p in partitions])
    for c in range(candidates.size):
        ours = partitions[candidates[c]]
        for s in range(len(partitions)):
            table = np.zeros((sizes[candidates[c]], sizes[s]), np.int64)
            for i in range(ours.size):
                table[ours[i], partitions[s, i]] += 1
            shared = 0.0
            for count in table.ravel():
                shared += count * count
            losses[c] += shared * ((s == candidates[c]) * len(partitions) - 2)
    return losses


@compiled(inline=True)
def _vacant(counts: Array) -> int:
    for k in range(FIRST, counts.size):
        if not counts[k]:
            return k
    return -1


@compiled(inline=True)
def _copy(room: Room, source: int, target: int) -> None:
    room.counts[target], room.log_dets[target] = room.counts[source], room.log_dets[source]
    for f in range(room.work.size):
        room.means[target, f] = room.means[source, f]
        for g in range(f + 1):
            room.roots[target, f, g] = room.roots[source, f, g]


@compiled(allocates=False)
def _change(room: Room, k: int, x: Array, sign: int) -> bool:
    """Add a row to a cluster, or take it out, by a rank-one change. Say if that was sound."""
    L, v, kappa = room.roots[k], room.work, room.kappa + room.counts[k]
    after = room.kappa + (room.counts[k] + sign)
    gain, growth = math.sqrt(kappa / after), 1.0
    for f in range(v.size):
        step = x[f] - room.means[k, f]
        v[f] = gain * step
        room.means[k, f] += sign * step / after
    for f in range(v.size):
        sine = v[f] / L[f, f]
        square = 1 + sign * sine * sine
        growth *= square
        if not growth > _CANCELLED:
            return False
        cosine = math.sqrt(square)
        L[f, f] *= cosine
        for g in range(f + 1, v.size):
            L[g, f], v[g] = (
                (L[g, f] + sign * sine * v[g]) / cosine,
                (v[g] - sine * L[g, f]) / cosine,
            )
    room.counts[k] += sign
    room.log_dets[k] += math.log(growth)
    return True


@compiled(inline=True)
def _log_predictive(room: Room, k: int, x: Array) -> float:
    z, n, square = room.work, room.counts[k], 0.0
    for f in range(z.size):
        rest = x[f] - room.means[k, f]
        for g in range(f):
            rest -= room.roots[k, f, g] * z[g]
        z[f] = rest / room.roots[k, f, f]
        square += z[f] * z[f]
    tail = (room.nu + n + 1) * math.log(1 + square * (room.kappa + n) / (room.kappa + n + 1))
    return float(room.peaks[n] - (room.log_dets[k] + tail) / 2)


@compiled(inline=True)
def _observed_first(gaps: Array, order: Array) -> int:
    n_seen, last = 0, order.size
    for f in range(order.size):
        if math.isnan(gaps[f]):
            order[n_seen], n_seen = f, n_seen + 1
        else:
            order[last - 1], last = f, last - 1
    return n_seen


@compiled(allocates=False)
def _log_marginal(room: Room, k: int, x: Array, order: Array, n_seen: int, C: Array) -> float:
    """The predictive density of what is observed.

    It leaves in C a root of Ψ with the observed columns first, and their whitened values in the
    room's work space. Rotations keep the root as well conditioned as it was.
    """
    z, d, kappa = room.work, order.size, room.kappa + room.counts[k]
    for f in range(d):
        for g in range(d):
            C[f, g] = room.roots[k, order[f], g] if g <= order[f] else 0.0
    for f in range(d):
        for g in range(f + 1, d):
            if C[f, g] != 0:
                length = math.sqrt(C[f, f] ** 2 + C[f, g] ** 2)
                c, s = C[f, f] / length, C[f, g] / length
                for h in range(f, d):
                    C[h, f], C[h, g] = c * C[h, f] + s * C[h, g], c * C[h, g] - s * C[h, f]
    dof, square, log_root = room.nu + room.counts[k] - d + 1, 0.0, 0.0
    for f in range(n_seen):
        rest = x[order[f]] - room.means[k, order[f]]
        for g in range(f):
            rest -= C[f, g] * z[g]
        z[f] = rest / C[f, f]
        square += z[f] * z[f]
        log_root += math.log(abs(C[f, f]))
    peak = math.lgamma((dof + n_seen) / 2) - math.lgamma(dof / 2) - log_root
    peak -= n_seen / 2 * math.log(math.pi * (1 + 1 / kappa))
    return peak - (dof + n_seen) / 2 * math.log1p(square / (1 + 1 / kappa))


@compiled(inline=True)
def _impute(room: Room, k: int, x: Array, order: Array, n_seen: int, C: Array, pair: Array) -> None:
    """Draw the gaps one by one from their Student distributions, after `_log_marginal`."""
    z, d = room.work, order.size
    spread = 1 + 1 / (room.kappa + room.counts[k])
    for f in range(d):
        if f >= n_seen:
            # Bailey's polar rule: this is a Student variate over the root of its dof.
            dof, column = room.nu + room.counts[k] - d + 1 + f, order[f]
            radius = math.sqrt(math.expm1(min(2 * pair[column] / dof, 200.0)))
            z[f] = math.sqrt(spread) * radius * pair[d + column]
            x[column] = room.means[k, column]
            for g in range(f + 1):
                x[column] += C[f, g] * z[g]
        spread += z[f] * z[f]
