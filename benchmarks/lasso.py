"""The Lasso beside the fastest solvers there are, all to the same duality gap."""

import importlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import DisagreementError, Job, Row, time_in_turns
from benchmarks.recordings import data_folder
from siglearn.core.typing import Array
from siglearn.sparse import Lasso

GAP = 1e-6  # over the objective at zero


def lasso() -> Iterator[Row]:
    """Simulated correlated columns, and the leukemia data, at a hundredth of the largest alpha."""
    rng = np.random.default_rng(0)
    X = lfilter([0.8], [1, -0.6], rng.standard_normal((500, 10_050)))[:, 50:]
    signal, noise = (
        X[:, rng.permutation(10_000)[:100]] @ rng.standard_normal(100),
        rng.standard_normal(500),
    )
    yield from _compare("Lasso, 500 × 10,000", X, signal + noise * signal.std() / 3)

    work, path = "Lasso, leukemia, 72 × 7,129", data_folder() / "genomics" / "leukemia_golub.npz"
    if not path.exists():
        yield Row(work, "absent", result="needs genomics/leukemia_golub.npz in $SIGLEARN_DATA")
        return
    with np.load(path) as file:
        X, y = (np.concatenate([file[f"{name}_train"], file[f"{name}_test"]]) for name in "Xy")
    yield from _compare(work, (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std())


def _compare(work: str, X: Array, y: Array) -> Iterator[Row]:
    X = np.asfortranarray(X)  # which the peers would otherwise copy it to
    alpha = abs(X.T @ y).max() / len(y) / 100

    def job(kind: Any, tol: float) -> Job:
        return lambda: kind(alpha=alpha, fit_intercept=False, tol=tol).fit(X, y).coef_

    def loosest(kind: Any) -> Job:
        # Each peer reads tol in its own way, so take the loosest that meets the gap.
        for tol in 10 ** np.arange(-3, -12, -0.25):
            with warnings.catch_warnings(action="ignore"):
                if _gap(X, y, job(kind, tol)(), alpha) <= GAP:
                    return job(kind, tol)
        raise DisagreementError(f"{work}: {kind} does not reach the gap.")

    jobs, absent = {"siglearn": job(Lasso, GAP)}, []
    if _gap(X, y, jobs["siglearn"](), alpha) > GAP:
        raise DisagreementError(f"{work}: siglearn does not reach the gap.")
    for name in ("celer", "skglm"):
        try:
            jobs[name] = loosest(importlib.import_module(name).Lasso)
        except ImportError as reason:
            absent.append((name, "absent", str(reason)))
    seconds = time_in_turns(jobs)
    ours = seconds.pop("siglearn")
    timed = [(n, f"{1e3 * s:,.0f} ms", f"{s / ours:.1f}× its speed") for n, s in seconds.items()]
    for peer in timed + absent:
        yield Row(work, f"{1e3 * ours:,.0f} ms", *peer)


def _gap(X: Array, y: Array, coef: Array, alpha: float) -> float:
    residual, level = y - X @ coef, alpha * len(y)
    dual = residual * min(1, level / abs(X.T @ residual).max())
    return (residual @ residual + 2 * level * abs(coef).sum() - (2 * y - dual) @ dual) / (y @ y)
