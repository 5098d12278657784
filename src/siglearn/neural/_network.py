"""Feed-forward networks, as functions of one vector that holds all their weights."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer
from siglearn.core.typing import Array
from siglearn.neural._scaling import Layer
from siglearn.neural._torch import Place, Random, Tensor, array, blocks, torch

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": lambda z: z.relu(),
    "tanh": lambda z: z.tanh(),
    "logistic": lambda z: z.sigmoid(),
    "scaled_tanh": lambda z: 1.7159 * (z * (2 / 3)).tanh(),
    "identity": lambda z: z,
}

Shapes: TypeAlias = list[tuple[tuple[int, ...], int]]
"""The shape of each layer's weights, and the number of its biases."""

_MOST_LAYERS = 1000


@dataclass(frozen=True)
class Noise:
    """What disturbs a network in training."""

    random: Random
    dropout: float = 0
    input_dropout: float = 0
    input_noise: float = 0
    corruption: float = 0
    blank: Tensor | float = 0.0  # what a corrupted input becomes

    def inputs(self, X: Tensor) -> Tensor:
        """Disturb the inputs."""
        if self.input_noise:
            X = X + self.input_noise * self.random.normal(X)
        if self.corruption:
            X = X.where(self.random.uniform(X) >= self.corruption, self.blank)
        return self._dropped(X, self.input_dropout)

    def hidden(self, Y: Tensor) -> Tensor:
        """Disturb the outputs of a hidden layer."""
        return self._dropped(Y, self.dropout)

    def _dropped(self, Y: Tensor, share: float) -> Tensor:
        # PyTorch's own dropout draws from the global generator.
        return Y * self.random.uniform(Y).ge_(share).div_(1 - share) if share else Y


class Network(ABC):
    """An architecture. The vector θ holds each layer's weights, and then its biases."""

    @property
    @abstractmethod
    def shapes(self) -> Shapes:
        """The layout of θ."""

    @property
    @abstractmethod
    def width(self) -> int:
        """How many numbers one row gives rise to on its way through."""

    @abstractmethod
    def __call__(self, theta: Tensor, X: Tensor, noise: Noise | None = None) -> Tensor:
        """The outputs."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> list[Layer]:
        """Weights to start from."""

    @cached_property
    def lengths(self) -> list[int]:
        """The lengths of the pieces of θ."""
        return [n for shape, n_biases in self.shapes for n in (math.prod(shape), n_biases)]

    @property
    def size(self) -> int:
        """The length of θ."""
        return sum(self.lengths)

    def layers(self, theta: Any) -> list[tuple[Any, Any]]:
        """Views of an array or a tensor θ, as each layer's weights and biases."""
        if isinstance(theta, np.ndarray):
            pieces = np.split(theta, np.cumsum(self.lengths[:-1]))
        else:
            pieces = theta.split_with_sizes(self.lengths)
        return [
            (pieces[2 * i].reshape(shape), pieces[2 * i + 1])
            for i, (shape, _) in enumerate(self.shapes)
        ]

    def pack(self, layers: Sequence[Layer]) -> Array:
        """Undo `layers`."""
        pieces = (piece for layer in layers for piece in layer)
        return np.concatenate([p for p, n in zip(pieces, self.lengths, strict=True) if n], None)

    def each_weight(self, by_layer: Any) -> Array:
        """A θ in which each weight has its layer's value, and each bias 0."""
        values = np.zeros((len(self.shapes), 2))
        values[:, 0] = by_layer
        return np.repeat(values, self.lengths)

    def run(self, layers: Sequence[Layer], rows: Array, place: Place) -> Array:
        """The outputs for any number of rows, from NumPy to NumPy."""
        theta = place.tensor(self.pack(layers))
        parts = (self(theta, place.tensor(rows[part])) for part in blocks(len(rows), self.width))
        outputs = np.concatenate([array(part) for part in parts])
        if (bad := ~np.isfinite(outputs)).any():
            row = np.argwhere(bad)[0][0]
            raise InputError(
                f"X[{row}] is so far from the training rows that the output overflows."
            )
        return outputs


@dataclass(frozen=True)
class Dense(Network):
    """Fully connected layers. If they are ``tied``, the upper half mirrors the lower."""

    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    tied: bool = False

    @classmethod
    def of(cls, layers: Sequence[Layer], activations: Sequence[str]) -> Dense:
        """The architecture that some weights belong to."""
        return cls((len(layers[0][0]), *(len(b) for _, b in layers)), tuple(activations))

    @cached_property
    def shapes(self) -> Shapes:
        """A mirrored layer has biases only."""
        n_own = len(self.activations) // (2 if self.tied else 1)
        return [
            ((n_in, n_out) if i < n_own else (0,), n_out)
            for i, (n_in, n_out) in enumerate(pairwise(self.sizes))
        ]

    @property
    def width(self) -> int:
        """All the units."""
        return sum(self.sizes)

    def layers(self, theta: Any) -> list[tuple[Any, Any]]:
        """A mirrored layer has the transpose of its partner's weights."""
        own = super().layers(theta)
        return [(W if W.ndim == 2 else own[~i][0].T, b) for i, (W, b) in enumerate(own)]

    def __call__(
        self,
        theta: Tensor,
        X: Tensor,
        noise: Noise | None = None,
        trace: list[tuple[Tensor, Tensor]] | None = None,
    ) -> Tensor:
        """The outputs. A ``trace`` is given each layer's inputs and weighted sums."""
        for i, (W, b) in enumerate(self.layers(theta)):
            if noise is not None:
                X = noise.hidden(X) if i else noise.inputs(X)
            sums = torch.addmm(b, X, W)
            if trace is not None:
                trace.append((X, sums))
            X = ACTIVATIONS[self.activations[i]](sums)
        return X

    def draw(self, rng: np.random.Generator) -> list[Layer]:
        """Each layer's, but small ones where a linear output follows rectifiers.

        Nothing removes the random function that such a network starts as, between the rows.
        """
        layers = [
            random_layer(rng, (n_in, n_out), n_out, activation)
            for (n_in, n_out), activation in zip(
                pairwise(self.sizes), self.activations, strict=True
            )
        ]
        factor = 0.1 if self.activations[-2:] == ("relu", "identity") else 1
        return [*layers[:-1], (factor * layers[-1][0], np.zeros(self.sizes[-1]))]


def random_layer(
    rng: np.random.Generator, shape: tuple[int, ...], n_units: int, activation: str
) -> Layer:
    """Weights of variance 1/fan-in, or twice that for rectifiers, which keeps a signal's variance.

    The biases are drawn too, or every unit would have its bend at the origin.
    """
    deviation = math.sqrt((2 if activation == "relu" else 1) * n_units / math.prod(shape))
    return deviation * rng.standard_normal(shape), deviation * rng.standard_normal(n_units)


def check_sizes(name: str, value: Any, fewest: int = 0) -> tuple[int, ...]:
    """Require a number of units for each layer. One number is one layer."""
    sizes = value if isinstance(value, tuple | list | range) or np.ndim(value) else [value]
    if not fewest <= len(sizes) <= _MOST_LAYERS:
        raise InputError(
            f"{name} must list from {fewest} to {_MOST_LAYERS:,} layers, but lists {len(sizes):,}."
        )
    if isinstance(value, str):
        raise InputError(f"{name} must list whole numbers, as in [8, 8], but is {value!r}.")
    return tuple(check_integer(name, size) for size in sizes)


def check_activation(name: str, value: Any) -> str:
    """Require one of `ACTIVATIONS`."""
    return check_choice(name, value, ACTIVATIONS)
