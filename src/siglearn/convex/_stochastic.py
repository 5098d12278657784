"""Gradient steps on one sample at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._foreign import Foreign, as_function, set_up
from siglearn.convex._function import Function, Zero
from siglearn.convex._linear_loss import LinearLoss
from siglearn.convex._penalties import elastic_levels
from siglearn.convex._result import Result, diverged, ratio
from siglearn.convex._sample_steps import KINDS, Steps, take_steps
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import length
from siglearn.core.parameters import check_choice, check_flag, check_number, check_random_state
from siglearn.core.typing import Array, Seed


def stochastic_gradient(
    loss: Any,
    penalty: Any = None,
    x0: ArrayLike | None = None,
    *,
    solver: str = "robbins_monro",
    step_size: float | None = None,
    decay: float = 0.75,
    offset: float = 10.0,
    average: bool = False,
    max_iter: int = 1000,
    tol: float | None = None,
    random_state: Seed = None,
) -> Result:
    """Minimise a sum over samples, or an expectation, with one sample a step.

        x ← prox(x − μₙg, μₙ),   μₙ = step_size/(n + offset)^decay

    A step costs O(p). Over the rows of a table, with no penalty or with `L1Penalty` or a plain
    `L2Penalty`, the loop is compiled.

    Parameters
    ----------
    loss : object or callable
        A linear model's loss with one target, such as ``LogisticLoss().on(X, y)``, for a dense or
        a sparse X. An iteration is then as many steps as there are rows. Or a function
        ``(x, rng)`` that draws a noisy gradient, or whatever has mean zero at the solution. An
        iteration is then one step.
    penalty, x0
        As in `proximal_gradient`.
    solver : {"robbins_monro", "sag"}
        ``"sag"`` keeps each row's last gradient and moves along their mean, at a constant step. It
        converges linearly, and needs a smooth loss. With a penalty it takes the unbiased form
        (SAGA), which allows a prox.
    step_size : float or None
        None is 1 for a function, and for a table what its longest row allows.
    decay : float
        In (0.5, 1].
    offset : float
        Delays the decay, and so tempers the first steps.
    average : bool
        Return the mean of the points of the second half of the run, which has less noise.
    max_iter : int
    tol : float or None
        For a table, as in `proximal_gradient`. None is 1e-8 for ``"sag"``, and otherwise 0, which
        runs all ``max_iter`` iterations.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    Result
        With ``x``, ``objective``, ``n_iter``, ``converged`` and ``dual_gap`` (or None). For a
        function, whose value is unknown, ``objective`` is the length of each draw.

    Examples
    --------
    >>> from siglearn.convex import stochastic_gradient
    >>> draw = lambda x, rng: x - rng.normal(3, 1)
    >>> stochastic_gradient(draw, x0=[0], max_iter=5000, average=True, random_state=0).x.round(1)
    array([3.])
    """
    sag = check_choice("solver", solver, ("robbins_monro", "sag")) == "sag"
    monitor = Monitor(max_iter, (1e-8 if sag else 0.0) if tol is None else tol)
    if step_size is not None:
        step_size = check_number("step_size", step_size, "(0, inf)")
    decay = check_number("decay", decay, "(0.5, 1]")
    offset = check_number("offset", offset, "[0, inf)")
    burn_in = monitor.max_iter // 2 if check_flag("average", average) else monitor.max_iter
    rng, other = check_random_state(random_state), as_function("penalty", penalty, "prox")
    if isinstance(loss, LinearLoss) and loss.A and loss.A.matrix is not None and loss.y.ndim == 1:
        table, other, x = set_up(loss, other, x0)
        x = x.astype(np.result_type(x, other._prox(x, 1.0)))
        run: _Rows | _Draws = _Rows(table, other, x, step_size, 0.0 if sag else decay, offset)
    elif callable(loss) and not sag and not monitor.tol:
        _, other, x = set_up(Zero(), other, x0)
        run = _Draws(loss, other, step_size or 1.0, decay, offset)
    else:
        raise InputError(
            "loss must be a linear model's loss on a dense or sparse X with one target or, for "
            f'solver="robbins_monro" with no tol, a function (x, rng). It is {loss!r}.'
        )
    mean = x
    with np.errstate(over="ignore", invalid="ignore"):
        while True:
            x, recent = run.advance(x, rng)
            count = monitor.n_iter + 1 - burn_in
            mean = x if count < 1 else (recent if count == 1 else mean + (recent - mean) / count)
            objective, error, gap = run.judge(mean) if np.isfinite(length(x)) else (np.nan, 0, None)
            if not np.isfinite(objective):
                raise diverged("stochastic_gradient", monitor, run.step_size)
            if monitor.stops(objective, error):
                break
    if objective > 1e6 * run.baseline > 0:
        raise diverged("stochastic_gradient", monitor, run.step_size)
    monitor.warn_if_early("stochastic_gradient")
    return Result.of(mean, monitor, gap)


class _Draws:
    """Steps along what a user's function draws."""

    def __init__(self, draw: Any, penalty: Function, step: float, decay: float, offset: float):  # noqa: ANN204
        self.draw, self.penalty = Foreign("loss", draw), penalty
        self.step_size, self.decay, self.count = step, decay, offset
        self.size = self.baseline = 0.0

    def advance(self, x: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        drawn = self.draw._like("draw", self.draw.given(x.copy(), rng), x)
        self.count, self.size = self.count + 1, length(drawn)
        self.baseline = self.baseline or 1e3 * self.size
        step = self.step_size / self.count**self.decay
        x = x - step * drawn
        x = self.penalty._prox(x, step) if np.isfinite(self.size) else x
        return x, x

    def judge(self, x: Array) -> tuple[float, float, None]:
        return self.size, np.inf, None


class _Rows:
    """Passes over the rows of a table. A ``decay`` of 0 stands for SAG."""

    def __init__(
        self,
        loss: LinearLoss,
        penalty: Function,
        x: Array,
        step_size: float | None,
        decay: float,
        offset: float,
    ) -> None:
        if not (decay or loss._smooth):
            raise InputError(f'solver="sag" needs a smooth loss, but {loss.loss!r} has kinks.')
        self.loss, self.penalty, n = loss, penalty, len(loss.y)
        self.rows = loss.A.matrix if loss.A.is_dense else loss.A.matrix.tocsr()
        self.weights = np.ones(n) if loss.weights is None else loss.weights
        self.targets, self.slopes = loss.y.astype(x.dtype), np.zeros(n, x.dtype)
        unbiased = not (decay or isinstance(penalty, Zero))
        steepest = loss.loss._curvature * float(np.max(self.weights * loss.A.H.column_norms**2))
        self.safe = 1 / (steepest or 1.0)
        natural = self.safe / (1 + 2 * unbiased) * (1 + offset) ** decay
        if decay and not loss.loss._of_margin:  # a bounded slope needs a step as long as the errors
            typical = np.mean(abs(loss.y), keepdims=True)
            natural *= (typical / slope).item() if (slope := loss.loss._gradient(typical)) else 1
        self.step_size = step_size or natural
        if type(loss.loss) not in KINDS:
            raise InputError("stochastic_gradient takes no envelope. Pass the loss itself.")
        kind = KINDS.index(type(loss.loss))
        share = 1.0 if unbiased else 1 / n
        self.steps = Steps(kind, loss.loss._parameter, self.step_size, decay, share, n)
        self.count, self.levels = offset, elastic_levels(penalty, x)
        self.baseline = max(loss._value(x), loss.at_zero)
        self.first = max(length(loss._gradient(point)) for point in (x, 0 * x))

    def advance(self, x: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        n, sag = len(self.targets), not self.steps.decay
        order = rng.integers(n, size=n) if sag else rng.permutation(n)
        mean_gradient = self.loss.A.adjoint(self.slopes) / n if sag else np.zeros(x.size, x.dtype)
        shape, x, total = x.shape, x.flatten(), np.zeros(x.size, x.dtype)
        levels = np.zeros((2, x.size)) if self.levels is None else self.levels / n
        block = 1 if self.levels is None else max(1, 2**16 // x.size)
        for start in range(0, n, block):
            chosen = order[start : start + block]
            rows = self.rows[chosen] if self.loss.A.is_dense else self.rows[chosen].toarray()
            table = np.ascontiguousarray(rows, x.dtype), chosen, self.targets, self.weights
            sums = total if self.levels is not None else np.zeros_like(total)
            step = take_steps(
                self.steps, self.count, *table, levels, self.slopes, mean_gradient, x, sums
            )
            self.count += len(chosen)
            if self.levels is None and np.isfinite(x).all():
                x = self.penalty._prox(x.reshape(shape), step / n).flatten()
                total += x
        return x.reshape(shape), total.reshape(shape) / n

    def judge(self, x: Array) -> tuple[float, float, float | None]:
        value, slopes = self.loss.at(self.loss.predict(x))
        objective, gradient = value + self.penalty._value_after_prox(x), self.loss.pull_back(slopes)
        if not np.isfinite(objective + length(gradient)):
            return np.nan, np.inf, None
        if (bound := self.loss.lower_bound(slopes, gradient, self.penalty)) is not None:
            gap = max(objective - bound, 0.0)
            return objective, ratio(gap, self.loss.gap_scale(value, objective)), gap
        step = self.safe / len(slopes)
        residual = (x - self.penalty._prox(x - step * gradient, step)) / step
        if isinstance(self.penalty, Zero):
            residual = gradient  # of which so short a step would lose the small entries
        error = ratio(length(residual), max(self.first, length(gradient)))
        return objective, max(error, self.loss.imbalance(residual) / 10), None
