"""Logistic regression and nearest neighbours, on letter recognition."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model, neighbors
from sklearn.metrics import log_loss

from benchmarks.harness import DisagreementError, Row, time_in_turns
from benchmarks.recordings import data_folder
from siglearn.classify import KNeighborsClassifier, LogisticRegression
from siglearn.core.typing import Array

_EQUAL = 1e-6  # how near the least objective a fit must come, as a share of it
_SOLVERS = "lbfgs", "newton-cg", "newton-cholesky", "sag", "saga"
_PATIENCE = 300  # iterations, by which a solver has cost more than the fastest


def logistic() -> Iterator[Row]:
    """Each of scikit-learn's solvers gets the loosest tolerance that reaches the optimum."""
    if (letters := _letters()) is None:
        yield Row("Logistic, letter", "absent", result="needs tables/letter.csv in $SIGLEARN_DATA")
        return
    raw, y = (part[:16_000] for part in letters)
    for name, X in {"raw": raw, "standardised": (raw - raw.mean(0)) / raw.std(0)}.items():
        least = _objective(LogisticRegression(tol=1e-16), X, y)
        models = {"siglearn": LogisticRegression()}
        if _objective(models["siglearn"], X, y) > least * (1 + _EQUAL):
            raise DisagreementError(f"LogisticRegression stops short on the {name} columns.")
        for solver in _SOLVERS:
            for tol in 10.0 ** -np.arange(1.5, 9, 0.25):
                peer = linear_model.LogisticRegression(
                    solver=solver, tol=tol, max_iter=_PATIENCE, random_state=0
                )
                if _objective(peer, X, y) <= least * (1 + _EQUAL):
                    models[solver] = peer
                if solver in models or peer.n_iter_[0] >= _PATIENCE:
                    break
        seconds = time_in_turns({k: partial(m.fit, X, y) for k, m in models.items()}, 3)
        ours, fastest = seconds.pop("siglearn"), min(seconds, key=seconds.__getitem__)
        yield _row(f"Logistic regression, letter, {name}", ours, fastest, seconds[fastest])


def nearest() -> Iterator[Row]:
    """Fitting 16,000 rows and classifying 4,000 by five neighbours, in all columns and in six."""
    if (letters := _letters()) is None:
        yield Row(
            "Neighbours, letter", "absent", result="needs tables/letter.csv in $SIGLEARN_DATA"
        )
        return
    for p in (16, 6):
        X, y = letters[0][:, -p:], letters[1]

        def accuracy(model: Any, X: Array = X, y: Array = y) -> float:
            return model.fit(X[:16_000], y[:16_000]).score(X[16_000:], y[16_000:])

        models = {"ours": KNeighborsClassifier(), "theirs": neighbors.KNeighborsClassifier()}
        jobs = {name: partial(accuracy, model) for name, model in models.items()}
        scores = " and ".join(f"{job():.4f}" for job in jobs.values())
        ours, theirs = time_in_turns(jobs, 5).values()
        row = _row(f"5 neighbours, letter, {p} columns", ours, "auto", theirs)
        yield row._replace(result=f"{row.result}; accuracy {scores}")


def _letters() -> tuple[Array, Array] | None:
    if not (path := data_folder() / "tables" / "letter.csv").exists():
        return None
    table = np.loadtxt(path, str, delimiter=",", skiprows=1)
    return table[:, 1:].astype(float), table[:, 0]


def _objective(model: Any, X: Array, y: Array) -> float:
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    return log_loss(y, model.predict_proba(X), normalize=False) + np.sum(model.coef_**2) / 2


def _row(work: str, ours: float, option: str, theirs: float) -> Row:
    peer, ratio = f"scikit-learn, {option}", f"{theirs / ours:.2f}× its speed"
    return Row(work, f"{ours:.3f} s", peer, f"{theirs:.3f} s", ratio)
