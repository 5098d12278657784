"""Targets with known moments. Each is compiled once, and its ``py_func`` is the plain function."""

import numba
import numpy as np
from scipy import stats

from siglearn.sampling import (
    GibbsSampler,
    HamiltonianMonteCarlo,
    MetropolisHastings,
    NoUTurnSampler,
    ParallelTempering,
    ReversibleJump,
    SliceSampler,
    effective_sample_size,
)


@numba.njit
def skewed(x):
    """x[0] is Gamma(3), and x[1] is x[0] plus standard normal noise."""
    return 2 * np.log(x[0]) - x[0] - (x[1] - x[0]) ** 2 / 2 if x[0] > 0 else -np.inf


@numba.njit
def skewed_with_gradient(x):
    gradient = np.empty(2)
    gradient[0], gradient[1] = 2 / x[0] - 1 + x[1] - x[0], x[0] - x[1]
    return skewed(x), gradient


@numba.njit
def second_given_first(x, rng):
    return x[0] + rng.standard_normal()


@numba.njit
def stretch(x, rng):
    """A proposal that is not symmetric."""
    factor = np.exp(0.6 * rng.standard_normal())
    y = x.copy()
    y[0] *= factor
    y[1] += y[0] - x[0] + rng.standard_normal()
    return y, np.log(factor)


def draw_skewed(n, seed=0):
    rng = np.random.default_rng(seed)
    first = rng.gamma(3, size=n)
    return np.c_[first, first + rng.standard_normal(n)]


def fit_to_skewed(points):
    """The least p-value of Kolmogorov and Smirnov's tests."""
    laws = (points[:, 0], stats.gamma(3)), (points[:, 1] - points[:, 0], stats.norm())
    return min(stats.kstest(values, law.cdf).pvalue for values, law in laws)


@numba.njit
def normal(x):
    return -np.sum(x * x) / 2


@numba.njit
def normal_with_gradient(x):
    return normal(x), -x


MODEL_PRIOR = np.array([0.1, 0.2, 0.3, 0.4])


@numba.njit
def growing(k, theta):
    """Model k has MODEL_PRIOR[k], and its parameter j is N(j / 2, 1)."""
    total = np.log(MODEL_PRIOR[k])
    for j in range(theta.size):
        total -= ((theta[j] - j / 2) ** 2 + np.log(2 * np.pi)) / 2
    return total


def every_sampler(compiled=True):
    """One of each kind, by name, with a start."""
    f, g, update, move, models = (
        function if compiled else function.py_func
        for function in (skewed, skewed_with_gradient, second_given_first, stretch, growing)
    )
    samplers = {
        "random walk": MetropolisHastings(f),
        "langevin": MetropolisHastings(g, proposal="langevin"),
        "own proposal": MetropolisHastings(f, proposal=move),
        "slice": SliceSampler(f),
        "hamiltonian": HamiltonianMonteCarlo(g, n_steps=4, jitter=0.9),
        "no U-turn": NoUTurnSampler(g),
        "gibbs": GibbsSampler([(0, SliceSampler(f)), (1, update)], scan="random"),
        "gibbs of gradients": GibbsSampler([(0, NoUTurnSampler(g)), (1, MetropolisHastings(f))]),
        "tempering": ParallelTempering(MetropolisHastings(f)),
        "tempering of gradients": ParallelTempering(
            NoUTurnSampler(g), inverse_temperatures=[1, 0.4]
        ),
    }
    jumps = {"jumps": (ReversibleJump(models, range(4)), (1, [0.0]))}
    return {name: (sampler, [2.0, 1.0]) for name, sampler in samplers.items()} | jumps


def errors(values, expected):
    """How far the means of some chains are from the truth, in standard errors."""
    values = np.asarray(values, float)
    sizes = effective_sample_size(values, "mean")
    return abs(values.mean(axis=(0, 1)) - expected) / values.std(axis=(0, 1)) * np.sqrt(sizes)
