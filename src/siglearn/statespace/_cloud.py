"""Weighted particles, and what both particle filters do with them."""

from typing import Any, TypeVar

import numpy as np

from siglearn.core.arrays import as_floats
from siglearn.core.compiled import compiled
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.exponential import exp
from siglearn.core.parameters import (
    check_choice,
    check_integer,
    check_memory,
    check_number,
    check_random_state,
)
from siglearn.core.sequence import State
from siglearn.core.typing import Array, Seed
from siglearn.core.vectors import dot, energy
from siglearn.statespace._filter import R, StateFilter
from siglearn.statespace._passes import ImpossibleError
from siglearn.stats._resampling import SCHEMES, draw

P = TypeVar("P")


class Cloud:
    """The weights of some particles, and the generator, over one call."""

    def __init__(self, state: State, scheme: str) -> None:
        self.log_weights, self._scheme, self._words = (
            state["log_weights"],
            scheme,
            state["generator"],
        )
        self.n = len(self.log_weights)
        self.weights, self.ess = np.empty(self.n), 0.0
        self.rng = np.random.Generator(np.random.PCG64(0))
        high, low, step_high, step_low, has_half, half = self._words.tolist()
        self.rng.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": high << 64 | low, "inc": step_high << 64 | step_low},
            "has_uint32": has_half,
            "uinteger": half,
        }

    def save(self) -> None:
        """Write the generator back into the state."""
        self._words[:] = words_of(self.rng)

    def weigh(self, increments: Array, step: int, name: str) -> float:
        """Multiply the weights, normalise them, and return the logarithm of what they summed to."""
        log_total, self.ess = _reweigh(self.log_weights, increments, self.weights)
        if log_total == -np.inf:
            raise ImpossibleError(
                f"Every particle has likelihood zero at step {step}. Use more particles, or a "
                "wider model of the noise."
            )
        if not log_total < np.inf:
            raise DivergenceError(f"{name} gave NaN or infinity at step {step}.")
        return log_total

    def resample(self) -> Array:
        """Draw ancestors, and make the weights equal."""
        self.log_weights.fill(-np.log(self.n))
        return draw(self.weights, self.n, self._scheme, self.rng)


class CloudFilter(StateFilter[P, R]):
    """A filter on particles."""

    n_particles: int
    resampling: str
    ess_threshold: float
    random_state: Seed

    def _check_cloud(self, dtype: np.dtype) -> None:
        n = check_integer("n_particles", self.n_particles)
        check_memory(64 * n, f"A cloud of {n:,} particles", "Lower n_particles.")
        check_choice("resampling", self.resampling, SCHEMES)
        check_number("ess_threshold", self.ess_threshold, "[0, 1]")
        if dtype.kind == "c":
            raise InputError("y is complex. Give its real and imaginary parts as two columns.")

    def _first_particles(self, model: Any) -> State:
        n, seed = self.n_particles, check_random_state(self.random_state).integers(2**63, size=4)
        rng = np.random.Generator(np.random.PCG64(seed))
        x = as_floats("The result of sample_initial", model.sample_initial(rng, n))
        x = as_particles("sample_initial", x, (n, *x.shape[1:2]))
        return {
            "step": np.zeros(1, np.int64),
            "particles": x.copy(),
            "log_weights": np.full(n, -np.log(n)),
            "generator": words_of(rng),
        }

    def _is_due(self, cloud: Cloud) -> bool:
        return self.ess_threshold == 1 or cloud.ess <= self.ess_threshold * cloud.n


def words_of(rng: np.random.Generator) -> Array:
    """The state of a PCG64 generator, as an array."""
    state = rng.bit_generator.state
    halves = [half for key in ("state", "inc") for half in divmod(state["state"][key], 2**64)]
    return np.array([*halves, state["has_uint32"], state["uinteger"]], np.uint64)


def require(model: Any, *names: str, needed_by: str) -> None:
    """Check that a model has some functions."""
    for name in names:
        if getattr(model, name, None) is None:
            raise InputError(f"{needed_by} needs a model with {name}.")


def as_particles(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """What a user's function returned, as contiguous doubles of the right shape."""
    if (
        type(value) is np.ndarray
        and value.shape == shape
        and value.dtype == float
        and value.flags.carray
    ):
        return value
    array = as_floats(f"The result of {name}", value)
    if array.shape not in (shape, (*shape, 1)) or array.dtype.kind == "c":
        raise InputError(
            f"{name} must return real numbers of shape {shape}, but gave {array.dtype} of shape "
            f"{array.shape}."
        )
    return np.array(array.reshape(shape), float, order="C")


@compiled
def _reweigh(log_weights: Array, increments: Array, weights: Array) -> tuple[float, float]:
    best, n = -np.inf, weights.size
    for i in range(n):
        log_weights[i] += increments[i]
    for i in range(n):
        if not log_weights[i] <= best:
            best = log_weights[i]
            if best != best:
                break
    if not abs(best) < np.inf:
        return best, 0.0
    for i in range(n):
        weights[i] = exp(log_weights[i] - best)
    total = _total(weights)
    shrink, log_total = 1 / total, np.log(total)
    for i in range(n):
        weights[i] *= shrink
        log_weights[i] = (log_weights[i] - best) - log_total
    return best + log_total, 1 / energy(weights)


@compiled(inline=True, reassoc=True)
def _total(values: Array) -> float:
    total = 0.0
    for i in range(values.size):
        total += values[i]
    return total


@compiled
def weighted_moments(x: Array, weights: Array, mean: Array, cov: Array, t: int) -> bool:
    """Write row t of the moments of the particles x, and say whether they are finite."""
    n, d = weights.size, mean.shape[1]
    flat, columns, scaled, check = x.reshape(x.size), np.empty((d, n)), np.empty(n), 0.0
    for a in range(d):
        column = columns[a]
        if d > 1:
            for i in range(n):
                column[i] = flat[i * d + a]
        source = column if d > 1 else flat
        mean[t, a] = centre = dot(weights, source)
        for i in range(n):
            column[i] = source[i] - centre
        for i in range(n):
            scaled[i] = weights[i] * column[i]
        for b in range(a + 1):
            cov[t, a, b] = cov[t, b, a] = dot(scaled, columns[b])
        check += cov[t, a, a]
    return check < np.inf
