"""Simulated sources and their mixtures, and how well the sources were found."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from siglearn import tasks

MIXING = np.array([[1, 0.5, -0.4], [0.3, 1, 0.6], [0.6, -0.4, 1]])


def sources(kinds=("spiky", "flat", "tone"), n=5000, seed=0):
    """Columns of zero mean and unit variance."""
    rng, t = np.random.default_rng(seed), np.arange(n)
    makers = {
        "spiky": lambda: rng.laplace(size=n),
        "flat": lambda: rng.uniform(size=n),
        "tone": lambda: np.sin(rng.uniform(0.05, 0.5) * t),
        "pulse": lambda: np.exp(-0.5 * ((t % 113 - 50) / 2) ** 2),
        "noise": lambda: rng.standard_normal(n),
        "rumble": lambda: lfilter([1], [1, -0.95], rng.standard_normal(n)),
    }
    S = np.column_stack([makers[kind]() for kind in kinds])
    return (S - S.mean(axis=0)) / S.std(axis=0)


def frame_of(S):
    return pd.DataFrame(S @ MIXING.T + [5, -40, 0], columns=["a", "b", "c"])


def separated(X, **options):
    np.save("x.npy", X)
    return tasks.separate("x.npy", "s.npy", **options), np.load("s.npy")


def correlations(S, found):
    """A row for each true source."""
    return abs(np.corrcoef(S.T, np.asarray(found).T)[: S.shape[1], S.shape[1] :])


def worst_match(S, found):
    return correlations(S, found).max(axis=1).min()
