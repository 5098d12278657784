"""Learning a Boltzmann machine by contrastive divergence."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from scipy.special import logit

from siglearn.core.errors import DivergenceError
from siglearn.core.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_memory,
    check_number,
)
from siglearn.core.typing import Array
from siglearn.neural._base import IterativeModel, check_bounds
from siglearn.neural._boltzmann import KINDS, Frames, Machine, Units
from siglearn.neural._costs import Bernoulli
from siglearn.neural._epochs import Display, Epochs, Limits, epochs
from siglearn.neural._network import random_layer
from siglearn.neural._plan import check_step
from siglearn.neural._torch import Place, Random, Tensor, array, torch

RAREST = 1e-3
"""The least probability that a binary unit starts with, of either state."""

_GENTLE_EPOCHS, _GENTLE_MOMENTUM = 5, 0.5
_REMEDY = 'Scale it, as MinMaxScaler(clip=True) does, or pass visible_units="gaussian".'
_LARGEST_NORM = 0.999
_N_WATCHED = 1000
_FIRST_DRIVE = (
    0.3  # from weights much nearer to the saddle at 0, a small machine would not get away
)


@dataclass(kw_only=True, repr=False, eq=False)
class ContrastiveModel(IterativeModel):
    """A model that is made of Boltzmann machines."""

    visible_units: Literal["binary", "gaussian"] = "binary"
    hidden_units: Literal["binary", "gaussian"] = "binary"
    n_sweeps: int = 1
    batch_size: int = 100
    momentum: float = 0.9
    alpha: float = 2e-4

    _shown: ClassVar[tuple[str, ...]] = ("n_iter",)

    units_: tuple[str, ...] = field(init=False)

    def _accept(self, rows: Array) -> None:
        check_range(rows, self.units_[0])

    def _kinds(self) -> tuple[str, str]:
        return (
            check_choice("visible_units", self.visible_units, KINDS),
            check_choice("hidden_units", self.hidden_units, KINDS),
        )


def check_range(rows: Array, kind: str) -> Array:
    """Binary units take their states, or the probabilities of them."""
    if kind == "binary":
        check_bounds("X", rows, 0, 1, f"binary units. {_REMEDY}")
    return rows


def check_draws(name: str, value: Any, width: int) -> int:
    """Require a number of chains, each of ``width`` units, that fit in memory."""
    n = check_integer(name, value)
    check_memory(32 * n * width, f"{name}={n:,}", "Ask for fewer at a time.")
    return n


def check_drawn(rows: Array) -> Array:
    """Gaussian units are not bounded, so a chain of them can run away."""
    if not np.isfinite(rows).all():
        raise DivergenceError("The Gibbs chain ran away to infinity. Fit with a larger alpha.")
    return rows


class Learned(NamedTuple):
    """A trained machine, and how its training went."""

    machine: Machine
    objective: list[float]
    converged: bool


@dataclass(frozen=True)
class Recipe:
    """A model's checked settings."""

    n_sweeps: int
    persistent: bool
    step_size: float | None
    momentum: float
    alpha: float
    batch_size: int
    limits: Limits
    place: Place
    display: Display

    @classmethod
    def of(cls, model: ContrastiveModel, persistent: Any) -> Recipe:
        """Check a model's parameters."""
        return cls(
            check_integer("n_sweeps", model.n_sweeps),
            check_flag("persistent", persistent),
            None if model.step_size is None else check_step(model.step_size),
            check_number("momentum", model.momentum, "[0, 1)"),
            check_number("alpha", model.alpha, "[0, 1e30]"),
            check_integer("batch_size", model.batch_size),
            Limits.of(model),
            Place.of(model.device),
            Display.of(model),
        )

    def during(self, stage: str) -> Recipe:
        """The recipe for one stage of a fit."""
        return replace(self, display=self.display.during(stage))

    def step_for(self, machine: Machine) -> float:
        """Gaussian units are not bounded, and persistent chains must keep up with the weights."""
        if self.step_size is not None:
            return self.step_size
        step = 0.001 if not machine.hidden.binary else 0.1 if machine.visible.binary else 0.01
        if not (machine.hidden.binary or machine.visible.binary):  # no unit saturates
            step = min(step, 0.1 / machine.weights.shape[1])
        return step / 10 if self.persistent else step


def blank_machine(
    frames: Frames, n_hidden: int, kinds: tuple[str, str], place: Place, rng: np.random.Generator
) -> Machine:
    """Small random weights, under which the visible units have about the means of the rows."""
    n_visible, n_past = frames.now.shape[1], 0 if frames.past is None else frames.past.shape[1]
    size = n_hidden * n_visible + (n_hidden + n_visible) * n_past
    check_memory(32 * size, f"Training {size:,} weights", "Use fewer hidden units.")
    mean = array(frames.now.mean(dim=0))
    binary = [kind == "binary" for kind in kinds]
    W = _FIRST_DRIVE / math.sqrt(max(n_hidden, n_visible)) * rng.normal(size=(n_hidden, n_visible))
    bias = logit(mean.clip(RAREST, 1 - RAREST)) if binary[0] else mean
    bias, hidden_bias, lags = bias - W.sum(axis=0) / 2 * binary[1], -W @ mean, None
    if n_past:  # hidden units that ignore the past would long go on doing so
        D, offsets = random_layer(rng, (n_hidden, n_past), n_hidden, "relu")
        hidden_bias += offsets
        lags = place.copy(np.zeros((n_visible, n_past))), place.copy(2 * D)
    visible, hidden = Units(binary[0], place.copy(bias)), Units(binary[1], place.copy(hidden_bias))
    return Machine(place.copy(W), visible, hidden, lags)


class Contrast(NamedTuple):
    """An estimate of the mean gradient of ln P, for `parameters`, and what it came from."""

    slopes: list[Tensor]
    dream: Tensor  # the chains' last visible states
    visible_mean: Tensor
    hidden_mean: Tensor

    def centered(self) -> list[Tensor]:
        """The gradient for units that have had their means taken off, as a change of W, c and b.

        Otherwise the weights act as second biases, and that one stiff direction limits the step.
        Training would also depend on which state of a unit is called 1.
        """
        W, c, b, *lags = self.slopes
        W = torch.addr(W, b, self.visible_mean, alpha=-1).addr_(self.hidden_mean, c, alpha=-1)
        return [W, c - self.hidden_mean @ W, b - W @ self.visible_mean, *lags]


def contrast(
    machine: Machine, batch: Frames, n_sweeps: int, random: Random, start: Tensor | None = None
) -> Contrast:
    """Compare the statistics of a batch with those of chains after ``n_sweeps``.

    The chains start at the batch, or at the visible states ``start``. They need sampled states,
    while the statistics are less noisy with the hidden means.
    """
    given, v = machine.given(batch.past), batch.now
    up = given.up(v)
    _, dream, dream_up = given.gibbs(up if start is None else given.up(start), n_sweeps, random)
    share, on_visible, on_hidden = 1 / len(v), v - dream, up - dream_up
    on_weights = (up.T @ v).addmm_(dream_up.T, dream, beta=share, alpha=-share)
    slopes = [on_weights, on_visible.mean(dim=0), on_hidden.mean(dim=0)]
    if batch.past is not None:
        slopes += [share * on_visible.T @ batch.past, share * on_hidden.T @ batch.past]
    return Contrast(slopes, dream, v.mean(dim=0), up.mean(dim=0))


def parameters(machine: Machine) -> list[Tensor]:
    """W, c, b and any A and D."""
    return [machine.weights, machine.visible.bias, machine.hidden.bias, *(machine.lags or ())]


class Ascent:
    """Steps up a gradient, with momentum, and with decay of the matrices."""

    def __init__(self, values: list[Tensor], recipe: Recipe, step_size: float) -> None:
        self._values, self._recipe, self.step_size = values, recipe, step_size
        self._velocities = [torch.zeros_like(value) for value in values]

    def step(self, slopes: list[Tensor], epoch: int) -> None:
        """The first epochs' gradients are large and soon out of date, so they get less momentum."""
        momentum = min(self._recipe.momentum, _GENTLE_MOMENTUM if epoch < _GENTLE_EPOCHS else 1)
        for value, velocity, slope in zip(self._values, self._velocities, slopes, strict=True):
            if value.ndim == 2:
                slope.sub_(value, alpha=self._recipe.alpha)
            torch.add(slope, velocity, alpha=momentum, out=velocity)
            value.add_(velocity, alpha=self.step_size)

    def is_finite(self) -> bool:
        """Whether all the values still are."""
        return math.isfinite(sum(float(value.square().sum()) for value in self._values))


def learn(machine: Machine, frames: Frames, recipe: Recipe, rng: np.random.Generator) -> Learned:
    """Train a machine in place, until its fit to some fixed rows levels out."""
    n, random, place = len(frames), Random(rng, recipe.place), recipe.place
    ascent = Ascent(parameters(machine), recipe, step_size := recipe.step_for(machine))
    watched = frames.take(place.tensor(np.resize(rng.permutation(n), _N_WATCHED)))
    places = place.tensor(rng.integers(frames.now.shape[1], size=_N_WATCHED))
    size, chains = min(recipe.batch_size, n), None
    if recipe.persistent:  # a conditional chain belongs to its own past
        chains = frames.now.clone() if machine.lags else frames.now[:size].clone()
    first = _misfit(machine, watched, places)
    unit = max(_room(machine, watched, places), 0.01)

    def epoch(count: Epochs) -> bool:
        for rows in random.batches(n, size):
            own: Any = rows if machine.lags else slice(len(rows))
            start = None if chains is None else chains[own]
            found = contrast(machine, frames.take(rows), recipe.n_sweeps, random, start)
            ascent.step(found.centered(), len(count.objective))
            if chains is not None:
                chains[own] = found.dream
        if not (machine.visible.binary or machine.hidden.binary) and ascent.is_finite():
            U, s, Vh = torch.linalg.svd(machine.weights, full_matrices=False)
            machine.weights.sub_(U * (s - _LARGEST_NORM).relu() @ Vh)  # or there is no density
        misfit = _misfit(machine, watched, places)
        stops = count.stops(misfit, 1 + (misfit - first) / unit)
        count.check(ascent.is_finite() and math.isfinite(misfit), step_size)
        return stops

    with epochs(recipe.limits.settle(-(-n // size), 0.01), recipe.display) as count:
        while not epoch(count):
            pass
        converged = count.converged
        for share in count.fading(len(count.objective) // 2, recipe.limits):
            ascent.step_size = share * step_size
            epoch(count)
    return Learned(machine, count.objective, converged)


def _room(machine: Machine, frames: Frames, places: Tensor) -> float:
    """How much there is to gain. A grey value's own entropy is no part of that."""
    if not machine.visible.binary:
        return 0.5  # the score of a unit Gaussian
    own = array(frames.now.gather(1, places[:, None]))
    return _misfit(machine, frames, places) - Bernoulli().floor(own, None)


def _misfit(machine: Machine, frames: Frames, places: Tensor) -> float:
    """A cost for one unit that, unlike the error of reconstruction, is least at the truth."""
    given = machine.given(frames.past)
    if machine.visible.binary:
        return -float(given.pseudo_likelihood(frames.now, places).mean())
    return float(given.score_mismatch(frames.now).mean())
