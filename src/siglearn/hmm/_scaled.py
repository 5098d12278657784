"""Forward-backward for an ordinary chain on scaled probabilities: fast, and it knows when it fails.

Scaling drops whatever underflows. That is harmless so long as every state keeps a predicted
probability far above what was dropped, which the forward loop checks.

Each step waits for the last, and a loop over a few states is too short for the compiler to
vectorise. So rows are padded to a multiple of four, and the step is written in vector instructions.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from siglearn.core.compiled import compiled
from siglearn.core.exponential import exp
from siglearn.core.typing import Array

_LANES = 4
_LEAST_PROBABILITY = 1e-75
_LEAST_LOG_DENSITY = -400.0  # these two keep most products clear of the slow subnormal numbers
_LEAST_WEIGHT = 1e-110


def padded_size(n_states: int) -> int:
    """The length of a row of the tables."""
    return -(-n_states // _LANES) * _LANES


def tiled(matrix: Array) -> Array:
    """The columns of a matrix in groups of four, padded with ones, which are never too small."""
    padded = np.ones((len(matrix), padded_size(len(matrix))))
    padded[:, : len(matrix)] = np.where(matrix < _LEAST_WEIGHT, 0, matrix)
    return padded.reshape(len(matrix), -1, _LANES).swapaxes(0, 1).copy()


@intrinsic  # type: ignore[untyped-decorator]
def _step(_: Any, tiles: Any, x: Any, gain: Any, factors: Any, out: Any) -> Any:
    """Set out = gain × (x @ matrix) × factors. Gives its sum, and the least of x @ matrix."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        tiles, x, factors, out = (
            context.make_array(signature.args[i])(context, builder, arguments[i])
            for i in (0, 1, 3, 4)
        )
        vector, lane = ir.VectorType(ir.DoubleType(), _LANES), ir.IntType(32)
        n_groups, n_states, _ = cgutils.unpack_tuple(builder, tiles.shape)

        def at(array: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [index])

        def repeated(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, lane(0))
            return builder.shuffle_vector(first, first, ir.VectorType(lane, _LANES)(None))

        def lesser(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", a, b), a, b)

        def across(combine: Any, pointer: Any) -> Any:
            a, b, c, d = (builder.extract_element(builder.load(pointer), lane(i)) for i in range(4))
            return combine(combine(a, c), combine(b, d))

        total = cgutils.alloca_once_value(builder, vector(None))
        least = cgutils.alloca_once_value(builder, vector([np.inf] * _LANES))
        with cgutils.for_range(builder, n_groups) as group:
            sums = cgutils.alloca_once_value(builder, vector(None))
            with cgutils.for_range(builder, n_states) as state:
                row = builder.add(builder.mul(group.index, n_states), state.index)
                share = repeated(builder.load(builder.gep(x.data, [state.index])))
                term = builder.fmul(
                    share, builder.load(at(tiles, row), align=8), flags=["contract"]
                )
                builder.store(builder.fadd(builder.load(sums), term, flags=["contract"]), sums)
            factor = builder.load(at(factors, group.index), align=8)
            result = builder.fmul(builder.fmul(builder.load(sums), repeated(arguments[2])), factor)
            builder.store(result, at(out, group.index), align=8)
            builder.store(builder.fadd(builder.load(total), result), total)
            builder.store(lesser(builder.load(least), builder.load(sums)), least)
        found = across(builder.fadd, total), across(lesser, least)
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(types.float64, 2)(tiles, x, types.float64, factors, out), build


@compiled
def scaled_forward(
    tiles: Array,
    initial: Array,
    log_density: Array,
    starts: Array,
    before: Array,
    table: Array,
    peaks: Array,
    totals: Array,
) -> bool:
    """Fill ``table`` with filtered probabilities, each row times its total, or fail and say so.

    ``before`` is the row before the block. The likelihood of a row is exp(peak) × total.
    """
    K, n = log_density.shape
    for t in range(n):
        peaks[t] = log_density[0, t]
    for k in range(1, K):
        for t in range(n):
            peaks[t] = np.fmax(peaks[t], log_density[k, t])
    for k in range(K):
        for t in range(n):
            excess = log_density[k, t] - peaks[t]
            log_density[k, t] = exp(excess) if excess > _LEAST_LOG_DENSITY else 0.0
    for k in range(0, K, _LANES):
        for t in range(n):
            for lane in range(_LANES):
                table[t, k + lane] = log_density[k + lane, t] if k + lane < K else 0.0
    total = 0.0
    for k in range(K):
        total += before[k]
    return _recur(tiles, initial, starts, before, total, table, totals)


@compiled(inline=True)
def _recur(
    tiles: Array, initial: Array, starts: Array, row: Array, total: float, table: Array, out: Array
) -> bool:
    for t in range(out.size):
        before, row, least, floor = row, table[t], 1.0, 0.0
        if starts[t]:
            total = 0.0
            for k in range(initial.size):
                row[k] *= initial[k]
                total += row[k]
        else:
            # The last row is normalised only now, so that the product need not wait to divide.
            floor = _LEAST_PROBABILITY * total
            total, least = _step(tiles, before, 1 / total, row, row)
        if not (least > floor and total > _LEAST_PROBABILITY):
            return False
        out[t] = total
    return True


@compiled(inline=True)
def _recede(
    tiles: Array, table: Array, ahead: Array, starts: Array, row: Array, out: Array
) -> None:
    for t in range(len(table) - 1, -1, -1):
        ratios = ahead[t]
        if starts[t + 1]:
            total = 0.0
            for k in range(len(out)):
                total += table[t, k]
            for k in range(len(out)):
                row[k], ratios[k] = table[t, k] / total, 0.0
        else:
            for k in range(len(out)):
                ratios[k] = row[k] / ratios[k]
            _step(tiles, ratios, 1.0, table[t], row)
        for k in range(len(out)):
            out[k, t] = row[k]


@compiled
def scaled_backward(
    tiles: Array, table: Array, ahead: Array, starts: Array, smoothed: Array, probs: Array
) -> None:
    """Carry ``smoothed`` back through a block into ``probs``, with the transposed matrix.

    ``ahead`` holds what each row of the table predicts of the next, and is replaced by the next
    row's smoothed probabilities over that prediction.
    """
    _recede(tiles, table, ahead, starts, smoothed, probs)
