"""A known autoregressive moving-average process."""

import math
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import linalg
from scipy.signal import lfilter, lfiltic

from siglearn.core.arrays import FLOAT_TYPES, as_doubles, as_floats, as_signal, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.estimator import Specification
from siglearn.core.parameters import check_choice, check_integer, check_number, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.stats._correlation import frequency_response
from siglearn.stats._levinson import ar_to_reflection, reflection_to_ar

_MAX_BURN_IN = 50_000_000


class ARMA(Specification):
    """A known process: white noise η through a rational filter.

        Σᵢ ar[i] u(n − i) = Σᵢ ma[i] η(n − i)

    The polynomials are whole, as `scipy.signal.lfilter` takes them. Mind the sign:
    u(n) = 0.9 u(n − 1) + η(n) is ``ar=[1, -0.9]``. To fit a model, see `AutoRegressive`.

    Parameters
    ----------
    ar, ma : array
        Real or complex. ``ar`` starts with 1.
    noise_var : float
        The variance of η. Complex noise has half of it in each part.

    Examples
    --------
    >>> from siglearn.stats import ARMA
    >>> model = ARMA(ar=[1, -0.5], ma=[1, 0.4])
    >>> model.autocorrelation(3)
    array([2.08, 1.44, 0.72, 0.36])
    >>> model.sample(1000, random_state=0).shape, model.is_stable
    ((1000,), True)
    """

    def __init__(self, ar: ArrayLike = (1,), ma: ArrayLike = (1,), noise_var: float = 1.0) -> None:
        self.ar = ar
        self.ma = ma
        self.noise_var = noise_var

    @classmethod
    def from_reflection(
        cls, reflection: ArrayLike, ma: ArrayLike = (1,), noise_var: float = 1.0
    ) -> Self:
        """The process whose ``ar`` has these reflection coefficients, as `levinson` gives them."""
        if not np.size(reflection):
            return cls((1,), ma, noise_var)
        return cls(reflection_to_ar(as_doubles("reflection", reflection, 1)), ma, noise_var)

    @property
    def is_stable(self) -> bool:
        """Whether every root of ``ar`` is inside the unit circle, so that u can be stationary."""
        return ar_to_reflection(self._checked()[0]) is not None

    @property
    def reflection(self) -> Array:
        """The reflection coefficients of ``ar``, which must be stable."""
        return self._reflection("reflection")

    def power_spectrum(self, omega: ArrayLike) -> Array:
        """σ²|B(ω)|²/|A(ω)|², at frequencies in radians a sample. It is infinite at a unit root."""
        a, b, noise_var = self._checked()
        zeros, poles = (abs(frequency_response(taps, omega)) ** 2 for taps in (b, a))
        with np.errstate(divide="ignore"):
            return noise_var * zeros / poles

    def autocorrelation(self, max_lag: int) -> Array:
        """The exact r(k) = E[u(n) u*(n − k)], at the lags 0…``max_lag``."""
        n = check_integer("max_lag", max_lag, minimum=0) + 1
        a, b, noise_var = self._checked()
        self._reflection("An autocorrelation")
        m = max(len(a), len(b))
        psi = lfilter(b, a, np.eye(1, len(b))[0])
        right = np.pad(noise_var * np.correlate(b, psi, "full")[len(b) - 1 :], (0, m - len(b)))
        # Σᵢ aᵢ r(k − i) = right(k), where r(−k) = r*(k) makes it linear over the reals alone.
        padded = np.pad(a, (0, m - len(a)))
        direct, mirrored = linalg.toeplitz(padded, np.zeros(m)), linalg.hankel(padded)
        mirrored[:, 0] = 0
        plus, minus = direct + mirrored, direct - mirrored
        system = np.block([[plus.real, -minus.imag], [plus.imag, minus.real]])
        real, imaginary = np.linalg.solve(system, np.r_[right.real, right.imag]).reshape(2, m)
        r = real + 1j * np.r_[0, imaginary[1:]] if np.iscomplexobj(right) else real
        if n <= m or len(a) == 1:
            return np.pad(r, (0, n))[:n]
        return np.r_[r, continue_recursion(a, r, n - m)]

    def sample(
        self,
        n_samples: int,
        *,
        burn_in: int | Literal["auto"] = "auto",
        innovations: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        random_state: Seed = None,
    ) -> Array:
        """Simulate the process.

        Parameters
        ----------
        n_samples : int
        burn_in : int or "auto"
            Samples to drop after starting from rest. ``"auto"`` waits until the start has died
            away to 10⁻⁸, which may take up to 50 million. With ``innovations``, it drops those
            that are to spare.
        innovations : array or None
            η itself, so that two processes can share a source. ``noise_var`` is not applied.
        dtype : dtype or None
            A complex type has circular noise. None is complex only if the model is.
        random_state : int, Generator, RandomState or None
        """
        n = check_integer("n_samples", n_samples)
        a, b, noise_var = self._checked()
        noise = None if innovations is None else as_signal("innovations", innovations)
        natural = np.result_type(a, b, float if noise is None else noise)
        kind = natural if dtype is None else np.dtype(dtype)
        check_choice("dtype", kind.name, FLOAT_TYPES[2 * (natural.kind == "c") :])
        if burn_in != "auto":
            skip = check_integer("burn_in", burn_in, minimum=0)
        else:
            skip = self._settling_time(a, b) if noise is None else max(len(noise) - n, 0)
        if noise is None:
            parts = 2 if kind.kind == "c" else 1
            draws = check_random_state(random_state).standard_normal((n + skip) * parts)
            noise = math.sqrt(noise_var / parts) * (draws.view(complex) if parts == 2 else draws)
        if len(noise) < n + skip:
            raise InputError(f"innovations has {len(noise)} values, but {n + skip} are needed.")
        with np.errstate(over="ignore"):
            u = as_floats("u", lfilter(b, a, noise[: n + skip])[skip:].astype(kind))
        refuse_first("The sample", u, ~np.isfinite(u), "ar is not stable, so draw fewer.")
        return u

    def _checked(self) -> tuple[Array, Array, float]:
        a, b = as_doubles("ar", self.ar, 1), as_doubles("ma", self.ma, 1)
        if a[0] != 1:
            raise InputError(
                f"ar must start with 1, but starts with {a[0]:g}. "
                "u(n) = 0.9 u(n − 1) + η(n) is ar=[1, -0.9]."
            )
        return a, b, check_number("noise_var", self.noise_var, "[0, inf)")

    def _reflection(self, what: str) -> Array:
        reflection = ar_to_reflection(self._checked()[0])
        if reflection is None:
            raise InputError(f"{what} needs a stable ar, with every root inside the unit circle.")
        return reflection

    def _settling_time(self, a: Array, b: Array) -> int:
        self._reflection('burn_in="auto"')
        radius = abs(np.roots(a)).max(initial=0.0)
        if radius**_MAX_BURN_IN > 1e-8:
            raise InputError(
                f"ar has a root of magnitude {radius:.12g}, and would take over "
                f"{_MAX_BURN_IN:,} samples to settle. Give burn_in."
            )
        # The order counts too, since repeated roots die away more slowly than one.
        return len(b) - 1 + (math.ceil(math.log(1e-8, radius)) + len(a) if radius else 0)


def continue_recursion(a: Array, past: Array, n: int) -> Array:
    """The next n values that satisfy Σᵢ aᵢ x(k − i) = 0."""
    if len(a) == 1:
        return np.zeros(n, past.dtype)
    # lfiltic keeps the imaginary parts only if the polynomial's type has them.
    a = a.astype(np.result_type(a, past))
    return lfilter([1], a, np.zeros(n), zi=lfiltic(np.ones(1, a.dtype), a, past[::-1]))[0]
