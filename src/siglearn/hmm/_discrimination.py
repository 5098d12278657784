"""Discriminative training: moving the models of all classes so that the right class wins."""

from collections.abc import Container
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from siglearn.core.typing import Array
from siglearn.hmm._joint import SingleChain
from siglearn.hmm._sweep import Sweep
from siglearn.hmm._tables import logit_slope, tilted


class Discrimination:
    """−Σ ln P(true class | sequence) + α‖x‖²/2, as a function of a step x from the given models.

    The step is in the logits of the tables, and in standard deviations for the means.
    """

    def __init__(
        self,
        models: list[SingleChain],
        free: Container[str],
        data: tuple[Array, Array],
        codes: Array,
        log_priors: Array,
        alpha: float,
    ) -> None:
        self.models, self.codes, self.log_priors, self.alpha = models, codes, log_priors, alpha
        self.bounds, self.blocks = data[1], list(models[0].blocks(*data))
        slopes = self._slopes(models[0], models[0].sweep(self.blocks), np.zeros(len(codes)))
        self.shapes = {name: slope.shape for name, slope in slopes.items() if name in free}
        self.sizes = [slopes[name].size for name in self.shapes]
        self.start = np.zeros(len(models) * sum(self.sizes))

    def moved(self, x: Array) -> list[SingleChain]:
        """The models after a step."""
        models = []
        for model, part in zip(self.models, np.split(x, len(self.models)), strict=True):
            pieces = zip(self.shapes.items(), np.split(part, np.cumsum(self.sizes)), strict=False)
            steps = {name: piece.reshape(shape) for (name, shape), piece in pieces}
            chain = replace(
                model.chain,
                initial_probs=tilted(model.chain.initial_probs, steps.get("initial_probs")),
                transition=tilted(model.chain.transition, steps.get("transition")),
            )
            models.append(SingleChain(chain, model.law.moved(steps)))
        return models

    def __call__(self, x: Array) -> tuple[float, Array, float]:
        """The value, the gradient, and the share of the value that is left to gain if convex."""
        models = self.moved(x)
        sweeps = [model.sweep(self.blocks) for model in models]
        scores = np.array([np.add.reduceat(sweep.steps, self.bounds[:-1]) for sweep in sweeps])
        logs = log_softmax(scores + self.log_priors[:, None], axis=0)
        is_true = self.codes == np.arange(len(models))[:, None]
        value = float(self.alpha * (x @ x) / 2 - logs[is_true].sum())
        slopes = map(self._slopes, models, sweeps, is_true - np.exp(logs))
        rises = [np.zeros(0), *(found[name] for found in slopes for name in self.shapes)]
        gradient = self.alpha * x - np.concatenate(rises, axis=None)
        return value, gradient, gradient @ gradient / (2 * self.alpha) / max(value, 1.0)

    def _slopes(self, model: SingleChain, sweep: Sweep, weights: Array) -> dict[str, Array]:
        """The gradient of the weighted sum of the sequences' log-likelihoods."""
        weights = np.repeat(weights, np.diff(self.bounds))
        parts = list(sweep.posteriors(weights))
        up, down = (
            model.law.slopes((block, probs * side[block.rows]) for block, probs in parts)
            for side in (np.maximum(weights, 0), np.maximum(-weights, 0))
        )
        slopes = {name: up[name] - down[name] for name in up}
        for name, counts in model.chain.counts(sweep).items():
            slopes[name] = logit_slope(getattr(model.chain, name), counts)
        return slopes
