"""The driver of filters that work a block at a time, and so answer late."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np

from siglearn.adaptive._filter import AdaptiveFilter, FilterEngine
from siglearn.core.arrays import double_of
from siglearn.core.compiled import compiled
from siglearn.core.stream import Layout
from siglearn.core.typing import Array
from siglearn.core.vectors import all_finite, copy

BlockStep: TypeAlias = Callable[[Array, Array, Array, Array, Any, Any], None]
"""``step(estimate, inputs, desired, flags, constants, state)``, a compiled function.

It is given the latest inputs, one row each, and the latest ``latency`` desired samples with two
rows of flags: on those not to learn from, and on those that are missing and given as zero. It
writes the estimate of the oldest block of those samples.
"""

_BUFFERS = ("inputs", "desired", "flags", "results", "position")


class BlockFilter(AdaptiveFilter):
    """A filter that returns as many samples as it takes, ``latency`` samples late."""

    _signal_state: ClassVar[tuple[str, ...]]
    """The arrays of the step's state that hold past signal, as opposed to what was learned."""

    def flush(self) -> tuple[Array, Array]:
        """End the signal, and return its last ``latency`` outputs and errors.

        What was learned stays, so that the next call to `process` begins a new signal with it.
        """
        if self._engine is None:
            return np.zeros(self.latency), np.zeros(self.latency)
        engine, (dtype, n_inputs) = self._running(), self._layout
        n_seen, n = self.n_samples_seen_, self.latency
        results = self.process(np.zeros((n, n_inputs), dtype), np.zeros(n, dtype), adapt=False)
        for name in _BUFFERS + self._signal_state:
            engine.state[name].fill(0)
        engine.counts[:] = n_seen, self.n_skipped_, 0
        return results

    def _block_engine(
        self,
        step: BlockStep,
        constants: tuple[Any, ...],
        state: dict[str, Array],
        layout: Layout,
        *,
        block_size: int,
        window: int,
        span: int,
        remedy: str | None,
    ) -> FilterEngine:
        """Wrap a step that runs every ``block_size`` samples on the latest ``window`` inputs."""
        double = double_of(layout.dtype)
        buffers = (
            np.zeros((layout.n_inputs, window), double),
            np.zeros(self.latency, double),
            np.zeros((2, self.latency), np.bool_),
            np.zeros((2, block_size), double),
            np.zeros(1, np.int64),
        )
        state = dict(zip(_BUFFERS, buffers, strict=True)) | state
        return FilterEngine(
            loop=partial(_run, step), constants=constants, state=state, span=span, remedy=remedy
        )


def _run(
    step: BlockStep,
    u: Array,
    d: Array,
    learn: Array,
    output: Array,
    error: Array,
    constants: Any,
    arrays: Any,
) -> int:
    """Gather samples into blocks for ``step``.

    This loop runs once a block, so it can stay in Python. That way a step compiles in half the
    time and once for both precisions, and a chunk that ends no block does not pay to call it.
    """
    inputs, desired, flags, results, position = buffers = arrays[:5]
    done = _exchange(u, d, learn, output, error, 0, buffers)
    while position[0] == results.shape[1]:
        step(results[0], inputs, desired, flags, constants, arrays[5:])
        if not _turn_over(buffers):
            return done - 1
        done = _exchange(u, d, learn, output, error, done, buffers)
    return -1


@compiled
def _exchange(
    u: Array, d: Array, learn: Array, output: Array, error: Array, start: int, buffers: Any
) -> int:
    """Take samples in and give results out, up to the end of the chunk or of the block."""
    inputs, desired, flags, results, position = buffers
    size = results.shape[1]
    at = position[0] % size
    stop = min(d.size, start + size - at)
    for t in range(start, stop):
        for j in range(len(inputs)):
            inputs[j, at - size] = u[t, j]
        missing = not np.isfinite(d[t])
        desired[at - size] = 0 if missing else d[t]
        flags[0, at - size], flags[1, at - size] = not learn[t], missing
        output[t], error[t] = results[0, at], results[1, at]
        at += 1
    position[0] = at
    return stop


@compiled
def _turn_over(buffers: Any) -> bool:
    """Work out a block's errors and make room for the next. False if it has diverged."""
    inputs, desired, flags, results, position = buffers
    size = results.shape[1]
    for i in range(size):
        results[1, i] = 0 if flags[1, i] else desired[i] - results[0, i]
    for j in range(len(inputs)):
        copy(inputs[j, :-size], inputs[j, size:])
    copy(desired[:-size], desired[size:])
    for j in range(2):
        copy(flags[j, :-size], flags[j, size:])
    position[0] = 0
    return all_finite(results[0])
