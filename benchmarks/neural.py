"""Perceptrons beside scikit-learn's; a convolutional network; and an autoencoder beside PCA."""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import decomposition, neural_network
from sklearn.datasets import load_digits, make_friedman1
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import DisagreementError, Row, time_in_turns
from benchmarks.recordings import data_folder
from siglearn.core.typing import Array
from siglearn.neural import Autoencoder, ConvNetClassifier, MLPClassifier, MLPRegressor

Split = tuple[Array, Array, Array, Array]

_N_SEEDS = 5
_ABSENT = Row("MNIST", "", "", "absent", "set SIGLEARN_DATA")


def _split(X: Array, y: Array) -> Split:
    held = np.arange(len(X)) % 5 == 4
    return X[~held], y[~held], X[held], y[held]


def _mnist() -> Split | None:
    import torch

    torch.set_num_threads(1)
    if not (path := data_folder() / "images" / "mnist_5k.npz").exists():
        return None
    with np.load(path) as file:
        return _split(file["X"] / 255, file["y"])


def _race(work: str, ours: Any, theirs: Any, split: Split) -> Row:
    """Each round has another seed, since that decides how many epochs a fit takes."""
    scores: dict[Any, list[float]] = {ours: [], theirs: []}

    def run(model: Any) -> None:
        model.set_params(random_state=len(scores[model])).fit(*split[:2])
        scores[model].append(model.score(*split[2:]))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        jobs = {"ours": lambda: run(ours), "theirs": lambda: run(theirs)}
        own, other = time_in_turns(jobs, _N_SEEDS).values()
    score, target = (np.mean(found) for found in scores.values())
    if score < target - 0.01:
        raise DisagreementError(f"{work}: siglearn scores {score:.3f}, against {target:.3f}.")
    result = f"{other / own:.1f}× its speed; score {score:.3f} and {target:.3f}"
    return Row(work, f"{own:.2f} s", "scikit-learn", f"{other:.2f} s", result)


def perceptron() -> Iterator[Row]:
    """Both with their defaults; and then under settings that favour the peer."""
    if (mnist := _mnist()) is None:
        yield _ABSENT
    else:
        single = mnist[0].astype("f4"), mnist[1], mnist[2].astype("f4"), mnist[3]
        same = {"max_iter": 20, "tol": 0, "learning_rate_init": 0.001}
        for title, own, other, split in [
            ("defaults", {}, {}, mnist),
            ("float32, and the peer stops early", {}, {"early_stopping": True}, single),
            ("the same 20 epochs", same, same, mnist),
            ("the same 20 epochs, float32", same, same, single),
        ]:
            models = MLPClassifier((256,), **own), neural_network.MLPClassifier((256,), **other)
            yield _race(f"`MLPClassifier`, MNIST, 256 units, {title}", *models, split)
    X, y = load_digits(return_X_y=True)
    models = MLPClassifier(), neural_network.MLPClassifier()
    yield _race("`MLPClassifier`, 8 × 8 digits, defaults", *models, _split(X / 16, y))
    X, y = make_friedman1(5000, noise=1, random_state=0)
    split = _split((X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std())
    models = MLPRegressor(), neural_network.MLPRegressor()
    yield _race("`MLPRegressor`, 4,000 × 10 simulated, defaults", *models, split)


def _timed(model: Any, *data: Array) -> float:
    start = time.process_time()
    model.fit(*data)
    return time.process_time() - start


def convolution() -> Iterator[Row]:
    """The defaults, under several seeds."""
    if (mnist := _mnist()) is None:
        yield _ABSENT
        return
    models = [ConvNetClassifier((28, 28), random_state=seed) for seed in range(_N_SEEDS)]
    seconds = np.median([_timed(model, *mnist[:2]) for model in models])
    scores = [model.score(*mnist[2:]) for model in models]
    result = f"accuracy {np.mean(scores):.3f}, from {min(scores):.3f} to {max(scores):.3f}"
    yield Row("`ConvNetClassifier`, MNIST, defaults", f"{seconds:.0f} s", result=result)


def autoencoder() -> Iterator[Row]:
    """The mean squared error of a held-out pixel, from a code of 30 numbers."""
    if (mnist := _mnist()) is None:
        yield _ABSENT
        return
    X, _, new, _ = mnist
    pca = decomposition.PCA(30, svd_solver="full").fit(X)
    target = np.mean((pca.inverse_transform(pca.transform(new)) - new) ** 2)
    for units in ("gaussian", "binary"):
        model = Autoencoder(30, (500, 250), visible_units=units, random_state=0)
        seconds, error = _timed(model, X), -model.score(new)
        work = f"`Autoencoder`, MNIST, 784-500-250-30, {units} units"
        result = f"{error / target:.2f} of its error, in {seconds:.0f} s"
        yield Row(work, f"error {error:.4f}", "PCA", f"error {target:.4f}", result)
