"""Sample-by-sample filters. Every job builds a filter, runs it, and returns its final weights."""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks.harness import AbsentError, Job, Row, race, time_in_turns
from siglearn import adaptive
from siglearn.core.typing import Array
from siglearn.operators import delay_matrix

N_SAMPLES = 100_000
STEP, FLOOR = 0.5, 1e-12  # pyroomacoustics has no floor
FORGETTING, PRIOR = 0.999, 0.01


def nlms() -> Iterator[Row]:
    """NLMS beside the Python libraries and a C loop."""
    for n_taps in (32, 256):
        u, d = _signals(n_taps)
        ours = partial(_ours, adaptive.NLMS, u, d, n_taps, step_size=STEP, regularization=FLOOR)
        peers = {
            "padasip": partial(_padasip, "FilterNLMS", u, d, n_taps, mu=STEP, eps=FLOOR),
            "pyroomacoustics": partial(_pyroomacoustics, "NLMS", u, d, n_taps, mu=STEP),
            "C": partial(_c_nlms, u, d, n_taps),
        }
        yield from race(f"NLMS, {n_taps} taps", N_SAMPLES, ours, peers)


def rls() -> Iterator[Row]:
    """RLS in its default form beside the Python libraries."""
    # Not longer: pyroomacoustics' matrix loses its symmetry, and it diverges by sample 30,000.
    u, d = (signal[:10_000] for signal in _signals(32))
    ours = partial(_ours, adaptive.RLS, u, d, 32, forgetting=FORGETTING, regularization=PRIOR)
    peers = {
        "padasip": partial(_padasip, "FilterRLS", u, d, 32, mu=FORGETTING, eps=PRIOR),
        "pyroomacoustics": partial(
            _pyroomacoustics, "RLS", u, d, 32, lmbd=FORGETTING, delta=PRIOR, dtype=np.float64
        ),
    }
    yield from race("RLS, 32 taps", len(d), ours, peers)


def overhead() -> Iterator[Row]:
    """What a call costs beyond its arithmetic: one signal in chunks of 64, less the same in one."""
    u, d = _signals(32)
    chunks = [(u[i : i + 64], d[i : i + 64]) for i in range(0, N_SAMPLES, 64)]
    for f in (adaptive.NLMS(32), adaptive.RLS(8), adaptive.EchoCanceller()):
        f, g = clone(f), clone(f)
        f.process(u, d)
        jobs = {
            "whole": partial(f.process, u, d),
            "cut": lambda g=g: [g.process(*c) for c in chunks],
        }
        seconds = time_in_turns(jobs, n_rounds=21)
        extra = 1e6 * (seconds["cut"] - seconds["whole"]) / len(chunks)
        yield Row(f"{type(f).__name__}, overhead on 64-sample chunks", f"{extra:.1f} µs a call")


def _signals(n_taps: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    u = rng.standard_normal(N_SAMPLES)
    echo = np.convolve(u, rng.standard_normal(n_taps))[:N_SAMPLES]
    return u, echo + 0.1 * rng.standard_normal(N_SAMPLES)


def _ours(cls: Any, u: Array, d: Array, n_taps: int, **options: Any) -> Array:
    f = cls(n_taps, **options)
    f.process(u, d)
    return f.coef_


def _padasip(name: str, u: Array, d: Array, n_taps: int, **options: Any) -> Job:
    import padasip

    rows = delay_matrix(u, n_taps)  # made outside the timing, in its favour

    def job() -> Array:
        f = getattr(padasip.filters, name)(n_taps, w="zeros", **options)
        f.run(d, rows)
        return f.w

    return job


def _pyroomacoustics(name: str, u: Array, d: Array, n_taps: int, **options: Any) -> Job:
    import pyroomacoustics

    def job() -> Array:
        f = getattr(pyroomacoustics.adaptive, name)(n_taps, **options)
        for pair in zip(u, d, strict=True):
            f.update(*pair)
        return f.w

    return job


def _c_nlms(u: Array, d: Array, n_taps: int) -> Job:
    if not shutil.which("gcc"):
        raise AbsentError("needs gcc")
    with tempfile.TemporaryDirectory() as folder:
        # Linked apart: -ffast-math at link time would flush denormals for the whole process.
        flags = ["-O3", "-march=native", "-ffast-math", "-fPIC", "-c"]
        subprocess.run(["gcc", *flags, Path(__file__).with_name("nlms.c")], cwd=folder, check=True)
        subprocess.run(["gcc", "-shared", "nlms.o", "-o", "nlms.so"], cwd=folder, check=True)
        loop = ctypes.CDLL(f"{folder}/nlms.so").nlms
    loop.argtypes = (
        5 * [np.ctypeslib.ndpointer(float)] + 2 * [ctypes.c_long] + 2 * [ctypes.c_double]
    )
    padded = np.pad(u, (n_taps - 1, 0))

    def job() -> Array:
        w = np.zeros(n_taps)
        loop(padded, d, w, np.empty_like(d), np.empty_like(d), len(d), n_taps, STEP, FLOOR)
        return w[::-1]

    return job
