"""Laplace's approximation to a user's posterior."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_integer, check_memory
from siglearn.core.typing import Array

_STEP = 0.03  # deviations; differences at one and two such steps cancel each other's error
_FLAT = 1e-7
_ROUGH = 0.2  # how far the curvature falls over a longer step, past which a peak is a kink


@dataclass(frozen=True)
class LaplaceResult:
    """The result of `laplace_approximation`.

    Attributes
    ----------
    mean, cov : ndarray of shape (d,) and (d, d)
        The mode, and the inverse of the curvature there.
    log_evidence : float
    bic : float or None
        Lower is better.
    objective : ndarray
        The log density after each iteration.
    n_iter, converged
    """

    mean: Array
    cov: Array
    log_evidence: float
    bic: float | None
    objective: Array
    n_iter: int
    converged: bool


def laplace_approximation(
    log_density: Callable[[Array], Any],
    x0: ArrayLike,
    *,
    log_prior: Callable[[Array], Any] | None = None,
    hessian: Callable[[Array], ArrayLike] | None = None,
    n_samples: int | None = None,
    max_iter: int = 200,
    tol: float = 1e-10,
) -> LaplaceResult:
    """Fit a Gaussian at the peak of a density f, and estimate its integral.

        ln ∫ exp f ≈ f(mode) + (d/2) ln 2π − ½ ln|−∇²f(mode)|

    The error falls as 1/n with n observations. It needs a smooth peak, sees only the one nearest to
    ``x0``, and depends on the parametrisation: give a positive quantity as its logarithm, with the
    Jacobian. The parameters may have any units. An iteration takes O(d²) calls, or O(d) with a
    gradient.

    Parameters
    ----------
    log_density : callable
        ln p(data, x), with all its constants; or with ``log_prior``, ln p(data | x). It gives a
        float, or a float and its gradient, as for the samplers. It is −∞ outside its support.
    x0 : float or array of shape (d,)
    log_prior : callable or None
        Of the same kind.
    hessian : callable or None
        Of their sum. None takes differences.
    n_samples : int or None
        With it, ``bic`` is d ln n − 2 × the peak of ``log_density``, without ``log_prior``.
    max_iter : int
    tol : float
        On what a Newton step would gain.

    Returns
    -------
    LaplaceResult
        With ``mean``, ``cov``, ``log_evidence``, ``bic``, ``objective``, ``n_iter``, ``converged``.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.bayes import laplace_approximation
    >>> found = laplace_approximation(lambda x: 5 * np.log(x[0]) - x[0], 1.0)
    >>> found.mean.round(4), np.exp(found.log_evidence).round(2)  # the integral is 120
    (array([5.]), np.float64(118.02))
    """
    start, monitor = np.atleast_1d(as_doubles("x0", x0, 0, 1, real=True)), Monitor(max_iter, tol)
    check_memory(64 * len(start) ** 2, f"A Hessian of {len(start):,} parameters", "Use fewer.")
    count = None if n_samples is None else check_integer("n_samples", n_samples)
    parts = {"log_density": log_density} | ({} if log_prior is None else {"log_prior": log_prior})
    for name, function in (parts | ({} if hessian is None else {"hessian": hessian})).items():
        if not callable(function):
            raise InputError(f"{name} must be a function of x, but is {function!r}.")
    mode, height, root = _Density(parts, hessian).peak(start, monitor)
    monitor.warn_if_early("laplace_approximation")
    if root is None:
        raise InputError(
            f"The density has no peak where the search ended, at {mode}: it is flat, pointed, "
            "still rising, or on the edge of its support. Use a proper prior, unbounded "
            "parameters, or a sampler."
        )
    evidence = height + len(mode) * math.log(2 * math.pi) / 2 + np.linalg.slogdet(root)[1]
    if count and log_prior is not None:
        height = _Density({"log_density": log_density}, None).peak(mode, Monitor(max_iter, tol))[1]
    bic = len(mode) * math.log(count) - 2 * height if count else None
    history = monitor.objective, monitor.n_iter, monitor.converged
    return LaplaceResult(mode, root @ root.T, float(evidence), bic, *history)


class _Density:
    """A sum of users' functions. Differences are taken along axes that are a deviation long."""

    def __init__(self, parts: dict[str, Any], hessian: Any) -> None:
        self._parts, self._hessian = parts, hessian

    def __call__(self, x: Array) -> tuple[float, Array | None]:
        total, slopes = 0.0, list[Array]()
        for name, function in self._parts.items():
            with np.errstate(all="ignore"):
                found = function(x.copy())
            value, *slope = found if isinstance(found, tuple) else (found,)
            if (
                np.size(value) != 1
                or np.iscomplexobj(value)
                or any(np.size(s) != len(x) for s in slope)
            ):
                raise InputError(f"{name} must give one real number, and perhaps {len(x)} slopes.")
            total, slopes = total + float(np.ravel(value)[0]), slopes + [np.ravel(s) for s in slope]
        gradient = np.sum(slopes, axis=0) if len(slopes) == len(self._parts) else None
        return -math.inf if math.isnan(total) else total, gradient

    def peak(self, x: Array, monitor: Monitor) -> tuple[Array, float, Array | None]:
        """The mode, its height, and a root of the covariance if it is a proper peak."""
        if not math.isfinite(value := self(x)[0]):
            raise InputError(
                f"The density must be positive and finite at x0, but its log is {value}."
            )
        axes, done = np.diag(np.where(x != 0, abs(x), 1.0)), False
        while True:
            axes = np.column_stack([self._sized(x, value, axis) for axis in axes.T])
            slope, bend, roughness = self._derivatives(x, value, axes)
            if not np.isfinite(bend).all():
                while not (done or monitor.stops(value, 0.0) or monitor.tol):
                    pass
                return x, value, None
            bends, turn = linalg.eigh(bend)
            # Where it curves the wrong way, the step still goes uphill.
            scaled = turn / np.sqrt(np.maximum(abs(bends), _FLAT))
            axes, step = axes @ scaled, slope @ scaled
            if done:
                is_peak = bends[0] > (0.25 if monitor.converged else _FLAT) and roughness < _ROUGH
                return x, value, axes if is_peak else None
            gain, rounding = step @ step / 2, 1e-14 * abs(value)
            if bends[0] < -_FLAT and gain < 1e-6:  # on a saddle, there is no slope to follow
                step[0], gain = 1.0, math.inf
            for _ in range(60):
                if (trial := self(x + axes @ step)[0]) >= value - rounding and trial < math.inf:
                    x, value = x + axes @ step, trial
                    break
                step /= 2
            done = monitor.stops(value, max(gain - rounding, 0))

    def _sized(self, x: Array, value: float, axis: Array) -> Array:
        """A multiple of an axis, along which the curvature is near 1 unless there is none."""
        growths, h = 0, 2 * _step(value)
        for _ in range(200):
            sides = self(x + h * axis)[0] + self(x - h * axis)[0]
            bend = abs(2 * value - sides) / h**2
            if not bend < 2:
                axis, growths = axis / min(math.sqrt(bend), 8), growths + 99 * (bend == math.inf)
            elif bend < 0.5 and growths < 40:
                axis, growths = axis / max(math.sqrt(bend), 1 / 8), growths + 1
            else:
                break
        return axis

    def _derivatives(self, x: Array, value: float, axes: Array) -> tuple[Array, Array, float]:
        """The gradient and minus the Hessian along the axes, and the fall that shows a kink."""
        gradient, found, step = self(x)[1], [], _step(value)
        for h in (step, 2 * step) if gradient is None or self._hessian is None else ():
            up, down = ([self(x + sign * h * axis) for axis in axes.T] for sign in (1, -1))
            above, below = (np.array([f for f, _ in side]) for side in (up, down))
            with np.errstate(invalid="ignore"):
                if gradient is not None:
                    bend = (np.array([g for _, g in down]) - [g for _, g in up]) @ axes / (2 * h)
                else:
                    bend = np.diag(falls := 2 * value - above - below)
                    for i, j in zip(*np.triu_indices(len(x) * (not self._hessian), 1), strict=True):
                        both = h * (axes[:, i] + axes[:, j])
                        fall = 2 * value - self(x + both)[0] - self(x - both)[0]
                        bend[i, j] = bend[j, i] = (fall - falls[i] - falls[j]) / 2
                    bend /= h**2
                found.append(np.vstack([(above - below) / (2 * h), bend]))
        with np.errstate(invalid="ignore"):
            best = (4 * found[0] - found[1]) / 3 if found else np.zeros((len(x) + 1, len(x)))
            roughness = (found[0] - found[1])[1:].diagonal().max() if found else 0.0
        slope, bend = best[0] if gradient is None else gradient @ axes, best[1:]
        if self._hessian is not None:
            given = as_doubles("hessian(x)", self._hessian(x.copy()), real=True)
            if given.size != len(x) ** 2:
                raise InputError(f"hessian must give a {len(x)} by {len(x)} matrix.")
            bend = -axes.T @ given.reshape(len(x), -1) @ axes
        return slope, (bend + bend.T) / 2 + 0 * slope, roughness


def _step(value: float) -> float:
    """Far below the peak it is longer, lest the differences drown in the rounding of the value."""
    return _STEP * math.sqrt(np.clip(1e-9 * abs(value), 1, 1e20))
