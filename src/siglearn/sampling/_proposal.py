"""A distribution that can be drawn from and evaluated, whichever library's it is."""

from typing import Any

import numpy as np
from numpy.random import Generator

from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.sampling._functions import real_result
from siglearn.stats._multivariate_normal import MultivariateNormal

KINDS = "a distribution of scipy.stats or a MultivariateNormal"


def is_distribution(value: Any) -> bool:
    """Whether `Proposal` takes it."""
    draws = hasattr(value, "rvs") or hasattr(value, "sample")
    scores = hasattr(value, "logpdf") or hasattr(value, "logpmf")
    return isinstance(value, MultivariateNormal) or (draws and scores)


class Proposal:
    """Points are rows. A law of one variable, with vectors as its parameters, is their product."""

    def __init__(self, name: str, law: Any) -> None:
        if not is_distribution(law):
            raise InputError(f"{name} must be {KINDS}, but is {law!r}.")
        self.name, self.law = name, law
        self.shape: tuple[int, ...] = ()
        one = np.squeeze(self._draw(1, None, np.random.default_rng(0)))
        if one.ndim > 1:
            raise InputError(f"{name} must draw vectors, but draws arrays of shape {one.shape}.")
        self.dims = one.size
        if hasattr(law, "rvs") and one.ndim and np.shape(self._score(one)) == one.shape:
            self.shape = one.shape  # its rvs must be told of the parameters' axis

    def _draw(self, n: int, size: Any, rng: Generator) -> Any:
        if isinstance(self.law, MultivariateNormal):
            return self.law.sample(n, random_state=rng)
        if hasattr(self.law, "rvs"):
            return self.law.rvs(**{} if size is None else {"size": size}, random_state=rng)
        return self.law.sample(n, rng=rng)

    def _score(self, points: Array) -> Any:
        if isinstance(self.law, MultivariateNormal):
            return self.law.score_samples(points)
        return (self.law.logpdf if hasattr(self.law, "logpdf") else self.law.logpmf)(points)

    def draw(self, n: int, rng: Generator) -> tuple[Array, Array]:
        """N points, and the log density at each."""
        drawn = self._draw(n, (n, *self.shape) if self.shape else n, rng)
        points = as_doubles(f"{self.name}'s draws", drawn, real=True).reshape(n, self.dims)
        scores, name = self.log_density(points), f"{self.name}'s log density"
        refuse_first(name, scores, ~(scores > -np.inf), "It must be finite at its own draws.")
        return np.ascontiguousarray(points), scores

    def log_density(self, points: Array) -> Array:
        """At each row."""
        scores = real_result(f"{self.name}'s log density", self._score(points))
        return scores.reshape(len(points), -1).sum(axis=1, dtype=float)
