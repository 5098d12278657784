"""Online steps that touch only the inputs that a row has.

The coefficients are held as scale × vector, so that a ridge penalty or a ball changes one number.
What else a weight owes to the penalty is paid when its input next appears, and the sum of the
iterates is held as (sum of the scales) × vector + ``sums``.
"""

from typing import Any, NamedTuple

import numpy as np

from siglearn.adaptive._online_rule import (
    NORM,
    OWED,
    PEGASOS,
    SCALE,
    SCALES,
    STEPS,
    Rule,
    diverged,
    next_step,
    observe,
    warming_up,
)
from siglearn.convex._sample_steps import loss_slope, shrunk
from siglearn.core.compiled import compiled
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import abs2, dot, like

_SMALLEST_SCALE = 1e-6  # the mean of the iterates loses this factor in precision


class LazyTerms(NamedTuple):
    """The ℓ1 and ℓ2 strengths that are paid late, a ridge that is not, and a ball's radius."""

    levels: Array
    ridge: float
    radius: float


@compiled(inline=True)
def _place(columns: Array | None, first: int, i: int) -> int:
    if columns is None:
        return i
    return columns[np.uint64(first + i)]  # unsigned, to spare the test for a negative index


@compiled(inline=True)
def _product(x: Array, columns: Array | None, first: int, v: Array) -> Scalar:
    if columns is None:
        return dot(x, v)
    total, places = like(v, 0), columns[first:]
    for i in range(x.size):  # in order, since vector gathers are slower than plain loads
        total += x[i] * v[places[i]]
    return total


@compiled(inline=True)
def _root(rule: Rule, squares: Array, j: int) -> float:
    """AdaGrad's divisor. Where it would be zero, so are the weight and its gradient."""
    return (np.sqrt(squares[j]) + rule.floor or 1.0) if rule.preconditioner else 1.0


@compiled(inline=True)
def _settled(rule: Rule, terms: LazyTerms, state: Any, j: int) -> Scalar:
    """Entry j of the vector, once it has paid the penalty of the steps that it sat out."""
    v, totals, _, squares, paid = state
    step = (totals[OWED] - paid[j]) / _root(rule, squares, j)
    return shrunk(v[j], step * terms.levels[0, j]) / (1 + step * terms.levels[1, j])


@compiled(allocates=False)
def flush(rule: Rule, terms: LazyTerms, state: Any) -> None:
    """Write the coefficients out in full, at a cost of O(p)."""
    v, totals, sums, _, paid = state
    norm = 0.0
    for j in range(v.size - 1):
        if paid.size:
            v[j] = _settled(rule, terms, state, j)
            paid[j] = 0
        if sums.size:
            sums[j] += totals[SCALES] * v[j]
        v[j] *= totals[SCALE]
        norm += abs2(v[j])
    totals[SCALE], totals[SCALES], totals[OWED], totals[NORM] = 1.0, 0.0, 0.0, norm


@compiled(allocates=False)
def lazy_steps(
    values: Array,
    columns: Array | None,
    starts: Array,
    y: Array,
    learn: Array,
    output: Array,
    rule: Rule,
    terms: LazyTerms,
    state: Any,
) -> int:
    """Run down rows in CSR form, or dense ones with no ``columns``. Return where it diverged."""
    v, totals, sums, squares, paid = state
    p, bounded = v.size - 1, terms.radius < np.inf
    for t in range(y.size):
        first = starts[t]
        x = values[first : starts[t + 1]]
        if paid.size:
            product = like(v, 0)
            for i in range(x.size):
                if x[i] != 0:
                    j = _place(columns, first, i)
                    weight = _settled(rule, terms, state, j)
                    product += x[i] * weight
                    if learn[t]:
                        v[j], paid[j] = weight, totals[OWED]
        else:
            product = _product(x, columns, first, v)
        output[t] = prediction = totals[SCALE] * product + v[p]
        if sums.size and totals[STEPS] >= rule.average_from:
            total = totals[SCALES] * product + _product(x, columns, first, sums) + sums[p]
            output[t] = total / (totals[STEPS] - rule.average_from + 1)
        if diverged(rule, totals, prediction):
            return t
        if not learn[t]:
            continue

        observe(rule, totals, x, y[t], prediction)
        slope = loss_slope(rule.kind, rule.parameter, prediction, y[t])
        step, offset_step = next_step(rule, totals)
        if rule.schedule == PEGASOS and totals[STEPS] > 1:
            totals[SCALE] *= 1 - 1 / totals[STEPS]
            v[p] *= 1 - warming_up(rule, totals) / totals[STEPS]
        if slope != 0:
            gain = -step / totals[SCALE] * slope
            if rule.preconditioner or bounded or sums.size:
                for i in range(x.size):
                    j = _place(columns, first, i)
                    change = gain * x[i].conjugate()
                    if rule.preconditioner:
                        squares[j] += abs2(slope * x[i])
                        change /= _root(rule, squares, j)
                    if bounded:
                        totals[NORM] += abs2(v[j] + change) - abs2(v[j])
                    if sums.size:
                        sums[j] -= totals[SCALES] * change
                    v[j] += change
            else:
                for i in range(x.size):
                    v[_place(columns, first, i)] += gain * x[i].conjugate()
            if rule.preconditioner:
                squares[p] += abs2(slope)
            v[p] -= rule.offset * offset_step * slope / _root(rule, squares, p)
        totals[OWED] += step / totals[SCALE]
        if terms.ridge:
            totals[SCALE] /= 1 + step * terms.ridge
        if bounded and totals[SCALE] ** 2 * totals[NORM] > terms.radius**2:
            totals[SCALE] = terms.radius / np.sqrt(totals[NORM])
        if totals[SCALE] < _SMALLEST_SCALE:
            flush(rule, terms, state)
        if sums.size and totals[STEPS] >= rule.average_from:
            totals[SCALES] += totals[SCALE]
            sums[p] += v[p]
    return -1
