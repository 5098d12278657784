"""The steps of EM for experts under a tree of softmax gates.

Inputs are standardised columns Z of shape (q, n), whose last row is 1. A block's statistics are the
gradient and the curvature of each gate and expert, so the M-step is one Newton step on each. That
is exact for linear experts, and is halved if it overshoots for the others.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from siglearn.convex._class_losses import weighted_gram
from siglearn.core.typing import Array
from siglearn.mixture._em import Family, Repairs, Statistics, responsibilities, weighted_sum
from siglearn.mixture._em_rows import Block
from siglearn.mixture._em_spread import first_labels
from siglearn.stats._gaussian_gaps import HALF_LOG_2PI

_DAMPING = 1e-10  # of a Newton step, so that it moves no fixed point
_SPIKE = 0.01  # of the pooled variance, below which an expert with few rows has collapsed


@dataclass(frozen=True, eq=False)
class Experts:
    """A softmax has a row of coefficients for each outcome, and a linear expert has one row.

    Gates are listed level by level, and the children of gate g are the nodes Bg + 1 to Bg + B.
    """

    gates: Array
    experts: Array
    variances: Array
    floors: Array


def log_softmaxes(coef: Array, Z: Array) -> Array:
    """The log probabilities, of shape (m, B, n), of m softmaxes. Each takes the last rows of Z."""
    m, B, q = coef.shape
    return log_softmax((coef.reshape(m * B, q) @ Z[len(Z) - q :]).reshape(m, B, -1), axis=1)


def log_priors(log_gates: Array) -> Array:
    """The log of the product of the gates on the way to each expert."""
    logs, at = np.zeros((1, log_gates.shape[2])), 0
    while at < len(log_gates):
        level, at = log_gates[at : at + len(logs)], at + len(logs)
        logs = (logs[:, None] + level).reshape(-1, logs.shape[1])
    return logs


def log_normals(errors: Array, variances: Array) -> Array:
    """The log density of each expert's errors."""
    deviations = np.sqrt(variances)[:, None]
    with np.errstate(over="ignore"):
        return -((errors / deviations) ** 2) / 2 - (np.log(deviations) + HALF_LOG_2PI)


def _branches(shares: Array, B: int) -> Array:
    """The share of each row that passes each branch of each gate."""
    levels = [shares.reshape(-1, B, shares.shape[1])]
    while len(levels[0]) > 1:
        levels.insert(0, levels[0].sum(axis=1).reshape(-1, B, shares.shape[1]))
    return np.concatenate(levels)


def _softmax_sums(log_probs: Array, targets: Array, Z: Array) -> tuple[Array, Array]:
    """The gradients for weighted targets, and Σ w pᵢ pⱼ zzᵀ for each pair of outcomes i < j."""
    probs, totals = np.exp(log_probs), targets.sum(axis=1, keepdims=True)
    first, second = np.triu_indices(probs.shape[1], 1)
    grams = np.empty((len(probs), len(first), len(Z), len(Z)))
    for p, total, own in zip(probs, totals[:, 0], grams, strict=True):
        for i, j, gram in zip(first, second, own, strict=True):
            gram[:] = weighted_gram(Z, total * p[i] * p[j])
    return ((targets - totals * probs) @ Z.T).ravel(), grams.ravel()


def _softmax_step(coef: Array, gradients: Array, grams: Array, ridge: float) -> Array:
    """A Newton step. The curvature is Σ pᵢpⱼ(eᵢ − eⱼ)(eᵢ − eⱼ)ᵀ, in which nothing cancels."""
    (m, B, q), (first, second) = coef.shape, np.triu_indices(coef.shape[1], 1)
    blocks = np.zeros((m, B, B, q, q))
    blocks[:, first, second] = blocks[:, second, first] = -grams.reshape(m, len(first), q, q)
    blocks[:, range(B), range(B)] = -blocks.sum(axis=2)
    hessians = blocks.transpose(0, 1, 3, 2, 4).reshape(m, B * q, B * q) + ridge * np.eye(B * q)
    steps = _solve(hessians, gradients.reshape(m, -1) - ridge * coef.reshape(m, -1))
    moved = coef + steps.reshape(coef.shape)
    return moved - moved.mean(axis=1, keepdims=True)


def _solve(curvatures: Array, gradients: Array) -> Array:
    levels = curvatures.diagonal(axis1=1, axis2=2).max(axis=1)
    levels = np.where(levels > 1e-280, levels, 1)[:, None, None]
    damped = curvatures / levels + _DAMPING * np.eye(curvatures.shape[1])
    return np.linalg.solve(damped, gradients[..., None] / levels)[..., 0]


@dataclass(frozen=True, eq=False)
class ExpertFamily(Family[Experts]):
    """The gates, and all else that does not depend on what the experts predict."""

    n_children: int
    depth: int
    is_gated: bool
    ridge: float
    center: Array
    scales: Array

    @abstractmethod
    def _blank(self, K: int, q: int) -> tuple[Array, Array, Array]:
        """Experts that know nothing, their variances and the floors of those."""

    @abstractmethod
    def _judge(self, parameters: Experts, Z: Array, y: Array) -> tuple[Array, Array]:
        """The log probability of y under each expert, and what `_sums` can reuse."""

    @abstractmethod
    def _sums(self, work: Array, shares: Array, Z: Array, y: Array) -> tuple[Array, Array]:
        """The first and second statistics of the experts, flat."""

    @abstractmethod
    def _improve(self, parameters: Experts, counts: Array, first: Array, second: Array) -> Experts:
        """The M-step of the experts."""

    def design(self, X: Array) -> Array:
        Z = np.ones((X.shape[1] + 1, len(X)))
        Z[:-1] = ((X - self.center) / self.scales).T
        return Z

    def start(self, rows: Block, rng: np.random.Generator, attempt: int) -> Experts:
        """Experts take regions of the inputs or, in turn, a few random rows each.

        Random shares of all the rows would make the experts nearly equal, and start at a saddle.
        """
        Z, B, K = self.design(rows.X), self.n_children, self.n_children**self.depth
        n_gates = sum(B**level for level in range(self.depth))
        gates = np.zeros((n_gates, B, len(Z) if self.is_gated else 1))
        blank, shares = Experts(gates, *self._blank(K, len(Z))), np.zeros((K, len(rows.X)))
        by_region = self.is_gated and attempt % 2 == 0
        if by_region:
            labels = self._regions(Z[:-1].T, rows.weights, attempt, rng)
            shares[labels, np.arange(len(labels))] = rows.weights
        else:
            for own in shares:
                drawn = rng.choice(len(own), 2 * len(Z), p=rows.weights / rows.weights.sum())
                np.add.at(own, drawn, min(rows.weights.mean(), 1))
        fitted = self.maximize(self._statistics(blank, rows, shares), blank)
        return replace(
            fitted, gates=fitted.gates if by_region else gates, variances=blank.variances
        )

    def _regions(self, Z: Array, weights: Array, attempt: int, rng: np.random.Generator) -> Array:
        labels, method = np.zeros(len(Z), int), "k-means++" if attempt else "kmeans"
        for _ in range(self.depth):
            parents, labels = labels, self.n_children * labels
            for own in (parents == parent for parent in np.unique(parents)):
                labels[own] += first_labels(Z[own], weights[own], self.n_children, method, rng)[1]
        return labels

    def expect(self, parameters: Experts, block: Block) -> Statistics:
        if not block.weights.all():  # what such rows hold must not matter, even if it overflows
            if not (kept := block.weights > 0).any():
                blank = Block(self.center[None], np.ones(1), block.y[:1] * 0)
                return self._statistics(parameters, blank).times(0)
            block = Block(block.X[kept], block.weights[kept], block.y[kept])
        return self._statistics(parameters, block)

    def _statistics(
        self, parameters: Experts, block: Block, shares: Array | None = None
    ) -> Statistics:
        Z, log_likelihood = self.design(block.X), 0.0
        log_gates = log_softmaxes(parameters.gates, Z)
        terms, work = self._judge(parameters, Z, block.y)
        if shares is None:
            shares = np.ascontiguousarray(terms + log_priors(log_gates))
            log_likelihood = weighted_sum(block.weights, responsibilities(shares, block.weights))
        inputs = Z if self.is_gated else Z[-1:]
        of_gates = _softmax_sums(log_gates, _branches(shares, self.n_children), inputs)
        first, second = map(np.append, of_gates, self._sums(work, shares, Z, block.y))
        return Statistics(block.weights.sum(), log_likelihood, shares.sum(axis=1), first, second)

    def maximize(self, statistics: Statistics, parameters: Experts) -> Experts:
        m, B, q = parameters.gates.shape
        gradients, first = np.split(statistics.first, [m * B * q])
        grams, second = np.split(statistics.second, [m * B * (B - 1) // 2 * q * q])
        gates = _softmax_step(parameters.gates, gradients, grams, self.ridge)
        return replace(self._improve(parameters, statistics.counts, first, second), gates=gates)

    def penalty(self, parameters: Experts) -> float:
        return self.ridge * float(np.sum(parameters.gates**2)) / 2

    def retreat(self, before: Experts, after: Experts) -> Experts:
        return replace(after, gates=(before.gates + after.gates) / 2)


@dataclass(frozen=True, eq=False)
class LinearExperts(ExpertFamily):
    """Experts that predict y − ``level`` with Gaussian noise."""

    level: float
    variance: float
    floor: float
    unit: float
    shared_noise: bool

    def _blank(self, K: int, q: int) -> tuple[Array, Array, Array]:
        return np.zeros((K, 1, q)), np.full(K, self.variance), np.full(K, self.floor)

    def _judge(self, parameters: Experts, Z: Array, y: Array) -> tuple[Array, Array]:
        errors = (y - self.level) - parameters.experts[:, 0] @ Z
        return log_normals(errors, parameters.variances), errors

    def _sums(self, work: Array, shares: Array, Z: Array, y: Array) -> tuple[Array, Array]:
        weighted = shares * work
        first = np.column_stack([weighted @ Z.T, np.einsum("kn,kn->k", weighted, work)])
        return first.ravel(), np.ravel([weighted_gram(Z, own) for own in shares])

    def _improve(self, parameters: Experts, counts: Array, first: Array, second: Array) -> Experts:
        K, _, q = parameters.experts.shape
        sums, grams = first.reshape(K, q + 1), second.reshape(K, q, q)
        steps = _solve(grams, sums[:, :q])
        gains = np.sum(steps * (2 * sums[:, :q] - (grams @ steps[..., None])[..., 0]), axis=1)
        squares = sums[:, q] - gains
        variances = np.full(K, squares.sum() / counts.sum())
        if not self.shared_noise:
            np.divide(squares, counts, out=variances, where=counts > 0)
        experts = parameters.experts + steps[:, None]
        return replace(
            parameters, experts=experts, variances=np.maximum(variances, parameters.floors)
        )

    def collapsed(self, statistics: Statistics, parameters: Experts) -> Array:
        return parameters.floors > self.floor

    def faulty(self, statistics: Statistics, parameters: Experts, repairs: Repairs) -> Array:
        """Those that fit their rows far better than the others do, and have hardly any."""
        counts, variances = statistics.counts, parameters.variances
        is_starved = counts < (parameters.experts.shape[2] + 1.5) * self.unit
        is_spike = variances < _SPIKE * (counts @ variances) / counts.sum()
        return is_starved & is_spike & (parameters.floors == self.floor)

    def repair(self, parameters: Experts, faulty: Array, repairs: Repairs) -> Experts:
        floors = np.where(faulty, np.median(parameters.variances[~faulty]), parameters.floors)
        floors = np.where(faulty, np.maximum(floors, 2 * self.floor), floors)
        return replace(
            parameters, variances=np.maximum(parameters.variances, floors), floors=floors
        )


@dataclass(frozen=True, eq=False)
class SoftmaxExperts(ExpertFamily):
    """Experts that give the probabilities of classes, whose codes are y."""

    n_classes: int

    def _blank(self, K: int, q: int) -> tuple[Array, Array, Array]:
        return np.zeros((K, self.n_classes, q)), np.empty(0), np.empty(0)

    def _judge(self, parameters: Experts, Z: Array, y: Array) -> tuple[Array, Array]:
        logs = log_softmaxes(parameters.experts, Z)
        return logs[:, y, np.arange(len(y))], logs

    def _sums(self, work: Array, shares: Array, Z: Array, y: Array) -> tuple[Array, Array]:
        return _softmax_sums(work, shares[:, None] * (y == np.arange(self.n_classes)[:, None]), Z)

    def _improve(self, parameters: Experts, counts: Array, first: Array, second: Array) -> Experts:
        experts = _softmax_step(parameters.experts, first, second, self.ridge)
        return replace(parameters, experts=experts)

    def penalty(self, parameters: Experts) -> float:
        return super().penalty(parameters) + self.ridge * float(np.sum(parameters.experts**2)) / 2

    def retreat(self, before: Experts, after: Experts) -> Experts:
        return replace(super().retreat(before, after), experts=(before.experts + after.experts) / 2)
