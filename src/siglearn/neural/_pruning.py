"""Removing the weights that matter least: optimal brain damage, and the optimal brain surgeon."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy import linalg

from siglearn.core.typing import Array
from siglearn.neural import _curvature
from siglearn.neural._plan import Plan
from siglearn.neural._problem import Examples
from siglearn.neural._torch import Place, array
from siglearn.neural._training import Task, train

METHODS = "damage", "surgeon"

_DAMPING = 1e-6
_TOLERATED_RISE = 1.01
_PATIENCE = 5  # rounds; the loss of held-out rows is noisy


def saliencies(task: Task, theta: Array, method: str, place: Place) -> Array:
    """By how much the cost would rise without each entry of θ, were it quadratic."""
    if method == "damage":
        problem, weights = task.problem(place), place.tensor(theta)
        curvature = _curvature.diagonal(problem, weights) + problem.penalty.stiffness(weights)
        return array(curvature) * theta**2 / 2
    found, (kept, inverse) = np.zeros(len(theta)), _inverse(task, theta, place)
    found[kept] = theta[kept] ** 2 / (2 * inverse.diagonal())
    return found


def operate(theta: Array, inverse: Array, removable: Array, count: int) -> tuple[Array, Array]:
    """Remove weights one by one, moving the rest to make up for each. Gives θ and their places."""
    theta, removable, variances = theta.copy(), removable.copy(), inverse.diagonal().copy()
    # The inverse is corrected by these rows, and only in the one column that each removal needs.
    corrections, removed = np.empty((count, len(theta))), np.empty(count, int)
    for i in range(count):
        costs = np.where(removable, theta**2 / variances.clip(1e-300), np.inf)
        removed[i] = q = costs.argmin()
        column = inverse[q] - corrections[:i, q] @ corrections[:i]
        corrections[i] = column / math.sqrt(pivot := max(column[q], 1e-300))
        theta -= theta[q] / pivot * column
        variances -= corrections[i] ** 2
        removable[q] = False
    theta[removed] = 0
    return theta, removed


def prune(
    task: Task,
    theta: Array,
    plan: Plan | None,
    place: Place,
    rng: np.random.Generator,
    *,
    method: str,
    sparsity: float | None,
    step: float,
    validation: Examples | None,
) -> tuple[Array, Array]:
    """Prune and retrain in turn, and give θ and its mask.

    It ends at ``sparsity``. With ``validation`` rows, it gives the sparsest network that does about
    as well on them as the one it began with.
    """
    assert task.mask is not None
    mask, is_weight = task.mask, task.network.each_weight(1) > 0
    n_weights = int(is_weight.sum())
    goal = 1 if sparsity is None else n_weights - math.ceil(sparsity * n_weights - 1e-9)
    lesson = replace(task, held_out=validation)
    if plan is not None:  # retraining would fit the noise unless it stopped early, as the fit did
        if validation is None:
            examples, held_out = plan.split(task.examples, task.loss, rng)
            lesson = replace(task, examples=examples, held_out=held_out)
        plan = replace(plan, early_stopping=True)
    judge = (
        None if lesson.held_out is None else replace(task, examples=lesson.held_out).problem(place)
    )

    def loss(theta: Array) -> float:
        return 0.0 if judge is None else judge.mean_loss(place.tensor(theta), judge.rows)

    bound = math.inf if validation is None else _TOLERATED_RISE * loss(theta)
    best, failures = (theta, mask), 0
    while (left := int((mask & is_weight).sum())) > goal and failures < _PATIENCE:
        count = min(math.ceil(step * left), left - goal)
        theta, mask = _remove(replace(task, mask=mask), theta, is_weight, count, method, place)
        if plan is not None:
            stage = plan.during(f"{left - count:,} weights left")
            theta = min(train(replace(lesson, mask=mask), theta, stage, rng).theta, theta, key=loss)
        if loss(theta) <= bound:
            best, failures = (theta, mask), 0
        else:
            failures += 1
    return best


def _remove(
    task: Task, theta: Array, is_weight: Array, count: int, method: str, place: Place
) -> tuple[Array, Array]:
    assert task.mask is not None
    theta, mask = theta.copy(), task.mask.copy()
    if method == "damage":
        costs = np.where(mask & is_weight, saliencies(task, theta, method, place), np.inf)
        removed = costs.argsort(kind="stable")[:count]
    else:
        kept, inverse = _inverse(task, theta, place)
        theta[kept], places = operate(theta[kept], inverse, is_weight[kept], count)
        removed = kept[places]
    theta[removed], mask[removed] = 0, False
    return theta, mask


def _inverse(task: Task, theta: Array, place: Place) -> tuple[Array, Array]:
    """The places of the weights that are left, and the inverse of their curvature."""
    kept = np.arange(len(theta)) if task.mask is None else np.flatnonzero(task.mask)
    _curvature.check_matrix(len(kept), "The surgeon", 'Prune with method="damage" first.')
    problem, weights = task.problem(place), place.tensor(theta)
    matrix = array(_curvature.whole(problem, weights, place.tensor(kept)))
    stiffness = array(problem.penalty.stiffness(weights))[kept]
    matrix[np.diag_indices_from(matrix)] += stiffness + max(_DAMPING, 1e-14 * matrix.trace())
    factor = linalg.cho_factor(matrix, overwrite_a=True)
    return kept, linalg.cho_solve(factor, np.eye(len(kept), order="F"), overwrite_b=True)
