"""Least mean squares, with its other error functions, constraints and transforms."""

from typing import Any, Literal

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from siglearn.adaptive._fft import fft_in_place, plan_fft
from siglearn.adaptive._filter import FilterEngine, NanPolicy
from siglearn.adaptive._level import Regularization, check_regularization, follow_level, overshoots
from siglearn.adaptive._transversal import Rule, Taps, TransversalFilter
from siglearn.convex._flat_sets import AffineSet, check_constraint
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_flag, check_number
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import abs2, add_scaled_conj, dot, energy, fill, like, scale

_METHODS = ("standard", "sign_error", "fourth")
_STANDARD, _SIGN_ERROR, _FOURTH = range(3)

# An output 160 dB above everything that went in has diverged, long before it would overflow.
_BLOWN_UP = 1e16


class LMS(TransversalFilter):
    """Least-mean-squares filter: the cheapest, and the basis of many variants.

    With the regressor x and the error e = d − wᵀx, each sample does

        w ← (1 − μγ) w + μ g(e) x*

    The step μ has units: it must stay below about 2 / (3 E‖x‖²), which `filter_theory` works
    out. `NLMS` needs no such care. It costs O(L) a sample, or O(L log L) with a transform.

    Parameters
    ----------
    n_taps : int or None
        Filter length for each input. With None, the rows of the input are the regressors.
    step_size : float or None
        μ. None is 0.01 for the standard method, 0.001 for the others, and 0.1 / L with a transform.
    leakage : float
        γ, which pulls the weights to (R + γI)⁻¹p and stops their drift under narrowband input.
    method : {"standard", "sign_error", "fourth"}
        g(e) is e; its sign, which resists impulsive noise; or e|e|², which beats LMS when the
        noise is bounded.
    normalize : bool
        Divide the ``"fourth"`` update by ‖x‖²(‖x‖² + |e|²), which makes it stable for μ < 2.
    transform : {None, "dct", "dft"}
        Adapt on an orthonormal transform of the regressor, dividing each bin's step by that bin's
        power. This speeds up learning on coloured input, and frees the standard μ of units.
    forgetting : float in (0, 1) or None
        How slowly a transform's bin powers follow the signal. None is 1 − 1/L, and at least 0.9.
    regularization : float or "auto"
        δ, for ``transform`` and ``normalize``. Bin powers start at δ and stay above it.
        ``"auto"`` follows the input's power, and gives a transform the restart of `NLMS`.
    constraint : AffineSet, (matrix, values) or None
        Hold ``matrix @ coef_ == values`` at every sample. With d = 0 this is a beamformer. A
        widely linear filter's matrix has the columns of ``coef_`` and then of ``conj_coef_``.
    widely_linear : bool
        Also regress on the conjugate of a complex input.
    nan_policy : {"raise", "omit"}
        Refuse a chunk that holds NaN or infinity, or skip the updates that they touch.

    Attributes
    ----------
    coef_, conj_coef_ : ndarray
        The impulse response, newest tap first; and that of the conjugate, if widely linear.
    n_samples_seen_, n_skipped_ : int
        Samples processed, and updates omitted.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import LMS
    >>> u = np.random.default_rng(0).standard_normal(2000)
    >>> d = np.convolve(u, [0.5, -0.3])[:2000]
    >>> LMS(n_taps=2, step_size=0.05).fit(u, d).coef_.round(3)
    array([ 0.5, -0.3])
    """

    def __init__(
        self,
        n_taps: int | None = None,
        *,
        step_size: float | None = None,
        leakage: float = 0.0,
        method: Literal["standard", "sign_error", "fourth"] = "standard",
        normalize: bool = False,
        transform: Literal["dct", "dft"] | None = None,
        forgetting: float | None = None,
        regularization: Regularization = "auto",
        constraint: AffineSet | tuple[ArrayLike, ArrayLike] | None = None,
        widely_linear: bool = False,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.n_taps = n_taps
        self.step_size = step_size
        self.leakage = leakage
        self.method = method
        self.normalize = normalize
        self.transform = transform
        self.forgetting = forgetting
        self.regularization = regularization
        self.constraint = constraint
        self.widely_linear = widely_linear
        self.nan_policy = nan_policy

    @property
    def transform(self) -> str | None:
        """The parameter. While it is None it reads as missing, for scikit-learn's sake."""
        # scikit-learn takes anything with an attribute of this name for a transformer.
        if self._transform is None:
            raise AttributeError("This LMS has no transform.")
        return self._transform

    @transform.setter
    def transform(self, name: str | None) -> None:
        self.__dict__["transform"] = name

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, by name."""
        return {name: vars(self)[name] for name in self._get_param_names()}

    @property
    def _transform(self) -> str | None:
        return vars(self)["transform"]

    def _step_size(self, n_weights: int) -> float:
        if self.step_size is not None:
            return check_number("step_size", self.step_size, "(0, inf)")
        if self._transform is not None:
            return 0.1 / n_weights
        return 0.01 if self.method == "standard" else 0.001

    def _rule(self, taps: Taps) -> Rule:
        method = _METHODS.index(check_choice("method", self.method, _METHODS))
        check_choice("transform", self._transform, (None, "dct", "dft"))
        normalize = check_flag("normalize", self.normalize)
        mu = self._step_size(taps.size)
        decay = 1 - mu * check_number("leakage", self.leakage, "[0, inf)")
        beta = max(0.9, 1 - 1 / taps.n_taps)  # a bin's own value changes about that slowly
        if self.forgetting is not None:
            beta = check_number("forgetting", self.forgetting, "(0, 1)")
        delta = check_regularization(self.regularization, auto=0.01, interval="(0, inf)")
        if decay <= 0:
            raise InputError(f"step_size × leakage must be below 1, but is {1 - decay:g}.")
        if normalize and (method != _FOURTH or self._transform):
            raise InputError('normalize=True needs method="fourth" and no transform. See NLMS.')
        if self._transform and self.constraint is not None:
            raise InputError("constraint and transform cannot be combined; drop one of them.")

        remedy = f"Use a smaller step_size than {mu:g}, or NLMS, which is stable at any level."
        common = (mu, decay, method, *delta)
        watch = {"level": np.zeros(2), "peak": np.zeros(1)}
        if self._transform is None:
            basis, target = _orthonormalize(self.constraint, taps)
            state = {"weights": target @ basis.conj()} | watch
            return Rule(_lms, (*common, normalize, basis, target), state, remedy=remedy)
        tables = _transform_tables(self._transform, self._transform_length(taps))
        z = np.empty(taps.size, np.complex128)
        state = {"weights": np.zeros_like(z), "powers": np.zeros(taps.size)} | watch
        constants = (*common, beta, z, self.n_taps is not None, tables)
        return Rule(_transform_lms, constants, state, remedy=remedy)

    def _transform_length(self, taps: Taps) -> int:
        """Each input's delay line is transformed by itself, but a row is transformed whole."""
        if self.n_taps is None:
            return taps.width // 2 if self.widely_linear else taps.width
        return taps.n_taps

    def _weights(self, engine: FilterEngine, taps: Taps) -> Array:
        weights = engine.state["weights"]
        if self._transform is None:
            return weights
        transpose = scipy.fft.idct if self._transform == "dct" else scipy.fft.fft
        lines = transpose(weights.reshape(-1, self._transform_length(taps)), norm="ortho")
        weights = (lines if self.n_taps is None else lines.T).ravel()
        return weights if taps.dtype.kind == "c" else weights.real


def _orthonormalize(constraint: Any, taps: Taps) -> tuple[Array, Array]:
    """Rewrite a constraint as ``basis @ w == target``, with orthonormal rows in the order of x."""
    if constraint is None:
        return np.zeros((0, taps.size), taps.dtype), np.zeros(0, taps.dtype)
    matrix, values = check_constraint(constraint, taps.size)
    if taps.dtype.kind != "c" and (np.iscomplexobj(matrix) or np.iscomplexobj(values)):
        raise InputError("constraint is complex, but the data are real. Pass complex data.")
    if np.linalg.matrix_rank(matrix) < len(values):
        raise InputError("The rows of constraint's matrix must be linearly independent.")
    interleaved = matrix.reshape(-1, taps.width, taps.n_taps).swapaxes(1, 2).reshape(matrix.shape)
    q, r = np.linalg.qr(interleaved.conj().T)
    target = np.linalg.solve(r.conj().T, values)
    return np.ascontiguousarray(q.conj().T, taps.dtype), target.astype(taps.dtype)


@compiled(inline=True)
def _has_blown_up(y: Scalar, d: Scalar, x: Array, peak: Array) -> bool:
    # In double precision: the square of a float32 output overflows first.
    peak[0] = max(peak[0], abs2(d))
    power = abs2(y * 1.0)
    if power > _BLOWN_UP * peak[0]:
        peak[0] = max(peak[0], energy(x))
    return power > _BLOWN_UP * peak[0]


@compiled(inline=True)
def _shape_error(e: Scalar, method: int, x: Array) -> Scalar:
    if method == _SIGN_ERROR:
        return like(x, complex(np.sign(e.real), np.sign(e.imag))) * 1.0
    return e * 1.0 * abs2(e * 1.0) if method == _FOURTH else e * 1.0


@compiled(inline=True)
def _lms(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    mu, decay, method, delta, relative_delta, normalize, basis, target = constants
    w, level, peak = state
    y = dot(w, x)
    if not learn:
        return y
    if _has_blown_up(y, d, x, peak):
        return like(w, np.nan)
    if normalize:
        norm = energy(x) * 1.0
        delta += (relative_delta * follow_level(level, norm)) ** 2
        mu = mu / (delta + norm * (norm + abs2(d - y))) if norm > 0 else 0.0
    if decay != 1:
        scale(w, decay)
    add_scaled_conj(w, mu * _shape_error(d - y, method, x), x)
    # Projecting the weights, not the gradient, keeps rounding errors from piling up.
    for k in range(target.size):
        add_scaled_conj(w, target[k] - dot(w, basis[k]), basis[k])
    return y


def _transform_tables(transform: str, n: int) -> tuple[Any, ...]:
    """The order in which the FFT reads a line, and how its bins k and −k mix into bin k."""
    if transform == "dft":
        order, direct, mirrored = np.arange(n), np.full(n, n**-0.5 + 0j), np.zeros(n, complex)
    else:  # Makhoul's DCT-II by one FFT of the same length
        order = np.concatenate([np.arange(0, n, 2), np.arange(1, n, 2)[::-1]])
        direct = np.exp(-0.5j * np.pi * np.arange(n) / n) / np.sqrt(2 * n)
        direct[0] /= np.sqrt(2)
        mirrored = direct.conj()
    return order, direct, mirrored, np.empty(n, np.complex128), plan_fft(n)


@compiled(inline=True)
def _transform(z: Array, x: Array, interleaved: bool, tables: Any) -> None:
    order, direct, mirrored, v, plan = tables
    n = v.size
    n_lines = x.size // n
    for j in range(n_lines):
        for i in range(n):
            v[i] = x[order[i] * n_lines + j] if interleaved else x[j * n + order[i]]
        fft_in_place(v, plan)
        for k in range(n):
            z[j * n + k] = direct[k] * v[k] + mirrored[k] * v[-k]


@compiled(inline=True)
def _transform_lms(x: Array, d: Scalar, learn: bool, constants: Any, state: Any) -> Scalar:
    mu, decay, method, delta, relative_delta, beta, z, interleaved, tables = constants
    w, powers, level, peak = state
    _transform(z, x, interleaved, tables)
    y = like(x, dot(w, z))  # for real data the bins pair up, and the sum is real
    norm = energy(z)
    if not (learn and norm > 0):
        return y
    if relative_delta > 0 and mu * z.size < 2 and overshoots(peak, abs2(y), abs2(d)):
        fill(w, 0)
        return like(x, 0)
    if _has_blown_up(y, d, x, peak):
        return like(x, np.nan)
    first = level[1] == 0
    # An automatic δ is at least a tenth of the present mean, so that an onset cannot overshoot.
    delta += relative_delta * max(follow_level(level, norm / z.size), 10 * norm / z.size)
    gain = mu * _shape_error(d - y, method, x)
    for i in range(z.size):
        powers[i] = max(beta * (delta if first else powers[i]) + (1 - beta) * abs2(z[i]), delta)
        w[i] = decay * w[i] + gain * z[i].conjugate() * (1 / powers[i])
    return y
