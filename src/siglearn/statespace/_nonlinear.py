"""The extended and the unscented Kalman filter."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_floats
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.parameters import check_flag, check_number
from siglearn.core.sequence import State
from siglearn.core.stream import Layout
from siglearn.core.typing import Array
from siglearn.statespace import _nonlinear_loop as loop
from siglearn.statespace._functions import Functions
from siglearn.statespace._gaussian_filter import GaussianFilter
from siglearn.statespace._loops import Trace, backward_pass
from siglearn.statespace._passes import estimates, failure, new_trace
from siglearn.statespace._results import GaussianEstimates
from siglearn.statespace._system import System, as_controls, n_states

_ARRAYS = ("transition_cov", "observation_cov", "initial_mean", "initial_cov")


class NonlinearSystem(NamedTuple):
    """Checked parameters. The linear system holds the noises and the prior."""

    functions: Functions
    linear: System
    ways: tuple[int, int, float, float]


class NonlinearFilter(GaussianFilter[NonlinearSystem]):
    """A filter for x(n) = f(x(n − 1)) + η(n) and y(n) = h(x(n)) + v(n)."""

    @abstractmethod
    def _ways(self, d: int) -> tuple[int, int, float, float]:
        """How f and h become lines, and the radius and the excess of any sigma points."""

    def smooth(
        self,
        y: ArrayLike,
        *,
        controls: ArrayLike | None = None,
        lag_cov: bool = False,
        **matrices: ArrayLike,
    ) -> GaussianEstimates:
        """Estimate each state from all the rows, through the lines that the filter drew."""
        rows, system, state = self._from_prior(y)
        n, d = len(rows) - 1, len(state["mean"])
        lagged = np.zeros((max(n, 0) * check_flag("lag_cov", lag_cov), d, d))
        trace = self._trace(system, state, rows, controls, matrices, covs=True, linked=True)
        backward_pass(trace, 0, lagged)
        return estimates(trace, lagged if lag_cov else None)

    def _arrays(self) -> dict[str, Array]:
        given = {name: getattr(self, name) for name in _ARRAYS}
        return {name: as_floats(name, value) for name, value in given.items() if value is not None}

    def _n_outputs(self) -> int:
        arrays = self._arrays()
        noise = arrays.get("observation_cov", np.ones(()))
        return noise.shape[-1] if noise.ndim else n_states(arrays, 1)

    def _prepare(self, layout: Layout) -> NonlinearSystem:
        arrays, k = self._arrays(), layout.n_inputs
        d = n_states(arrays, k)
        linear = System.of(arrays | {"observation": np.zeros((k, d))}, None, k, layout.dtype)
        if linear.dtype.kind == "c":
            raise InputError(
                f"{type(self).__name__} takes no complex data or parameters. Give the real and "
                "imaginary parts as two entries."
            )
        if len(linear.prior.unknown):
            raise InputError("initial_cov must be finite: a nonlinear model has no diffuse start.")
        return NonlinearSystem(Functions.of(self), linear, self._ways(d))

    def _prior_state(self, prepared: NonlinearSystem) -> State:
        mean, root, _ = prepared.linear.prior
        return {"step": np.zeros(1, np.int64), "mean": mean.copy(), "root": root.copy()}

    def _trace(
        self,
        prepared: NonlinearSystem,
        state: State,
        y: Array,
        controls: Any,
        matrices: dict[str, Any],
        covs: bool,
        linked: bool = False,
    ) -> Trace:
        (n, k), d, start = y.shape, len(state["mean"]), int(state["step"][0])
        functions, (f_way, h_way, radius, excess) = prepared.functions, prepared.ways
        if stray := matrices.keys() - _ARRAYS[:2]:
            raise InputError(f"A call may give {' or '.join(_ARRAYS[:2])}, but not {min(stray)!r}.")
        if functions.take_controls != (controls is not None):
            raise InputError(
                "Pass controls just when a function takes them as its second argument."
            )
        u = np.zeros((n, 0)) if controls is None else as_controls(controls, n).copy()
        if u.dtype.kind == "c":
            raise InputError("controls must be real, but is complex.")
        window = prepared.linear.window(start, n, None, matrices)
        trace = new_trace(n, d, k, y.dtype, covs=covs, linked=linked)
        U = np.hstack([state["root"], np.zeros((d, k + d * linked))])
        probes = tuple(
            loop.Probe.new(way, radius, excess, d, m) for way, m in ((f_way, d), (h_way, k))
        )
        arguments = (y, u, window.Q, window.R), state["mean"], U, start == 0, trace, probes
        room = loop.new_room(d, k, U.shape[1])
        t, where, by_size = functions.run(loop.run_pass, functions[:5], *arguments, room)
        if t >= 0:
            if where == loop.UPDATE:
                raise failure(trace.squared_distance[t], start + t)
            raise _fault(where, by_size, start + t, d, k)
        state["root"][...], state["step"][0] = U[:, :d], start + n
        return trace


def _fault(where: int, by_size: bool, step: int, d: int, k: int) -> InputError:
    if where == loop.INDEFINITE:
        return DivergenceError(
            f"The sigma points gave an indefinite covariance at step {step}. With beta at least "
            "alpha², they cannot."
        )
    name, shape = Functions._fields[where], [(d,), (d, d), (k,), (k, d), (k,)][where]
    if by_size:
        return InputError(
            f"{name} must return shape {shape}, for {d} state(s) and {k} column(s) of y, but did "
            f"not at step {step}. initial_mean sets the number of states."
        )
    return DivergenceError(
        f"{name}, or its Jacobian, is not finite near the estimate at step {step}. Check the "
        "function, or start closer with initial_mean and initial_cov."
    )


class ExtendedKalmanFilter(NonlinearFilter):
    """A Kalman filter for a nonlinear system, which it linearises about each estimate.

        x(n) = f(x(n − 1)) + η(n),    y(n) = h(x(n)) + v(n)

    It suits functions that are nearly straight across the estimate's uncertainty, and can lose the
    state otherwise; watch ``squared_distance``. If all the functions are compiled by
    ``numba.njit``, so is the whole pass. Data must be real, and NaN marks a missing entry.

    Parameters
    ----------
    transition, observation : callable or None
        f and h, of one state vector. One with a second argument also gets that step's row of
        ``controls``. None is the identity.
    transition_cov, observation_cov, initial_mean, initial_cov : array or None
        As in `KalmanFilter`.
    transition_jacobian, observation_jacobian : callable or None
        Their derivatives, of shape (d, d) and (k, d). None takes central differences.
    residual : callable or None
        The difference of two observations, for angles that wrap. None subtracts.

    Examples
    --------
    >>> from siglearn.statespace import ExtendedKalmanFilter
    >>> ekf = ExtendedKalmanFilter(
    ...     observation=lambda x: x**2, observation_cov=0.1, initial_mean=1, initial_cov=0.5
    ... )
    >>> ekf.filter([2]).mean.round(4)
    array([[1.4762]])
    """

    def __init__(
        self,
        *,
        transition: Callable[..., Any] | None = None,
        observation: Callable[..., Any] | None = None,
        transition_cov: ArrayLike | None = None,
        observation_cov: ArrayLike | None = None,
        initial_mean: ArrayLike | None = None,
        initial_cov: ArrayLike | None = None,
        transition_jacobian: Callable[..., Any] | None = None,
        observation_jacobian: Callable[..., Any] | None = None,
        residual: Callable[..., Any] | None = None,
    ) -> None:
        self.transition = transition
        self.observation = observation
        self.transition_cov = transition_cov
        self.observation_cov = observation_cov
        self.initial_mean = initial_mean
        self.initial_cov = initial_cov
        self.transition_jacobian = transition_jacobian
        self.observation_jacobian = observation_jacobian
        self.residual = residual

    def _ways(self, d: int) -> tuple[int, int, float, float]:
        jacobians = self.transition_jacobian, self.observation_jacobian
        f, h = (loop.DIFFERENCES if jacobian is None else loop.GIVEN for jacobian in jacobians)
        return f, h, 1.0, 0.0


class UnscentedKalmanFilter(NonlinearFilter):
    """A Kalman filter for a nonlinear system, which passes 2d + 1 points through each function.

        x(n) = f(x(n − 1)) + η(n),    y(n) = h(x(n)) + v(n)

    The points are m and m ± α√(d + κ) times the columns of P's Cholesky factor, drawn afresh for
    each function. It needs no derivatives, and accounts for curvature that `ExtendedKalmanFilter`
    misses. If all the functions are compiled by ``numba.njit``, so is the whole pass.

    Parameters
    ----------
    transition, observation, residual : callable or None
        As in `ExtendedKalmanFilter`.
    transition_cov, observation_cov, initial_mean, initial_cov : array or None
        As in `KalmanFilter`.
    alpha, beta, kappa : float
        α and κ spread the points, and β = 2 suits a Gaussian. With β ≥ α², no covariance can turn
        indefinite.

    Examples
    --------
    >>> from siglearn.statespace import UnscentedKalmanFilter
    >>> ukf = UnscentedKalmanFilter(
    ...     observation=lambda x: x**2, observation_cov=0.1, initial_mean=1, initial_cov=0.5
    ... )
    >>> ukf.filter([2]).mean.round(4)
    array([[1.1923]])
    """

    def __init__(
        self,
        *,
        transition: Callable[..., Any] | None = None,
        observation: Callable[..., Any] | None = None,
        transition_cov: ArrayLike | None = None,
        observation_cov: ArrayLike | None = None,
        initial_mean: ArrayLike | None = None,
        initial_cov: ArrayLike | None = None,
        residual: Callable[..., Any] | None = None,
        alpha: float = 1.0,
        beta: float = 2.0,
        kappa: float = 0.0,
    ) -> None:
        self.transition = transition
        self.observation = observation
        self.transition_cov = transition_cov
        self.observation_cov = observation_cov
        self.initial_mean = initial_mean
        self.initial_cov = initial_cov
        self.residual = residual
        self.alpha = alpha
        self.beta = beta
        self.kappa = kappa

    def _ways(self, d: int) -> tuple[int, int, float, float]:
        alpha = check_number("alpha", self.alpha, "(0, inf)")
        radius = alpha * (d + check_number("kappa", self.kappa, f"({-d}, inf)")) ** 0.5
        excess = check_number("beta", self.beta, "(-inf, inf)") - alpha**2
        return loop.SIGMA_POINTS, loop.SIGMA_POINTS, radius, excess
