"""How well a set of parents explains a variable, and tests of independence."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import chdtrc, ndtr, xlogy

from siglearn.core.compiled import compiled
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.graphical._rows import merged
from siglearn.graphical._space import offsets

CRITERIA = "bic", "bdeu", "k2"

_LARGEST_TABLE = 2**20
_TINY = 1e-12


class Statistics(ABC):
    """What the methods of structure learning ask of the rows."""

    n_variables: int

    tolls: Array | None = None
    """What an edge between each pair costs beside its score, where gaps were filled in."""

    @abstractmethod
    def toggles(self, child: int, parents: Sequence[int]) -> Array:
        """The family's score with each variable added or removed; at the child, as it stands."""

    @abstractmethod
    def information(self) -> Array:
        """The mutual information of each pair."""

    @abstractmethod
    def p_value(self, a: int, b: int, given: Sequence[int]) -> float:
        """The chance of so much dependence, if two variables are independent given some others."""


class Counts(Statistics):
    """Of discrete rows. Scores need whole ones; the rest use each that shows what they ask."""

    def __init__(
        self, cards: Array, codes: Array, weights: Array, criterion: str, sample_size: float
    ) -> None:
        codes, self.weights, _ = merged(codes, weights)
        self.cards, self.columns, self.n_variables = cards, codes.T.copy(), len(cards)
        self._rule, self._starts = (CRITERIA.index(criterion), sample_size), offsets(cards)
        # Only what differs from a column's commonest state is counted, and the rest is inferred.
        tallies = (np.bincount(column + 1, minlength=2)[1:] for column in self.columns)
        self._modes = np.array([tally.argmax() for tally in tallies])
        rare = codes != self._modes
        self._rare = offsets(rare.sum(axis=1)), (codes + self._starts[:-1])[rare].astype(np.uint32)

    def toggles(self, child: int, parents: Sequence[int]) -> Array:
        """One pass over the rows counts the family beside every other variable."""
        family = np.array([*parents, child])
        n_bytes = 8 * np.prod(self.cards[family], dtype=float) * self._starts[-1]
        check_memory(n_bytes, "Counting a family", "Lower max_parents, or merge rare states.")
        table, beside = _count(self.columns, self.weights, self.cards, family, *self._rare)
        return _toggles(table, beside, self.cards, self._modes, family, *self._rule)

    def information(self) -> Array:
        """From the rows that show both."""
        found = np.zeros((self.n_variables, self.n_variables))
        for a, b in combinations(range(self.n_variables), 2):
            table = pair_table(self.columns, self.weights, self.cards, [a, b])
            found[a, b] = found[b, a] = g_squared(table) / (2 * table.sum() or 1)
        return found

    def p_value(self, a: int, b: int, given: Sequence[int]) -> float:
        """By G². A state that a stratum lacks gives it no degree of freedom."""
        table = pair_table(self.columns, self.weights, self.cards, [a, b, *given])
        rows, columns = (np.maximum(table.any(axis=k).sum(axis=1) - 1, 0) for k in (1, 2))
        return float(chdtrc(freedom, g_squared(table))) if (freedom := rows @ columns) else 1.0


def pair_table(columns: Array, weights: Array, cards: Array, variables: Sequence[int]) -> Array:
    """The counts of the first two variables, in each joint state of the others that occurs."""
    (a, b, *others), cards = columns[list(variables)], cards[list(variables)]
    whole, strata, n_strata = (a >= 0) & (b >= 0), np.zeros(len(a), np.int64), 1
    for column, card in zip(others, cards[2:].tolist(), strict=True):
        whole, strata, n_strata = whole & (column >= 0), strata * card + column, n_strata * card
        if n_strata > len(a):
            kinds, strata = np.unique(strata, return_inverse=True)
            n_strata = len(kinds)
    size = n_strata * int(cards[0] * cards[1])
    check_memory(32 * size, "A test of independence", "Lower max_parents, or merge rare states.")
    cells = ((strata * cards[0] + a) * cards[1] + b)[whole]
    return np.bincount(cells, weights[whole], size).reshape(-1, *cards[:2]) * 1.0


def g_squared(table: Array) -> float:
    """2ΣO·ln(O/E), for independence of the last two axes within each entry of the first."""
    margins = table, table.sum(axis=(1, 2)), table.sum(axis=1), table.sum(axis=2)
    cells, strata, rows, columns = (xlogy(counts, counts).sum() for counts in margins)
    return max(2 * float(cells + strata - rows - columns), 0.0)


@compiled
def _count(
    columns: Array, weights: Array, cards: Array, family: Array, starts: Array, rare: Array
) -> tuple[Array, Array]:
    cells, size = np.zeros(len(weights), np.int64), 1
    for v in family:
        size *= cards[v]
        for row in range(len(cells)):
            cells[row] = cells[row] * cards[v] + columns[v, row]
    table, beside = np.zeros(size), np.zeros((size, cards.sum()))
    for row in range(len(cells)):
        cell, weight = np.uint64(cells[row]), weights[row]
        table[cell] += weight
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            beside[cell, rare[k]] += weight
    return table, beside


@compiled
def _score(table: Array, criterion: int, sample_size: float) -> float:
    """Of counts with a row for each joint state of the parents."""
    q, r = table.shape
    a, total = sample_size / (q * r) if criterion == 1 else 1.0, 0.0
    for row in table:
        n = row.sum()
        if n > 0:
            total += math.lgamma(r * a) - math.lgamma(r * a + n) if criterion else 0.0
            for count in row:
                if count > 0 and criterion:
                    total += math.lgamma(a + count) - math.lgamma(a)
                elif count > 0:
                    total += count * math.log(count / n)
    return total if criterion else total - max(math.log(table.sum()), 0) * q * (r - 1) / 2


@compiled
def _toggles(
    table: Array,
    beside: Array,
    cards: Array,
    modes: Array,
    family: Array,
    criterion: int,
    sample_size: float,
) -> Array:
    r, scores, start = cards[family[-1]], np.full(len(cards), -np.inf), 0
    for v, card in enumerate(cards):
        if v not in family and card > 1 and card * len(table) <= _LARGEST_TABLE:
            wider = np.empty((card, len(table)))
            for cell, total in enumerate(table):
                rest = total
                for state in range(card):
                    wider[state, cell] = beside[cell, start + state]
                    rest -= wider[state, cell]
                wider[modes[v], cell] = rest if rest > _TINY * total else 0.0
            scores[v] = _score(wider.reshape(-1, r), criterion, sample_size)
        start += card
    inner = len(table)
    for v in family[:-1]:
        inner //= cards[v]
        narrower = np.zeros(len(table) // cards[v])
        for cell, total in enumerate(table):
            narrower[cell // (inner * cards[v]) * inner + cell % inner] += total
        scores[v] = _score(narrower.reshape(-1, r), criterion, sample_size)
    scores[family[-1]] = _score(table.reshape(-1, r), criterion, sample_size)
    return scores


class Correlations(Statistics):
    """Of rows from a Gaussian, by way of their covariance. The score is the BIC.

    ``seen`` is how many rows each pair's covariance is worth.
    """

    def __init__(self, cov: Array, n_rows: float, seen: Array | None = None) -> None:
        self._seen = np.full(cov.shape, n_rows) if seen is None else seen
        self._scale = np.sqrt(np.where(cov.diagonal() > 0, cov.diagonal(), 1))
        self._matrix = cov / np.outer(self._scale, self._scale)
        self.n_variables, self._n = len(cov), n_rows
        np.fill_diagonal(self._matrix, 1 + _TINY)

    def _partial(self, rows: Sequence[int], given: Sequence[int]) -> tuple[Array, Array]:
        """Some rows of the covariance that is left, given some variables; and its diagonal."""
        known = self._matrix[list(given)]
        gains = np.linalg.solve(known[:, list(given)], known)
        left = self._matrix.diagonal() - np.sum(known * gains, axis=0)
        return self._matrix[list(rows)] - known[:, list(rows)].T @ gains, np.maximum(left, _TINY)

    def toggles(self, child: int, parents: Sequence[int]) -> Array:
        """By the variance that each regression leaves."""
        (shared,), left = self._partial([child], parents)
        variances, counts = left[child] - shared**2 / left, np.full(len(left), len(parents) + 3)
        variances[child], counts[child] = left[child], len(parents) + 2
        for v in parents:
            variances[v] = self._partial([], [u for u in parents if u != v])[1][child]
            counts[v] = len(parents) + 1
        logs = np.log(2 * np.pi * np.e * np.maximum(variances, 1e3 * _TINY))
        return -self._n * (logs / 2 + np.log(self._scale[child])) - np.log(self._n) * counts / 2

    def information(self) -> Array:
        """−ln(1 − ρ²)/2."""
        return -np.log(np.maximum(1 - self._matrix**2, _TINY)) / 2

    def p_value(self, a: int, b: int, given: Sequence[int]) -> float:
        """By Fisher's z of the partial correlation."""
        (shared,), left = self._partial([a], given)
        freedom = self._seen[np.ix_([a, b], [a, b, *given])].min() - len(given) - 3
        if min(left[a], left[b]) < 1e3 * _TINY or freedom <= 0:
            return 1.0
        rho = min(abs(shared[b]) / math.sqrt(left[a] * left[b]), 1 - _TINY)
        return float(2 * ndtr(-math.sqrt(freedom) * math.atanh(rho)))
