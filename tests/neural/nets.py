"""Networks in plain NumPy, and small problems, to hold the real ones to."""

from itertools import pairwise

import numpy as np
from scipy.special import expit
from sklearn.datasets import load_digits

FUNCTIONS = {
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "logistic": expit,
    "scaled_tanh": lambda z: 1.7159 * np.tanh(2 * z / 3),
    "identity": lambda z: z,
}
PLAIN = {"scaling": None, "alpha": 0, "tol": 0, "early_stopping": False}
"""Options under which training is the bare rule, for all of max_iter."""


def layers_of(model):
    return list(zip(model.coefs_, model.intercepts_, strict=True))


def forward(layers, activations, X):
    for (W, b), name in zip(layers, activations, strict=True):
        X = FUNCTIONS[name](X @ W + b)
    return X


def flat(layers):
    return np.concatenate([np.ravel(part) for layer in layers for part in layer])


def shaped(theta, like):
    pieces = iter(np.split(theta, np.cumsum([np.size(p) for layer in like for p in layer])))
    return [tuple(next(pieces).reshape(np.shape(p)) for p in layer) for layer in like]


def drawn(sizes, seed=0):
    rng = np.random.default_rng(seed)
    return [(rng.normal(0, n**-0.5, (n, m)), rng.normal(0, 0.3, m)) for n, m in pairwise(sizes)]


def derivative(function, theta, step=1e-5):
    """By central differences, with the entries of theta along the last axis."""
    moves = step * np.eye(len(theta))
    return np.stack([function(theta + d) - function(theta - d) for d in moves], -1) / (2 * step)


def wave(n=80, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 3, (n, 1))
    return x, np.sin(2 * x[:, 0]) + noise * rng.standard_normal(n)


def blobs(n=90, n_classes=3, seed=0, spread=1.0):
    rng, y = np.random.default_rng(seed), np.arange(n) % n_classes
    return 2 * np.c_[np.cos(2 * y), np.sin(2 * y)] + spread * rng.standard_normal((n, 2)), y


def digits():
    """Training rows and labels, and test rows and labels."""
    X, y = load_digits(return_X_y=True)
    return X[:1200] / 16, y[:1200], X[1200:] / 16, y[1200:]
