"""A blend of two filters that follows whichever is doing better."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from siglearn.adaptive._filter import FilterEngine, NanPolicy
from siglearn.adaptive._nlms import NLMS
from siglearn.adaptive._regressor import FilterRegressor
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_number
from siglearn.core.stream import Layout
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2

_LIMIT = 4.0  # on the logit of the mix; further out, its gradient vanishes and it would freeze


class ConvexCombination(FilterRegressor):
    """Two filters side by side, with a learned blend of their outputs.

    Each filter learns from its own error, and the output is

        y = λ y₁ + (1 − λ) y₂,    λ = 1 / (1 + exp(−a))

    where a follows the normalised gradient of |d − y|². A fast filter blended with a slow one
    reacts like the first and settles like the second. It costs what the two filters cost.

    Parameters
    ----------
    first, second : filter or None
        Sample-by-sample filters, which are copied and started afresh. Their lengths may differ.
        None is ``NLMS(step_size=0.5)`` for the first and ``NLMS(step_size=0.02)`` for the second,
        with the ``n_taps`` of the other.
    step_size : float
        The step of a, which has no units.
    nan_policy : {"raise", "omit"}
        Refuse a chunk that holds NaN or infinity, or skip the updates that they touch. It takes
        the place of the two filters' own.

    Attributes
    ----------
    mix_ : float
        λ, the share of the first filter.
    filters_ : tuple
        The two running filters.
    coef_, conj_coef_ : ndarray
        The blend of their weights.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import NLMS, ConvexCombination
    >>> rng = np.random.default_rng(0)
    >>> u = rng.standard_normal(5000)
    >>> d = np.convolve(u, [0.5, -0.3])[:5000] + 0.1 * rng.standard_normal(5000)
    >>> f = ConvexCombination(NLMS(8, step_size=1.0), NLMS(8, step_size=0.02)).fit(u, d)
    >>> f.mix_ < 0.2  # nothing changes here, so the slow filter has taken over
    True
    """

    def __init__(
        self,
        first: FilterRegressor | None = None,
        second: FilterRegressor | None = None,
        *,
        step_size: float = 0.5,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.first = first
        self.second = second
        self.step_size = step_size
        self.nan_policy = nan_policy

    @property
    def filters_(self) -> tuple[Any, ...]:
        """The two running filters."""
        return self._running().parts

    @property
    def mix_(self) -> float:
        """The share of the first filter in the output."""
        return float(1 / (1 + np.exp(-self._running().state["mixer"][0])))

    @property
    def _takes_rows(self) -> bool:
        return self._templates()[0]._takes_rows

    def _templates(self) -> list[FilterRegressor]:
        given = [self.first, self.second]
        for name, f in zip(("first", "second"), given, strict=True):
            if f is not None and (not isinstance(f, FilterRegressor) or f.latency):
                raise InputError(f"{name} must be a sample-by-sample filter, but is {f!r}.")
        return [
            NLMS(getattr(other, "n_taps", None), step_size=step) if f is None else f
            for f, other, step in zip(given, given[::-1], (0.5, 0.02), strict=True)
        ]

    def _assemble(self, layout: Layout) -> FilterEngine:
        mu = check_number("step_size", self.step_size, "(0, inf)")
        filters = tuple(clone(f) for f in self._templates())
        if filters[0]._takes_rows != filters[1]._takes_rows:
            raise InputError("Either both first and second must have n_taps, or neither.")
        one, two = (f._start(layout) for f in filters)
        state = {"mixer": np.zeros(2)}
        for name, engine in (("first", one), ("second", two)):
            state |= {f"{name}.{key}": array for key, array in engine.state.items()}
        return FilterEngine(
            loop=_run,
            constants=(mu, one, two),
            state=state,
            span=max(one.span, two.span),
            remedy=f"If it was the first filter: {one.remedy} If the second: {two.remedy}",
            parts=filters,
        )

    def predict(self, X: ArrayLike) -> Array:
        """Blend the two filters' predictions, changing nothing. Either may be a kernel filter."""
        rows = np.asanyarray(self._check_rows(X))
        one, two = (f.predict(rows) for f in self.filters_)
        return self.mix_ * one + (1 - self.mix_) * two

    def _responses(self) -> Array:
        one, two = (f._responses() for f in self.filters_)
        blend = np.zeros(np.maximum(one.shape, two.shape), np.result_type(one, two))
        for share, responses in ((self.mix_, one), (1 - self.mix_, two)):
            blend[: len(responses), :, : responses.shape[2]] += share * responses
        return blend


def _run(
    u: Array, d: Array, learn: Array, output: Array, error: Array, constants: Any, arrays: Any
) -> int:
    mu, one, two = constants
    other = np.empty_like(output)
    for engine, y in ((one, output), (two, other)):
        failed = engine.run(u, d, learn, y, error)
        if failed >= 0:
            return failed
    _blend(output, error, other, d, learn, mu, arrays[0])
    return -1


@compiled
def _blend(
    output: Array, error: Array, other: Array, d: Array, learn: Array, mu: float, mixer: Array
) -> None:
    a, power = mixer[0], mixer[1]
    for t in range(d.size):
        mix, gap = 1 / (1 + np.exp(-a)), (output[t] - other[t]) * 1.0
        output[t] = other[t] + mix * gap
        error[t] = d[t] - output[t]
        if learn[t] and abs2(gap) > 1e-290:
            power = 0.9 * power + 0.1 * abs2(gap)
            a += mu * mix * (1 - mix) * (error[t] * gap.conjugate()).real / power
            a = min(max(a, -_LIMIT), _LIMIT)
    mixer[0], mixer[1] = a, power
