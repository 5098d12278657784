"""Support vector machines and kernel ridge regression: time and memory."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import kernel_ridge, svm
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import DisagreementError, Job, Row, time_in_turns
from benchmarks.recordings import data_folder
from siglearn.core.typing import Array
from siglearn.kernel_machines import SVC, KernelRidge
from siglearn.kernels import Gaussian


def classification() -> Iterator[Row]:
    """Letter recognition, and a simulated problem of two classes with a tenth of labels random."""
    if (path := data_folder() / "tables" / "letter.csv").exists():
        table = np.loadtxt(path, str, delimiter=",", skiprows=1)
        X, y = table[:, 1:].astype(float), table[:, 0]
        yield from _race_svc("letter, 16,000 × 16", X, y, 16_000, gamma=0.04)
    else:
        yield Row("SVC, letter", "absent", result="needs tables/letter.csv in $SIGLEARN_DATA")
    yield from _race_svc("noisy, 15,000 × 20", *_noisy(19_000), 15_000, gamma=0.05)


def ridge_search() -> Iterator[Row]:
    """Choosing among 30 values of alpha on 3,000 simulated rows, and refitting."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6000, 8))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(len(X))
    alphas = np.geomspace(1e-5, 10, 30)
    peer = kernel_ridge.KernelRidge(kernel="rbf", gamma=0.125)
    models = [KernelRidge(alphas, kernel=Gaussian(2)), GridSearchCV(peer, {"alpha": alphas}, cv=5)]
    row = _timed("", *(partial(model.fit, X[:3000], y[:3000]) for model in models), n_rounds=1)
    ours, theirs = (model.score(X[3000:], y[3000:]) for model in models)
    if ours < theirs - 0.003:
        raise DisagreementError(f"KernelRidge has R² {ours:.4f}, and the grid search {theirs:.4f}.")
    yield row._replace(
        work="KernelRidge, 30 alphas, 3,000 rows",
        peer="scikit-learn, 5-fold grid search",
        result=f"{row.result}; R² {ours:.3f} and {theirs:.3f}",
    )


def svc_memory() -> Iterator[Row]:
    """The most that the arrays of a fit to 100,000 simulated rows hold at once."""
    X, y = _noisy(100_000)
    model = SVC(kernel=Gaussian(10**0.5)).fit(X[:3000], y[:3000])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    copies = (peak - model.cache_size) / (X.nbytes / 2**20)
    result = f"the cache of {model.cache_size} MiB and {copies:.1f} copies of X"
    yield Row("SVC, memory on 100,000 × 20", f"{peak:,.0f} MiB", result=result)


def _noisy(n: int) -> tuple[Array, Array]:
    X, y = make_classification(n, 20, n_informative=10, flip_y=0.1, random_state=0)
    return X / X.std(axis=0), y


def _race_svc(name: str, X: Array, y: Array, n: int, gamma: float) -> Iterator[Row]:
    models = SVC(kernel=Gaussian((2 * gamma) ** -0.5), C=10), svm.SVC(gamma=gamma, C=10)
    models[0].fit(X[:3000], y[:3000])  # compiles
    fit = _timed(f"SVC fit, {name}", *(partial(model.fit, X[:n], y[:n]) for model in models))
    ours, theirs = (model.score(X[n:], y[n:]) for model in models)
    if abs(ours - theirs) > 0.003:
        raise DisagreementError(f"{name}: the accuracies are {ours:.4f} and {theirs:.4f}.")
    yield fit._replace(result=f"{fit.result}; accuracy {ours:.4f} and {theirs:.4f}")
    yield _timed(f"SVC predict, {len(X) - n:,} rows", *(partial(m.predict, X[n:]) for m in models))


def _timed(work: str, ours: Job, theirs: Job, n_rounds: int = 3) -> Row:
    a, b = time_in_turns({"ours": ours, "theirs": theirs}, n_rounds).values()
    return Row(work, f"{a:.2f} s", "scikit-learn", f"{b:.2f} s", f"{b / a:.1f}× its speed")
