"""What training minimises: a loss on the outputs, and a penalty on the weights."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from siglearn.core.typing import Array
from siglearn.neural._torch import Tensor, torch


class Loss(ABC):
    """A negative log-likelihood of targets, given a network's outputs."""

    @abstractmethod
    def each(self, outputs: Tensor, Y: Tensor) -> Tensor:
        """The loss of each row."""

    @abstractmethod
    def roots(self, outputs: Tensor) -> Tensor:
        """R of shape (outputs, rows, outputs), with Σₖ Rₖ Rₖᵀ each row's second derivative."""

    @abstractmethod
    def baseline(self, Y: Array, weights: Array | None) -> float:
        """The mean loss of the best constant output."""

    def floor(self, Y: Array, weights: Array | None) -> float:
        """The mean loss of perfect outputs."""
        return 0.0


@dataclass(frozen=True)
class Squared(Loss):
    """½‖ŷ − y‖², in which each output may have a ``precision`` of its own."""

    precision: Array | None = None

    def each(self, outputs: Tensor, Y: Tensor) -> Tensor:
        """Half the weighted sum of squares."""
        squares = torch.nn.functional.mse_loss(outputs, Y, reduction="none")
        if self.precision is None:
            return squares.sum(dim=1) / 2
        return squares @ outputs.new_tensor(self.precision / 2)

    def roots(self, outputs: Tensor) -> Tensor:
        """The second derivative is the precision."""
        roots = 1 if self.precision is None else outputs.new_tensor(np.sqrt(self.precision))
        return unit_directions(outputs) * roots

    def baseline(self, Y: Array, weights: Array | None) -> float:
        """Half the variance."""
        centered = Y - np.average(Y, 0, weights)
        return float(np.average(np.einsum("ij,ij->i", centered, centered), 0, weights)) / 2


class Bernoulli(Loss):
    """The cross-entropy of independent yes-or-no targets, from their log-odds."""

    def each(self, outputs: Tensor, Y: Tensor) -> Tensor:
        """The sum over the outputs."""
        entropy = torch.nn.functional.binary_cross_entropy_with_logits
        return entropy(outputs, Y, reduction="none").sum(dim=1)

    def roots(self, outputs: Tensor) -> Tensor:
        """The second derivative is p(1 − p)."""
        return _identity(outputs) * (outputs.sigmoid() * (-outputs).sigmoid()).sqrt()

    def baseline(self, Y: Array, weights: Array | None) -> float:
        """The entropy of the columns."""
        p = np.average(Y, 0, weights).clip(0, 1)
        return float(np.sum(entr(p) + entr(1 - p)))

    def floor(self, Y: Array, weights: Array | None) -> float:
        """A target between 0 and 1 has an entropy of its own."""
        Y = Y.clip(0, 1)
        return float(np.average(np.sum(entr(Y) + entr(1 - Y), axis=1, dtype=float), 0, weights))


class Softmax(Loss):
    """The cross-entropy of one class among several, from their logits."""

    def each(self, outputs: Tensor, Y: Tensor) -> Tensor:
        """Y holds the places of the classes."""
        return torch.nn.functional.cross_entropy(outputs, Y, reduction="none")

    def roots(self, outputs: Tensor) -> Tensor:
        """diag(p) − ppᵀ is Σₖ pₖ(eₖ − p)(eₖ − p)ᵀ."""
        p = outputs.softmax(dim=1)
        return (_identity(outputs) - p) * p.sqrt().T[:, :, None]

    def baseline(self, Y: Array, weights: Array | None) -> float:
        """The entropy of the classes."""
        counts = np.bincount(Y, weights)
        return float(entr(counts / counts.sum()).sum())


def unit_directions(outputs: Tensor) -> Tensor:
    """Each output by itself, in the shape of `Loss.roots`."""
    return _identity(outputs).expand(-1, len(outputs), -1)


def _identity(outputs: Tensor) -> Tensor:
    return torch.eye(outputs.shape[1], dtype=outputs.dtype, device=outputs.device)[:, None]


@dataclass(frozen=True)
class Penalty:
    """½ Σ dθ² for the ``decay`` d of each weight; with a ``threshold`` t, ½ Σ dθ²/(t² + θ²)."""

    decay: Tensor
    threshold: float | None = None

    def value(self, theta: Tensor) -> Tensor:
        """The penalty."""
        squares = theta.square()
        if self.threshold is not None:
            squares = squares / (self.threshold**2 + squares)
        return self.decay @ squares / 2

    def stiffness(self, theta: Tensor) -> Tensor:
        """The gradient over θ. It serves as the curvature, which for elimination turns negative."""
        if self.threshold is None:
            return self.decay
        return self.decay * (self.threshold / (self.threshold**2 + theta.square())).square()
