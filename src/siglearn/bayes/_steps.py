"""A sparse posterior that follows the change of one column's prior, as Tipping and Faul's does."""

from collections.abc import Callable

import numpy as np

from siglearn.bayes._table import Support, Table, inverse_of, shifted_root, squares
from siglearn.core.typing import Array

_ALIGNED = 1 - 1e-6  # a cosine above which one column can stand for another
_SPANNED = 1e-12  # the share of a column's energy below which the others explain all of it


def best_gain(scores: Array) -> Array:
    """What the best prior for a column with this squared score adds to the evidence."""
    scores = np.maximum(scores, 1)
    return scores - 1 - np.log(scores)


class Stepper:
    """Each change costs O(columns × columns in use), and loses a few digits.

    All is in units of the noise, and gains are over `Table.half`. With C the targets' covariance,
    S is aᴴC⁻¹a and Q is aᴴC⁻¹B for each column a. G has the rows of AᴴA for those in use.
    """

    def __init__(
        self, table: Table, start: Support, energies: Array, gram: Callable[[Array], Array]
    ) -> None:
        self.energies, self._gram, self._noise = energies, gram, start.noise
        self.columns, self.priors = start.columns, start.priors / start.noise
        self.G = gram(self.columns)
        Z, b = table.A[:, self.columns] * np.sqrt(self.priors), table.B / np.sqrt(start.noise)
        root = np.sqrt(self.priors)[:, None] * inverse_of(shifted_root(Z))
        self.cov = root @ root.conj().T
        self.mean = table.posterior(*start).mean / np.sqrt(start.noise)
        self.S = energies - squares(root.conj().T @ self.G, 0)
        self.Q = ((b - table.A[:, self.columns] @ self.mean).conj().T @ table.A).conj().T
        self._n_twins = self._twins(slice(None))

    @property
    def support(self) -> Support:
        """Where the changes have led."""
        return Support(self.columns, self.priors * self._noise, self._noise)

    @property
    def is_sound(self) -> bool:
        """Whether rounding has spared the variances."""
        return bool((self.cov.diagonal().real > 0).all())

    def in_use(self) -> tuple[Array, Array, Array]:
        """For each column in use: its best prior, what it adds now, and what it could add."""
        left = self.cov.diagonal().real
        # S as the other columns alone leave it. One form cancels for a weak weight, and one else.
        strong, plain = 1 / left - 1 / self.priors, self.S[self.columns] * self.priors / left
        s = np.where(2 * left < self.priors, strong, plain)
        s = np.maximum(s, _SPANNED * self.energies[self.columns])
        scores = squares(self.mean, 1) / (self.mean.shape[1] * left**2 * s)
        now = scores * s * left - np.log1p(s * self.priors)
        return np.maximum(scores - 1, 0) / s, now, best_gain(scores)

    def best_addition(self, barred: Array) -> tuple[int, float]:
        """A column, and what it would add."""
        scores = self._scores(squares(self.Q, 1), self.S, barred)
        return int(j := scores.argmax()), float(best_gain(scores[j]))

    def best_exchanges(self, barred: Array) -> tuple[Array, Array]:
        """For each column in use, the best to take its place, and what that would add."""
        left, changes = self.cov.diagonal().real[:, None], (self.cov @ self.G).conj()
        energy = np.zeros(changes.shape)
        for q, mean in zip(self.Q.T, self.mean.T, strict=True):
            energy += abs(q + changes * (mean[:, None] / left)) ** 2
        scores = self._scores(energy, self.S + abs(changes) ** 2 / left, barred)
        return scores.argmax(axis=1), best_gain(scores.max(axis=1))

    def add(self, j: int) -> None:
        """Take a column into use, with its best prior."""
        S, g = self.S[j], self._gram(np.array([j]))
        prior = max(squares(self.Q[j]) / (self.Q.shape[1] * S) - 1, 1e-12) / S
        own, line = 1 / (1 / prior + S), np.append(-self.cov @ self.G[:, j], 1)
        self.columns, self.priors = np.append(self.columns, j), np.append(self.priors, prior)
        cov = np.zeros((len(line), len(line)), self.cov.dtype)
        cov[:-1, :-1] = self.cov
        self.G, self.cov = np.vstack([self.G, g]), cov
        self.mean = np.vstack([self.mean, np.zeros(self.mean.shape[1])])
        self._shift(line, own, own * self.Q[j])
        self._n_twins += self._twins(slice(-1, None))

    def retune(self, i: int, prior: float) -> None:
        """Change the prior of the i-th column in use. Zero drops it."""
        fall, line = self.priors[i] - prior, self.cov[:, i].copy()
        gain = -fall / (line[i].real * fall + prior * self.priors[i])
        self._shift(line, gain, gain * self.mean[i])
        self.priors[i] = prior
        if not prior:
            self._n_twins -= self._twins(slice(i, i + 1))
            kept = self.priors > 0
            self.columns, self.priors = self.columns[kept], self.priors[kept]
            self.G, self.mean, self.cov = self.G[kept], self.mean[kept], self.cov[kept][:, kept]

    def _shift(self, line: Array, gain: float, weights: Array) -> None:
        change = (line.conj() @ self.G).conj()
        self.cov += gain * np.outer(line, line.conj())
        self.mean += np.outer(line, weights)
        self.S -= gain * abs(change) ** 2
        self.Q -= np.outer(change, weights)

    def _scores(self, energy: Array, S: Array, barred: Array) -> Array:
        usable = (self._n_twins == 0) & ~barred & (_SPANNED * self.energies < S)
        return np.divide(energy, self.Q.shape[1] * S, np.zeros(S.shape), where=usable)

    def _twins(self, places: slice) -> Array:
        """How many of some columns in use can stand for each column, itself included."""
        return np.sum(abs(self.G[places]) >= _ALIGNED, axis=0)
