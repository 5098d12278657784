"""The losses that boosting descends. Scores have a row for each output and a column a sample."""

from abc import ABC, abstractmethod

import numpy as np

from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array

_LEAST_CURVATURE = 1e-16


class Loss(ABC):
    """A loss of some targets, with their weights."""

    def __init__(self, target: Array, weight: Array) -> None:
        self.target, self.weight = target, weight

    @abstractmethod
    def start(self) -> Array:
        """The best constant score."""

    @abstractmethod
    def at(self, scores: Array) -> tuple[Array, Array, Array]:
        """Each sample's loss, and minus its gradient and its curvature, all times its weight."""


class Squared(Loss):
    """(y − F)²/2."""

    def start(self) -> Array:
        first = self.target[:1]  # so that a constant target comes out exactly
        return first + np.average(self.target - first, weights=self.weight)

    def at(self, scores: Array) -> tuple[Array, Array, Array]:
        errors = self.target - scores
        slopes = errors * self.weight
        return errors[0] * slopes[0] / 2, slopes, self.weight[None]


class Absolute(Loss):
    """|y − F|. It has no curvature, so the weights stand in for it."""

    def start(self) -> Array:
        return np.array([median(self.target, self.weight)])

    def at(self, scores: Array) -> tuple[Array, Array, Array]:
        errors = self.target - scores
        return abs(errors[0]) * self.weight, np.sign(errors) * self.weight, self.weight[None]

    def excess(self, scores: Array, start: Array, rows: Array) -> float:
        """The rows' loss less that of the start. How far out an outlier lies has no part in it."""
        near = self.target[rows].clip(np.minimum(scores, start), np.maximum(scores, start))
        return float(((abs(near - scores) - abs(near - start)) * self.weight[rows]).sum())


class Log(Loss):
    """−ln P(y). Two classes have one score, their log-odds; more have one each, for a softmax."""

    def __init__(self, target: Array, weight: Array) -> None:
        super().__init__(target.astype(int), weight)
        n_bytes = 8 * len(target) * target.max()
        check_memory(n_bytes, "A score for each row and class", "Use a forest, or fewer classes.")
        self._own = self.target * len(target) + np.arange(len(target))
        self._signs = 2 * target - 1

    def start(self) -> Array:
        logs = np.log(np.bincount(self.target, self.weight))
        return np.diff(logs) if len(logs) == 2 else logs - logs.mean()

    def at(self, scores: Array) -> tuple[Array, Array, Array]:
        if len(scores) == 1:
            margins = scores[0] * self._signs
            odds = np.exp(-abs(margins))
            likelier = 1 / (1 + odds)
            losses = np.log1p(odds) - np.minimum(margins, 0)
            slopes = (np.where(margins > 0, odds, 1) * likelier * self._signs)[None]
            curvatures = (odds * likelier**2)[None]
        else:
            slopes = scores - scores.max(axis=0)
            own = slopes.ravel()[self._own]
            total = np.exp(slopes, out=slopes).sum(axis=0)
            slopes *= -1 / total
            losses, curvatures = np.log(total) - own, -1 - slopes
            curvatures *= slopes
            slopes.ravel()[self._own] += 1
        np.maximum(curvatures, _LEAST_CURVATURE, out=curvatures)
        slopes *= self.weight
        curvatures *= self.weight
        return losses * self.weight, slopes, curvatures


def median(values: Array, weight: Array) -> float:
    """The weighted median: the middle of the interval, where it is not unique."""
    order = values.argsort()
    below = np.cumsum(weight[order])
    middle = below.searchsorted(below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[middle]].mean())
