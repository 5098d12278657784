"""Training any feed-forward network: from a plan and some rows to the best weights."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from siglearn.core.iteration import ConvergenceWarning
from siglearn.core.typing import Array
from siglearn.neural._costs import Loss, Penalty
from siglearn.neural._epochs import Epochs, epochs
from siglearn.neural._network import Network, Noise
from siglearn.neural._plan import Plan
from siglearn.neural._problem import Examples, Problem
from siglearn.neural._solvers import Solver
from siglearn.neural._torch import Place, Random, Tensor, array

_N_SAMPLED = 200


class Trained(NamedTuple):
    """The weights that a run ended with, and how it went. ``score`` ranks it among others."""

    theta: Array
    objective: list[float]
    validation: list[float]
    converged: bool
    score: float


@dataclass(frozen=True)
class Task:
    """What is to be learned. Weights where ``mask`` is false keep the value that they start at."""

    network: Network
    loss: Loss
    examples: Examples
    held_out: Examples | None
    decay: Array
    threshold: float | None = None
    mask: Array | None = None
    blank: Array | None = None

    def problem(self, place: Place, noise: Noise | None = None) -> Problem:
        """As tensors."""
        mask = None if self.mask is None else place.tensor(self.mask.astype(float))
        penalty = Penalty(place.tensor(self.decay), self.threshold)
        return Problem(self.network, self.loss, penalty, self.examples.on(place), mask, noise)


def train(task: Task, start: Array, plan: Plan, rng: np.random.Generator) -> Trained:
    """Run epochs until the loss levels out: that of the held-out rows, if there are any."""
    random, n = Random(rng, plan.place), len(task.examples.X)
    solver = _solver(task, plan.place.copy(start), plan, random)
    problem, theta = solver.problem, solver.theta
    held = None if task.held_out is None else task.held_out.on(plan.place)
    baseline = task.loss.baseline(*task.examples[1:])
    floor = task.loss.floor(*(task.held_out or task.examples)[1:])
    unit = max(baseline - task.loss.floor(*task.examples[1:]), 1e-6 * baseline) or 1.0
    sample = task.examples.take(np.arange(0, n, n // _N_SAMPLED + 1))
    first = problem.mean_loss(theta, sample.on(plan.place))
    best, least, validation = theta, math.inf, []
    keeps_best = held is not None or not solver.takes_batches
    with epochs(plan.settled(n), plan.display) as count:
        while True:
            watched = cost = solver.epoch()
            if held is not None:
                validation.append(watched := problem.mean_loss(theta, held))
            if keeps_best and watched < least:
                best, least = theta.clone(), watched
            note = "" if held is None else f", held-out loss {watched:.5g}"
            # In a regression, the root is the RMS error as a share of the target's deviation.
            stops = count.stops(cost, math.sqrt(max(watched - floor, 0) / unit), note)
            count.check(math.isfinite(cost + watched), solver.step_size)
            if stops:
                break
        converged = count.converged
        if not keeps_best:  # a batch's loss is from before its step, so the last one is unchecked
            count.check(math.isfinite(least := problem.cost(theta)), solver.step_size)
        elif held is not None and plan.early_stopping == "auto":
            _finish(task, best, -(-(int(np.argmin(validation)) + 1) // 2), plan, random, count)
    last, trivial = problem.mean_loss(best, sample.on(plan.place)), task.loss.baseline(*sample[1:])
    if last > max(0.99 * first, 1.05 * max(trivial, baseline, unit)) and converged:
        message = (
            f"{plan.display.who} does worse than a constant answer: its loss went from {first:.3g} "
            f"to {last:.3g}, at a step size of {solver.step_size:g}. Try another step_size."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
        converged = False
    return Trained(array(best), count.objective, validation, converged, least)


def _finish(
    task: Task, theta: Tensor, n_epochs: int, plan: Plan, random: Random, count: Epochs
) -> None:
    """Learn from the held-out rows too, with a step that dies away."""
    assert task.held_out is not None
    whole = replace(task, examples=task.examples.join(task.held_out))
    solver = _solver(whole, theta, plan, random)
    step_size = solver.step_size
    for share in count.fading(n_epochs, plan.limits):
        solver.step_size = share * step_size
        count.stops(cost := solver.epoch(), cost, ", on all the rows")
        count.check(math.isfinite(cost), step_size)


def _solver(task: Task, theta: Tensor, plan: Plan, random: Random) -> Solver:
    n = len(task.examples.X)
    blank = 0.0 if task.blank is None else plan.place.tensor(task.blank)
    noise = Noise(random, blank=blank, **plan.noise) if plan.noise else None
    batches = partial(random.batches, n, plan.batch_size or n, plan.shuffle)
    return plan.solver(
        task.problem(plan.place, noise),
        theta,
        plan.step_size or plan.solver.step_for(task.network),
        plan.momentum,
        batches if plan.n_steps(n) > 1 else None,
    )
