"""Importance sampling, plain and annealed."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_memory,
    check_random_state,
)
from siglearn.core.progress import Progress
from siglearn.core.typing import Array, Seed
from siglearn.sampling._functions import Function, check_function
from siglearn.sampling._proposal import Proposal
from siglearn.sampling._rows import over_rows
from siglearn.sampling._sampler import reporting
from siglearn.stats._resampling import SCHEMES, Scheme, draw
from siglearn.stats._summary import triangularize

_WORST_SHAPE, _LEAST_SIZE = 0.7, 10


class Estimate(NamedTuple):
    """An expectation, and its Monte Carlo standard error."""

    mean: Any
    mcse: Any


@dataclass(frozen=True, eq=False, repr=False)
class ImportanceResult:
    """Weighted draws.

    Attributes
    ----------
    draws : ndarray of shape (n_draws, dims)
    log_weights, weights : ndarray of shape (n_draws,)
        ln p̃ − ln q, or its annealed kin; and the weights, which sum to 1.
    mean, cov : ndarray
        The target's moments.
    ess : float
        1 / Σ weights². It can look healthy when the proposal misses a mode.
    log_evidence, log_evidence_std : float
        ln Z and its standard error. The estimate of Z is unbiased, so this one is biased low.
    pareto_k : float
        The shape of the weights' tail. Above 0.5 their variance is infinite, and above 0.7 no
        estimate can be trusted. It is -inf if the largest weights are equal, and NaN for 20 draws
        or fewer.
    """

    draws: Array
    log_weights: Array
    weights: Array
    ess: float
    log_evidence: float
    log_evidence_std: float
    pareto_k: float

    def __repr__(self) -> str:
        n, d = self.draws.shape
        return f"<ImportanceResult: {n} draw(s) in {d}-D, worth {self.ess:.0f}>"

    @property
    def mean(self) -> Array:
        """Σ Wᵢxᵢ."""
        origin = self.draws[self.weights.argmax()]
        return origin + self.weights @ (self.draws - origin)

    @property
    def cov(self) -> Array:
        """Σ Wᵢ(xᵢ − mean)(xᵢ − mean)ᵀ."""
        spread = np.sqrt(self.weights)[:, None] * (self.draws - self.mean)
        return spread.T @ spread

    def estimate(self, function: Function, *, self_normalize: bool = True) -> Estimate:
        """The expectation of a function under the target, with its standard error.

        Parameters
        ----------
        function : callable
            Takes the draws of positive weight as rows, and returns a value or a row for each.
        self_normalize : bool
            Divide by the sum of the weights, which costs a bias of O(1 / n). Otherwise divide by
            n, which is unbiased and suits rare events, but needs a target whose integral is 1.
        """
        kept, n = self.log_weights > -np.inf, len(self.draws)
        values = as_doubles(
            "function(draws)", check_function("function", function)(self.draws[kept])
        )
        if values.shape[:1] != (kept.sum(),):
            raise InputError(
                f"function must return a value for each of {kept.sum()} rows, but returns shape "
                f"{values.shape}."
            )
        values, weights = np.moveaxis(values, 0, -1), self.weights[kept]
        mean = values @ weights
        if check_flag("self_normalize", self_normalize):
            return Estimate(mean, np.linalg.norm(weights * (values - mean[..., None]), axis=-1))
        terms = np.zeros((*values.shape[:-1], n), values.dtype)
        terms[..., kept] = n * weights * values
        evidence = np.exp(self.log_evidence)
        return Estimate(evidence * mean, evidence * terms.std(axis=-1) / math.sqrt(n))

    def resample(
        self,
        n_draws: int | None = None,
        *,
        method: Scheme = "systematic",
        random_state: Seed = None,
    ) -> Array:
        """Draws of equal weight, with repeats and in random order. None is as many as there are.

        ``method`` is as for `siglearn.statespace.resample`.
        """
        n = len(self.draws) if n_draws is None else check_integer("n_draws", n_draws)
        scheme, rng = check_choice("method", method, SCHEMES), check_random_state(random_state)
        return self.draws[rng.permutation(draw(self.weights, n, scheme, rng))]


def importance_sample(
    log_density: Function,
    proposal: Any,
    n_draws: int = 1000,
    *,
    n_stages: int = 1,
    vectorized: bool = False,
    random_state: Seed = None,
    progress: bool | Progress = True,
) -> ImportanceResult:
    """Draw x ~ q, and weigh it by w = p̃(x) / q(x). The mean weight estimates Z = ∫p̃.

    It gives expectations and the evidence, with standard errors, if q is close to the target and
    has heavier tails. Otherwise anneal: each draw then passes through q^(1 − b) p̃^b for
    b = (t / n_stages)⁴, gathering weight and taking a random-walk step at each stage. A separate
    population tunes those steps, so Z stays unbiased. It costs n_draws + 100 evaluations or so
    a stage.

    Parameters
    ----------
    log_density : callable
        Takes x of shape (dims,), and returns ln p̃(x). It may be ``numba.njit``.
    proposal : distribution of `scipy.stats`, or MultivariateNormal
        q, which must be positive wherever the target is. For annealing, the prior will do.
    n_draws : int
    n_stages : int
        1 is plain importance sampling. To anneal, start from 1000, and raise it until ``ess`` is a
        good share of the draws.
    vectorized : bool
        ``log_density`` takes an array of shape (n, dims) instead, and returns n values.
    random_state : int, Generator, RandomState or None
    progress : bool or callable
        While annealing, show a bar if standard error is a terminal; or call this with the stage's
        name and the fraction done.

    Returns
    -------
    ImportanceResult
        With ``draws``, ``weights``, ``log_weights``, ``mean``, ``cov``, ``ess``, ``log_evidence``,
        ``log_evidence_std``, ``pareto_k``, ``estimate(function)`` and ``resample()``.

    Warns
    -----
    ConvergenceWarning
        If a few weights dominate: ``pareto_k`` is above 0.7, or ``ess`` is below both 10 and half
        of the draws.

    Examples
    --------
    >>> from scipy import stats
    >>> from siglearn.sampling import importance_sample
    >>> result = importance_sample(lambda x: -x @ x / 2, stats.t(3), 10_000, random_state=0)
    >>> print(f"{result.estimate(lambda x: x[:, 0] ** 2).mean:.1f}, {result.log_evidence:.2f}")
    1.0, 0.92
    """
    target, law = over_rows(log_density, vectorized), Proposal("proposal", proposal)
    n, n_stages = check_integer("n_draws", n_draws), check_integer("n_stages", n_stages)
    rng, bar = check_random_state(random_state), reporting(progress)
    check_memory(8 * n * (law.dims + 2), "Keeping the draws", "Lower n_draws.")
    if n_stages == 1:
        points, log_q = law.draw(n, rng)
        log_weights = target(points) - log_q
    else:
        with bar as report:
            points, log_weights = _anneal(target, law, n, n_stages, rng, report)
    if (peak := log_weights.max()) == -np.inf:
        raise InputError(
            f"The log density is -inf at all {n} draws. Use a proposal that covers it."
        )
    weights = np.exp(log_weights - peak)
    log_evidence = float(peak + np.log(weights.mean()))
    weights /= weights.sum()
    ess, shape = float(1 / (weights @ weights)), _pareto_shape(weights)
    if shape > _WORST_SHAPE or ess < min(_LEAST_SIZE, n / 2):
        warnings.warn(
            f"A few weights dominate: pareto_k is {shape:.2f}, and ess is {ess:.1f} of {n}. Use a "
            "closer proposal with heavier tails, or raise n_stages.",
            ConvergenceWarning,
            stacklevel=2,
        )
    error = math.sqrt(max(1 / ess - 1 / n, 0))
    return ImportanceResult(points, log_weights, weights, ess, log_evidence, error, shape)


def _anneal(
    target: Callable[[Array], Array],
    law: Proposal,
    n: int,
    n_stages: int,
    rng: Generator,
    report: Progress,
) -> tuple[Array, Array]:
    """The rows after the first n are scouts. They are resampled, and they alone tune the steps."""
    d = law.dims
    points, log_q = law.draw(n + max(100, 10 * d), rng)
    log_ratio, log_weights = target(points) - log_q, np.zeros(n)
    ladder, step = np.linspace(0, 1, n_stages + 1) ** 4, 2.38 / math.sqrt(d)
    root = _spread(points[n:], np.zeros((d, d)))
    for stage, (b, rise) in enumerate(zip(ladder[1:], np.diff(ladder), strict=True)):
        log_weights += rise * log_ratio[:n]
        if log_ratio[n:].max() > -np.inf:
            chosen = n + draw(
                special.softmax(rise * log_ratio[n:]), len(points) - n, SCHEMES[0], rng
            )
            for array in points, log_q, log_ratio:
                array[n:] = array[chosen]
            root = _spread(points[n:], root)
        trial = points + rng.standard_normal(points.shape) @ (step * root.T)
        trial_q, trial_ratio = law.log_density(trial), np.full(len(points), -np.inf)
        if (inside := np.isfinite(trial_q)).any():
            trial_ratio[inside] = target(trial[inside]) - trial_q[inside]
        with np.errstate(invalid="ignore"):  # from one impossible point to another
            gain = trial_q - log_q + b * (trial_ratio - log_ratio)
        moved = -rng.standard_exponential(len(points)) < gain
        for array, new in (points, trial), (log_q, trial_q), (log_ratio, trial_ratio):
            array[moved] = new[moved]
        step *= math.exp(moved[n:].mean() - 0.3)
        report("Annealing", (stage + 1) / n_stages)
    return points[:n].copy(), log_weights


def _spread(points: Array, last: Array) -> Array:
    """A root of the covariance, with a share of the last one's in case few points are distinct."""
    deviations = (points - points.mean(axis=0)) / math.sqrt(len(points))
    return triangularize(np.vstack([math.sqrt(0.75) * deviations, 0.5 * last.T])).T


def _pareto_shape(weights: Array) -> float:
    """Zhang and Stephens's fit to the largest weights, with the weak prior that ArviZ adds."""
    length = math.ceil(min(len(weights) / 5, 3 * math.sqrt(len(weights))))
    if length < 5:
        return math.nan
    largest = np.sort(np.partition(weights, -length - 1)[-length - 1 :])
    if largest[-1] - largest[0] <= 1e-6 * largest[-1]:
        return -math.inf
    excess = largest[largest > max(largest[0], 1e-300)] - largest[0]
    if (n := len(excess)) < 5:
        return math.inf if largest[0] < 1e-3 * largest[-1] else math.nan
    m = 30 + int(math.sqrt(n))
    quartile = excess[int(n / 4 + 0.5) - 1]
    rates = 1 / excess[-1] + (1 - np.sqrt(m / (np.arange(m) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    usable = shapes != 0  # which a tail of equal weights can hit exactly
    rates, shapes = rates[usable], shapes[usable]
    rate = rates @ special.softmax(n * (np.log(-rates / shapes) - shapes - 1))
    return float(np.log1p(-rate * excess).sum() + 5) / (n + 10)
