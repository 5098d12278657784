"""One pass of a linear SVM over a long table, beside scikit-learn and River."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier

from benchmarks.harness import DisagreementError, Row, time_in_turns
from siglearn.adaptive import OnlineClassifier

ALPHA = 1e-4
N_ROWS, N_TEST, N_RIVER = 1_000_000, 100_000, 20_000
SLACK = 0.01  # of accuracy: the last iterates of two stochastic runs differ by about this


def simulated(n_columns: int, n_nonzero: int | None) -> tuple[Any, np.ndarray]:
    """Labels from a noisy linear rule. Sparse rows draw their columns as words are drawn."""
    rng, n = np.random.default_rng(0), N_ROWS + N_TEST
    if n_nonzero is None:
        X: Any = rng.standard_normal((n, n_columns))
    else:
        columns = (n_columns ** rng.random(n * n_nonzero)).astype(np.int32) - 1
        starts = np.arange(0, columns.size + 1, n_nonzero, dtype=np.int32)
        X = sparse.csr_array((rng.standard_normal(columns.size), columns, starts), (n, n_columns))
        X.sum_duplicates()
    score = X @ rng.standard_normal(n_columns)
    return X, score + 0.2 * score.std() * rng.standard_normal(n) > 0


def row(work: str, peer: str, seconds: list[float], accuracies: list[float]) -> Row:
    """Our time and the peer's for one row, once ours is shown to be as accurate."""
    if accuracies[0] < accuracies[1] - SLACK:
        raise DisagreementError(f"{work}: our accuracy and {peer}'s are {accuracies}.")
    ours, theirs = (
        f"{1e9 * time:,.0f} ns a row, {accuracy:.1%} right"
        for time, accuracy in zip(seconds, accuracies, strict=True)
    )
    ratio = seconds[1] / seconds[0]
    return Row(work, ours, peer, theirs, f"{ratio:.{2 * (ratio < 10)}f}× its speed")


def against_scikit_learn(work: str, X: Any, y: np.ndarray) -> Row:
    """Both take the rows in order, which is the peer's fastest way."""
    train, test = (X[:N_ROWS], y[:N_ROWS]), (X[N_ROWS:], y[N_ROWS:])
    peer = SGDClassifier(alpha=ALPHA, max_iter=1, tol=None, shuffle=False)
    ours = OnlineClassifier(alpha=ALPHA)
    accuracies = [model.fit(*train).score(*test) for model in (ours, peer)]
    seconds = time_in_turns({"ours": lambda: ours.fit(*train), "peer": lambda: peer.fit(*train)}, 5)
    return row(work, "SGDClassifier", [time / N_ROWS for time in seconds.values()], accuracies)


def against_river(work: str, X: np.ndarray, y: np.ndarray) -> Row:
    """River is timed on the first rows, ready as dictionaries. Both are scored after those."""
    try:
        from river import linear_model, optim
    except ImportError as reason:
        return Row(work, "", "River", "absent", str(reason))
    rows: list[Any] = [dict(enumerate(x)) for x in X[:N_RIVER].tolist()]
    train = list(zip(rows, y[:N_RIVER].tolist(), strict=True))
    X_test, y_test = X[N_ROWS:], y[N_ROWS:]

    def river() -> Any:
        steps = optim.schedulers.InverseScaling(0.3)
        model = linear_model.LogisticRegression(optim.SGD(steps), optim.losses.Hinge(), l2=ALPHA)
        for x, label in train:
            model.learn_one(x, label)
        return model

    peer = river()
    scores = X_test @ [peer.weights[j] for j in range(X.shape[1])] + peer.intercept
    ours = OnlineClassifier(alpha=ALPHA, step_size=0.3)
    accuracy = ours.fit(X[:N_RIVER], y[:N_RIVER]).score(X_test, y_test)
    seconds = time_in_turns({"ours": lambda: ours.fit(X[:N_ROWS], y[:N_ROWS]), "peer": river}, 5)
    each = [seconds["ours"] / N_ROWS, seconds["peer"] / N_RIVER]
    return row(work, "River", each, [accuracy, np.mean((scores > 0) == y_test)])


def run() -> Iterator[Row]:
    """Dense rows beside both peers, and sparse ones beside scikit-learn."""
    X, y = simulated(50, None)
    yield against_scikit_learn("OnlineClassifier, Pegasos, 1,000,000 × 50", X, y)
    yield against_river("OnlineClassifier, steps of 0.3/√n, 1,000,000 × 50", X, y)
    X, y = simulated(100_000, 20)
    yield against_scikit_learn("OnlineClassifier, Pegasos, sparse 1,000,000 × 100,000", X, y)
