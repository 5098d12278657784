"""What a hidden Markov model needs of the law of its observations."""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from siglearn.core.typing import Array
from siglearn.hmm._blocks import Block
from siglearn.hmm._sweep import Parts


class Training(NamedTuple):
    """What stays the same through a fit."""

    free: Container[str]
    pseudo_count: float = 0.0
    floor: Array = np.zeros(1)


class Emission(ABC):
    """The density of a row under each state. It never changes: a fit makes new ones."""

    @property
    def n_features(self) -> int:
        """The columns of a row."""
        return 1

    @property
    def n_lags(self) -> int:
        """The earlier rows on which a row depends."""
        return 0

    @property
    def width(self) -> int:
        """The working numbers that a row takes, apart from the chain's."""
        return 1

    @abstractmethod
    def log_density(self, block: Block) -> Array:
        """A row for each state and a column for each step. A gap has the log density 0."""

    @abstractmethod
    def statistics(self, parts: Parts) -> Any:
        """What the M-step needs of these rows. It reads all of ``parts``."""

    @staticmethod
    @abstractmethod
    def merge(first: Any, second: Any) -> Any:
        """The statistics of both sets of rows."""

    @abstractmethod
    def maximize(self, statistics: Any, training: Training) -> Self:
        """The M-step."""

    def refit(self, parts: Parts, training: Training) -> Self:
        """The M-step, for rows that are all at hand."""
        return self.maximize(self.statistics(parts), training)

    @abstractmethod
    def slopes(self, parts: Parts) -> dict[str, Array]:
        """The gradient of Σ weight × log density in the steps of `moved`, for weights ≥ 0."""

    @abstractmethod
    def moved(self, steps: Mapping[str, Array]) -> Self:
        """After steps that have no units, in the parameters that discrimination adjusts."""

    @abstractmethod
    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        """An observation for each state of a path."""

    @abstractmethod
    def forecast(self, probs: Array) -> Any:
        """The law of the coming rows, from that of their states, if there are no lags."""

    @abstractmethod
    def tables(self) -> dict[str, Array]:
        """The parameters, by their public names and in their public shapes."""
