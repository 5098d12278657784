"""Whole passes of the linear filter and smoother: the diffuse steps, and then the compiled ones."""

import numpy as np

from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.parameters import check_memory
from siglearn.core.sequence import State
from siglearn.core.typing import Array
from siglearn.statespace._diffuse import diffuse_step, smooth_diffuse
from siglearn.statespace._loops import Trace, backward_pass, forward_pass, new_room
from siglearn.statespace._results import GaussianEstimates
from siglearn.statespace._system import Prior, Window, as_roots, covariance_of


class ImpossibleError(InputError):
    """The data have no probability under the model."""


def prior_state(prior: Prior, form: str = "sqrt") -> State:
    """The state of a stream before its first row."""
    state = {"step": np.zeros(1, np.int64), "mean": prior.mean.copy()}
    state |= {"root": prior.root.copy()} if form == "sqrt" else {"cov": covariance_of(prior.root)}
    state["unknown"] = np.zeros_like(prior.root)
    state["unknown"][: len(prior.unknown)] = prior.unknown
    return state


def new_moments(n: int, d: int, dtype: np.dtype, covs: bool = True) -> tuple[Array, Array]:
    """Room for n means, and perhaps as many covariances."""
    remedy = "Take the rows in chunks with process, or only their likelihood with score."
    check_memory(
        covs * n * d * d * dtype.itemsize, f"Keeping {n:,} covariances of {d} states", remedy
    )
    return np.empty((n, d), dtype), np.empty((n * covs, d, d), dtype)


def new_trace(n: int, d: int, k: int, dtype: np.dtype, *, covs: bool, linked: bool) -> Trace:
    """Room for n rows."""
    return Trace(
        *new_moments(n, d, dtype, covs),
        prediction=np.empty((n, k), dtype),
        prediction_var=np.empty((n, k)),
        squared_distance=np.empty(n),
        step_log_likelihood=np.empty(n),
        links=np.zeros((n * linked, d + 1, d), dtype),
        link_noise=np.zeros((n * linked, d, d), dtype),
    )


def estimates(trace: Trace, lag_cov: Array | None = None) -> GaussianEstimates:
    """A finished trace as a result."""
    return GaussianEstimates(
        mean=trace.mean,
        cov=trace.cov,
        step_log_likelihood=trace.step_log_likelihood,
        prediction=trace.prediction,
        prediction_std=np.sqrt(trace.prediction_var, out=trace.prediction_var),
        squared_distance=trace.squared_distance,
        lag_cov=lag_cov,
    )


def run_filter(y: Array, window: Window, state: State, form: str, covs: bool = True) -> Trace:
    """Advance ``state`` through the rows."""
    trace = new_trace(len(y), len(state["mean"]), y.shape[1], y.dtype, covs=covs, linked=False)
    _forward(y, window, state, form, trace)
    return trace


def run_smoother(y: Array, window: Window, state: State, lagged: bool) -> GaussianEstimates:
    """Smooth from a ``state`` that has a root."""
    n, d = len(y), len(state["mean"])
    trace = new_trace(n, d, y.shape[1], y.dtype, covs=True, linked=True)
    diffuse = _forward(y, window, state, "sqrt", trace)
    lag_cov = np.zeros((max(n - 1, 0) * lagged, d, d), y.dtype)
    if not state["unknown"].any():
        backward_pass(trace, max(len(diffuse) - 1, 0), lag_cov)
    if diffuse:
        smooth_diffuse(diffuse, window, trace, lag_cov)
    return estimates(trace, lag_cov if lagged else None)


def _forward(y: Array, window: Window, state: State, form: str, trace: Trace) -> list[Prior]:
    """Returns, for a smoother, the filtered state of each diffuse step."""
    start, m, unknown = int(state["step"][0]), state["mean"], state["unknown"]
    spread, linked = state["root" if form == "sqrt" else "cov"], len(trace.links) > 0
    t, d, history = 0, len(m), []
    while t < len(y) and unknown.any():
        root = spread if form == "sqrt" else as_roots("The covariance", spread[None])[0]
        before = Prior(m, root, unknown[unknown.any(axis=1)])
        with np.errstate(all="ignore"):
            after = diffuse_step(before, y, window, t, start + t == 0, trace)
        if not all(np.isfinite(x).all() for x in (trace.squared_distance[t], *after)):
            raise failure(trace.squared_distance[t], start + t, form)
        for name, array in prior_state(after, form).items():
            state[name][...] = array
        if len(trace.cov):
            trace.cov[t] = after.root if linked else after.cov
        history += [after] * linked
        t += 1
    if t < len(y):
        U = np.hstack([spread, 0 * spread]) if linked else spread
        rest = Trace._make(array[t:] for array in trace) if t else trace
        room = new_room(d, y.shape[1], y.dtype, U.shape[1])
        stacks = tuple(window.rows(t, len(y)) if t else window)
        failed = forward_pass(form, d, y.dtype, linked)(
            y[t:], stacks, m, U, start + t == 0, rest, room
        )
        if failed >= 0:
            finite = np.isfinite(rest.prediction_var[failed]).all()
            distance = rest.squared_distance[failed] if finite else 0.0
            raise failure(distance, start + t + failed, form)
    state["step"][0] = start + len(y)
    return history


def failure(distance: float, step: int, form: str = "sqrt") -> InputError:
    """What went wrong at a step whose result is not finite."""
    if distance == np.inf:
        return ImpossibleError(
            f"The observation at step {step} is impossible: the model is certain of another value. "
            "Raise observation_cov or transition_cov."
        )
    if distance != distance and form != "sqrt":
        return DivergenceError(
            f"At step {step} a covariance is too near to singular for form={form!r}. Use 'sqrt'."
        )
    return DivergenceError(
        f"The state overflowed at step {step}. The transition is unstable in a direction that the "
        "observations do not hold down."
    )
