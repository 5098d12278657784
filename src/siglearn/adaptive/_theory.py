"""What theory predicts of a filter, before it is run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import quad
from scipy.optimize import brentq, minimize_scalar

from siglearn.adaptive._apa import APA
from siglearn.adaptive._lms import LMS
from siglearn.adaptive._nlms import NLMS
from siglearn.adaptive._rls import RLS
from siglearn.core.arrays import as_finite
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_flag, check_integer, check_memory, check_number
from siglearn.core.typing import Array

_PLAIN_OPTIONS = {
    "constraint": None,
    "epsilon": None,
    "leakage": 0,
    "method": "standard",
    "proportionate": None,
    "transform": None,
    "widely_linear": False,
}


@dataclass(frozen=True, kw_only=True)
class FilterTheory:
    """The predictions of `filter_theory`. A field that does not apply to the filter is None.

    Attributes
    ----------
    excess_mse : float
        The steady-state mean squared error above the noise; infinite if the filter is unstable.
    misadjustment : float
        ``excess_mse / noise_var``.
    time_constants : ndarray
        For each mode, slowest first, the samples in which its weight error falls by a factor of e.
        The squared error falls twice as fast.
    max_step_size : float or None
        A step that is safe in practice: 2 / (3 tr R) for LMS, and 2 for NLMS and APA.
    stability_limit : float or None
        The step at which the mean squared error becomes unbounded, for independent regressors.
    best_step_size, best_forgetting : float or None
        What minimises ``excess_mse``. Without drift they are 0 and 1.
    best_excess_mse : float
        That minimum.
    """

    excess_mse: float
    misadjustment: float
    time_constants: Array
    max_step_size: float | None = None
    stability_limit: float | None = None
    best_step_size: float | None = None
    best_forgetting: float | None = None
    best_excess_mse: float


def filter_theory(
    filter: LMS | NLMS | APA | RLS,
    input_cov: ArrayLike = 1.0,
    noise_var: float = 1.0,
    *,
    transition_cov: ArrayLike = 0.0,
    complex_data: bool = False,
) -> FilterTheory:
    """Predict a filter's stability, speed and steady-state error.

    The model is d = wᵀx + noise, with independent Gaussian regressors x and true weights w that
    take a random walk. For small steps the excess error has a part from noise and a part from lag:

    ====  ==========================================
    LMS   μσ² tr R / 2 + tr Q / (2μ)
    NLMS  (μσ² tr R E[1/‖x‖²] + tr R tr Q / μ) / (2 − μ)
    APA   the same with qμ for μ in the numerator
    RLS   (1 − β)σ²L / 2 + tr(QR) / (2(1 − β))
    ====  ==========================================

    For LMS the exact Gaussian result is used, which tends to this. Simulation agrees to about 15%
    while μ tr R, qμ and L(1 − β) stay below about 0.3. A coloured delay line needs a smaller LMS
    step than predicted. The cost is one eigendecomposition.

    Parameters
    ----------
    filter : LMS, NLMS, APA or RLS
        With the parameters to judge, and none of the options that change its update rule.
    input_cov : float or array of shape (L,) or (L, L)
        R, the regressor's covariance. A scalar is the power of white input, and needs ``n_taps``.
    noise_var : float
        σ².
    transition_cov : float or array of shape (L,) or (L, L)
        Q, the covariance of the true weights' change in one sample.
    complex_data : bool
        Whether the input is circular complex. A complex ``input_cov`` implies it.

    Returns
    -------
    FilterTheory

    Examples
    --------
    >>> from siglearn.adaptive import LMS, filter_theory
    >>> theory = filter_theory(LMS(n_taps=20, step_size=0.01), input_cov=1.0, noise_var=0.01)
    >>> round(theory.misadjustment, 3), round(theory.max_step_size, 3)
    (0.112, 0.033)
    """
    _check_plain(filter)
    noise = check_number("noise_var", noise_var, "(0, inf)")
    given = as_finite("input_cov", input_cov)
    size = (
        len(given)
        if given.ndim
        else check_integer("With a scalar input_cov, n_taps", filter.n_taps)
    )
    if filter.n_taps is not None and size % check_integer("n_taps", filter.n_taps):
        raise InputError(f"input_cov has {size} rows, but the filter has n_taps={filter.n_taps}.")
    R, eigenvalues = _covariance("input_cov", given, size)
    Q, _ = _covariance("transition_cov", as_finite("transition_cov", transition_cov), size)
    if eigenvalues[0] <= 0:
        raise InputError("input_cov must be positive definite, but is singular.")
    circular = check_flag("complex_data", complex_data) or np.iscomplexobj(R)
    drift = float(np.trace(Q).real)
    if isinstance(filter, RLS):
        beta = check_number("forgetting", filter.forgetting, "(0, 1]")
        return _rls_theory(beta, size, noise, float(np.vdot(R, Q).real))
    if isinstance(filter, LMS):
        return _lms_theory(filter._step_size(size), eigenvalues, noise, drift, circular)
    mu = check_number("step_size", filter.step_size, "(0, 2)")
    order = check_integer("order", getattr(filter, "order", 1))
    return _projection_theory(mu, order, eigenvalues, noise, drift, circular)


def _check_plain(filter: object) -> None:
    if not isinstance(filter, LMS | NLMS | APA | RLS):
        raise InputError(f"filter must be an LMS, NLMS, APA or RLS object, but is {filter!r}.")
    for name, plain in _PLAIN_OPTIONS.items():
        value = getattr(filter, name, plain)
        if value is not None if plain is None else value != plain:
            raise InputError(f"The theory needs {name}={plain!r}, but the filter has {value!r}.")


def _covariance(name: str, given: Array, size: int) -> tuple[Array, Array]:
    """Expand a scalar or a diagonal to a matrix, and find its eigenvalues, smallest first."""
    if given.shape not in ((), (size,), (size, size)) or not size:
        raise InputError(
            f"{name} must be a scalar or have side {size}, but has shape {given.shape}."
        )
    check_memory(48 * size * size, f"A covariance of side {size:,}", "Use fewer taps.")
    matrix = given if given.ndim == 2 else np.diag(np.broadcast_to(given, size))
    values = np.linalg.eigvalsh(matrix) if given.ndim == 2 else np.sort(matrix.diagonal().real)
    slack = 1e-6 * abs(matrix).max()
    if abs(matrix - matrix.conj().T).max() > slack or values[0] < -slack:
        raise InputError(f"{name} must be Hermitian, with no negative eigenvalue.")
    return matrix, values.astype(float)


def _time_constants(rates: Array) -> Array:
    """Of modes that are multiplied by 1 − rate each sample."""
    with np.errstate(divide="ignore"):
        decay = -np.log(abs(1 - rates))
        return np.sort(np.where(decay > 0, 1 / decay, np.inf))[::-1]


def _lms_theory(
    mu: float, modes: Array, noise: float, drift: float, circular: bool
) -> FilterTheory:
    kurtosis = 1 if circular else 2

    def load(step: float) -> float:
        return float(np.sum(step * modes / (2 - kurtosis * step * modes)))

    def excess(step: float) -> float:
        return (load(step) * noise + drift / (2 * step)) / (1 - load(step))

    pole = 2 / (kurtosis * modes[-1])
    limit = pole * brentq(lambda t: load(t * pole) - 1, 0, 1 - 1e-12)
    best = _minimizer(excess, limit) if drift else 0.0
    mse = excess(mu) if mu < limit else np.inf
    return FilterTheory(
        excess_mse=mse,
        misadjustment=mse / noise,
        time_constants=_time_constants(mu * modes),
        max_step_size=float(2 / (3 * modes.sum())),
        stability_limit=float(limit),
        best_step_size=best,
        best_excess_mse=excess(best) if drift else 0.0,
    )


def _projection_theory(
    mu: float, order: int, modes: Array, noise: float, drift: float, circular: bool
) -> FilterTheory:
    trace, freedom = float(modes.sum()), 2 if circular else 1
    if freedom * len(modes) <= 2:
        raise InputError("With so few taps E[1/‖x‖²] is infinite, and the theory predicts nothing.")

    def laplace(t: float) -> float:
        return float(np.exp(-freedom / 2 * np.log1p(2 * t / freedom * modes / trace).sum()))

    inflation = quad(laplace, 0, np.inf)[0]  # tr R · E[1/‖x‖²], since 1/a = ∫ exp(−at) dt

    def excess(step: float) -> float:
        return (order * step * noise * inflation + trace * drift / (order * step)) / (2 - step)

    best = _minimizer(excess, 2.0) if drift else 0.0
    return FilterTheory(
        excess_mse=excess(mu),
        misadjustment=excess(mu) / noise,
        time_constants=_time_constants(_projection_rates(mu, order, modes / trace)),
        max_step_size=2.0,
        stability_limit=2.0,
        best_step_size=best,
        best_excess_mse=excess(best) if drift else 0.0,
    )


def _projection_rates(mu: float, order: int, modes: Array) -> Array:
    """The share of each mode's error that one step removes, on average."""
    if order >= len(modes):
        return np.full(len(modes), mu)
    # The span of q random regressors holds about λ / (λ + κ) of a mode, and those shares sum to q.
    kappa = np.exp(brentq(lambda t: np.sum(modes / (modes + np.exp(t))) - order, -700, 1))
    # Each regressor is used q times, and each use takes the share μ of the error that is left.
    return modes / (modes + kappa) * (1 - (1 - mu) ** order) / order


def _rls_theory(beta: float, size: int, noise: float, lag: float) -> FilterTheory:
    def excess(rate: float) -> float:
        if rate == 0:
            return np.inf if lag else 0.0
        return rate * noise * size / 2 + lag / (2 * rate)

    best = min((lag / (noise * size)) ** 0.5, 1 / size)  # a memory under L samples fits nothing
    return FilterTheory(
        excess_mse=excess(1 - beta),
        misadjustment=excess(1 - beta) / noise,
        time_constants=_time_constants(np.full(size, 1 - beta)),
        best_forgetting=1 - best,
        best_excess_mse=excess(best),
    )


def _minimizer(excess: Callable[[float], float], limit: float) -> float:
    """The best step below ``limit``, searched on a logarithmic scale."""
    found = minimize_scalar(lambda t: excess(limit * np.exp(t)), bounds=(-60, -1e-9))
    return float(limit * np.exp(found.x))
