"""Priors for the segments of a sequence, at the scale of its data."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from siglearn.bayes._segments import one_change
from siglearn.core.arrays import as_doubles
from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array
from siglearn.stats._conjugate import ConjugateFamily
from siglearn.stats._dirichlet_categorical import DirichletCategorical
from siglearn.stats._gamma_poisson import GammaPoisson
from siglearn.stats._normal_inverse_wishart import NormalInverseWishart
from siglearn.stats._summary import column_norms

_DEPENDENT = 1e-6  # of a column's norm, below which the others determine it
_STRETCH = 20


class View(NamedTuple):
    """The columns of a table that tell anything, and the map from them to all."""

    rows: Array
    matrix: Array
    center: Array

    def restored(self, means: Array) -> Array:
        """Those of every column."""
        return (means - self.rows.mean(axis=0)) @ self.matrix + self.center


def broad_prior(name: Any, X: Any) -> tuple[ConjugateFamily, View | None]:
    """And a view of X, if the prior is for only some of its columns."""
    check_choice("family", name, ("auto", "poisson", "gaussian", "categorical"))
    first = np.asarray(X).flat[:1].tolist()
    if name == "categorical" or (name == "auto" and first and isinstance(first[0], str)):
        return DirichletCategorical(), None
    rows = as_doubles("X", X, 1, 2, real=True)
    rows = rows.reshape(len(rows), -1)
    counts = name == "auto" and rows.shape[1] == 1 and not (rows % 1).any() and rows.min() >= 0
    if counts and rows.max() <= 1:
        return DirichletCategorical(categories=[0, 1]), None
    if name == "poisson" or (counts and _scatters_like_counts(rows[:, 0])):
        return GammaPoisson(1.0, 1 / float(abs(rows).mean() or 1)), None
    view = _independent(rows)
    return _gaussian(rows if view is None else view.rows), view


def _scatters_like_counts(x: Array) -> bool:
    """Given their sum, two counts of one rate differ with a variance of that sum."""
    sums, steps = x[1:] + x[:-1], np.diff(x)
    ratios = np.minimum(steps[sums > 0] ** 2 / sums[sums > 0], 9)
    return bool(ratios.size and abs(ratios.mean() - 1) < min(0.05 + 7 / ratios.size**0.5, 0.7))


def _independent(rows: Array) -> View | None:
    """A direction with no variance would favour one long segment over any change."""
    centered = rows - rows[0]
    centered -= centered.mean(axis=0)
    norms = column_norms(centered)
    scaled, kept = centered / np.where(norms > 0, norms, 1), list[int]()
    basis = np.zeros((len(rows), 0))
    for j in np.flatnonzero(norms):
        rest = scaled[:, j] - basis @ (scaled[:, j] @ basis)
        if (size := np.linalg.norm(rest)) > _DEPENDENT:
            basis = np.column_stack([basis, rest / size])
        if size > _DEPENDENT or basis.shape[1] >= len(rows) - 1:  # too few rows to tell
            kept.append(int(j))
    if len(kept) in (0, rows.shape[1]):
        return None
    matrix = np.linalg.lstsq(scaled[:, kept], centered)[0] / norms[kept, None]
    matrix[:, kept] = np.eye(len(kept))
    return View(rows[:, kept], matrix, rows.mean(axis=0))


def _gaussian(rows: Array) -> NormalInverseWishart:
    """Neighbours' differences show the noise, whether or not there are changes."""
    n, d = rows.shape
    steps = np.diff(rows, axis=0) / math.sqrt(2) if n > 1 else 0 * rows
    # A few great leaps are changes, and would inflate a plain mean.
    sizes = np.minimum(abs(steps), 5 * np.quantile(abs(steps), 0.9, axis=0))
    noise, spread = np.mean(sizes**2, axis=0), np.var(rows - rows[0], axis=0)
    noise = np.where(noise > 0, noise, np.where(spread > 0, spread / n, 1.0))
    white = np.sign(steps) * sizes / np.sqrt(noise)
    correlations = white.T @ white / len(steps) * (1 - 1e-12)
    correlations *= 1 if n >= 10 * d else max(1 - 2 * d / n, 0)
    np.fill_diagonal(correlations, 1)
    if n > 4 * _STRETCH:  # the prior is a floor under every segment's variance, so suit a quiet one
        stretches = sizes[: len(sizes) // _STRETCH * _STRETCH].reshape(-1, _STRETCH, d)
        quiet = 3 * np.quantile(np.mean(stretches**2, axis=1), 0.2, axis=0)
        noise = np.where(quiet > 0, np.minimum(noise, quiet), noise)
    weight = float(np.min(noise / np.maximum(spread, noise)))
    center, cov = rows.mean(axis=0), correlations * np.outer(np.sqrt(noise), np.sqrt(noise))
    # A new segment pays for d²/2 covariances, unless the prior is worth about as many rows. Such a
    # prior hides a change of covariance, so the evidence chooses.
    priors = [
        NormalInverseWishart(center, mean_weight=weight / 4, dof=d + 1 + k, scale=(d - 1 + k) * cov)
        for k in sorted({1, d, round(d**1.5), d**2})
    ]
    return priors[0] if d == 1 or n < 2 else max(priors, key=lambda prior: _evidence(prior, rows))


def _evidence(prior: NormalInverseWishart, rows: Array) -> float:
    """Of one change."""
    running, X = clone(prior).fit(rows)._running(rows)
    return float(one_change(running, X, np.array([1]), 1, np.random.default_rng(0))[1][0])
