"""The search for medoids in a table D, where D[i, c] is the dissimilarity of row i to candidate c.

With d₁ and d₂ a row's dissimilarities to its two nearest medoids, swapping medoid k for c changes
the loss by Σ min(D[i, c] − d₁, 0) over all rows, plus Σ min(D[i, c], d₂) − min(D[i, c], d₁) over
the rows of k. FasterPAM swaps as soon as that is negative. Here a ledger of both sums, which is
vectorised and kept up to date, says which candidates are worth trying, and proves when none is.
"""

from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.core.wide_vectors import prefer_wide_vectors

_ROUNDING = 1e-11  # of the loss; a smaller gain is no reason to swap
_CANCELLED = 1e3  # times the loss; taking so large a term out of the ledger would spoil it


class Standing(NamedTuple):
    """Medoids, each row's nearest, and its dissimilarities to that and to the next."""

    medoids: Array
    labels: Array
    first: Array
    second: Array
    loss: float

    @classmethod
    def of(cls, D: Array, weights: Array, medoids: Array) -> "Standing":
        """Assign every row."""
        labels, first, second = _assign(D, medoids)
        return cls(medoids, labels, first, second, float(weights @ first))


def spread_medoids(D: Array, weights: Array, n: int, rng: np.random.Generator) -> Array:
    """Rows drawn one by one, by their weighted dissimilarity to those before."""
    medoids, nearest, free = np.empty(n, np.int64), np.ones(len(D)), weights.copy()
    for k in range(n):
        chances = free * nearest
        sums = np.cumsum(chances if chances.any() else free)
        medoids[k] = sums.searchsorted(sums[-1] * rng.random(), "right")
        free[medoids[k]], column = 0, D[:, medoids[k]]
        nearest = np.minimum(nearest, column) if k else column
    return medoids


class Swapper:
    """FasterPAM on one table, from any number of starts."""

    def __init__(self, D: Array, weights: Array) -> None:
        self._D, self._weights = D, weights
        # Rows are read far faster than columns, and stand for them until that proves wrong.
        self._columns = D
        self._held, self._near = np.empty(0, np.int64), np.empty((len(D), 0))

    def _standing(self, medoids: Array) -> Standing:
        """Assign every row, reading from D only the columns of medoids that are new."""
        if len(medoids) != len(self._held):
            self._held, self._near = (
                np.full(len(medoids), -1),
                np.empty((len(self._D), len(medoids))),
            )
        _read_columns(self._D, medoids, np.flatnonzero(medoids != self._held), self._near)
        self._held = medoids.copy()
        near = Standing.of(self._near, self._weights, np.arange(len(medoids)))
        return near._replace(medoids=medoids)

    def pilot(self, medoids: Array, rng: np.random.Generator) -> Standing:
        """Swap among a sample of the rows."""
        size = min(max(len(self._D) // 40, 4 * len(medoids)), len(self._D))
        start = self._standing(medoids)
        return self._swapped(start, rng.choice(len(self._D), size, replace=False), 1)

    def finish(self, now: Standing, monitor: Monitor) -> Standing:
        """Swap until no swap helps, or ``monitor`` says to stop. The pilot is its first step."""
        ledger, before, fall = np.zeros((len(now.medoids) + 1, len(self._D))), None, np.inf
        while not monitor.stops(now.loss, fall):
            if fall and now.loss:
                self._post(ledger, before, now)
                before, now = now, self._swapped(now, _shortlist(ledger, now.loss), 3, sure=True)
            fall = 1 - now.loss / before.loss if before and now.loss else 0.0
        return now

    def _post(self, ledger: Array, before: Standing | None, now: Standing) -> None:
        """Bring the ledger from one standing to the next."""
        if before is not None:
            changed = (before.first != now.first) | (before.second != now.second)
            rows = np.flatnonzero(changed | (before.labels != now.labels))
            largest = np.max(self._weights[rows] * before.second[rows], initial=0)
            if len(rows) < 0.75 * len(self._D) and largest < _CANCELLED * now.loss:
                _amend(self._D, self._weights, rows, *before[1:4], *now[1:4], ledger)
                return
        ledger[:] = 0
        _enter(self._D, self._weights, np.argsort(now.labels, kind="stable"), *now[1:4], ledger)

    def _swapped(
        self, now: Standing, candidates: Array, n_sweeps: int, sure: bool = False
    ) -> Standing:
        """Try each candidate a few times. If ``sure``, one of them is known to help."""
        if not len(candidates):
            return now
        medoids, least_gain = now.medoids.copy(), _ROUNDING * now.loss / 2
        _swap(self._columns, self._weights, medoids, candidates, n_sweeps, least_gain)
        after = self._standing(medoids)
        if after.loss < now.loss:
            return after
        if sure and self._columns is self._D:
            self._columns = self._D.T.copy()
            self._columns.flags.writeable = False
            return self._swapped(now, candidates, n_sweeps)
        return now


def alternate(D: Array, weights: Array, medoids: Array, monitor: Monitor) -> Standing:
    """Give each cluster its best member as medoid, and reassign the rows."""
    now, fall = Standing.of(D, weights, medoids), np.inf
    while True:
        if fall:
            medoids = now.medoids.copy()
            sizes = np.bincount(now.labels, minlength=len(medoids))
            for k, rows in enumerate(np.split(now.labels.argsort(kind="stable"), sizes.cumsum())):
                if len(rows):
                    medoids[k] = _best_member(D, weights, rows, medoids[k])
            if not sizes.all():
                medoids[sizes.argmin()] = np.argmax(weights * now.first)
            after = Standing.of(D, weights, medoids)
            fall = 1 - after.loss / now.loss if after.loss < now.loss else 0.0
            now = after if fall else now
        if monitor.stops(now.loss, fall):
            return now


def _shortlist(ledger: Array, loss: float) -> Array:
    """The best few candidates for each medoid's place, and those that nearly help. None if none do.

    A swap changes what the next is worth, so a near miss often helps by the time it is tried.
    """
    picks = np.unique(_least(ledger, min(max(4, 80 // (len(ledger) - 1)), ledger.shape[1])))
    changes = (ledger[:-1, picks] + ledger[-1, picks]).min(axis=0)
    if not changes.min() < -_ROUNDING * loss:
        return np.empty(0, np.int64)
    return picks[changes.argsort(kind="stable")]


@compiled
def _least(ledger: Array, size: int) -> Array:
    """For each medoid, so many candidates whose swap changes the loss least, by insertion."""
    picks, values = np.zeros((len(ledger) - 1, size), np.int64), np.empty(size)
    for k in range(len(picks)):
        values[:] = np.inf
        for c in range(ledger.shape[1]):
            change, at = ledger[k, c] + ledger[-1, c], size - 1
            if change < values[at]:
                while at and change < values[at - 1]:
                    values[at], picks[k, at] = values[at - 1], picks[k, at - 1]
                    at -= 1
                values[at], picks[k, at] = change, c
    return picks


@compiled(allocates=False)
def _read_columns(D: Array, medoids: Array, places: Array, near: Array) -> None:
    for i in range(len(D)):
        for k in places:
            near[i, k] = D[i, medoids[k]]


@compiled
def _assign(D: Array, medoids: Array) -> tuple[Array, Array, Array]:
    labels, first, second = np.empty(len(D), np.int32), np.empty(len(D)), np.empty(len(D))
    for i in range(len(D)):
        label, least, runner_up = 0, np.inf, np.inf
        for k in range(medoids.size):
            value = D[i, medoids[k]]
            label = k if value < least else label
            least, runner_up = min(least, value), min(runner_up, max(least, value))
        labels[i], first[i], second[i] = label, least, runner_up
    return labels, first, second


@compiled(inline=True)
def _terms(value: float, first: float, second: float) -> tuple[float, float]:
    """What a candidate changes for a row in any case, and further if the row's medoid goes."""
    kept = value if value < first else first
    return kept - first, (value if value < second else second) - kept


@compiled(allocates=False)
def _enter(
    D: Array, weights: Array, rows: Array, labels: Array, first: Array, second: Array, ledger: Array
) -> None:
    prefer_wide_vectors()
    shared = ledger[-1]
    for i in rows:
        row, own, w, d1, d2 = D[i], ledger[labels[i]], weights[i], first[i], second[i]
        for c in range(row.size):
            always, further = _terms(row[c], d1, d2)
            shared[c] += w * always
            own[c] += w * further


@compiled(allocates=False)
def _amend(
    D: Array,
    weights: Array,
    rows: Array,
    old_labels: Array,
    old_first: Array,
    old_second: Array,
    labels: Array,
    first: Array,
    second: Array,
    ledger: Array,
) -> None:
    prefer_wide_vectors()
    shared = ledger[-1]
    for i in rows:
        row, own, old, w = D[i], ledger[labels[i]], ledger[old_labels[i]], weights[i]
        d1, d2, e1, e2 = first[i], second[i], old_first[i], old_second[i]
        if d1 == e1 and labels[i] == old_labels[i]:
            for c in range(row.size):
                own[c] += w * (_terms(row[c], d1, d2)[1] - _terms(row[c], d1, e2)[1])
            continue
        for c in range(row.size):
            always, further = _terms(row[c], d1, d2)
            shared[c] += w * (always - _terms(row[c], e1, e2)[0])
            own[c] += w * further
        for c in range(row.size):
            old[c] -= w * _terms(row[c], e1, e2)[1]


@compiled(reassoc=True)
def _swap(
    columns: Array,
    weights: Array,
    medoids: Array,
    candidates: Array,
    n_sweeps: int,
    least_gain: float,
) -> None:
    """Try the candidates in turn, and swap each at once if that helps."""
    prefer_wide_vectors()
    n, K = weights.size, medoids.size
    labels, runners = np.zeros(n, np.int32), np.zeros(n, np.int32)
    first, second, terms = np.empty(n), np.empty(n), np.empty(n)
    order, ends, near = np.empty(n, np.uint32), np.empty(K + 1, np.uint64), np.empty((n, K))
    for i in range(n):
        for k in range(K):
            near[i, k] = columns[medoids[k], i]
        _rank(near, i, labels, runners, first, second)
    _group(labels, order, ends)
    n_idle = 0
    for turn in range(n_sweeps * candidates.size):
        c = candidates[turn % candidates.size]
        row, change = columns[c], 0.0
        for i in range(n):
            always, further = _terms(row[i], first[i], second[i])
            change += weights[i] * always
            terms[i] = weights[i] * further
        best, least = 0, np.inf
        for k in range(K):
            total = 0.0
            for t in range(ends[k], ends[k + 1]):
                total += terms[order[t]]
            if total < least:
                best, least = k, total
        n_idle += 1
        if change + least < -least_gain:
            medoids[best], n_idle = c, 1
            for i in range(n):
                near[i, best] = row[i]
                if (labels[i] == best) | (runners[i] == best) | (row[i] < second[i]):
                    _rank(near, i, labels, runners, first, second)
            _group(labels, order, ends)
        if n_idle == candidates.size:
            break


@compiled(inline=True)
def _rank(near: Array, i: int, labels: Array, runners: Array, first: Array, second: Array) -> None:
    label, runner, least, runner_up = 0, 0, np.inf, np.inf
    for k in range(near.shape[1]):
        value = near[i, k]
        runner = label if value < least else k if value < runner_up else runner
        label = k if value < least else label
        least, runner_up = min(least, value), min(runner_up, max(least, value))
    labels[i], runners[i], first[i], second[i] = label, runner, least, runner_up


@compiled(inline=True)
def _group(labels: Array, order: Array, ends: Array) -> None:
    """Sort the rows by cluster: those of k are order[ends[k] : ends[k + 1]]."""
    one = np.uint64(1)
    for k in range(ends.size):
        ends[k] = 0
    for i in range(labels.size):
        ends[np.uint32(labels[i])] += one
    for k in range(1, ends.size):
        ends[k] += ends[k - 1]
    for i in range(labels.size - 1, -1, -1):
        label = np.uint32(labels[i])
        ends[label] -= one
        order[ends[label]] = i


@compiled
def _best_member(D: Array, weights: Array, rows: Array, medoid: int) -> int:
    sums, present = np.zeros(rows.size), 0.0
    for i in rows:
        present += weights[i] * D[i, medoid]
        for t in range(rows.size):
            sums[t] += weights[i] * D[i, rows[t]]
    best = sums.argmin()
    return rows[best] if sums[best] < present * (1 - _ROUNDING) else medoid
