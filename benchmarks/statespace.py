"""Kalman filters and particle filters."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Job, Row, race, time_in_turns
from benchmarks.recordings import data_folder
from siglearn.core.typing import Array
from siglearn.io import read_table
from siglearn.statespace import KalmanFilter, ParticleFilter, StochasticVolatility

_VOLATILITY = {"persistence": 0.95, "noise_std": 0.2, "scale": 0.6}


def kalman() -> Iterator[Row]:
    """Dense random models with two correlated sensors, and a tenth of the rows missing."""
    for d in (4, 50):
        model, y = _system(d, 50_000)
        for method in ("filter", "smooth"):
            peers = {"statsmodels": partial(_statsmodels, model, y, method)}
            ours = partial(_siglearn, model, y, method)
            yield from race(f"Kalman {method}, {d} states", len(y), ours, peers, 15 if d < 9 else 3)
    model, y = _system(4, 500_000)
    yield _growth("Kalman smooth, 4 states", partial(_siglearn, model, method="smooth"), y)


def particle() -> Iterator[Row]:
    """A bootstrap filter for stochastic volatility, on 750 daily returns of the pound."""
    path = data_folder() / "timeseries" / "gbp_usd.csv"
    if not path.exists():
        yield Row("Bootstrap filter", "absent", result="needs gbp_usd.csv in $SIGLEARN_DATA")
        return
    y = 100 * np.diff(np.log(read_table(path)["gbp_per_usd"]))

    def ours(n: int, y: Array) -> float:
        return ParticleFilter(StochasticVolatility(**_VOLATILITY), n).filter(y).log_likelihood

    for n in (1000, 10_000):
        work, peers = f"Bootstrap filter, {n:,} particles", {"particles": partial(_particles, n, y)}
        yield from race(work, len(y), partial(ours, n, y), peers, tolerance=0.01)
    yield _growth("Bootstrap filter, 1,000 particles", partial(ours, 1000), np.tile(y, 10))


def _growth(work: str, job: partial, y: Array) -> Row:
    seconds = time_in_turns({"all": partial(job, y), "tenth": partial(job, y[: len(y) // 10])}, 5)
    long, short = 1e9 * seconds["all"] / len(y), 1e10 * seconds["tenth"] / len(y)
    costs = f"{long:,.0f} ns a sample", "itself", f"{short:,.0f} ns a sample"
    return Row(f"{work}, ten times as long", *costs, f"{long / short:.2f}× its time")


def _system(d: int, n: int) -> tuple[dict[str, Array], Array]:
    rng = np.random.default_rng(0)
    F, root, y = (
        rng.standard_normal((d, d)),
        rng.standard_normal((d, d)),
        rng.standard_normal((n, 2)),
    )
    y[rng.random(n) < 0.1] = np.nan
    return {
        "transition": 0.95 * F / abs(np.linalg.eigvals(F)).max(),
        "observation": rng.standard_normal((2, d)),
        "transition_cov": root @ root.T / d + 0.1 * np.eye(d),
        "observation_cov": np.array([[1, 0.3], [0.3, 1]]),
    }, y


def _siglearn(model: dict[str, Array], y: Array, method: str) -> Array:
    result = getattr(KalmanFilter(**model), method)(y)
    return np.r_[result.mean[::97].ravel(), result.cov[::997].ravel()]


def _statsmodels(model: dict[str, Array], y: Array, method: str) -> Job:
    from statsmodels.tsa.statespace import kalman_smoother as peer

    d = len(model["transition"])

    def job() -> Array:
        system = peer.KalmanSmoother(2, d, d)
        system.bind(y.copy())
        names = "transition", "design", "state_cov", "obs_cov", "selection"
        for name, matrix in zip(names, [*model.values(), np.eye(d)], strict=True):
            system[name] = matrix
        system.initialize_known(np.zeros(d), np.eye(d))
        if method == "filter":
            result = system.filter()
            mean, cov = result.filtered_state, result.filtered_state_cov
        else:
            result = system.smooth(smoother_output=peer.SMOOTHER_STATE | peer.SMOOTHER_STATE_COV)
            mean, cov = result.smoothed_state, result.smoothed_state_cov
        return np.r_[mean.T[::97].ravel(), cov.T[::997].ravel()]

    return job


def _particles(n: int, y: Array) -> Job:
    import particles
    from particles import collectors, state_space_models

    phi, sigma, beta = _VOLATILITY.values()
    model = state_space_models.StochVol(mu=2 * np.log(beta), rho=phi, sigma=sigma)

    def job() -> float:
        bootstrap = state_space_models.Bootstrap(ssm=model, data=y)
        run = particles.SMC(fk=bootstrap, N=n, collect=[collectors.Moments()])
        run.run()
        return run.logLt

    return job
