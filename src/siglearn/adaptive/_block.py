"""The driver of filters that work a block at a time, and so answer late."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, TypeAlias

import numpy as np

from siglearn.adaptive._filter import AdaptiveFilter, FilterEngine
from siglearn.core.arrays import double_of
from siglearn.core.compiled import compiled_variant
from siglearn.core.stream import Layout
from siglearn.core.typing import Array
from siglearn.core.vectors import copy

BlockStep: TypeAlias = Callable[[Array, Array, Array, Array, Any, Any], None]
"""``step(estimate, inputs, desired, held, constants, state)``, an inline compiled function.

It is given the latest inputs, one row each, and the latest ``latency`` desired samples with flags
on those not to learn from. It writes the estimate of the oldest block of those samples.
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

    def _advance(
        self, u: Array, d: Array, learn: Array, whole: bool = True, *extra: Array
    ) -> tuple[Array, Array]:
        return super()._advance(u, d, learn, whole, np.isfinite(d))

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
            loop=_driver(step), constants=constants, state=state, span=span, remedy=remedy
        )


@cache
def _driver(step: BlockStep) -> Callable[..., int]:
    """Compile the loop that gathers samples into blocks for ``step``."""

    def run(
        u: Array,
        d: Array,
        learn: Array,
        present: Array,
        output: Array,
        error: Array,
        constants: Any,
        arrays: Any,
    ) -> int:
        inputs, desired, flags, results, position = arrays[:5]
        held, missing, estimate, residual = flags[0], flags[1], results[0], results[1]
        size = estimate.size
        at = position[0] % size
        for t in range(d.size):
            for j in range(len(inputs)):
                inputs[j, at - size] = u[t, j]
            desired[at - size], held[at - size], missing[at - size] = (
                d[t],
                not learn[t],
                not present[t],
            )
            output[t], error[t] = estimate[at], residual[at]
            at += 1
            if at < size:
                continue
            at = 0
            step(estimate, inputs, desired, held, constants, arrays[5:])
            for i in range(size):
                if not np.isfinite(estimate[i]):
                    return t
                residual[i] = 0 if missing[i] else desired[i] - estimate[i]
            for j in range(len(inputs)):
                copy(inputs[j, :-size], inputs[j, size:])
            copy(desired[:-size], desired[size:])
            for j in range(2):
                copy(flags[j, :-size], flags[j, size:])
        position[0] = at
        return -1

    return compiled_variant(run, step)
