"""The driver that runs any sample-by-sample update rule over a delay line."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from siglearn.adaptive._filter import FilterEngine
from siglearn.adaptive._regressor import FilterRegressor
from siglearn.core.arrays import double_of
from siglearn.core.compiled import compiled, compiled_variant
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_flag, check_integer, check_memory
from siglearn.core.stream import Layout
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import all_finite, copy, dot

Step: TypeAlias = Callable[[Array, Scalar, bool, Any, Any], Scalar]

_BLOCK = 2048  # numbers of input laid out at a time: few enough to stay in the first-level cache


class Taps(NamedTuple):
    """The regressor x that a rule works on: ``width`` inputs, interleaved, newest sample first."""

    n_taps: int
    width: int
    dtype: np.dtype

    @property
    def size(self) -> int:
        """The number of weights."""
        return self.n_taps * self.width

    @property
    def places(self) -> Array:
        """Where in x each entry of ``coef_`` is: that has one input after the other."""
        return np.arange(self.size).reshape(self.n_taps, self.width).T.ravel()


@dataclass
class Rule:
    """An update rule, ready to run.

    Attributes
    ----------
    step : callable
        ``step(x, d, learn, constants, state)``, an inline compiled function. It returns the output
        for the regressor x and, if ``learn`` is true, then learns from the desired value d.
        Returning NaN reports divergence.
    constants : tuple
        Passed to ``step`` as they are.
    state : dict of ndarray
        Passed to ``step`` as a tuple. The first is the vector of weights, or what stands for it.
    n_past : int
        Makes x longer by that many instants, so that ``x[k * width:]`` is the regressor of k
        samples ago.
    peek : callable or None
        Like ``step``, for a caller that needs the output before it can supply d. None says that
        ``step`` may itself be called twice on one sample, first with ``learn`` false.
    double : bool
        Have x in double precision, whatever the stream's.
    remedy : str
        What to tell the user on divergence.
    """

    step: Step
    constants: tuple[Any, ...]
    state: dict[str, Array]
    n_past: int = 0
    peek: Step | None = None
    double: bool = False
    remedy: str = "Raise regularization."


class TransversalFilter(FilterRegressor):
    """A filter whose output is a weighted sum of its regressor. A subclass supplies the rule."""

    n_taps: int | None
    widely_linear: bool

    @abstractmethod
    def _rule(self, taps: Taps) -> Rule:
        """Check the rule's parameters and set it up."""

    def _weights(self, engine: FilterEngine, taps: Taps) -> Array:
        """The weights, in the order of x."""
        return engine.state["weights"]

    @property
    def _takes_rows(self) -> bool:
        return self.n_taps is None

    def _taps(self, layout: Layout) -> Taps:
        n_taps = 1 if self.n_taps is None else check_integer("n_taps", self.n_taps)
        widely_linear = check_flag("widely_linear", self.widely_linear)
        if widely_linear and layout.dtype.kind != "c":
            raise InputError(f"widely_linear=True needs complex data, but this is {layout.dtype}.")
        taps = Taps(n_taps, layout.n_inputs * (2 if widely_linear else 1), layout.dtype)
        check_memory(64 * taps.size, f"A filter of {taps.size:,} weights", "Lower n_taps.")
        return taps

    def _assemble(self, layout: Layout) -> FilterEngine:
        taps = self._taps(layout)
        return self._engine_for(self._rule(taps), taps)

    def _engine_for(self, rule: Rule, taps: Taps) -> FilterEngine:
        dtype = double_of(taps.dtype) if rule.double else taps.dtype
        history = np.zeros((taps.n_taps - 1 + rule.n_past) * taps.width, dtype)
        n_rows = max(_BLOCK // taps.width, taps.n_taps + rule.n_past)
        line = np.empty(n_rows * taps.width + history.size, dtype)
        return FilterEngine(
            loop=_driver(rule.step),
            constants=(taps.width, line, rule.constants),
            state={"history": history} | rule.state,
            span=taps.n_taps,
            remedy=rule.remedy,
        )

    def _responses(self) -> Array:
        engine = self._running()
        taps = self._taps(self._layout)
        by_input = self._weights(engine, taps).reshape(taps.n_taps, taps.width).T
        return by_input.reshape(-1, self._layout.n_inputs, taps.n_taps)


@compiled(inline=True)
def weighted_sum(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    """The ``peek`` of a rule whose first array is its weights."""
    return dot(state[0], x)


@cache
def _driver(step: Step) -> Callable[..., int]:
    """Compile the loop that feeds ``step``.

    The input is copied into ``line`` backwards, a block at a time, so that each regressor is a
    contiguous slice and nothing is shifted from one sample to the next.
    """

    def run(
        u: Array, d: Array, learn: Array, output: Array, error: Array, constants: Any, arrays: Any
    ) -> int:
        width, line, rule_constants = constants
        history, state = arrays[0], arrays[1:]
        n, p = u.shape
        end = line.size - history.size
        for start in range(0, n, end // width):
            stop = min(start + end // width, n)
            copy(line[end:], history)
            at = end
            for t in range(start, stop):
                at -= width
                for j in range(p):
                    line[at + j] = u[t, j]
                for j in range(width - p):
                    line[at + p + j] = u[t, j].conjugate()
            at = end
            for t in range(start, stop):
                at -= width
                y = step(
                    line[at : at + width + history.size], d[t], learn[t], rule_constants, state
                )
                output[t] = y
                error[t] = d[t] - y
                if not np.isfinite(error[t]):
                    return t
            copy(history, line[at:])
        return -1 if all_finite(state[0]) else n - 1

    return compiled_variant(run, step)
