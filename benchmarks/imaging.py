"""Sparse coding beside SPAMS, and denoising beside scikit-image."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import DisagreementError, Row, time_in_turns
from siglearn.core.typing import Array
from siglearn.sparse import restore_total_variation, sparse_encode
from siglearn.tasks import restore

N_SIGNALS, N_FEATURES, N_ATOMS, N_NONZERO = 20_000, 64, 256, 8
DEVIATION, ALPHA = 20.26, 14.0


def encode() -> Iterator[Row]:
    """Simulated signals of eight atoms and a little noise.

    SPAMS ranks atoms by the error that each would leave, so a few of its codes differ. The two must
    agree on nine in ten.
    """
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal((N_ATOMS, N_FEATURES))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    truth = np.pad(rng.standard_normal((N_SIGNALS, N_NONZERO)), [(0, 0), (0, N_ATOMS - N_NONZERO)])
    Y = rng.permuted(truth, axis=1) @ atoms + rng.normal(0, 1e-4, (N_SIGNALS, N_FEATURES))
    work = "`sparse_encode`, 20,000 signals, 8 of 256 atoms"
    try:
        import spams
    except ImportError as reason:
        yield Row(work, "", "SPAMS", "absent", str(reason))
        return
    jobs = {
        "ours": lambda: sparse_encode(Y, atoms, N_NONZERO),
        "theirs": lambda: spams.omp(Y.T, atoms.T, L=N_NONZERO, numThreads=1),
    }
    same = np.mean(abs(jobs["ours"]() - jobs["theirs"]().T.toarray()).max(axis=1) < 1e-8)
    if same < 0.9:
        raise DisagreementError(f"{work}: SPAMS agrees on only {same:.0%} of the signals.")
    seconds = time_in_turns(jobs)
    ours, theirs = (f"{1e6 * value / N_SIGNALS:.1f} µs a signal" for value in seconds.values())
    yield Row(work, ours, "SPAMS", theirs, f"{seconds['theirs'] / seconds['ours']:.2f}× its speed")


def total_variation() -> Iterator[Row]:
    """The time to reach the objective at which scikit-image stops: by default, and in 200 steps.

    siglearn gets the fewest iterations that do, and pays for its duality gap in each.
    """
    work = "Total variation, 512 × 512"
    try:
        from skimage import data, restoration
    except ImportError as reason:
        yield Row(work, "", "scikit-image", "absent", str(reason))
        return
    y = data.camera() + np.random.default_rng(0).normal(0, DEVIATION, (512, 512))
    history = restore_total_variation(y, ALPHA, tol=1e-6).objective

    def race(label: str, **options: float) -> Row:
        jobs = {
            "ours": lambda: restore_total_variation(y, ALPHA, max_iter=n_iter, tol=0).x,
            "theirs": lambda: restoration.denoise_tv_chambolle(y, ALPHA, **options),
        }
        goal = _objective(jobs["theirs"](), y)
        n_iter = 1 + int(np.argmax(history <= goal))
        if _objective(jobs["ours"](), y) > goal:
            raise DisagreementError(f"{work}: siglearn does not reach scikit-image's objective.")
        seconds = time_in_turns(jobs, 5)
        ours, theirs = (f"{1000 * value:,.0f} ms" for value in seconds.values())
        result = f"{seconds['theirs'] / seconds['ours']:.1f}× its speed"
        return Row(
            f"{work}, to {goal / history[-1] - 1:.2%} above the optimum",
            ours,
            label,
            theirs,
            result,
        )

    yield race("scikit-image, defaults")
    yield race("scikit-image, 200 steps", eps=0, max_num_iter=200)


def quality() -> Iterator[Row]:
    """`restore` with defaults. Non-local means is told the noise, and gets its best strength."""
    try:
        from skimage import data, restoration
    except ImportError as reason:
        yield Row("`restore`", "", "scikit-image", "absent", str(reason))
        return
    for name, clean, deviation in (
        ("`camera` averaged 2 × 2", data.camera().reshape(256, 2, 256, 2).mean((1, 3)), DEVIATION),
        ("`astronaut`", data.astronaut(), 10),
        ("`coffee`", data.coffee(), 40),
    ):
        noise = np.random.default_rng(0).normal(0, deviation, clean.shape)
        noisy = (clean + noise).round().clip(0, 255)
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "in.png"), Path(folder, "out.png")
            Image.fromarray(noisy.astype(np.uint8)).save(source)
            scores = {}
            for method in ("groups", "dictionary", "dct"):
                restore(source, target, method=method, n_jobs=1)
                with Image.open(target) as output:
                    scores[method] = _psnr(np.asarray(output, float), clean)
        ours = scores.pop("groups")
        others = ", ".join(f"`{method}` {score:.2f}" for method, score in scores.items())
        options = {"sigma": deviation, "channel_axis": -1 if clean.ndim == 3 else None}
        theirs = max(
            _psnr(restoration.denoise_nl_means(noisy, 5, 6, share * deviation, **options), clean)
            for share in (0.4, 0.6, 0.8)
        )
        work = f"`restore`, {name}, simulated noise of {deviation:g}"
        yield Row(
            work,
            f"{ours:.2f} dB ({others})",
            "Non-local means",
            f"{theirs:.2f} dB",
            f"{ours - theirs:+.2f} dB",
        )


def _objective(x: Array, y: Array) -> float:
    down, across = np.diff(x, axis=0, append=x[-1:]), np.diff(x, axis=1, append=x[:, -1:])
    return float(np.sum((x - y) ** 2) / 2 + ALPHA * np.hypot(down, across).sum())


def _psnr(image: Array, clean: Array) -> float:
    return float(10 * np.log10(255**2 / np.mean((image - clean) ** 2)))
