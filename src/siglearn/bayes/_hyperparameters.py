"""A kernel's hyperparameters as one vector: where to start them, and how to climb the evidence."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from siglearn.bayes._dictionary import column_scales, count_varying
from siglearn.convex._quasi_newton import descend
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.kernels._algebra import Constant, Product, Scaled, Sum
from siglearn.kernels._composite import Composite
from siglearn.kernels._distances import spread_of
from siglearn.kernels._gram import diagonal
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._radial import Gaussian, RadialKernel
from siglearn.kernels._warped import Warped

_REACH = np.log(1e4)  # of a hyperparameter, past its starts
_MOST_SINGLED = 50
_WIDTHS = np.log(3) * np.array([0, -1, 1, -2, -3, -4])


def default_kernel(X: Array) -> Kernel:
    """A Gaussian kernel with a length scale for each column."""
    return Gaussian(column_scales(X))


class Space:
    """A kernel in which each term of a sum has an amplitude, and the logarithms that are free.

    Parameters
    ----------
    kernel : Kernel
        Resolved on the inputs X.
    fixed : sequence of str
        Hyperparameters to keep, by their whole names or their last words.
    is_default : bool
        Whether its length scales have a `prior`.
    learns : bool
        If not, nothing is free.
    """

    def __init__(
        self, kernel: Kernel, X: Array, fixed: Any, is_default: bool, learns: bool
    ) -> None:
        self.kernel, listed = _with_amplitudes(kernel, "")
        sizes = [np.size(value) for value in self.kernel.hyperparameters().values()]
        names, amplitudes = zip(*listed, strict=True)
        self._has_amplitudes = len(names) == len(kernel.hyperparameters())
        self.amplitudes = np.repeat(amplitudes, sizes)
        self.free = ~np.repeat(_among(names, fixed), sizes) & learns
        self._X, self._given = X[:: max(len(X) // 1000, 1)], self.kernel._logs()
        self._natural = np.concatenate([[], *_natural(self.kernel, X)])
        self._widths = self.free & np.isfinite(self._natural)
        self.is_default, self._pooled = is_default, self._widths & is_default

    @property
    def is_scalable(self) -> bool:
        """Whether the kernel as a whole may be multiplied by any number."""
        return bool(self.free[self.amplitudes].all())

    def starts(self, variance: float) -> list[Array]:
        """As given, and at several widths that suit the data; all with about this variance."""
        # Like terms that start alike would stay alike.
        terms = np.cumsum(self.amplitudes) - 1
        natural = self._natural - np.log(4) * (terms - terms[self._widths].min(initial=len(terms)))
        narrowest = -np.log(len(self._X) * 10) / count_varying(self._X) - 0.7
        # The sizes of terms that came with no amplitude depend on the units, and mean nothing.
        found = [self._given] * self._has_amplitudes + [self._leveled(self._given)]
        for width in _WIDTHS[narrowest < _WIDTHS] if self._widths.any() else ():
            found.append(self._leveled(np.where(self._widths, natural + width, self._given)))
        if self.is_scalable:
            found = [self.times(logs, variance / self._variances(logs).sum()) for logs in found]
        return [a for i, a in enumerate(found) if not any(np.allclose(a, b) for b in found[:i])]

    def column_starts(self, variance: float) -> list[Array]:
        """For the default kernel: a fine pattern in one column, which is lost if all are narrow."""
        if not 1 < self._pooled.sum() <= _MOST_SINGLED or not self.is_scalable:
            return []
        wide = np.where(self._pooled, self._natural + np.log(3), np.log(variance))
        places = np.eye(len(wide))[self._pooled]
        return [wide - np.log(factor) * place for place in places for factor in (15, 75)]

    def is_narrow(self, logs: Array) -> bool:
        """Whether the length scales are, on the whole, well under the usual ones."""
        gaps = (logs - self._natural)[self._widths]
        return bool(gaps.sum() < -len(gaps))

    def prior(self, logs: Array) -> tuple[float, Array]:
        """A log density and its gradient, which keep many length scales from fitting the noise.

        Those of standardised columns have heavy-tailed gaps from their mean, in logarithms. The
        more columns there are, the more could stand out by chance, and the dearer a gap is.
        """
        spread = 1 / max(np.log(self._pooled.sum() or 1) / 1.5, 1)
        gaps, slopes = (logs - self._natural)[self._pooled] / spread, np.zeros(len(logs))
        gaps -= gaps.sum() / max(len(gaps), 1)
        pulls = gaps / (sizes := np.hypot(1, gaps)) / spread
        slopes[self._pooled] = pulls.sum() / max(len(gaps), 1) - pulls
        return float(np.sum(1 - sizes)), slopes

    def times(self, logs: Array, factor: float) -> Array:
        """Those of a multiple of the kernel."""
        return logs + self.amplitudes * np.log(factor)

    def bounds(self, logs: Array, least: float, most: float) -> tuple[Array, Array]:
        """The ends of each logarithm, where each term's variance is to stay between two values."""
        ends = np.array([logs, np.where(self._widths, self._natural, logs)])
        low, high = ends.min(axis=0) - _REACH, ends.max(axis=0) + _REACH
        units = logs[self.amplitudes] - np.log(self._variances(logs))
        low[self.amplitudes], high[self.amplitudes] = units + np.log(least), units + np.log(most)
        return np.minimum(low, logs), np.maximum(high, logs)

    def _variances(self, logs: Array) -> Array:
        """The mean of each term's diagonal, or 1 for a term that is zero."""
        terms = _terms(self.kernel._at(logs))
        return np.array([abs(diagonal(term, self._X)).mean() or 1.0 for term in terms])

    def _leveled(self, logs: Array) -> Array:
        """With the terms equally large."""
        if not self.is_scalable:
            return logs
        logs = logs.copy()
        logs[self.amplitudes] -= np.log(self._variances(logs))
        return logs


def _terms(kernel: Kernel) -> list[Kernel]:
    return _terms(kernel.first) + _terms(kernel.second) if isinstance(kernel, Sum) else [kernel]


def _amplitude(kernel: Kernel) -> str | None:
    """The name of a hyperparameter to which the kernel is proportional."""
    if isinstance(kernel, Product):
        found = (
            f"{part}__{name}"
            for part in kernel._parts
            if (name := _amplitude(getattr(kernel, part)))
        )
        return next(found, None)
    return kernel.tunable[0] if isinstance(kernel, Scaled | Constant) else None


def _with_amplitudes(kernel: Kernel, prefix: str) -> tuple[Kernel, list[tuple[str, bool]]]:
    """And for each hyperparameter, the user's name for it, and whether it is an amplitude."""
    if isinstance(kernel, Sum):
        first, second = (
            _with_amplitudes(getattr(kernel, p), f"{prefix}{p}__") for p in kernel._parts
        )
        return Sum(first[0], second[0]), first[1] + second[1]
    lead = _amplitude(kernel)
    listed = [(prefix + name, name == lead) for name in kernel.hyperparameters()]
    return (kernel, listed) if lead else (Scaled(kernel, 1.0), [(f"{prefix}factor", True), *listed])


def _natural(kernel: Kernel, X: Array) -> list[Array]:
    """The logarithms of length scales that suit the data, among NaN for all else."""
    found = [np.full(np.size(getattr(kernel, name)), np.nan) for name in kernel.tunable]
    if isinstance(kernel, RadialKernel):
        scales = column_scales(X) if np.ndim(kernel.length_scale) else spread_of(X, None)
        found[0][:] = np.log(scales)
    if isinstance(kernel, Composite):
        inputs = kernel._mapped(X) if isinstance(kernel, Warped) else X
        found += [logs for part in kernel._each() for logs in _natural(part, inputs)]
    return found


def _among(names: Sequence[str], fixed: Any) -> list[bool]:
    spellings = [(name, name.rpartition("__")[2]) for name in names]
    known = sorted({word for pair in spellings for word in pair})
    wanted = list(fixed) if isinstance(fixed, list | tuple | set) else [fixed]
    if any(name not in known for name in wanted):
        raise InputError(f"fixed must list some of {', '.join(known)}, but is {fixed!r}.")
    return [any(word in wanted for word in pair) for pair in spellings]


class Gains(Monitor):
    """For a cost that is minus the evidence of each of n rows. It stops on two small gains."""

    def __init__(self, max_iter: Any, tol: Any, n: int) -> None:
        super().__init__(max_iter, tol)
        self.n = n

    def stops(self, objective: float, gap: float) -> bool:
        gains = np.diff([-np.inf, *self._objective[-2:], -objective * self.n]) / self.n
        stalled = not gains[-1] > 0 or not gap
        return super().stops(-objective * self.n, 0.0 if stalled else gains[-2:].max())


def maximize(
    evidence: Callable[[Array], tuple[float, Array]],
    start: Array,
    free: Array,
    ends: tuple[Array, Array],
    monitor: Gains,
) -> Array:
    """Climb by L-BFGS in the logarithms that are free."""

    def whole(x: Array) -> Array:
        logs = start.copy()
        logs[free] = x
        return logs

    def cost(x: Array) -> tuple[float, Array, float]:
        value, gradient = evidence(whole(x))
        return -value / monitor.n, -gradient[free] / monitor.n, float(gradient[free].any())

    found = descend(cost, start[free], monitor, Bounds(ends[0][free], ends[1][free]))
    monitor.converged |= monitor.n_iter < monitor.max_iter  # no step could be seen to climb
    return whole(found)
