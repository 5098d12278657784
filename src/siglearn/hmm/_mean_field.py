"""Structured variational inference: the posterior of additive chains as one chain for each.

Each chain in turn is smoothed against what the others are expected to leave of the rows. That never
lowers the bound Σₘ (ln Zₘ − E[evidenceₘ]) + E ln p(rows | states) on the log-likelihood.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.hmm._additive import AdditiveChains, Products
from siglearn.hmm._blocks import Block, split
from siglearn.hmm._emission import Training
from siglearn.hmm._gaussian_emission import Gaussians
from siglearn.hmm._joint import Stage, StateProbabilities
from siglearn.hmm._sweep import Evidence, Smoother, Sweep, own_data, refuse_impossible

_HOTTEST = 1e8
_COOLING = 0.6


class _Beliefs:
    """The probabilities of each chain's states, time last, and the mean that they add up to."""

    def __init__(self, model: AdditiveChains, rows: Array, bounds: Array) -> None:
        M, K, d = model.means.shape
        check_memory(16.0 * M * K * len(rows), "The table of probabilities", "Pass fewer rows.")
        self.blocks = list(split(rows, bounds, 4 * K * d))
        self.probs = np.full((M, K, len(rows)), 1 / K)
        self.terms = np.zeros((M, len(rows)))  # ln Zₘ − E[evidenceₘ], row by row
        self.adopt(model)
        # At first every chain is unsure, and the noise seems larger than it is. Evidence that is
        # tempered to match keeps the first chain from explaining everything.
        spreads = model.means - model.means.mean(axis=1, keepdims=True)
        heat = min(np.square(spreads @ self._noise.factors[1][0].T).sum() / K, _HOTTEST)
        while heat > 1:
            self.update(1 / heat)
            heat *= _COOLING

    def adopt(self, model: AdditiveChains) -> None:
        """Keep the beliefs, and go on under other parameters."""
        self.means, self.trellises = model.means, model.chain_trellises()
        self.laws = [Gaussians.sharing(means, model.covariance) for means in model.means]
        self._noise = Gaussians.sharing(np.zeros((1, model.n_features)), model.covariance)
        self.expected = np.tensordot(model.means, self.probs, ((0, 1), (0, 1)))

    def left_for(self, m: int | None, block: Block) -> Block:
        """The rows, less what all chains but m are expected to add."""
        data = block.data - self.expected[:, block.rows]
        if m is not None:
            data += self.means[m].T @ self.probs[m, :, block.rows]
        return block._replace(data=data)

    def evidence(self, m: int) -> Evidence:
        """The log densities that chain m sees."""
        return lambda block: self.laws[m].log_density(self.left_for(m, block))

    def _replace(self, m: int, block: Block, probs: Array) -> None:
        self.expected[:, block.rows] += self.means[m].T @ (probs - self.probs[m, :, block.rows])
        self.probs[m, :, block.rows] = probs

    def update(self, temper: float = 1.0) -> None:
        """Smooth each chain once."""
        self.counts = []
        for m, trellis in enumerate(self.trellises):
            fields = [b._replace(data=temper * self.evidence(m)(b)) for b in self.blocks]
            sweep = Smoother(trellis, own_data, fields)
            refuse_impossible(sweep.steps)
            for block, probs in sweep.posteriors():
                seen = (probs * block.data).sum(axis=0)
                self.terms[m, block.rows] = sweep.steps[block.rows] - seen
                self._replace(m, block, probs)
            self.counts.append((sweep.initial_counts, sweep.counts))

    def bound(self) -> Array:
        """Each row's part of the bound, after an update."""
        steps, M = self.terms.sum(axis=0), len(self.means)
        for block in self.blocks:
            # Each chain's expected density has its own variance in it, and all have the mean's.
            steps[block.rows] -= (M - 1) * self._noise.log_density(self.left_for(None, block))[0]
            for m in range(M):
                steps[block.rows] += (self.probs[m, :, block.rows] * self.evidence(m)(block)).sum(0)
        return steps

    def products(self) -> Products:
        """What the M-step needs. The squares are put together as the bound is."""
        M, K, _ = self.means.shape
        whole = self._noise.moments(
            (self.left_for(None, b), np.ones((1, b.data.shape[1]))) for b in self.blocks
        )
        each = [
            law.moments((self.left_for(m, b), self.probs[m, :, b.rows]) for b in self.blocks)
            for m, law in enumerate(self.laws)
        ]
        ss = np.zeros((M * K, M * K))
        for block in self.blocks:
            s = self.probs[:, :, block.rows].reshape(M * K, -1)
            ss += (s * ~np.isnan(block.data).all(axis=0)) @ s.T
        for m, moments in enumerate(each):
            ss[m * K : (m + 1) * K, m * K : (m + 1) * K] = np.diag(moments.weight)
        sr = np.vstack([moments.mean * moments.weight[:, None] for moments in each])
        rr = sum(moments.about_zero.sum(axis=0) for moments in each)
        return Products(ss, sr, rr - (M - 1) * whole.about_zero[0], whole.weight[0])

    def harden(self) -> Array:
        """Give each chain in turn its best path, and return them all."""
        for m, trellis in enumerate(self.trellises):
            for block, probs in Sweep(trellis, self.evidence(m), self.blocks, True).posteriors():
                self._replace(m, block, probs)
        return self.probs.argmax(axis=1).T


@dataclass(frozen=True)
class MeanField(AdditiveChains):
    """Chains that are smoothed, scored and fitted by the bound. Their filter is still exact."""

    max_iter: int
    tol: float

    def _settled(self, rows: Array, bounds: Array) -> tuple[_Beliefs, Array]:
        monitor, before = Monitor(self.max_iter, self.tol), -np.inf
        beliefs = _Beliefs(self, rows, bounds)
        while True:
            beliefs.update()
            steps = beliefs.bound()
            if monitor.stops(steps.sum(), abs(steps.sum() - before) / len(rows)):
                monitor.warn_if_early("Variational inference")
                return beliefs, steps
            before = steps.sum()

    def smooth(self, rows: Array, bounds: Array) -> StateProbabilities:
        beliefs, steps = self._settled(rows, bounds)
        probs = beliefs.probs / beliefs.probs.sum(axis=1, keepdims=True)
        return StateProbabilities(probs.transpose(2, 0, 1).copy(), float(steps.sum()), steps)

    def score(self, rows: Array, bounds: Array) -> float:
        return float(self._settled(rows, bounds)[1].sum())

    def decode(self, rows: Array, bounds: Array) -> Array:
        beliefs = self._settled(rows, bounds)[0]
        paths = beliefs.harden()
        for _ in range(self.max_iter):
            before, paths = paths, beliefs.harden()
            if np.array_equal(before, paths):
                break
        return paths

    def draw_paths(
        self, rows: Array, bounds: Array, n_draws: int, rng: np.random.Generator
    ) -> Array:
        beliefs = self._settled(rows, bounds)[0]
        sweeps = (
            Sweep(trellis, beliefs.evidence(m), beliefs.blocks)
            for m, trellis in enumerate(beliefs.trellises)
        )
        return np.stack([sweep.paths(n_draws, rng) for sweep in sweeps], axis=-1)

    def climb(self, rows: Array, bounds: Array, training: Training, best: bool) -> Iterator[Stage]:
        model, beliefs = self, _Beliefs(self, rows, bounds)
        while True:
            beliefs.update()
            yield Stage(model, float(beliefs.bound().sum()), beliefs.probs.sum(axis=2))
            starts, moves = zip(*beliefs.counts, strict=True)
            model = model.maximized(starts, moves, beliefs.products(), training)
            beliefs.adopt(model)
