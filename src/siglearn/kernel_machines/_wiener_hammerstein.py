"""Systems that are one static curve between two linear filters."""

import warnings
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError, RankWarning
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_flag, check_integer, check_memory, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.kernel_machines._cascade import Cascade, Record
from siglearn.kernel_machines._monomials import Monomials, count_monomials
from siglearn.kernel_machines._system import NonlinearSystem, level_of, unscaled
from siglearn.kernel_machines._volterra import VolterraRegressor, check_order

_TRIAL_STEPS = 15
_TRIAL_SAMPLES = 4000
_MOST_ALIKE = 1e5  # (offset/deviation)^(order − 1), past which the steps lose the highest power


class WienerHammerstein(NonlinearSystem):
    """A filter, a polynomial and a second filter in a row.

        d ≈ g ∗ p(h ∗ u) + intercept,   p(s) = c₁s + c₂s² + …

    With one output tap it is a Wiener system, such as a sensor that saturates; with one input tap a
    Hammerstein system, such as an amplifier that drives a room. It has far fewer weights than the
    Volterra series that it equals, but the fit is not convex: several starts are tried briefly, and
    the best is finished by Levenberg and Marquardt's method. A step costs O(nm²) for m weights.

    Parameters
    ----------
    n_input_taps, n_output_taps : int
        The lengths of h and g. Outputs from before both are filled are not fitted.
    order : int
        Of the polynomial, up to 20.
    fit_intercept : bool
    n_init : int
        Starts. Raise it if both filters are long, and ``mse_`` stays above the noise.
    max_iter : int
    tol : float
        It stops when a step lowers the error by less than this share of it.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    input_filter_, output_filter_ : ndarray
        h and g, each of unit norm and with its largest tap positive.
    polynomial_ : ndarray of shape (order,)
        c, from the first power up.
    intercept_, mse_ : float
    objective_, n_iter_, converged_
        The mean squared error after each step from the best start, and so on.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.kernel_machines import WienerHammerstein
    >>> u = np.random.default_rng(0).standard_normal(300)
    >>> s = np.convolve(u, [0.8, 0.6])[:300]
    >>> model = WienerHammerstein(2, 1, order=2, random_state=0).fit(u, s + 0.2 * s**2)
    >>> model.input_filter_.round(6), model.polynomial_.round(6)
    (array([0.8, 0.6]), array([1. , 0.2]))
    """

    _shown = ("input_filter", "polynomial", "output_filter", "intercept")
    _stored = (*_shown, "mse", "objective", "n_iter", "converged")

    input_filter_: Array
    polynomial_: Array
    output_filter_: Array
    intercept_: Any
    mse_: float

    def __init__(
        self,
        n_input_taps: int = 5,
        n_output_taps: int = 5,
        *,
        order: int = 3,
        fit_intercept: bool = True,
        n_init: int = 20,
        max_iter: int = 500,
        tol: float = 1e-6,
        random_state: Seed = None,
    ) -> None:
        self.n_input_taps = n_input_taps
        self.n_output_taps = n_output_taps
        self.order = order
        self.fit_intercept = fit_intercept
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, u: ArrayLike, d: ArrayLike, mask: ArrayLike | None = None) -> Self:
        """Fit to one input and its output, at the instants where ``mask`` is true."""
        order, n_init = check_order(self.order), check_integer("n_init", self.n_init)
        monitor, rng = Monitor(self.max_iter, self.tol), check_random_state(self.random_state)
        centered = check_flag("fit_intercept", self.fit_intercept)
        signals, output, times = self._admit(u, d, mask)
        if signals.shape[1] != 1:
            raise InputError(f"u must be one signal, but has {signals.shape[1]} columns.")
        n_h, n_g, signal = int(self.n_input_taps), int(self.n_output_taps), signals[:, 0]
        if len(times) < (m := n_h + n_g + order - 2 + centered):
            raise InputError(f"There are {m} weights, but only {len(times)} samples to learn from.")
        n_bytes = 4 * (m + order * n_g) * max(signal.nbytes, output.nbytes)
        check_memory(n_bytes, f"Fitting {m:,} weights", "Use fewer samples or taps.")
        level = output[times].mean() * centered
        gain_in, gain_out = _gain(signal[times]), _gain(output[times] - level)
        record = Record(signal / gain_in, times, (output[times] - level) / gain_out, centered)
        deviation, middle = np.std(record.u[times]), abs(np.mean(record.u[times]))
        if (
            deviation > 1e-14
            and order > 1
            and middle > deviation * _MOST_ALIKE ** (1 / (order - 1))
        ):
            message = (
                f"The mean of u is {middle / deviation:.3g} times its deviation, so its powers are "
                "nearly alike, and the fit may be poor. Subtract the mean, or lower order."
            )
            warnings.warn(message, RankWarning, stacklevel=2)

        first = times[: max(_TRIAL_SAMPLES, 20 * m)]
        trial = Record(record.u[: first[-1] + 1], first, record.d[: len(first)], centered)
        best, least = None, np.inf
        for start in islice(trial.starts(n_h, n_g, order, rng), n_init):
            error = trial.error(trial.refined(start, Monitor(_TRIAL_STEPS, 1e-4)))
            if best is None or error < least * (1 - 1e-3) - 1e-20:
                best, least = start, error
        assert best is not None
        system = record.refined(best, monitor)
        monitor.warn_if_early("WienerHammerstein", "Raise max_iter or tol, or use fewer taps.")
        h, c, g, offset = system.scaled(*(_gain(f) * len(f) ** 0.5 for f in (system.h, system.g)))
        with np.errstate(over="ignore"):
            c = unscaled(c * gain_out, gain_in ** np.arange(1, order + 1))
        return self._adopt(
            u,
            1,
            input_filter=h,
            polynomial=c,
            output_filter=g,
            intercept=(level + gain_out * offset.sum()).item(),
            mse=float(abs(gain_out) ** 2 * monitor.objective[-1]),
            objective=abs(gain_out) ** 2 * monitor.objective,
            n_iter=monitor.n_iter,
            converged=monitor.converged,
        )

    def to_volterra(self) -> VolterraRegressor:
        """The fitted Volterra series that gives the same response."""
        self._check_fitted()
        h, c, g = self.input_filter_, self.polynomial_, self.output_filter_
        n_taps, order = len(h) + len(g) - 1, len(c)
        m = count_monomials(n_taps, order)
        check_memory(16 * m * (len(g) + 2 * order), f"A series of {m:,} terms", "Keep this model.")
        products = Monomials.of(n_taps, order)
        shifts = np.array([np.pad(h, (i, len(g) - 1 - i)) for i in range(len(g))])
        terms = products.terms()
        coef = g @ products(shifts) * products.arrangements() * c[np.sum(terms >= 0, axis=1) - 1]
        series = VolterraRegressor(n_taps, order=order, fit_intercept=self.fit_intercept)
        learned = {"intercept": self.intercept_, "mse": self.mse_, "n_taps": n_taps, "order": order}
        series._adopt((), 1, coef=coef, terms=terms, **learned)
        if hasattr(self, "feature_names_in_"):
            series.feature_names_in_ = self.feature_names_in_.copy()
        return series

    @property
    def _span(self) -> int:
        n_h = check_integer("n_input_taps", self.n_input_taps)
        return n_h + check_integer("n_output_taps", self.n_output_taps) - 1

    @property
    def _reach(self) -> tuple[int, int]:
        return len(self.input_filter_) + len(self.output_filter_) - 2, 0

    def _respond(self, u: Array) -> Array:
        filters = self.input_filter_, self.polynomial_, self.output_filter_
        return Cascade(*filters, np.array(self.intercept_))(u[:, 0])

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        for name in self._shown[:3] if state else ():
            as_doubles(name, state[name], 1)


def _gain(values: Array) -> Any:
    """The RMS, with the sign or phase of the largest value."""
    peak = values[abs(values).argmax()]
    return level_of(values) * (peak / abs(peak) if peak else 1)
