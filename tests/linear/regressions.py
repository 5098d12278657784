"""Simulated tables, and their least-squares answers in exact rational arithmetic."""

from fractions import Fraction

import numpy as np

from tests.signals import normal

SMALL_X = np.array([[1.0, 0], [1, 1], [1, 2], [1, 3]])
SMALL_Y = np.array([1.0, 3, 2, 5])

_rational = np.vectorize(Fraction, [object])


def table(n=60, p=4, dtype=float, n_targets=None, seed=0):
    """Columns and noisy targets, all with means of their own."""
    rng = np.random.default_rng(seed)
    shape = () if n_targets is None else (n_targets,)
    X = normal(rng, (n, p), dtype) + normal(rng, p, dtype)
    return X, X @ normal(rng, (p, *shape), dtype) + 2 + 0.3 * normal(rng, (n, *shape), dtype)


def weights(n, seed=0):
    """Uneven weights, of which about a fifth are zero."""
    rng = np.random.default_rng(seed)
    return rng.uniform(0.1, 3, n) * (rng.random(n) > 0.2)


def parameters(model):
    """The intercept, and then the coefficients."""
    return np.r_[model.intercept_, model.coef_]


def exact(X, y, w=None, *, alpha=0, fit_intercept=True, constraint=None):
    """The `parameters` that minimise the penalised sum of squares, rounded once at the end.

    A vanishing penalty picks the shortest coefficients where many fit as well.
    """
    n, p = X.shape
    design = np.column_stack([np.full(n, float(fit_intercept)), X])
    w = np.ones(n) if w is None else w
    C, values = constraint or (np.zeros((0, p)), np.zeros(0))
    C = np.column_stack([np.zeros(len(C)), C])
    penalty = [Fraction(not fit_intercept)] + p * [Fraction(alpha) or Fraction(1, 2**600)]
    if is_complex := any(map(np.iscomplexobj, (X, y, C, values))):
        design, C = (np.block([[a.real, -a.imag], [a.imag, a.real]]) for a in (design, C))
        y, values = (np.r_[a.real, a.imag] for a in (y, values))
        w, penalty = np.r_[w, w], 2 * penalty
    design, y, w, C, values = (_rational(a.astype(float)) for a in (design, y, w, C, values))
    gram = (design.T * w) @ design + np.diag(penalty)
    system = np.block([[gram, C.T], [C, np.zeros((len(C), len(C)), object)]])
    x = _eliminate(np.column_stack([system, np.r_[design.T @ (w * y), values]]))[: len(gram)]
    return x[: p + 1] + 1j * x[p + 1 :] if is_complex else x


def _eliminate(rows):
    for j in range(len(rows)):
        pivot = rows[j] / rows[j, j]
        rows -= np.outer(rows[:, j], pivot)
        rows[j] = pivot
    return rows[:, -1].astype(float)


def polynomial(rng):
    """Powers of a narrow range of x, in units of their own, with noise of any size."""
    x, degree = rng.uniform(*sorted(rng.uniform(-10, 30, 2)), 30), rng.integers(2, 7)
    X = x[:, None] ** np.arange(1, degree + 1) * 10.0 ** rng.integers(-12, 12, degree)
    return X, (X / abs(X).max(axis=0)).sum(axis=1) + normal(rng, 30) * 10.0 ** rng.integers(-8, 8)


def badly_scaled(rng, n=12, p=5, dtype=float):
    return normal(rng, (n, p), dtype) * 10.0 ** rng.integers(-10, 10, p), normal(rng, n, dtype)


def badly_scaled_complex(rng):
    return badly_scaled(rng, 8, 3, complex)


def badly_scaled_wide(rng):
    return badly_scaled(rng, 4, 7)


def badly_scaled_redundant(rng):
    """With a sum of two columns, a copy and a constant. Powers of two keep all that exact."""
    B = rng.integers(-50, 50, (14, 4))
    X = np.column_stack([B, B[:, 0] + B[:, 1], B[:, 2], np.full(14, 7)])
    return rng.permutation(X, axis=1) * 2.0 ** rng.integers(-30, 30, 7), normal(rng, 14)


def badly_scaled_low_rank(rng):
    """Six mixes of three columns, of which the two largest are parallel."""
    X = rng.integers(-50, 50, (14, 3)) @ rng.integers(1, 30, (3, 5))
    units = 2.0 ** np.r_[30, rng.integers(-30, 20, 4), 28]
    return np.column_stack([X, 3 * X[:, 0]]) * units, normal(rng, 14)


BADLY_SCALED = [
    badly_scaled,
    badly_scaled_complex,
    badly_scaled_wide,
    badly_scaled_redundant,
    badly_scaled_low_rank,
]


def draws(kind, n):
    return (kind(np.random.default_rng(seed)) for seed in range(n))
