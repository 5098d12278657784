"""The cost of a network on some rows, and its gradient by back-propagation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from siglearn.core.typing import Array
from siglearn.neural._costs import Loss, Penalty
from siglearn.neural._network import Network, Noise
from siglearn.neural._torch import Place, Tensor, blocks, torch


class Rows(NamedTuple):
    """Inputs and targets, and weights whose mean is 1."""

    X: Tensor
    Y: Tensor
    weights: Tensor | None

    def take(self, rows: Tensor | slice) -> Rows:
        """Some of them."""

        def of(values: Tensor) -> Tensor:
            return values[rows] if isinstance(rows, slice) else values.index_select(0, rows)

        X = of(self.X)
        weights = None if self.weights is None else of(self.weights)
        return Rows(X, X if self.Y is self.X else of(self.Y), weights)


class Examples(NamedTuple):
    """Scaled inputs, their targets and any weights, in NumPy."""

    X: Array
    Y: Array
    weights: Array | None = None

    def take(self, rows: Array) -> Examples:
        """Some of them."""
        X, weights = self.X[rows], None if self.weights is None else self.weights[rows]
        return Examples(X, X if self.Y is self.X else self.Y[rows], weights)

    def join(self, other: Examples) -> Examples:
        """These, and then those."""
        X = np.r_[self.X, other.X]
        weights = None if self.weights is None else np.r_[self.weights, other.weights]
        return Examples(X, X if self.Y is self.X else np.r_[self.Y, other.Y], weights)

    @property
    def total(self) -> float:
        """How many rows they count for."""
        return float(len(self.X) if self.weights is None else self.weights.sum())

    def on(self, place: Place) -> Rows:
        """As tensors."""
        X = place.tensor(self.X)
        weights = None if self.weights is None else place.tensor(self.weights / self.weights.mean())
        return Rows(X, X if self.Y is self.X else place.tensor(self.Y), weights)


@dataclass(frozen=True)
class Problem:
    """The mean loss plus the penalty. Weights where ``mask`` is 0 have no gradient."""

    network: Network
    loss: Loss
    penalty: Penalty
    rows: Rows
    mask: Tensor | None = None
    noise: Noise | None = None

    def __len__(self) -> int:
        return len(self.rows.X)

    def mean_loss(self, theta: Tensor, rows: Rows) -> float:
        """The loss of any rows, without noise or penalty."""
        parts = blocks(len(rows.X), self.network.width)
        return float(sum(self._total(theta, rows.take(part), None) for part in parts)) / len(rows.X)

    def cost(self, theta: Tensor) -> float:
        """The cost of all the rows."""
        return self.mean_loss(theta, self.rows) + float(self.penalty.value(theta))

    def gradient(self, theta: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        """The summed loss of a batch, and the gradient of its cost."""
        leaf, n = theta.detach().requires_grad_(), len(rows.X)
        parts = list(blocks(n, self.network.width))
        found = [rows] if len(parts) == 1 else map(rows.take, parts)
        total = gradient = None
        for part in found:
            loss = self._total(leaf, part, self.noise)
            (slope,) = torch.autograd.grad(loss, leaf, loss.new_full((), 1 / n))
            total = loss.detach() if total is None else total + loss.detach()
            gradient = slope if gradient is None else gradient.add_(slope)
        assert total is not None
        assert gradient is not None
        gradient.addcmul_(self.penalty.stiffness(theta), theta)
        return total, gradient if self.mask is None else gradient.mul_(self.mask)

    def evaluate(self, theta: Tensor) -> tuple[float, Tensor]:
        """The cost of all the rows, and its gradient."""
        total, gradient = self.gradient(theta, self.rows)
        return float(total / len(self) + self.penalty.value(theta)), gradient

    def _total(self, theta: Tensor, rows: Rows, noise: Noise | None) -> Tensor:
        each = self.loss.each(self.network(theta, rows.X, noise), rows.Y)
        return each.sum() if rows.weights is None else each @ rows.weights
