"""The best fixed FIR filter from one signal to another."""

import warnings
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.signal import csd
from sklearn.utils.metaestimators import available_if

from siglearn.core.arrays import as_doubles, as_mask, refuse_first
from siglearn.core.errors import InputError, RankWarning
from siglearn.core.parameters import check_choice, check_integer, check_memory, check_number
from siglearn.core.typing import Array
from siglearn.linear._fir import FixedFilter, as_desired, as_lines
from siglearn.linear._lattice import backward_errors, design_lattice
from siglearn.linear._wiener_hopf import DelayLineFit, shifted
from siglearn.stats._correlation import as_lags, lagged_products
from siglearn.stats._levinson import levinson
from siglearn.stats._summary import EPS

_METHODS = ("covariance", "autocorrelation", "spectral")


class WienerFilter(FixedFilter):
    """Wiener filter: the fixed taps that best turn u into d.

        minimise Σₙ |d(n − delay) − Σₖ coef[k] u(n − k)|² + α‖coef‖²

    It identifies a system from its input and noisy output, denoises, predicts, and with `residual`
    cancels interference. Signals are taken as zero-mean. No method forms the delay matrix: all
    cost O(N log N), and the covariance method O(L³) more, with 24L² bytes of up to 2 GiB.

    Parameters
    ----------
    n_taps : int
        L, for each input.
    delay : int
        How late the output may be, which lets it use later input. A negative delay predicts.
    method : {"covariance", "autocorrelation", "spectral"}
        Least squares on the rows that lie wholly inside the signal, which is exact for an FIR
        system and alone takes several inputs or a mask. Or Levinson on the correlations, with an
        edge bias of order L/N. Or the non-causal ratio of Welch spectra, with taps centred on 0.
    alpha : float
        α.
    form : {"transversal", "lattice"}
        How the filter runs. A lattice gives the same output from uncorrelated stages, so that its
        first m stages are the best filter of m taps. It needs one input and a causal method.

    Attributes
    ----------
    coef_, lags_ : ndarray
        The taps, one input after the other, and the lag of each tap of an input.
    delay_ : int
    mse_ : float
        The mean square error over the data fitted.
    reflection_, ladder_, error_power_, mse_path_ : ndarray
        For a lattice: its coefficients, the power of each stage, and the error after each.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.linear import WienerFilter
    >>> u = np.random.default_rng(0).standard_normal(1000)
    >>> WienerFilter(n_taps=2).fit(u, np.convolve(u, [0.5, -0.3])[:1000]).coef_
    array([ 0.5, -0.3])
    """

    _stored = (*FixedFilter._stored, "reflection", "ladder", "error_power", "mse_path")

    reflection_: Array
    ladder_: Array

    def __init__(
        self,
        n_taps: int = 8,
        *,
        delay: int = 0,
        method: Literal["covariance", "autocorrelation", "spectral"] = "covariance",
        alpha: float = 0.0,
        form: Literal["transversal", "lattice"] = "transversal",
    ) -> None:
        self.n_taps = n_taps
        self.delay = delay
        self.method = method
        self.alpha = alpha
        self.form = form

    def fit(self, u: ArrayLike, d: ArrayLike, mask: ArrayLike | None = None) -> Self:
        """Learn the taps. If u does not determine them all, it gives a `RankWarning`.

        Parameters
        ----------
        u : array of shape (n,) or (n, p)
        d : array of shape (n,)
        mask : array of n bools, or None
            The samples of d to learn from, such as those where the wanted signal is silent.
        """
        n_taps, delay, alpha = self._check()
        lines = as_lines(u)
        p, n = lines.shape
        desired = as_desired(d, n)
        if self.method != "covariance" and (p > 1 or mask is not None):
            raise InputError('Several inputs, or a mask, need method="covariance".')
        if self.form == "lattice" and (p > 1 or self.method == "spectral"):
            raise InputError('form="lattice" needs one input, and a method other than "spectral".')
        used = shifted(as_mask("mask", True if mask is None else mask, n), delay, n)
        used[: n_taps - 1] = False
        if not used.any():
            raise InputError(
                f"Of the {n} samples, none is left to learn from with n_taps={n_taps}, "
                f"delay={delay} and the mask, if any."
            )
        target, lags = shifted(desired, delay, n), np.arange(n_taps)
        if self.method == "spectral":
            return self._from_spectra(u, *_welch(lines[0], target, n_taps, alpha))
        if self.method == "autocorrelation" or self.form == "lattice":
            r = lagged_products(lines[0], lines[0], lags) / n
            r[0] = r[0].real + alpha / n
            if r[0] == 0:
                raise InputError("u is all zeros, so there is nothing to learn.")
        power = float(np.mean(abs(desired) ** 2))
        if self.method == "autocorrelation":
            cross = lagged_products(desired, lines[0], lags - delay) / n
            return self._from_correlations(u, r, cross, power, alpha / n)
        problem = DelayLineFit(lines, used, n_taps, alpha)
        coef, mse = problem.solve(target)
        if (rank := problem.inverse_root.shape[1]) < len(coef):
            message = (
                f"u determines only {rank} of the {len(coef)} taps, so these are the smallest that "
                "fit. Use a richer input, fewer taps, or alpha."
            )
            warnings.warn(message, RankWarning, stacklevel=2)
        lattice = design_lattice(r, coef, power) if self.form == "lattice" else {}
        return self._adopt(u, p, coef=coef, lags=lags, delay=delay, mse=mse, **lattice)

    @classmethod
    def from_correlations(
        cls,
        r_u: ArrayLike,
        r_du: ArrayLike,
        desired_power: float | None = None,
        *,
        delay: int = 0,
        form: Literal["transversal", "lattice"] = "transversal",
    ) -> Self:
        """Design from known statistics, with as many taps as ``r_du`` has values.

        ``r_u[k]`` is E[u(n) u*(n − k)], and ``r_du[k]`` is E[d(n − delay) u*(n − k)]. There is an
        ``mse_`` only with ``desired_power``, E|d|².
        """
        r, cross = as_lags("r_u", r_u), as_doubles("r_du", r_du, 1)
        if len(r) < len(cross):
            raise InputError(f"r_u needs as many lags as r_du, {len(cross)}, but has {len(r)}.")
        if desired_power is not None:
            desired_power = check_number("desired_power", desired_power, "[0, inf)")
        model = cls(len(cross), delay=delay, method="autocorrelation", form=form)
        model._check()
        return model._from_correlations((), r[: len(cross)], cross, desired_power, 0.0)

    @classmethod
    def from_spectra(cls, S_du: ArrayLike, S_u: ArrayLike, S_d: ArrayLike | None = None) -> Self:
        """Design the non-causal filter S_du/S_u, which is zero where S_u is.

        The spectra are two-sided, at the frequencies 2πk/L in the order of an FFT, and give L taps.
        SciPy's ``csd(u, d)`` estimates S_du. There is an ``mse_`` only with S_d.
        """
        cross = as_doubles("S_du", S_du, 1)
        powers = {"S_u": S_u} if S_d is None else {"S_u": S_u, "S_d": S_d}
        spectra = [as_doubles(name, S, 1, real=True) for name, S in powers.items()]
        for name, S in zip(powers, spectra, strict=True):
            refuse_first(name, S, S < 0, "A power spectrum cannot be negative.")
            if len(S) != len(cross):
                raise InputError(f"{name} has {len(S)} frequencies, but S_du has {len(cross)}.")
        return cls(len(cross), method="spectral")._from_spectra((), cross, *spectra)

    def residual(self, u: ArrayLike, d: ArrayLike) -> Array:
        """What is left of d without the part that u explains, lined up with d.

        If d is a wanted signal plus interference, and u hears only the interference, this is the
        wanted signal. Whatever of it leaks into u is cancelled too.
        """
        estimate = self._estimate(u)
        return as_desired(d, len(estimate)) - estimate

    @available_if(lambda self: self.form == "lattice")  # type: ignore[untyped-decorator]
    def transform(self, u: ArrayLike) -> Array:
        """A lattice's backward prediction errors, as columns that are mutually uncorrelated."""
        line = self._lines(u)[0]
        n_bytes = 2 * line.nbytes * len(self.ladder_)
        check_memory(n_bytes, "The backward errors", "Transform a shorter signal.")
        return np.column_stack(list(backward_errors(line, self.reflection_)))

    def _check(self) -> tuple[int, int, float]:
        check_choice("method", self.method, _METHODS)
        check_choice("form", self.form, ("transversal", "lattice"))
        return (
            check_integer("n_taps", self.n_taps),
            check_integer("delay", self.delay, minimum=-(2**31)),
            check_number("alpha", self.alpha, "[0, inf)"),
        )

    def _convolve(self, lines: Array) -> Array:
        if not hasattr(self, "ladder_"):
            return super()._convolve(lines)
        stages = backward_errors(np.pad(lines[0], (0, len(self.reflection_))), self.reflection_)
        return np.asarray(sum(c * stage for c, stage in zip(self.ladder_, stages, strict=True)))

    def _from_correlations(
        self, u: Any, r: Array, cross: Array, power: float | None, loading: float
    ) -> Self:
        coef, mse = levinson(r, cross).coef, None
        assert coef is not None
        if power is not None:
            mse = power - float(np.vdot(cross + loading * coef, coef).real)
            if mse < -1e-6 * power:
                raise InputError(f"desired_power is {power:g}, less than u explains of it.")
            mse = max(mse, 0.0)
        lattice = design_lattice(r, coef, power) if self.form == "lattice" else {}
        lags = np.arange(len(coef))
        return self._adopt(u, 1, coef=coef, lags=lags, delay=self.delay, mse=mse, **lattice)

    def _from_spectra(self, u: Any, S_du: Array, S_u: Array, S_d: Array | None = None) -> Self:
        heard = EPS**1.5 * S_u.max() < S_u
        gain = np.where(heard, S_du, 0) / np.where(heard, S_u, 1)
        lags = np.arange(self.n_taps) - self.n_taps // 2
        coef = fft.ifft(gain)[lags]
        if abs(coef.imag).max() <= 1e-12 * abs(coef).max():
            coef = coef.real
        mse = None
        if S_d is not None:
            gain = fft.fft(np.roll(np.pad(coef, (0, len(S_u) - len(coef))), lags[0]))
            errors = S_d - 2 * (gain * S_du.conj()).real + abs(gain) ** 2 * S_u
            mse = max(float(errors.mean()), 0.0)
        return self._adopt(u, 1, coef=coef, lags=lags, delay=self.delay, mse=mse)


def _welch(u: Array, d: Array, n_taps: int, alpha: float) -> tuple[Array, Array, Array]:
    """S_du, S_u and S_d at ``n_taps`` frequencies or more."""
    if len(u) < 4 * n_taps:
        raise InputError(
            f'method="spectral" must average several segments, so {n_taps} taps need '
            f"{4 * n_taps} samples, but u has {len(u)}."
        )
    # Segments longer than the filter lessen the taper that the window puts on its taps.
    stretch = min(8, len(u) // (8 * n_taps)) or 1
    options = {"nperseg": stretch * n_taps, "detrend": False, "return_onesided": False}
    S_du, S_u, S_d = (csd(a, b, **options)[1] for a, b in ((u, d), (u, u), (d, d)))
    return S_du, S_u.real + alpha / len(u), S_d.real
