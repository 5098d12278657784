"""Convolutional layers under dense ones. A signal is an image of one row."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from siglearn.neural._network import (
    ACTIVATIONS,
    Dense,
    Network,
    Noise,
    Shapes,
    random_layer,
)
from siglearn.neural._scaling import Layer
from siglearn.neural._torch import Tensor, torch


@dataclass(frozen=True)
class Convolutional(Network):
    """Each layer correlates, takes the maximum of each patch, and applies the activation.

    Inputs are padded with zeros, so that a stride of 1 keeps their size. An axis of length 1 is
    neither filtered nor pooled, and a patch that runs over the edge is pooled as far as it goes.
    """

    input_shape: tuple[int, int, int]
    n_filters: tuple[int, ...]
    kernel_size: int
    stride: int
    pool_size: int
    global_pooling: bool
    dense_sizes: tuple[int, ...]  # the last is that of the outputs
    activation: str

    @cached_property
    def _maps(self) -> list[tuple[int, int, int]]:
        """The shape of the input, and of each layer's output."""
        maps, shrinking = [self.input_shape], self.stride * self.pool_size
        for n in self.n_filters:
            maps.append((n, -(-maps[-1][1] // shrinking), -(-maps[-1][2] // shrinking)))
        return maps

    @cached_property
    def _top(self) -> Dense:
        n_features = self._maps[-1][0] if self.global_pooling else math.prod(self._maps[-1])
        activations = *[self.activation] * (len(self.dense_sizes) - 1), "identity"
        return Dense((n_features, *self.dense_sizes), activations)

    @cached_property
    def shapes(self) -> Shapes:
        """Filters are (maps out, maps in, height, width)."""
        filters: Shapes = [
            ((n, n_in, *(self.kernel_size if side > 1 else 1 for side in sides)), n)
            for n, (n_in, *sides) in zip(self.n_filters, self._maps, strict=False)
        ]
        return filters + self._top.shapes

    @property
    def width(self) -> int:
        """The maps before pooling."""
        pairs = zip(self.n_filters, self._maps, strict=False)
        return (
            sum((n + n_in) * height * width for n, (n_in, height, width) in pairs) + self._top.width
        )

    def __call__(self, theta: Tensor, X: Tensor, noise: Noise | None = None) -> Tensor:
        """The logits. Dropout acts on what the dense layers take."""
        functional, layers = torch.nn.functional, self.layers(theta)
        maps = X.reshape(-1, *self.input_shape)
        for W, b in layers[: len(self.n_filters)]:
            # With the channels last, the processor's convolution and pooling are twice as fast.
            filters = torch.empty_like(W, memory_format=torch.channels_last).copy_(W)
            padding = W.shape[2] // 2, W.shape[3] // 2
            maps = functional.conv2d(maps, filters, b, self.stride, padding)
            patch = [min(self.pool_size, side) for side in maps.shape[2:]]
            # Every activation rises, so it may come after the maximum, where there is less to do.
            maps = ACTIVATIONS[self.activation](functional.max_pool2d(maps, patch, ceil_mode=True))
        features = maps.amax(dim=(2, 3)) if self.global_pooling else maps.flatten(1)
        top = theta[-self._top.size :]
        return self._top(top, features if noise is None else noise.hidden(features), noise)

    def draw(self, rng: np.random.Generator) -> list[Layer]:
        """As for dense layers, with the size of a filter as the fan-in."""
        filters = [
            (random_layer(rng, shape, n, self.activation)[0], np.zeros(n))
            for shape, n in self.shapes[: len(self.n_filters)]
        ]
        return filters + self._top.draw(rng)
