"""Baum-Welch beside hmmlearn, and how its time grows with the length."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Job, Row, race, time_in_turns
from siglearn.core.typing import Array
from siglearn.hmm import GaussianHMM

N_STATES, N_FEATURES, N_FRAMES, N_ITER = 8, 4, 100_000, 10


def baum_welch() -> Iterator[Row]:
    """Ten iterations from one start, on simulated frames. A sample is a frame in one iteration."""
    rng = np.random.default_rng(0)
    shape = N_STATES, N_FEATURES
    means = 2 * rng.standard_normal(shape)
    truth = GaussianHMM(
        transition=0.9 * np.eye(N_STATES) + 0.1 * rng.dirichlet([2] * N_STATES, N_STATES),
        means=means,
        covariances=rng.uniform(0.5, 2, shape),
    )
    frames = truth.sample(10 * N_FRAMES, random_state=0)[0]
    start = {
        "initial_probs": np.full(N_STATES, 1 / N_STATES),
        "transition": 0.5 * np.eye(N_STATES) + 0.5 / N_STATES,
        "means": means + rng.standard_normal(shape),
        "covariances": np.full(shape, 2.0),
    }

    def ours(X: Array) -> Array:
        model = GaussianHMM(**start, max_iter=N_ITER, tol=0).fit(X)
        return np.hstack([model.transition_, model.means_, model.covariances_])

    short, work = frames[:N_FRAMES], "Baum-Welch, 8 states, 4 features"
    peers = {"hmmlearn, scaling": partial(_hmmlearn, start, short)}
    yield from race(f"{work}, 10⁵ frames", N_FRAMES * N_ITER, partial(ours, short), peers, 5)

    seconds = time_in_turns({"short": partial(ours, short), "long": partial(ours, frames)}, 3)
    each = {
        "short": 1e9 * seconds["short"] / (N_FRAMES * N_ITER),
        "long": 1e9 * seconds["long"] / (len(frames) * N_ITER),
    }
    yield Row(
        f"{work}, 10⁶ frames",
        f"{each['long']:,.0f} ns a sample",
        "itself on 10⁵",
        f"{each['short']:,.0f} ns a sample",
        f"{seconds['long'] / seconds['short']:.1f}× the time",
    )


def _hmmlearn(start: dict[str, Array], X: Array) -> Job:
    from hmmlearn import hmm

    def job() -> Array:
        model = hmm.GaussianHMM(
            N_STATES,
            covars_prior=0,
            n_iter=N_ITER,
            tol=-np.inf,
            init_params="",
            implementation="scaling",
        )
        model.startprob_, model.transmat_ = start["initial_probs"], start["transition"]
        model.means_, model.covars_ = start["means"], start["covariances"]
        model.fit(X)
        return np.hstack([model.transmat_, model.means_, model.covars_.diagonal(0, 1, 2)])

    return job
