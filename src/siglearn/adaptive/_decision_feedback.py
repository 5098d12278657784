"""A channel equaliser that feeds its own decisions back."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from siglearn.adaptive._filter import AdaptiveFilter, FilterEngine, NanPolicy
from siglearn.adaptive._rls import RLS
from siglearn.adaptive._transversal import Step, Taps, TransversalFilter
from siglearn.core.arrays import as_finite, as_floats, as_mask, double_of
from siglearn.core.compiled import compiled_variant
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_constellation, check_integer, check_memory
from siglearn.core.stream import Layout
from siglearn.core.typing import Array
from siglearn.core.vectors import all_finite, nearest, nearest_each, push


class DecisionFeedbackEqualizer(AdaptiveFilter):
    """Decision-feedback equaliser: recovers symbols from a dispersive channel.

    The symbol sent D samples ago is estimated from the received signal u and from earlier symbols:

        y[n] = Σᵢ wᵢ u[n − i] + Σⱼ bⱼ ŝ[n − D − 1 − j]

    ŝ is the known symbol during training, and otherwise the constellation point nearest to y.
    Feedback cancels interference without amplifying noise, so it beats a linear equaliser on
    channels with deep notches. Wrong decisions can lock it onto its own feedback; train it again
    to free it. It costs what ``filter`` costs.

    Parameters
    ----------
    n_taps : int
        Feedforward taps, for each column of u. Columns may be antennas or sampling phases.
    n_feedback_taps : int
        Earlier symbols fed back. With 0 it is a linear equaliser.
    filter : LMS, NLMS, APA, APSM, RLS or None
        What adapts the weights; leave its ``n_taps`` at None. None is ``RLS()``, which trains
        fastest and does not depend on the level of u.
    constellation : array
        The symbols that may be sent.
    delay : int or None
        D. None is ``n_taps - 1``.
    nan_policy : {"raise", "omit"}
        Refuse a chunk that holds NaN or infinity, or skip the updates that they touch.

    Attributes
    ----------
    coef_, feedback_coef_ : ndarray
        w, newest tap first and one input after the other; and b.
    conj_coef_, conj_feedback_coef_ : ndarray
        The same for the conjugates, if ``filter`` is widely linear.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import DecisionFeedbackEqualizer
    >>> sent = np.random.default_rng(0).choice([-1.0, 1.0], 1000)
    >>> received = np.convolve(sent, [0.4, 1.0, 0.6])[:1000]
    >>> equalizer = DecisionFeedbackEqualizer(n_taps=5, n_feedback_taps=2)
    >>> _ = equalizer.process(received[:100], sent[:100])  # training
    >>> output, error = equalizer.process(received[100:])
    >>> np.array_equal(equalizer.decide(output), sent[96:-4])  # delayed by n_taps - 1
    True
    """

    def __init__(
        self,
        n_taps: int = 11,
        n_feedback_taps: int = 5,
        *,
        filter: TransversalFilter | None = None,
        constellation: ArrayLike = (-1.0, 1.0),
        delay: int | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.n_taps = n_taps
        self.n_feedback_taps = n_feedback_taps
        self.filter = filter
        self.constellation = constellation
        self.delay = delay
        self.nan_policy = nan_policy

    def process(
        self,
        u: ArrayLike,
        d: ArrayLike | None = None,
        *,
        adapt: ArrayLike = True,
        training: ArrayLike = True,
    ) -> tuple[Array, Array]:
        """Equalise the next chunk of the stream, and learn from it.

        Parameters
        ----------
        u : array of shape (n,) or (n, p)
            The received signal, one row a symbol.
        d : array of shape (n,) or None
            The symbols sent at the same instants; the equaliser delays them itself. With None, it
            learns from its own decisions.
        adapt : bool or array of n bools
            Where to learn. Elsewhere it runs with its weights held.
        training : bool or array of n bools
            Where d is known. Elsewhere d is ignored.

        Returns
        -------
        output, error : ndarray of shape (n,)
            The estimate of the symbol sent ``delay`` samples earlier, and the known or decided
            symbol minus that.
        """
        if d is None:
            received = np.atleast_1d(as_floats("u", u))
            d, training = np.zeros(len(received), received.dtype), False
        symbols = np.atleast_1d(as_floats("d", d))
        known = as_mask("training", training, len(symbols))
        if training is not True:
            symbols = np.where(known, symbols.T, 0).T
        u, symbols, learn, whole = self._admit(u, symbols, adapt)
        if not whole:
            known = known & np.isfinite(symbols).ravel()
        return self._advance(u, symbols, learn, whole, known)

    def decide(self, output: ArrayLike) -> Array:
        """The constellation point nearest to each output."""
        points, values = check_constellation(self.constellation), as_finite("output", output)
        return points[nearest_each(points, values.flatten())].reshape(values.shape)

    @property
    def coef_(self) -> Array:
        """The feedforward weights."""
        return self._weights(conjugate=False)[0]

    @property
    def feedback_coef_(self) -> Array:
        """The weights of the earlier symbols, latest first."""
        return self._weights(conjugate=False)[1]

    @property
    def conj_coef_(self) -> Array:
        """The weights of the conjugate input."""
        return self._weights(conjugate=True)[0]

    @property
    def conj_feedback_coef_(self) -> Array:
        """The weights of the conjugate symbols."""
        return self._weights(conjugate=True)[1]

    @property
    def _reach(self) -> tuple[int, int]:
        return self.n_taps - 1, len(self._running().state["symbols"]) - 1

    def _weights(self, conjugate: bool) -> list[Array]:
        engine = self._running()
        rule_maker, taps = engine.parts
        if conjugate and not rule_maker.widely_linear:
            raise AttributeError("Conjugate weights need a widely linear filter.")
        weights = rule_maker._weights(engine, taps).astype(self._layout.dtype)
        n_forward = self.n_taps * self._layout.n_inputs
        return np.split(
            weights.reshape(-1, n_forward + self.n_feedback_taps)[-conjugate], [n_forward]
        )

    def _assemble(self, layout: Layout) -> FilterEngine:
        n_taps = check_integer("n_taps", self.n_taps)
        n_feedback = check_integer("n_feedback_taps", self.n_feedback_taps, minimum=0)
        delay = n_taps - 1 if self.delay is None else check_integer("delay", self.delay, minimum=0)
        check_memory(48 * delay, f"delay={delay}", "Lower it.")
        points = check_constellation(self.constellation)
        if points.imag.any() and layout.dtype.kind != "c":
            raise InputError("constellation is complex, but the data are real. Pass complex data.")
        rule_maker = RLS() if self.filter is None else self.filter
        if not isinstance(rule_maker, TransversalFilter) or rule_maker.n_taps is not None:
            raise InputError(
                "filter must be LMS, NLMS, APA, APSM or RLS with n_taps=None, "
                f"but is {self.filter!r}."
            )
        taps: Taps = rule_maker._taps(Layout(layout.dtype, n_taps * layout.n_inputs + n_feedback))
        rule = rule_maker._rule(taps)
        dtype = double_of(layout.dtype) if rule.double else layout.dtype
        state = {
            "history": np.zeros((1 + rule.n_past) * taps.width, dtype),
            "fed_back": np.zeros(1, dtype),
            "symbols": np.zeros(delay + 1, dtype),
            "known": np.ones(delay + 1, np.bool_),  # nothing was sent before the start
        }
        points = (points if dtype.kind == "c" else points.real).astype(dtype)
        return FilterEngine(
            loop=_driver(rule.step, rule.peek or rule.step),
            constants=(n_taps, n_feedback, taps.width, points, rule.constants),
            state=state | rule.state,
            span=n_taps,
            remedy=rule.remedy,
            parts=(clone(rule_maker), taps),
        )


@cache
def _driver(step: Step, peek: Step) -> Callable[..., int]:
    """Compile the loop that builds each regressor, decides, and feeds ``step``."""

    def run(
        u: Array,
        d: Array,
        learn: Array,
        training: Array,
        output: Array,
        error: Array,
        constants: Any,
        arrays: Any,
    ) -> int:
        n_taps, n_feedback, width, points, rule_constants = constants
        x, fed_back, symbols, known = arrays[:4]
        state, p = arrays[4:], u.shape[1]
        size = p * n_taps + n_feedback
        for t in range(d.size):
            for i in range(x.size - 1, width - 1, -1):
                x[i] = x[i - width]
            for j in range(p):
                push(x[j * n_taps : (j + 1) * n_taps], u[t, j])
            push(x[p * n_taps : size], fed_back[0])
            for i in range(width - size):
                x[size + i] = x[i].conjugate()
            push(symbols, d[t])
            push(known, training[t])
            symbol = symbols[-1]
            if not known[-1]:
                symbol = points[nearest(points, peek(x, symbol, False, rule_constants, state))]
            output[t] = step(x, symbol, learn[t], rule_constants, state)
            error[t] = symbol - output[t]
            fed_back[0] = symbol
            if not np.isfinite(error[t]):
                return t
        return -1 if all_finite(state[0]) else d.size - 1

    return compiled_variant(run, step)
