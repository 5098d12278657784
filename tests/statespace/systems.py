"""Random linear systems, and their exact posteriors from one joint Gaussian."""

import numpy as np
from scipy import linalg

from tests.signals import normal


def covariance(rng, d, dtype=float, rank=None):
    root = normal(rng, (d, rank or d + 2), dtype)
    return root @ root.conj().T / root.shape[1]


def random_model(seed=0, d=3, k=2, dtype=float, n_steps=None):
    """Parameters of a stable model, which vary in time if ``n_steps`` is given."""
    rng = np.random.default_rng(seed)

    def draw():
        F = normal(rng, (d, d), dtype)
        return {
            "transition": 0.9 * F / abs(linalg.eigvals(F)).max(),
            "observation": normal(rng, (k, d), dtype),
            "transition_cov": covariance(rng, d, dtype),
            "observation_cov": covariance(rng, k, dtype),
        }

    draws = [draw() for _ in range(n_steps or 1)]
    model = {name: np.array([x[name] for x in draws]) for name in draws[0]} if n_steps else draws[0]
    return model | {"initial_mean": normal(rng, d, dtype), "initial_cov": covariance(rng, d, dtype)}


def _each(model, name, n):
    return np.broadcast_to(model[name], (n, *np.shape(model[name])[-2:]))


def simulate(model, n, seed=0, gaps=0.0, push=None):
    """States and observations, with a share of the entries missing."""
    rng, dtype = np.random.default_rng(seed + 1000), np.asarray(model["transition"]).dtype

    def noise(cov):
        values, axes = linalg.eigh(cov)
        return axes * np.sqrt(np.where(values > 1e-12 * values.max(), values, 0)) @ draw(len(cov))

    def draw(size):
        z = rng.standard_normal((size, 2)) @ (
            [0.5**0.5, 0.5**0.5 * 1j] if dtype.kind == "c" else [1, 0]
        )
        return z

    names = "transition", "observation", "transition_cov", "observation_cov"
    F, H, Q, R = (_each(model, name, n) for name in names)
    x = [model["initial_mean"] + noise(model["initial_cov"])]
    for t in range(1, n):
        x.append(F[t] @ x[-1] + noise(Q[t]) + (0 if push is None else push[t]))
    y = np.array([H[t] @ x[t] + noise(R[t]) for t in range(n)])
    return np.array(x), np.where(rng.random(y.shape) < gaps, np.nan, y)


def posterior(model, y, push=None, diffuse=()):
    """The means, the covariances by pair of steps, and the log-likelihood, with no recursion."""
    n, d = len(y), len(model["initial_mean"])
    F = _each(model, "transition", n)
    chain = np.eye(n * d, dtype=F.dtype)
    for t in range(1, n):
        chain[t * d : (t + 1) * d, (t - 1) * d : t * d] = -F[t]
    G = linalg.inv(chain)
    mean = (
        G
        @ np.r_[model["initial_mean"], np.zeros((n - 1) * d) if push is None else push[1:].ravel()]
    )
    cov = (
        G
        @ linalg.block_diag(model["initial_cov"], *_each(model, "transition_cov", n)[1:])
        @ G.conj().T
    )
    seen = ~np.isnan(y).ravel()
    H = linalg.block_diag(*_each(model, "observation", n))[seen]
    S = H @ cov @ H.conj().T + linalg.block_diag(*_each(model, "observation_cov", n))[seen][:, seen]
    e, K = y.ravel()[seen] - H @ mean, np.linalg.solve(S, H @ cov).conj().T
    log_det, mean, cov = np.linalg.slogdet(S)[1], mean + K @ e, cov - K @ H @ cov
    distance = np.vdot(e, np.linalg.solve(S, e)).real
    if len(diffuse):  # generalised least squares on the unknown start
        A = G[:, list(diffuse)]
        X, rest = H @ A, A - K @ H @ A
        information, b = (X.conj().T @ np.linalg.solve(S, z) for z in (X, e))
        delta = np.linalg.solve(information, b)
        mean, cov = mean + rest @ delta, cov + rest @ np.linalg.solve(information, rest.conj().T)
        log_det, distance = (
            log_det + np.linalg.slogdet(information)[1],
            distance - np.vdot(b, delta).real,
        )
    terms = len(e) * np.log(np.pi if np.iscomplexobj(S) else 2 * np.pi) + log_det + distance
    blocks = cov.reshape(n, d, n, d).transpose(0, 2, 1, 3)
    return mean.reshape(n, d), blocks, -terms / (1 if np.iscomplexobj(S) else 2)
