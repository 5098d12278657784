"""ICA, dictionaries, NMF, PCA and Isomap, beside scikit-learn."""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import procrustes
from sklearn import decomposition, manifold
from sklearn.datasets import load_digits, load_sample_image, make_swiss_roll
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.image import extract_patches_2d

from benchmarks.footprint import peak_memory_of
from benchmarks.harness import DisagreementError, Row, time_in_turns
from siglearn.core.typing import Array
from siglearn.latent import NMF, PCA, DictionaryLearning, FastICA, Isomap, amari_distance
from siglearn.sparse import sparse_encode

_ROLL = """
from sklearn.datasets import make_swiss_roll
siglearn.latent.Isomap().fit(make_swiss_roll(100_000, random_state=0)[0])
"""


def _row(work: str, ours: Any, theirs: Any, X: Array, n_rounds: int, quality: str = "") -> Row:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        jobs = {"ours": partial(ours.fit, X), "theirs": partial(theirs.fit, X)}
        own, other = time_in_turns(jobs, n_rounds).values()
    result = f"{other / own:.{1 + (other < 2 * own)}f}× its speed" + f"; {quality}" * bool(quality)
    return Row(work, f"{own:.3g} s", "scikit-learn", f"{other:.3g} s", result)


def independent_components() -> Iterator[Row]:
    """Both with their defaults, of which scikit-learn's tolerance is the looser."""
    rng = np.random.default_rng(0)
    mixing = rng.standard_normal((32, 32))
    X = rng.laplace(size=(100_000, 32)) @ mixing.T
    models = FastICA(random_state=0), decomposition.FastICA(random_state=0)
    own, other = (amari_distance(model.fit(X).components_, mixing) for model in models)
    if own > 1.01 * other:
        raise DisagreementError(f"FastICA's Amari distance is {own:.5f}, against {other:.5f}.")
    yield _row(
        "`FastICA`, 100,000 × 32", *models, X, 7, f"Amari distance {own:.5f} and {other:.5f}"
    )


def dictionary() -> Iterator[Row]:
    """Each peer sets an error, and siglearn runs the fewest iterations that reach it."""
    picture = load_sample_image("china.jpg").mean(axis=2) / 255
    patches = extract_patches_2d(picture, (8, 8), max_patches=40_000, random_state=0).reshape(
        -1, 64
    )
    X, new = np.split(patches - patches.mean(axis=1, keepdims=True), 2)

    def error(model: Any) -> float:
        atoms = model.fit(X).components_
        return float(np.mean((new - sparse_encode(new, atoms, 5) @ atoms) ** 2))

    for options in ({}, {"alpha": 0.1}, {"alpha": 0.2, "fit_algorithm": "cd", "max_iter": 2}):
        theirs = decomposition.MiniBatchDictionaryLearning(256, random_state=0, **options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            target = error(theirs)
        for n_iter in (*range(1, 8), *range(8, 65, 2)):
            ours = DictionaryLearning(256, max_iter=n_iter, tol=0, random_state=0)
            if (own := error(ours)) <= target:
                break
        settings = ", ".join(f"`{key}={value!r}`" for key, value in options.items()) or "defaults"
        quality = f"error {own / target:.3f} of its own"
        yield _row(f"256 atoms from 20,000 patches; peer's {settings}", ours, theirs, X, 3, quality)


def non_negative() -> Iterator[Row]:
    """The peer's defaults set a cost, and siglearn runs the fewest iterations that reach it."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(0.3, size=(5000, 20)) @ rng.gamma(0.3, size=(20, 500)))
    tables = {
        "digits": load_digits().data,
        "a photograph": load_sample_image("china.jpg").mean(axis=2),
        "simulated counts": counts.astype(float),
    }
    for loss, solver in (("frobenius", "cd"), ("kullback-leibler", "mu")):
        for name, X in tables.items():
            theirs = decomposition.NMF(20, beta_loss=loss, solver=solver, random_state=0)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                target = theirs.fit(X).reconstruction_err_
            costs = NMF(20, beta_loss=loss, max_iter=300, tol=0).fit(X).objective_
            n_iter = int(np.argmax(2 * costs <= max(target**2, 2.0002 * costs[-1]))) + 1
            ours = NMF(20, beta_loss=loss, max_iter=n_iter, tol=0)
            quality = f"cost {(ours.fit(X).reconstruction_err_ / target) ** 2:.4f} of its own"
            work = f"`NMF`, {loss.title()}, {name}, {len(X):,} × {X.shape[1]}"
            yield _row(work, ours, theirs, X, 3, quality)


def principal_components() -> Iterator[Row]:
    """Both choose their own solver."""
    rng = np.random.default_rng(0)
    for n, p, m in ((100_000, 100, 10), (5000, 784, 50), (5000, 3000, 20), (400, 20_000, 20)):
        X = rng.standard_normal((n, 60)) / np.arange(1, 61) @ rng.standard_normal((60, p))
        X += 1 + 0.1 * rng.standard_normal((n, p))
        models = PCA(m, random_state=0), decomposition.PCA(m, random_state=0)
        own, other = (model.fit(X).explained_variance_.sum() for model in models)
        if own < (1 - 1e-6) * other:
            raise DisagreementError(f"PCA explains {own}, against {other}.")
        yield _row(f"`PCA`, {m} components of {n:,} × {p:,}", *models, X, 9)


def isomap() -> Iterator[Row]:
    """Both are held to the true sheet, which is a plane of arc length and height."""
    X, angle = make_swiss_roll(10_000, random_state=0)
    sheet = np.c_[(angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2, X[:, 1]]
    models = Isomap(random_state=0), manifold.Isomap(n_neighbors=10)
    own, other = (procrustes(sheet, model.fit_transform(X))[2] for model in models)
    quality = f"Procrustes error {own:.5f} and {other:.5f}"
    yield _row("`Isomap`, 10,000 points, 200 landmarks", *models, X, 1, quality)
    X = make_swiss_roll(100_000, random_state=0)[0]
    seconds = time_in_turns({"": partial(models[0].fit, X)}, 1)[""]
    with tempfile.TemporaryDirectory() as folder:
        peak = peak_memory_of(folder, _ROLL)
    yield Row("`Isomap`, 100,000 points", f"{seconds:.1f} s", result=f"{peak:.0f} MiB at most")
