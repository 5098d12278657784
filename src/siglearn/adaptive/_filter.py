"""What all adaptive filters share: checking chunks, bridging gaps and reporting divergence."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_floats, as_mask, refuse_first
from siglearn.core.compiled import compiled
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.parameters import check_choice
from siglearn.core.stream import Engine, Layout, Stream
from siglearn.core.tables import check_columns
from siglearn.core.typing import Array
from siglearn.core.vectors import all_within

NanPolicy: TypeAlias = Literal["raise", "omit"]

# Beyond these magnitudes a sum of squares could overflow, and a filter would stop learning.
_LARGEST = {"f": 1e15, "F": 1e15, "d": 1e60, "D": 1e60}

_SEEN, _SKIPPED, _STILL_TAINTED = range(3)


@dataclass(kw_only=True)
class FilterEngine(Engine):
    """An engine whose loop is ``loop(u, d, learn, output, error, constants, arrays)``.

    The loop returns the index of the sample at which it diverged, or −1.

    Attributes
    ----------
    span : int
        For how many samples a value of u bears on the output.
    remedy : str or None
        What to tell the user on divergence. None promises that the loop cannot diverge, which
        saves copying the state before each chunk.
    parts : tuple
        The filters that this one is built from.
    """

    span: int
    remedy: str | None
    parts: tuple[Any, ...] = ()
    counts: Array = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.counts = np.zeros(3, np.int64)
        self.state = self.state | {"counts": self.counts}

    def run(self, u: Array, d: Array, *rest: Array) -> int:
        """Call the loop on a chunk, and count its samples unless it diverged."""
        failed = self.loop(u, d, *rest, self.constants, self.arrays)
        if failed < 0:
            self.counts[_SEEN] += len(d)
        return failed

    def interleave(
        self,
        before: Callable[[Array], None] = lambda u: None,
        after: Callable[[], None] = lambda: None,
    ) -> Self:
        """Call Python ``before`` each sample, with its input, and ``after`` each that is learned.

        This is how a user's own code takes part in a compiled rule.
        """
        loop = self.loop

        def run(u: Array, d: Array, learn: Array, output: Array, error: Array, *rest: Any) -> int:
            for t in range(len(d)):
                before(u[t])
                now = slice(t, t + 1)
                if loop(u[now], d[now], learn[now], output[now], error[now], *rest) >= 0:
                    return t
                if learn[t]:
                    after()
            return -1 if all(np.isfinite(a).all() for a in self.arrays) else len(d) - 1

        self.loop = run
        return self


class AdaptiveFilter(Stream[FilterEngine]):
    """A stream that learns to produce a desired signal d from an input u."""

    _tunable = frozenset(
        {"epsilon", "forgetting", "leakage", "nan_policy", "step_size", "transition"}
    )

    nan_policy: NanPolicy

    @abstractmethod
    def _assemble(self, layout: Layout) -> FilterEngine:
        """Check the filter's own parameters and make its engine."""

    def process(
        self, u: ArrayLike, d: ArrayLike, *, adapt: ArrayLike = True
    ) -> tuple[Array, Array]:
        """Filter the next chunk of the stream, and learn from it.

        However a stream is cut into chunks, the results are the same to the last bit. A call that
        raises leaves the filter as it was.

        Parameters
        ----------
        u : array of shape (n,) or (n, p)
            The input: one signal or p of them. With ``n_taps=None``, n rows of p regressors.
        d : array of shape (n,)
            The desired signal.
        adapt : bool or array of n bools
            Where to learn. Elsewhere the filter runs with its weights held.

        Returns
        -------
        output, error : ndarray of shape (n,)
            The estimate of each sample of d, made before learning from it, and d minus that.
            They have the type of the stream's first chunk.
        """
        return self._advance(*self._admit(u, d, adapt))

    @property
    def latency(self) -> int:
        """By how many samples the results of `process` lag its input."""
        return 0

    @property
    def n_samples_seen_(self) -> int:
        """The length of the stream so far."""
        return int(self._running().counts[_SEEN])

    @property
    def n_skipped_(self) -> int:
        """How many samples were not learned from because of ``nan_policy="omit"``."""
        return int(self._running().counts[_SKIPPED])

    @property
    def _takes_rows(self) -> bool:
        """Whether each row of u is a whole regressor, so that there is no delay line."""
        return False

    @property
    def _prefers_standard_inputs(self) -> bool:
        return self._takes_rows

    @property
    def _reach(self) -> tuple[int, int]:
        """How many samples before n bear on the estimate of d(n), and how late that comes."""
        return self._running().span - 1, self.latency

    def _build(self, layout: Layout) -> FilterEngine:
        check_choice("nan_policy", self.nan_policy, ("raise", "omit"))
        return self._assemble(layout)

    def _admit(self, u: Any, d: Any, adapt: ArrayLike) -> tuple[Array, Array, Array, bool]:
        """Check a chunk, changing nothing; the last result says whether it is free of gaps."""
        if self._is_plain(u, d):
            column = u[:, None]
            if _is_whole(column, d, _LARGEST[d.dtype.char]):
                return column, d, as_mask("adapt", adapt, len(d)), True
        table = u if hasattr(u, "columns") else None
        u, d = self._as_chunk(as_floats("u", u), as_floats("d", d))
        if self._engine is None:
            dtype = np.promote_types(u.dtype, d.dtype)
        else:
            dtype = self._layout.dtype
            self._check_continues(u, d, table)
        u, d = _conform(u, dtype), _conform(d, dtype)
        learn = as_mask("adapt", adapt, len(d))
        whole = _is_whole(u, d, _LARGEST[dtype.char])
        if not whole:
            self._refuse_bad_values(u[:, 0] if u.shape[1] == 1 else u, d)
        if table is not None and self._engine is None and len(d):
            check_columns(self, table, reset=True)
        return u, d, learn, whole

    def _is_plain(self, u: Any, d: Any) -> bool:
        """Whether a chunk is the usual one in real time, which needs no conversion at all."""
        return (
            self._engine is not None
            and type(u) is type(d) is np.ndarray
            and u.dtype is d.dtype is self._layout.dtype
            and u.ndim == self._layout.n_inputs == 1
            and u.shape == d.shape
            and u.flags.carray
            and d.flags.carray
            and (self._engine.span > 1 or not self._takes_rows)
        )

    def _as_chunk(self, u: Array, d: Array) -> tuple[Array, Array]:
        if u.ndim < 2:
            if self._takes_rows:
                raise InputError(
                    f"u has shape {u.shape}, but with n_taps=None its rows are the regressors. "
                    "Set n_taps to filter a signal, or pass an array of shape (n, p)."
                )
            u = u.reshape(-1, 1)
        if u.ndim > 2 or not u.shape[1]:
            raise InputError(f"u must have shape (n,) or (n, p), but has shape {u.shape}.")
        if d.ndim != 1:
            if d.shape[1:] not in ((), (1,)):
                raise InputError(
                    f"d must have shape (n,), but has shape {d.shape}. Use one filter a channel."
                )
            d = d.reshape(-1)
        if len(u) != len(d):
            raise InputError(f"u has {len(u)} samples and d has {len(d)}; they must be as long.")
        return u, d

    def _check_continues(self, u: Array, d: Array, table: Any) -> None:
        dtype, n_inputs = self._layout
        if table is not None:
            check_columns(self, table, reset=False)
        if u.shape[1] != n_inputs and len(u):
            raise InputError(
                f"u has {u.shape[1]} columns, but the stream began with {n_inputs}. "
                "Call reset() to start another."
            )
        if dtype.kind != "c" and "c" in (u.dtype.kind, d.dtype.kind):
            raise InputError(
                "This chunk is complex, but the stream began with real data. "
                "Call reset(), and pass complex data from the first chunk on."
            )

    def _refuse_bad_values(self, u: Array, d: Array) -> None:
        largest = _LARGEST[d.dtype.char]
        for name, values in (("u", u), ("d", d)):
            finite = np.isfinite(values)
            if self.nan_policy != "omit":
                advice = 'Every value must be finite; nan_policy="omit" skips those that are not.'
                refuse_first(name, values, ~finite, advice)
            size = np.maximum(abs(values.real), abs(values.imag))
            advice = f"A {d.dtype} filter takes magnitudes up to {largest:g}; rescale the signal."
            refuse_first(name, values, finite & (size > largest), advice)

    def _advance(
        self, u: Array, d: Array, learn: Array, whole: bool = True, *extra: Array
    ) -> tuple[Array, Array]:
        """Run an admitted chunk, wholly or not at all. The loop gets ``extra`` after ``learn``."""
        output, error = np.empty_like(d), np.empty_like(d)
        first = self._engine is None
        if not len(d):
            if first:
                self._build(Layout(d.dtype, u.shape[1]))  # bad parameters need not wait for data
            return output, error
        engine = self._start(Layout(d.dtype, u.shape[1])) if first else self._running()
        counts = engine.counts
        backup = [a.tobytes() for a in engine.state.values()] if engine.remedy else None
        missing = None
        if not whole or counts[_STILL_TAINTED]:
            u, learn = _bridge_gaps(u, d, learn, engine)
            if not self.latency:  # a block filter carries the gaps in d through its own delay
                missing = ~np.isfinite(d)
                d = np.where(missing, 0, d)
        failed = engine.run(u, d, learn, *extra, output, error)
        if failed >= 0:
            assert backup is not None
            for array, before in zip(engine.state.values(), backup, strict=True):
                array[...] = np.frombuffer(before, array.dtype).reshape(array.shape)
            if first:
                self.reset()
            raise DivergenceError(
                f"{type(self).__name__} diverged at sample {counts[_SEEN] + failed} of the "
                f"stream, and is as it was before this call. {engine.remedy}"
            )
        if missing is not None:
            error[missing] = 0
        return output, error


def _conform(array: Array, dtype: np.dtype) -> Array:
    """Give every chunk one Numba type, so that none sets off another compilation."""
    if array.dtype == dtype and array.flags.carray:
        return array
    with np.errstate(over="ignore"):  # what overflows is refused next, as infinite
        return np.array(array, dtype, order="C")


@compiled
def _is_whole(u: Array, d: Array, largest: float) -> bool:
    return all_within(u.reshape(u.size), largest) and all_within(d, largest)


def _bridge_gaps(u: Array, d: Array, learn: Array, engine: FilterEngine) -> tuple[Array, Array]:
    """Put zeros in the gaps of u, and stop learning for as long as a gap bears on the error."""
    good_u, good_d = np.isfinite(u), np.isfinite(d)
    time = np.arange(len(d))
    clears_at = np.where(good_u.all(axis=1), engine.counts[_STILL_TAINTED], time + engine.span)
    clears_at = np.maximum.accumulate(clears_at)
    sound = good_d & (time >= clears_at)
    engine.counts[_SKIPPED] += np.count_nonzero(learn & ~sound)
    engine.counts[_STILL_TAINTED] = max(clears_at[-1] - len(d), 0)
    return np.where(good_u, u, 0), learn & sound
