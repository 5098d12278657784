"""Conditioning and fitting linear-Gaussian networks, on square roots of their covariances."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from siglearn.core.arrays import as_floats
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_memory
from siglearn.core.tables import check_real, check_values
from siglearn.core.typing import Array
from siglearn.graphical._dag import Dag
from siglearn.graphical._rows import Columns
from siglearn.graphical._space import Name

_FLAT = 1e-13  # a direction with less than this share of the spread has none


class Linear(NamedTuple):
    """Each variable is its intercept, plus its weights times its parents, plus noise."""

    dag: Dag
    weights: list[Array]
    intercepts: Array
    variances: Array

    def moments(self) -> tuple[Array, Array]:
        """The mean, and a matrix that times its transpose is the covariance."""
        n = len(self.weights)
        check_memory(32 * n * n, f"The covariance of {n:,} variables", "A chain is a KalmanFilter.")
        mean, root = self.intercepts.copy(), np.diag(np.sqrt(self.variances))
        for v in self.dag.order:
            own = list(self.dag.parents[v])
            mean[v] += self.weights[v] @ mean[own]
            root[v] += self.weights[v] @ root[own]
        return mean, root

    def log_densities(self, rows: Array) -> Array:
        """Of rows that may have gaps."""
        logs = np.zeros(len(rows))
        plain = ~np.isnan(rows).any(axis=1) & self.variances.all()
        whole = rows[plain]
        for v, own in enumerate(self.dag.parents if plain.any() else ()):
            errors = whole[:, v] - self.intercepts[v] - whole[:, list(own)] @ self.weights[v]
            variance = self.variances[v]
            logs[plain] -= (errors**2 / variance + np.log(2 * np.pi * variance)) / 2
        if not plain.all():
            moments, others = self.moments(), np.flatnonzero(~plain)
            for at in _by_pattern(rows[others]):
                logs[others[at]] = condition(*moments, rows[others[at]]).logs
        return logs


class Conditional(NamedTuple):
    """For rows with the same gaps: their means, a root of their covariance, and their densities."""

    means: Array
    root: Array
    logs: Array


def condition(mean: Array, root: Array, rows: Array) -> Conditional:
    """Where what is seen has no spread in some direction, the density is that on its support."""
    seen = ~np.isnan(rows[0])
    scale = np.linalg.norm(root[seen], axis=1)
    scale[scale == 0] = np.maximum(abs(mean[seen][scale == 0]), np.finfo(float).tiny ** 0.25)
    u, s, vt = np.linalg.svd(root[seen] / scale[:, None])
    rank = int(np.count_nonzero(s > _FLAT))
    errors = (rows[:, seen] - mean[seen]) / scale @ u
    z = errors[:, :rank] / s[:rank]
    volume = np.log(scale).sum()
    if rank < len(s):
        volume = np.log(abs(np.linalg.qr(scale[:, None] * u[:, :rank]).R.diagonal())).sum()
    logs = -(z**2).sum(axis=1) / 2 - rank * np.log(2 * np.pi) / 2 - np.log(s[:rank]).sum() - volume
    rounding = 1e-9 * (1 + (abs(rows[:, seen]) / scale).max(axis=1, initial=0))
    logs[abs(errors[:, rank:]).max(axis=1, initial=0) > rounding] = -np.inf
    means = np.where(seen, rows, mean + z @ (root @ vt[:rank].T).T)
    return Conditional(means, ~seen[:, None] * (root @ vt[rank:].T), logs)


def numbers_of(columns: Columns, names: Sequence[Name]) -> Array:
    """A column for each variable, with NaN for a gap."""
    columns.absent(names)
    rows = np.full((columns.n_rows, len(names)), np.nan)
    for v, name in enumerate(names):
        if name in columns:
            column = columns[name]
            if hasattr(column, "isna"):
                column = np.where(column.isna(), np.nan, np.asarray(column))
            values = check_real(as_floats(f"X[{name!r}]", column))
            check_values(f"X[{name!r}]", np.where(np.isnan(values), 0, values))
            rows[:, v] = values
    return rows


def fit_linear(
    dag: Dag, rows: Array, weights: Array, monitor: Monitor, start: Linear | None = None
) -> Linear:
    """Maximum likelihood: a regression for each variable, within EM if there are gaps."""
    shares, gaps = weights / weights.sum(), np.isnan(rows)
    if not gaps.any():
        model = _regress(dag, rows, shares, [])
        objective = shares @ model.log_densities(rows)
        while not monitor.stops(objective, 0.0):
            pass
        return model
    model, patterns = start or _first_guess(dag, rows), list(_by_pattern(rows))
    filled, logs, before = rows.copy(), np.empty(len(rows)), None
    while True:
        moments, roots = model.moments(), []
        for at in patterns:
            filled[at], root, logs[at] = condition(*moments, rows[at])
            roots.append(np.sqrt(shares[at].sum()) * root.T)
        objective = shares @ logs
        if before is not None and monitor.stops(objective, abs(objective - before)):
            return model
        model, before = _regress(dag, filled, shares, roots), objective


def covariance_of(names: Sequence[Name], rows: Array, weights: Array) -> Array:
    """The likeliest covariance, with no independence assumed."""
    if (hidden := np.isnan(rows).all(axis=0)).any():
        raise InputError(f"X has no value of {names[int(hidden.argmax())]!r}.")
    if not np.isnan(rows).any():
        centered = rows - np.average(rows, axis=0, weights=weights)
        return (centered.T * weights) @ centered / weights.sum()
    full = Dag(names, [range(v) for v in range(len(names))])
    root = fit_linear(full, rows, weights, Monitor(100, 1e-5)).moments()[1]
    return root @ root.T


def _by_pattern(rows: Array) -> Iterator[Array]:
    kinds = np.unique(np.isnan(rows), axis=0, return_inverse=True)[1].ravel()
    return iter(np.split(np.argsort(kinds, kind="stable"), np.cumsum(np.bincount(kinds))[:-1]))


def _first_guess(dag: Dag, rows: Array) -> Linear:
    """Independent columns; but arrows at a hidden variable get weights, or EM would not move."""
    known = np.ma.masked_invalid(rows)
    hidden, spread = known.count(axis=0) == 0, known.std(axis=0).filled(1)
    spread[spread == 0] = 1
    weights = [
        np.array([0.5 * np.cos(u * v) * spread[v] / spread[u] * hidden[[u, v]].any() for u in own])
        for v, own in enumerate(dag.parents)
    ]
    return Linear(dag, weights, known.mean(axis=0).filled(0), spread**2)


def _regress(dag: Dag, rows: Array, shares: Array, roots: list[Array]) -> Linear:
    """``roots`` are further rows, whose squares are the uncertainty of what was filled in."""
    mean = shares @ rows
    mean += shares @ (rows - mean)
    design = np.vstack([np.sqrt(shares)[:, None] * (rows - mean), *roots])
    if len(design) > design.shape[1] and sum(map(len, dag.parents)) > design.shape[1] ** 2 / 20:
        design = np.asarray(np.linalg.qr(design, mode="r"))
    spread = np.linalg.norm(design, axis=0)
    scale = np.where(spread > 0, spread, 1)
    weights, intercepts, variances = [], mean.copy(), np.empty(len(mean))
    for v, own in enumerate(map(list, dag.parents)):
        weights.append(np.linalg.lstsq(design[:, own] / scale[own], design[:, v])[0] / scale[own])
        intercepts[v] -= weights[v] @ mean[own]
        variances[v] = np.sum((design[:, v] - design[:, own] @ weights[v]) ** 2)
    # A variable that its parents determine keeps what rounding would give it.
    floor = (1e-10 * np.where(spread > 0, spread, np.where(mean, abs(mean), 1))) ** 2
    return Linear(dag, weights, intercepts, np.maximum(variances, floor))
