"""Simulated regressions, and posteriors by the textbook's formulas."""

import numpy as np
from scipy import linalg, stats

from tests.signals import normal

LINE = np.column_stack([np.ones(5), np.arange(5)]), np.array([0.1, 0.9, 2.2, 2.8, 4.1])
LABELS = np.array([[-2], [-1], [0.5], [1], [2]]), np.array([0, 1, 0, 1, 1])
PLAIN = {"fit_intercept": False}


def regression(n=40, p=5, dtype=float, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X, w = normal(rng, (n, p), dtype), normal(rng, p, dtype)
    return X, X @ w + noise * normal(rng, n, dtype)


def sparse(n, p, k, noise=0.05, dtype=float, seed=0):
    """The rows, the targets, and the weights, of which k are ±1."""
    rng, w = np.random.default_rng(seed), np.zeros(p)
    w[rng.choice(p, k, replace=False)] = rng.choice([-1, 1], k)
    X = normal(rng, (n, p), dtype)
    return X, X @ w + noise * normal(rng, n, dtype), w


def log_normal(y, cov, centered=False):
    """The density of real or circular y. If centered, that of its contrasts."""
    if centered:
        basis = linalg.null_space(np.ones((1, len(y))))
        y, cov = basis.T @ y, basis.T @ cov @ basis
    if np.iscomplexobj(y):
        return -np.linalg.slogdet(np.pi * cov)[1] - np.vdot(y, np.linalg.solve(cov, y)).real
    return stats.multivariate_normal(cov=cov).logpdf(y)


def posterior(X, y, prior_cov, noise_var, prior_mean=0.0):
    """The mean, the covariance and the log evidence."""
    prior_mean = prior_mean * np.ones(X.shape[1])
    cov = X @ prior_cov @ X.conj().T + noise_var * np.eye(len(X))
    gain, rest = prior_cov @ X.conj().T @ np.linalg.inv(cov), y - X @ prior_mean
    return prior_mean + gain @ rest, prior_cov - gain @ X @ prior_cov, log_normal(rest, cov)


def quadrature(log_density, axes):
    """The log mass, the mean and the covariance of a function of rows, on an even grid."""
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    logs = log_density(points)
    weights = np.exp(logs - logs.max())
    mass = logs.max() + np.log(weights.sum() * np.prod([axis[1] - axis[0] for axis in axes]))
    mean = np.average(points, axis=0, weights=weights)
    return mass, mean, np.atleast_2d(np.cov(points.T, aweights=weights, bias=True))


def rises(objective):
    return np.all(np.diff(objective) > -1e-8 * np.abs(objective).max())
