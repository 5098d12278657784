"""Online steps that move every coefficient: the loop that takes all the options together."""

from typing import Any, NamedTuple

import numpy as np

from siglearn.adaptive._online_metric import (
    add_solved,
    add_to_factor,
    apply_in_metric,
    diagonalize,
    solve_factored,
)
from siglearn.adaptive._online_rule import (
    ADAGRAD,
    ADAGRAD_FULL,
    LOGISTIC,
    NEWTON,
    OWN,
    PEGASOS,
    ROWS,
    SQUARED,
    STEPS,
    UNMET,
    Rule,
    diverged,
    input_power,
    next_step,
    observe,
    warming_up,
)
from siglearn.adaptive._online_terms import Terms, apply_term, slope_at
from siglearn.convex._sample_steps import shrunk
from siglearn.core.compiled import compiled
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import (
    abs2,
    add_scaled,
    add_scaled_conj,
    all_within,
    copy,
    dot,
    fill,
    scale,
)


class Metric(NamedTuple):
    """Room for a preconditioner's eigenvectors and eigenvalues, and five vectors to work in."""

    axes: Array
    sizes: Array
    work: Array


@compiled(allocates=False)
def _predict(x: Array, weights: Array) -> Scalar:
    return dot(x, weights) + weights[x.size]


@compiled(allocates=False)
def _add_gradient(gradient: Array, slope: Scalar, x: Array, offset: float) -> None:
    add_scaled_conj(gradient[: x.size], slope, x)
    gradient[x.size] += slope * offset


@compiled(allocates=False)
def _remember(rule: Rule, x: Array, target: Scalar, n: int, past: Array) -> None:
    """Keep row n. For the squared loss, add it to the sums of conj(x)·[x, 1, −y] instead."""
    p = x.size
    if rule.kind != SQUARED:
        row = past[(n - 1) % rule.window]
        copy(row[:p], x)
        row[p], row[p + 1] = rule.offset, target
        return
    for i in range(p + 1):
        gain = x[i].conjugate() if i < p else rule.offset
        add_scaled(past[i, :p], gain, x)
        past[i, p] += gain * rule.offset
        past[i, p + 1] -= gain * target


@compiled(inline=True)
def _mean_gradient(rule: Rule, state: Any, objects: Any) -> None:
    """The mean gradient of the rows that are remembered, at the present weights."""
    weights, totals, _, _, gradient, _, past, _ = state
    p, n = weights.size - 1, int(totals[ROWS])
    if rule.kind == SQUARED:
        for i in range(p + 1):
            gradient[i] = (dot(weights, past[i]) + past[i, p + 1]) / n
        return
    n = min(n, rule.window)
    for i in range(n):
        slope = slope_at(rule, objects, _predict(past[i, :p], weights), past[i, p + 1])
        _add_gradient(gradient, slope / n, past[i, :p], rule.offset)


@compiled(inline=True)
def _curvature(rule: Rule, objects: Any, prediction: Scalar, y: Scalar, slope: Scalar) -> float:
    if objects is not None and rule.kind == OWN:
        return objects.curvature(prediction, y)
    if rule.kind == LOGISTIC:
        return abs(slope) * (1 - abs(slope))
    # Huber's loss has none outside δ, so it gets that of the parabola which touches it from above.
    return abs(slope) / abs(prediction - y) if prediction != y else 1.0


@compiled(allocates=False)
def _add_curvature(rule: Rule, x: Array, curvature: float, state: Any, row: Array) -> None:
    totals, factor = state[1], state[7]
    copy(row[: x.size], x)
    row[x.size] = rule.offset
    # Least squares needs next to no prior; a loss that flattens must not be thrown far at first.
    share = rule.flattest if rule.kind == SQUARED else 1.0
    for j in range(row.size):
        if factor[j, j] == 0 and (rule.floor or row[j] != 0):
            power = input_power(totals) if j < x.size else 1.0
            factor[j, j] = np.sqrt(rule.floor if rule.floor else share * power)
    scale(row, np.sqrt(curvature))
    add_to_factor(factor, row)


@compiled
def _precondition(rule: Rule, state: Any, metric: Metric, step: float, offset_step: float) -> None:
    weights, totals, _, squares, gradient, _, _, matrix = state
    p = weights.size - 1
    if rule.preconditioner == NEWTON:
        solve_factored(matrix, gradient)
        add_scaled(weights, -step, gradient)
        return
    for j in range(p + 1):
        squares[j] += abs2(gradient[j])
    if rule.preconditioner == ADAGRAD_FULL:
        for i in range(p):
            add_scaled_conj(matrix[i], gradient[i], gradient)
        diagonalize(matrix, rule, totals[STEPS], metric.axes, metric.sizes)
    else:
        for j in range(p):
            metric.sizes[j] = np.sqrt(squares[j]) + rule.floor
    add_solved(weights[:p], -step, metric.axes, metric.sizes, 0.0, gradient[:p])
    if squares[p]:
        weights[p] -= offset_step * gradient[p] / (np.sqrt(squares[p]) + rule.floor)


@compiled
def _descend(rule: Rule, state: Any, metric: Metric | None) -> float:
    """Step against the gradient, and clear it. Give the step, or NaN if anything overflowed."""
    weights, totals, _, _, gradient, velocity, _, _ = state
    p = weights.size - 1
    if not all_within(gradient, 1e140):
        return np.nan
    step, offset_step = next_step(rule, totals)
    for j in range(velocity.size):  # it holds the old weights until the step ends
        weights[j], velocity[j] = weights[j] + rule.momentum * velocity[j], weights[j]
    if rule.schedule == PEGASOS:
        old = velocity if velocity.size else weights
        add_scaled(weights[: p + warming_up(rule, totals)], -1 / totals[STEPS], old)
    if metric is None:
        add_scaled(weights[:p], -step, gradient)
        weights[p] -= offset_step * gradient[p]
    else:
        step = float(rule.batch_size) if rule.preconditioner == NEWTON else step
        _precondition(rule, state, metric, step, offset_step)
    fill(gradient, 0)
    return step if all_within(weights, 1e150) else np.nan


@compiled(allocates=False)
def _shrink_each(x: Array, step: float, sizes: Array, levels: Array) -> None:
    for j in range(x.size):
        if sizes[j]:
            own = step / sizes[j]
            x[j] = shrunk(x[j], own * levels[0, j]) / (1 + own * levels[1, j])


@compiled(allocates=False)
def _end_step(rule: Rule, state: Any) -> None:
    weights, totals, sums, _, _, velocity, _, _ = state
    for j in range(velocity.size):
        velocity[j] = weights[j] - velocity[j]
    if totals[STEPS] >= rule.average_from:
        add_scaled(sums, 1.0, weights)


@compiled(inline=True)
def _is_fixed(
    projecting: bool, x: Array, step: float, trial: Array, terms: Terms, sets: Any, objects: Any
) -> bool:
    """Whether the plain prox or projection leaves x where it is. Then so does any metric's."""
    copy(trial, x)
    apply_term(projecting, trial, step, terms, sets, objects)
    same = True
    for j in range(x.size):
        same &= trial[j] == x[j]
    return same


@compiled
def dense_steps(
    X: Array,
    y: Array,
    learn: Array,
    output: Array,
    rule: Rule,
    terms: Terms,
    sets: Any,
    metric: Metric | None,
    objects: Any,
    state: Any,
) -> int:
    """Run down the rows, and return where it diverged, or −1.

    What is None is not compiled. With ``objects`` it must be run as Python, and leaves the long
    sums to compiled calls.
    """
    weights, totals, sums, _, gradient, _, past, matrix = state
    p, newton = X.shape[1], rule.preconditioner == NEWTON
    for t in range(y.size):
        x = X[t]
        output[t] = prediction = _predict(x, weights)
        if sums.size and totals[STEPS] >= rule.average_from:
            output[t] = _predict(x, sums) / (totals[STEPS] - rule.average_from + 1)
        if diverged(rule, totals, prediction):
            return t
        if not learn[t]:
            continue
        observe(rule, totals, x, y[t], prediction)
        if rule.window:
            _remember(rule, x, y[t], int(totals[ROWS]), past)
        else:
            slope = slope_at(rule, objects, prediction, y[t])
            _add_gradient(gradient, slope / rule.batch_size, x, rule.offset)
            if metric is not None and newton:
                curvature = _curvature(rule, objects, prediction, y[t], slope)
                _add_curvature(rule, x, curvature, state, metric.work[0])
        if int(totals[ROWS]) % rule.batch_size:
            continue
        if rule.window:
            _mean_gradient(rule, state, objects)
        step = _descend(rule, state, metric)
        if np.isnan(step):
            return t

        stale, diagonal = newton, rule.preconditioner == ADAGRAD
        for turn in range(1 - terms.penalized, 1 + terms.constrained):
            projecting, x = turn == 1, weights[:p]
            if metric is None or (diagonal and projecting and terms.boxed):
                apply_term(projecting, x, step, terms, sets, objects)
            elif diagonal and terms.elastic and not projecting:
                _shrink_each(x, step, metric.sizes, terms.levels)
            elif not _is_fixed(projecting, x, step, metric.work[0, :p], terms, sets, objects):
                if stale:
                    diagonalize(matrix, rule, totals[STEPS], metric.axes, metric.sizes)
                    stale = False
                if not apply_in_metric(projecting, weights, step, metric, terms, sets, objects):
                    totals[UNMET] += 1
        _end_step(rule, state)
    return -1
