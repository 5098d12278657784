"""Relevance vectors, Gaussian processes and sparse Bayesian learning, on simulated data."""

import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn import gaussian_process
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import ARDRegression

from benchmarks.harness import DisagreementError, Row, time_in_turns
from siglearn.bayes import (
    GaussianProcessRegressor,
    RelevanceVectorRegressor,
    SparseBayesianRegression,
)
from siglearn.core.typing import Array
from siglearn.kernels import Gaussian


def relevance_vectors() -> Iterator[Row]:
    """sin(x)/x at 2,000 points with noise of deviation 0.1, over ten seeds."""
    work, x = "RelevanceVectorRegressor, sinc, 2,000 points", np.linspace(-10, 10, 2000)[:, None]
    try:
        from fastrvm import RVR
    except ImportError as reason:
        yield Row(work, "", "fastrvm", "absent", str(reason))
        return
    clean = np.sinc(x[:, 0] / np.pi)
    tables = [(x, clean + np.random.default_rng(seed).normal(0, 0.1, 2000)) for seed in range(10)]
    models = RelevanceVectorRegressor(Gaussian(4.5**0.5)), RVR(gamma=1 / 9, fit_intercept=True)

    def measure(model: Any) -> list[float]:
        return [_rms(model.predict(x) - clean), len(model.relevance_vectors_)]

    row, (_, counts) = _race(work, "fastrvm", models, tables, measure)
    if counts[0] > counts[1]:
        raise DisagreementError(f"{work}: {counts[0]} vectors, against fastrvm's {counts[1]}.")
    yield row._replace(result=f"{row.result}; {counts[0]:.1f} and {counts[1]:.1f} vectors")


def process() -> Iterator[Row]:
    """Learning an amplitude, four length scales and the noise, over three seeds."""
    kernel = ConstantKernel() * RBF(np.ones(4)) + WhiteKernel()
    models = GaussianProcessRegressor(), gaussian_process.GaussianProcessRegressor(kernel)
    new, clean = _surface(2000, 9, 0.0)
    tables = [_surface(1000, seed) for seed in range(3)]
    work = "GaussianProcessRegressor, 1,000 × 4"
    yield _race(work, "scikit-learn", models, tables, lambda m: [_rms(m.predict(new) - clean)], 1)[
        0
    ]


def inducing_points() -> Iterator[Row]:
    """A default fit to more and more rows: its time, and the most that its arrays hold.

    The kernel is learned on a sample, so what grows is the time of a fit with the kernel given.
    """
    new, clean = _surface(2000, 9, 0.0)
    GaussianProcessRegressor(n_inducing=200).fit(*_surface(300, 0))  # compiles
    for n in (25_000, 100_000, 400_000):
        model, table, start = GaussianProcessRegressor(), _surface(n, 0), time.process_time()
        tracemalloc.start()
        model.fit(*table)
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        given = GaussianProcessRegressor(model.kernel_, noise_var=model.noise_var_, optimizer=None)
        (rest,) = time_in_turns({"given": partial(given.fit, *table)}, 1).values()
        yield Row(
            f"GaussianProcessRegressor, {n:,} × 4, {len(model.centers_)} inducing points",
            f"{seconds:.0f} s, {peak:.0f} MiB",
            "itself with the kernel given",
            f"{rest:.1f} s, or {1e6 * rest / n:.0f} µs a row",
            f"error {_rms(model.predict(new) - clean):.4f}",
        )


def sparse_learning() -> Iterator[Row]:
    """Twenty of 1,000 Gaussian columns matter, over three seeds."""
    models, weights = (SparseBayesianRegression(), ARDRegression()), np.zeros(1000)
    weights[::50] = np.random.default_rng(0).standard_normal(20)
    for noise in (0.01, 0.1, 1.0):
        tables = []
        for rng in map(np.random.default_rng, (1, 2, 3)):
            X = rng.standard_normal((200, 1000))
            tables.append((X, X @ weights + rng.normal(0, noise, 200)))
        work = f"SparseBayesianRegression, 200 × 1,000, noise {noise:g}"
        yield _race(
            work, "ARDRegression", models, tables, lambda m: [np.linalg.norm(m.coef_ - weights)]
        )[0]


def _surface(n: int, seed: int, noise: float = 0.1) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 4))
    clean = np.sin(2 * X[:, 0]) + np.cos(X[:, 1]) * X[:, 2] / 2 + X[:, 3] / 5
    return X, clean + noise * rng.standard_normal(n)


def _rms(errors: Array) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _race(
    work: str,
    peer: str,
    models: tuple[Any, Any],
    tables: Sequence[tuple[Array, Array]],
    measure: Callable[[Any], list[Any]],
    n_rounds: int = 5,
) -> tuple[Row, Array]:
    """Mean times over the tables; and for each measure, the error first, both models' means."""
    models[0].fit(*tables[0])  # compiles
    seconds, measures = [], []
    for table in tables:
        jobs = {"ours": partial(models[0].fit, *table), "theirs": partial(models[1].fit, *table)}
        seconds.append(list(time_in_turns(jobs, n_rounds).values()))
        measures.append([measure(model) for model in models])
    (a, b), means = np.mean(seconds, axis=0), np.mean(measures, axis=0).T
    errors = f"errors {means[0, 0]:#.3g} and {means[0, 1]:#.3g}"
    if means[0, 0] > 1.1 * means[0, 1]:
        raise DisagreementError(f"{work}: {errors}.")
    return Row(work, f"{a:#.3g} s", peer, f"{b:#.3g} s", f"{b / a:.1f}× its speed; {errors}"), means
