"""The Kalman filter."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.core.arrays import as_doubles, as_floats
from siglearn.core.errors import InputError, RankWarning
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice, check_flag, check_number
from siglearn.core.sequence import State, check_lengths
from siglearn.core.stream import Layout
from siglearn.core.typing import Array
from siglearn.statespace._gaussian_filter import GaussianFilter
from siglearn.statespace._kalman_fit import Learner, check_learn
from siglearn.statespace._loops import Trace
from siglearn.statespace._passes import prior_state, run_filter, run_smoother
from siglearn.statespace._results import GaussianEstimates, SteadyState
from siglearn.statespace._system import PARAMETERS, System, n_states


class KalmanFilter(GaussianFilter[System]):
    """The exact estimate of a linear system's state, from noisy and incomplete observations.

        x(n) = F x(n − 1) + B u(n) + η(n),    y(n) = H x(n) + D u(n) + v(n)

    A step costs O(d³ + kd²), for d states and k sensors. Data and matrices may be complex, and
    covariances singular. NaN marks a missing entry of y.

    F, H, Q and R may have a leading time axis, whose entry n leads into step n. They can also be
    passed to `filter`, `smooth`, `process` and `forecast`, with one entry for each row of the call.
    A number stands for that multiple of the identity, and a vector for a diagonal.

    Parameters
    ----------
    transition, observation : array or None
        F and H. None is the identity.
    transition_cov, observation_cov : array or None
        Q and R, the covariances of η and v. None is the identity.
    initial_mean, initial_cov : array or None
        The prior of the first observed state. None is zero and the identity. An infinite variance
        makes that state's start exactly diffuse.
    control, feedthrough : array or None
        B and D, for the ``controls`` u. If both are None, any controls are added to the state.
    init : {None, "stationary", "diffuse"}
        In place of ``initial_cov``: what a stable system settles to, or no knowledge at all.
    form : {"sqrt", "covariance", "information"}
        How the filter is arranged. The square root keeps twice the digits of the others, which
        raise where they run out. The smoother always uses it.
    learn : sequence of str
        The parameters that `fit` learns, out of the eight above. The others stay as they are.
    solver : {"lbfgs", "em"}
        How `fit` climbs the likelihood. EM is steady, but slow near the top.
    max_iter : int
    tol : float
        On the gain in log-likelihood for each row.

    Attributes
    ----------
    transition_, observation_, transition_cov_, observation_cov_ : ndarray
    initial_mean_, initial_cov_, control_, feedthrough_ : ndarray
        After `fit`, these are the parameters in force.
    objective_, n_iter_, converged_
        The objective is the log-likelihood.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.statespace import KalmanFilter
    >>> walk = KalmanFilter(transition_cov=1, observation_cov=1, initial_cov=2)
    >>> result = walk.smooth([1, 2, np.nan, 3])
    >>> result.mean[:, 0].round(3), round(result.log_likelihood, 3)
    (array([1.103, 1.759, 2.172, 2.586]), -5.251)
    """

    _shown = ("transition_cov", "observation_cov")
    _stored = (*PARAMETERS, "objective", "n_iter", "converged")

    def __init__(
        self,
        *,
        transition: ArrayLike | None = None,
        observation: ArrayLike | None = None,
        transition_cov: ArrayLike | None = None,
        observation_cov: ArrayLike | None = None,
        initial_mean: ArrayLike | None = None,
        initial_cov: ArrayLike | None = None,
        control: ArrayLike | None = None,
        feedthrough: ArrayLike | None = None,
        init: Literal["stationary", "diffuse"] | None = None,
        form: Literal["sqrt", "covariance", "information"] = "sqrt",
        learn: Sequence[str] = ("transition_cov", "observation_cov"),
        solver: Literal["lbfgs", "em"] = "lbfgs",
        max_iter: int = 200,
        tol: float = 1e-10,
    ) -> None:
        self.transition = transition
        self.observation = observation
        self.transition_cov = transition_cov
        self.observation_cov = observation_cov
        self.initial_mean = initial_mean
        self.initial_cov = initial_cov
        self.control = control
        self.feedthrough = feedthrough
        self.init = init
        self.form = form
        self.learn = learn
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol

    @classmethod
    def from_ar(
        cls, ar: ArrayLike, noise_var: float = 1.0, observation_cov: float = 1.0, **options: Any
    ) -> Self:
        """A filter for an autoregressive signal in white noise. The first state is the signal.

        ``ar`` and ``noise_var`` are as in `siglearn.stats.ARMA`, so ``ar`` starts with 1. The start
        is stationary, unless ``options`` say otherwise.
        """
        a = as_doubles("ar", ar, 1)
        if len(a) < 2 or a[0] != 1:
            raise InputError(f"ar must be a polynomial [1, a₁, …], but is {a}.")
        first = np.eye(len(a) - 1)[0]
        options.setdefault("init", None if "initial_cov" in options else "stationary")
        return cls(
            transition=linalg.companion(a),
            observation=first[None],
            transition_cov=check_number("noise_var", noise_var, "[0, inf)") * first,
            observation_cov=observation_cov,
            **options,
        )

    def smooth(
        self,
        y: ArrayLike,
        *,
        controls: ArrayLike | None = None,
        lag_cov: bool = False,
        **matrices: ArrayLike,
    ) -> GaussianEstimates:
        """Estimate each state from all the rows, and perhaps its covariance with the next."""
        rows, system, _ = self._from_prior(y)
        window, state = system.window(0, len(rows), controls, matrices), prior_state(system.prior)
        rows = rows.astype(system.dtype, copy=False)
        result = run_smoother(rows, window, state, check_flag("lag_cov", lag_cov))
        self._check_settled(state)
        return result

    def fit(
        self, y: ArrayLike, lengths: ArrayLike | None = None, *, controls: ArrayLike | None = None
    ) -> Self:
        """Learn the parameters named in ``learn`` by maximum likelihood, from those given.

        A covariance keeps the form in which it was given: a number, a diagonal or a matrix. A zero
        variance stays zero. One that is None starts at the scale of the data, and if no prior is
        given or learned, the start is diffuse. ``lengths`` cuts y into independent sequences.
        """
        monitor, learn = Monitor(self.max_iter, self.tol), check_learn(self.learn)
        self._check_options()
        rows = type(self)()._observations("y", y)
        given = {name: getattr(self, name) for name in PARAMETERS}
        learner = Learner(
            given, self.init, learn, rows, check_lengths(lengths, len(rows)), controls
        )
        learned = learner.run(self.solver, monitor)
        monitor.warn_if_early("KalmanFilter")
        progress = {"n_iter": monitor.n_iter, "converged": monitor.converged}
        return self._adopt(y, rows.shape[1], **learned, objective=monitor.objective, **progress)

    def steady_state(self) -> SteadyState:
        """The covariances and the gain that a constant model settles to, if no row is missing."""
        stacks = self._prepared(self._stream_layout()).stacks
        if stacks.varies:
            raise InputError("A model that varies in time has no steady state.")
        F, Q, H, R = stacks.F[0], stacks.Q[0], stacks.H[0], stacks.R[0]
        unit = abs(Q).max() or abs(R).max() or 1.0
        try:
            P = unit * linalg.solve_discrete_are(F.conj().T, H.conj().T, Q / unit, R / unit)
            weights = np.linalg.solve(H @ P @ H.conj().T + R, H)
            K = (weights @ P).conj().T
            L = np.eye(len(F)) - K @ H
            N = linalg.solve_discrete_lyapunov((F @ L).conj().T, H.conj().T @ weights)
        except (ValueError, linalg.LinAlgError):
            raise InputError(
                "This model has no steady state, or is too near to having none: some state does "
                "not decay, and is either hardly observed or hardly driven by noise."
            ) from None
        cov = L @ P @ L.conj().T + K @ R @ K.conj().T
        smoothed = P - P @ N @ P
        np.fill_diagonal(smoothed, np.maximum(smoothed.diagonal().real, 0))
        return SteadyState(predicted_cov=P, cov=cov, smoothed_cov=smoothed, gain=K)

    def _in_force(self) -> dict[str, Any]:
        suffix = "_" * self.__sklearn_is_fitted__()
        return {name: getattr(self, name + suffix, None) for name in PARAMETERS}

    def _check_options(self) -> None:
        check_choice("form", self.form, ("sqrt", "covariance", "information"))
        check_choice("solver", self.solver, ("lbfgs", "em"))

    def _prepare(self, layout: Layout) -> System:
        self._check_options()
        init = None if self.__sklearn_is_fitted__() else self.init
        return System.of(self._in_force(), init, layout.n_inputs, layout.dtype)

    def _prior_state(self, prepared: System) -> State:
        return prior_state(prepared.prior, self.form)

    def _n_outputs(self) -> int:
        given = {k: as_floats(k, v) for k, v in self._in_force().items() if v is not None}
        if np.ndim(H := given.get("observation", 0)):
            return np.atleast_2d(H).shape[-2]
        return n_states(given, np.atleast_1d(given.get("observation_cov", 0)).shape[-1])

    def _trace(
        self, prepared: System, state: State, y: Array, controls: Any, matrices: Any, covs: bool
    ) -> Trace:
        window = prepared.window(int(state["step"][0]), len(y), controls, matrices)
        return run_filter(y.astype(prepared.dtype, copy=False), window, state, self.form, covs)

    def _check_settled(self, state: State) -> None:
        if state["unknown"].any():
            message = (
                "The data do not determine every diffuse state, so some variances are infinite."
            )
            warnings.warn(message, RankWarning, stacklevel=3)
