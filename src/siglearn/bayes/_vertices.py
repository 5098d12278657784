"""Vertex component analysis: the purest pixels of a scene."""

import math

import numpy as np
from scipy import linalg

from siglearn.bayes._table import squares
from siglearn.core.typing import Array
from siglearn.stats._summary import Summary

_LIT = 0.9  # the share of a pixel's energy that the materials must explain
_TRIES = 20


def find_vertices(X: Array, k: int, rng: np.random.Generator) -> Array:
    """The spectra of k pixels at the corners of the cloud, less the noise outside its subspace.

    Each is the furthest along a random direction at right angles to those before it. Of several
    tries, it keeps the one whose corners enclose the most.
    """
    summary, bands = Summary.of(X), X.shape[1]
    _, s, Vh = linalg.svd(summary.rows(centered=True), full_matrices=False)
    noise = np.sum(s[k:] ** 2)
    total = np.sum(s**2) + len(X) * np.sum(summary.mean**2)
    clean = total - noise - k / bands * total > noise * 10**1.5 * k
    axes = linalg.svd(summary.rows(centered=False), full_matrices=False)[2][:k]
    origin = np.zeros(bands)
    points = X @ axes.T
    levels = points @ points.mean(axis=0)
    if clean and (levels >= 0).all():  # brightness is divided out, so a dark pixel is no corner
        lit = (levels > 1e-9 * levels.max()) & (squares(points, 1) > _LIT * squares(X, 1))
        corners = points / np.where(lit, levels, np.inf)[:, None]
    else:  # dividing would blow up the noise of dark pixels
        axes, origin = Vh[: k - 1], summary.mean
        points = X @ axes.T - origin @ axes.T
        corners = np.column_stack([points, np.full(len(X), linalg.norm(points, axis=1).max() or 1)])
    best, picks = -math.inf, [0] * k
    for _ in range(_TRIES):
        chosen: list[int] = []
        for direction in rng.standard_normal((k, corners.shape[1])):
            basis = linalg.orth(corners[chosen].T) if chosen else np.zeros((len(direction), 0))
            chosen.append(int(abs(corners @ (direction - basis @ (direction @ basis))).argmax()))
        if (volume := np.linalg.slogdet(corners[chosen])[1]) > best + 1e-9:
            best, picks = volume, chosen
    return points[sorted(picks)] @ axes + origin
