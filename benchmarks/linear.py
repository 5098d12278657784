"""Least squares and Wiener filters: correct digits, time and memory."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.signal import fftconvolve, lfilter
from sklearn import linear_model

from benchmarks import nist
from benchmarks.harness import Job, Row, race, time_in_turns
from benchmarks.recordings import data_folder
from siglearn.core.typing import Array
from siglearn.linear import LeastSquares, Ridge, WienerFilter


def accuracy() -> Iterator[Row]:
    """The correct digits of the worst coefficient, on each of NIST's certified problems."""
    paths = sorted((data_folder() / "nist").glob("*.dat"))
    if not paths:
        yield Row("Correct digits", "absent", result="needs nist/*.dat in $SIGLEARN_DATA")
    for path in paths:
        problem, work = nist.read(path), f"Correct digits, {path.stem}"
        ours = nist.digits(_solve(LeastSquares, problem), problem.coef)
        peers = {
            "scikit-learn": partial(_solve, linear_model.LinearRegression),
            "statsmodels, QR": _statsmodels,
        }
        for name, solve in peers.items():
            try:
                theirs = nist.digits(solve(problem), problem.coef)
            except ImportError as reason:
                yield Row(work, f"{ours:.1f}", name, "absent", str(reason))
            else:
                yield Row(work, f"{ours:.1f}", name, f"{theirs:.1f}", f"{ours - theirs:+.1f}")


def regression() -> Iterator[Row]:
    """A million simulated rows of 50 correlated columns."""
    rng = np.random.default_rng(0)
    X = lfilter([1], [1, -0.7], rng.standard_normal((1_000_000, 50))) + rng.standard_normal(50)
    y = X @ rng.standard_normal(50) + rng.standard_normal(len(X))

    def job(model: Any) -> Job:
        return lambda: model.fit(X, y).coef_

    # Against a million rows this α is slight, so that LinearRegression's answer agrees too.
    plain = {"LinearRegression": partial(job, linear_model.LinearRegression())}
    ridge = {"scikit-learn's Ridge": partial(job, linear_model.Ridge(0.01))}
    yield from race("LeastSquares, 10⁶ × 50", len(X), job(LeastSquares()), plain, n_rounds=5)
    yield from race("Ridge, 10⁶ × 50", len(X), job(Ridge(0.01)), plain | ridge, n_rounds=5)

    ours, theirs = (_peak(job(m)) for m in (LeastSquares(), linear_model.LinearRegression()))
    yield Row("LeastSquares, memory beyond the table", ours, "LinearRegression", theirs)

    def in_chunks(n_rows: int) -> None:
        model = LeastSquares()
        for start in range(0, n_rows, 10_000):
            model.partial_fit(X[start : start + 10_000], y[start : start + 10_000])

    many, few = (_peak(partial(in_chunks, n_rows)) for n_rows in (len(X), 20_000))
    yield Row("partial_fit, memory on 10⁶ rows", many, "itself on 20,000", few)


def wiener() -> Iterator[Row]:
    """A simulated system of 4,096 taps, from a million samples of coloured noise."""
    rng = np.random.default_rng(0)
    u = lfilter([1], [1, -0.9], rng.standard_normal(1_000_000))
    taps = rng.standard_normal(4096) * np.exp(-np.arange(4096) / 600)
    d = fftconvolve(u, taps)[: len(u)] + 0.01 * rng.standard_normal(len(u))
    for method in ("covariance", "autocorrelation"):
        model = WienerFilter(4096, method=method)
        error = np.linalg.norm(model.fit(u, d).coef_ - taps) / np.linalg.norm(taps)
        seconds = time_in_turns({method: partial(model.fit, u, d)}, 3)[method]
        cost = f"{seconds:.2f} s, {_peak(partial(model.fit, u, d))}"
        yield Row(f"WienerFilter, 4,096 taps, {method}", cost, result=f"taps within {error:.0e}")


def _solve(kind: Any, problem: nist.Certified) -> Array:
    model = kind(fit_intercept=problem.has_intercept).fit(problem.X, problem.y)
    return np.r_[[model.intercept_] * problem.has_intercept, model.coef_]


def _statsmodels(problem: nist.Certified) -> Array:
    from statsmodels.regression.linear_model import OLS

    X = np.insert(problem.X, 0, 1, axis=1) if problem.has_intercept else problem.X
    return OLS(problem.y, X).fit(method="qr").params


def _peak(job: Job) -> str:
    """The most memory that a job's arrays hold at once."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 2**20:,.1f} MiB"
