"""A driver for EM with a user's own steps: exact, accelerated, online or sampled."""

import math
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from siglearn.core.arrays import as_floats
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.iteration import ConvergenceWarning, Monitor
from siglearn.core.parameters import check_choice, check_flag, check_integer, check_random_state
from siglearn.core.typing import Array, Seed

_METHODS = ("exact", "online", "monte_carlo", "stochastic", "saem")
_ROUNDING = 1e-10
_GROWTH, _MOST_DRAWS = 1.1, 10_000
_ONLINE_DECAY, _SAEM_DECAY = 0.6, 0.7
_WINDOWS = {"monte_carlo": 3, "stochastic": 20, "saem": 20}


class EMResult(NamedTuple):
    """The parameters, laid out as ``m_step`` gives them, and the objective after each iteration."""

    x: Any
    objective: Array
    n_iter: int
    converged: bool


def expectation_maximization(
    e_step: Callable[..., Any],
    m_step: Callable[[Any], Any],
    init: Any,
    *,
    method: Literal["exact", "online", "monte_carlo", "stochastic", "saem"] = "exact",
    accelerate: bool = False,
    batches: Iterable[Any] | None = None,
    n_draws: int | None = None,
    n_warmup: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    random_state: Seed = None,
) -> EMResult:
    """Maximise a likelihood with hidden variables z, by your own E-step and M-step.

        s = E[statistics(data, z) | data, θ],   θ ← argmax of the complete likelihood, given s

    Parameters and statistics may be numbers, arrays, or tuples, lists and dicts of them. An
    iteration costs one call of each step, or about three if accelerated.

    Parameters
    ----------
    e_step : callable
        If exact, ``e_step(x)`` gives the statistics and the log-likelihood of x, plus any log
        prior. Online, ``e_step(x, batch)`` gives both as means over the batch. Otherwise
        ``e_step(x, n_draws, rng)`` gives only the statistics, averaged over so many draws of z.
    m_step : callable
        ``m_step(statistics)`` gives the parameters.
    init : parameters
    method : {"exact", "online", "monte_carlo", "stochastic", "saem"}
        "online" blends in each batch at the rate (t + 1)^−0.6. "monte_carlo" takes 10% more draws
        in each iteration, up to 10,000. After a warm-up, "stochastic" averages the parameters, and
        "saem" blends the statistics at the rate t^−0.7.
    accelerate : bool
        Extrapolate from pairs of exact steps (SQUAREM), and keep a jump only if it is better.
        ``e_step`` refuses impossible parameters by a ValueError, or an objective that is not
        finite.
    batches : iterable
        For "online", which runs until they end.
    n_draws : int or None
        In a sampled E-step: by default 50 at first for "monte_carlo", and otherwise 1.
    n_warmup : int or None
        Iterations before averaging starts, by default 50. Online, the batches that are gathered
        before the first M-step, by default none.
    tol : float or None
        If exact, on the gain in the objective; by default 10⁻⁶. If sampled, on how far the
        parameters have moved in 20 iterations (3 for "monte_carlo"), over their size; by default
        10⁻³. With 0, all iterations run.
    max_iter : int or None
        By default 500 if exact, 10,000 if sampled, and no limit online.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    EMResult
        With ``x``, ``objective``, ``n_iter`` and ``converged``. If exact, the last objective is
        that of x, and a fall gives a warning. Online, each is that of a batch before its step.
        Sampled methods have none.

    Examples
    --------
    Genetic linkage: of 197 animals, the first 125 are of two kinds that cannot be told apart.

    >>> from numpy import log
    >>> from siglearn.mixture import expectation_maximization
    >>> def e_step(p):
    ...     return 125 * p / (2 + p), 125 * log(2 + p) + 38 * log(1 - p) + 34 * log(p)
    >>> result = expectation_maximization(e_step, lambda z: (z + 34) / (z + 72), 0.5)
    >>> round(result.x, 4), result.converged
    (0.6268, True)
    """
    check_choice("method", method, _METHODS)
    for name, function in (("e_step", e_step), ("m_step", m_step)):
        if not callable(function):
            raise InputError(f"{name} must be a function, but is {function!r}.")
    if check_flag("accelerate", accelerate) and method != "exact":
        raise InputError(f'accelerate needs method="exact", but method is {method!r}.')
    if isinstance(batches, Iterable) != (method == "online"):
        raise InputError('batches must be an iterable for method="online", and otherwise None.')
    if not np.isfinite(_flat("init", init)).all():
        raise InputError(f"init must be finite, but is {init!r}.")
    limit = {"exact": 500, "online": 2**62}.get(method, 10_000) if max_iter is None else max_iter
    monitor = Monitor(limit, (1e-6 if method == "exact" else 1e-3) if tol is None else tol)
    draws = check_integer("n_draws", _default(n_draws, 50 if method == "monte_carlo" else 1))
    warmup = check_integer("n_warmup", _default(n_warmup, 50 * (method != "online")), minimum=0)
    rng, steps = check_random_state(random_state), _Steps(e_step, m_step, monitor)
    if batches is not None:
        x = _online(steps, init, batches, warmup)
        return EMResult(x, monitor.objective, monitor.n_iter, monitor.n_iter < monitor.max_iter)
    if method == "exact":
        x = _exact(steps, init, accelerate)
    else:
        iterates = _sampled(steps, init, method, draws, warmup, rng)
        x = _settled(iterates, monitor, _WINDOWS[method], warmup * (method != "monte_carlo"))
    monitor.warn_if_early("expectation_maximization")
    objective = monitor.objective if method == "exact" else np.empty(0)
    return EMResult(x, objective, monitor.n_iter, monitor.converged)


class _Point(NamedTuple):
    x: Any
    statistics: Any
    objective: float


class _Steps(NamedTuple):
    """A user's steps, with checks on what they give."""

    e_step: Callable[..., Any]
    m_step: Callable[[Any], Any]
    monitor: Monitor

    def expect(self, x: Any, *batch: Any) -> _Point:
        found = self.e_step(x, *batch)
        if not (isinstance(found, tuple | list) and len(found) == 2 and np.ndim(found[1]) == 0):
            raise InputError(f"e_step must give statistics and an objective, but gave {found!r}.")
        return _Point(x, found[0], float(self._finite("e_step's objective", found[1])))

    def maximize(self, statistics: Any) -> Any:
        return self._finite("m_step's result", self.m_step(statistics))

    def step(self, point: _Point) -> _Point:
        return self.expect(self.maximize(point.statistics))

    def _finite(self, name: str, value: Any) -> Any:
        if not np.isfinite(_flat(name, value)).all():
            raise DivergenceError(
                f"{name} is not finite at iteration {self.monitor.n_iter}. Check the steps, or "
                "change init."
            )
        return value


def _exact(steps: _Steps, init: Any, accelerate: bool) -> Any:
    point, has_fallen = steps.expect(init), False
    while True:
        before, point = point, _jump(steps, point) if accelerate else steps.step(point)
        gain = point.objective - before.objective
        if gain < -_ROUNDING * max(abs(before.objective), 1) and not has_fallen:
            message = (
                f"The objective fell by {-gain:.3g} at iteration {steps.monitor.n_iter}, which EM "
                "cannot do. Check that m_step maximises what e_step scores."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
            has_fallen = True
        if steps.monitor.stops(point.objective, abs(gain)):
            return point.x


def _jump(steps: _Steps, point: _Point) -> _Point:
    """Two steps, or one from as far along their parabola as still does better than they do."""
    start = _flat("init", point.x)  # the steps may write in place
    middle = _flat("x", (once := steps.step(point)).x)
    twice = steps.step(once)
    twice = _Point(_shaped(twice.x, end := _flat("x", twice.x)), *twice[1:])
    if not start.shape == middle.shape == end.shape:
        raise InputError(f"init has {start.size} numbers, but m_step gives {end.size}.")
    first, second = middle - start, end - 2 * middle + start
    reach = np.linalg.norm(first) / bend if (bend := np.linalg.norm(second)) else 1.0
    for _ in range(4 * int(reach > 1)):
        guess = _shaped(twice.x, start + 2 * reach * first + reach**2 * second)
        try:
            with np.errstate(all="ignore"):
                if (landed := steps.step(steps.expect(guess))).objective >= twice.objective:
                    return landed
        except (ValueError, ArithmeticError):  # the guess is no valid parameter
            pass
        reach = math.sqrt(reach)
    return steps.expect(twice.x) if reach > 1 else twice


def _online(steps: _Steps, x: Any, batches: Iterable[Any], n_warmup: int) -> Any:
    running = None
    for t, batch in enumerate(batches):
        _, statistics, objective = steps.expect(x, batch)
        rate = 1 / (t + 1) if t < n_warmup else (t + 1) ** -_ONLINE_DECAY
        running = _blended(running, statistics, rate)
        if t + 1 >= n_warmup:
            x = steps.maximize(running)
        if steps.monitor.stops(objective, math.inf):
            break
    if running is None:
        raise InputError("batches is empty, so there is nothing to fit.")
    return x if steps.monitor.n_iter >= n_warmup else steps.maximize(running)


def _sampled(
    steps: _Steps, x: Any, method: str, n_draws: float, n_warmup: int, rng: np.random.Generator
) -> Iterator[Any]:
    """The estimate after each iteration, without end."""
    running = None
    for t in count(1 - n_warmup):
        statistics = steps.e_step(x, round(n_draws), rng)
        if method == "saem":
            statistics = running = _blended(running, statistics, max(t, 1) ** -_SAEM_DECAY)
        x = steps.maximize(statistics)
        if method == "monte_carlo":
            n_draws = max(min(_GROWTH * n_draws, _MOST_DRAWS), n_draws)
        if method == "stochastic":
            running = _blended(running, x, 1 / max(t, 1))
        yield running if method == "stochastic" else x


def _settled(iterates: Iterator[Any], monitor: Monitor, window: int, n_warmup: int) -> Any:
    """The first estimate that a whole window of those before it are near. Noise fools fewer."""
    recent: deque[Array] = deque(maxlen=window)
    while True:
        now, gap = _flat("x", x := next(iterates)), math.inf
        if len(recent) == window:
            moved = np.linalg.norm(np.array(recent) - now, axis=1).max()
            gap = moved / np.linalg.norm(now) if now.any() else math.inf if moved else 0.0
        if monitor.n_iter >= n_warmup:
            recent.append(now)
        if monitor.stops(0.0, gap):
            return x


def _default(value: Any, default: int) -> Any:
    return default if value is None else value


def _blended(running: Any, new: Any, rate: float) -> Any:
    values = _flat("The statistics", new)
    if running is not None:
        values = (1 - rate) * _flat("The statistics", running) + rate * values
    return _shaped(new, values)


def _flat(name: str, value: Any) -> Array:
    """A copy of all the numbers in a structure."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=repr)]
    if isinstance(value, tuple | list):
        return np.concatenate([np.empty(0), *(_flat(name, part) for part in value)])
    return as_floats(name, value).flatten()


def _shaped(model: Any, values: Array) -> Any:
    """The reverse of `_flat`, in the layout of ``model``."""
    at = 0

    def build(part: Any) -> Any:
        nonlocal at
        if isinstance(part, Mapping):
            built = {key: build(part[key]) for key in sorted(part, key=repr)}
            return {key: built[key] for key in part}
        if isinstance(part, tuple | list):
            return getattr(type(part), "_make", type(part))([build(item) for item in part])
        own = values[at : (at := at + np.size(part))].reshape(np.shape(part))
        own = own if np.iscomplexobj(part) else own.real
        if hasattr(part, "iloc"):  # a Series or a DataFrame keeps its labels
            return 0 * part + own
        return own.copy() if isinstance(part, np.ndarray) or own.ndim else own.item()

    return build(model)
