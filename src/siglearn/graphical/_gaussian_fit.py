"""Conditioning and fitting linear-Gaussian networks, by least squares."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from siglearn.core.arrays import as_floats
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_memory
from siglearn.core.tables import check_real, check_values
from siglearn.core.typing import Array
from siglearn.graphical._dag import Dag
from siglearn.graphical._rows import Columns
from siglearn.graphical._space import Name

_FLAT = 1e-13  # relative sizes below this are rounding


class Linear(NamedTuple):
    """Each variable is its intercept, plus its weights times its parents, plus noise."""

    dag: Dag
    weights: list[Array]
    intercepts: Array
    variances: Array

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
            others = np.flatnonzero(~plain)
            for at in _by_pattern(rows[others]):
                logs[others[at]] = condition(self, rows[others[at]]).logs
        return logs


class Conditional(NamedTuple):
    """For rows with the same gaps: their means, a root of their covariance, and their densities."""

    means: Array
    root: Array
    logs: Array


def condition(model: Linear, rows: Array) -> Conditional:
    """Least squares on the equations of what is seen and its ancestors. The rest follows.

    Each equation keeps its own noise, however large the variances grow along the graph.
    """
    dag, n, seen = model.dag, rows.shape[1], ~np.isnan(rows[0])
    check_memory(48 * n * n, f"The covariance of {n:,} variables", "A chain is a KalmanFilter.")
    needed, equations = seen.copy(), np.eye(n)
    for v in dag.order[::-1]:
        if needed[v]:
            own = list(dag.parents[v])
            needed[own], equations[v, own] = True, -model.weights[v]
    free, known = needed & ~seen, equations[np.ix_(needed, seen)]
    intercepts, deviations = model.intercepts[needed, None], np.sqrt(model.variances)
    targets = intercepts - known @ rows[:, seen].T
    sizes = abs(intercepts) + abs(known) @ abs(rows[:, seen].T)
    found, spread, logs = _solve(
        equations[np.ix_(needed, free)], targets, sizes, deviations[needed]
    )
    means, root = rows.copy(), np.diag(deviations * ~needed)
    means[:, free], root[np.ix_(free, np.flatnonzero(free)[: spread.shape[1]])] = found.T, spread
    for v in dag.order:
        if not needed[v]:
            own = list(dag.parents[v])
            means[:, v] = model.intercepts[v] + means[:, own] @ model.weights[v]
            root[v] += model.weights[v] @ root[own]
    return Conditional(means, root[:, ~seen], logs)


def _solve(A: Array, b: Array, sizes: Array, deviations: Array) -> tuple[Array, Array, Array]:
    """For A·x = b + noise and each column of b: x, a root of its covariance, and the evidence."""
    exact, logs = deviations == 0, np.zeros(b.shape[1])
    x, basis = np.zeros((A.shape[1], b.shape[1])), np.eye(A.shape[1])
    if exact.any():
        x, basis, logs = _constrain(A[exact], b[exact], sizes[exact])
    scale = deviations[~exact, None]
    whitened, b = A[~exact] @ basis / scale, (b[~exact] - A[~exact] @ x) / scale
    logs -= np.log(scale).sum() + (len(whitened) - basis.shape[1]) * np.log(2 * np.pi) / 2
    if not whitened.size:
        return x, basis, logs - (b**2).sum(axis=0) / 2
    # With the heaviest rows first and pivoting, the light ones keep their digits.
    units = abs(whitened).max(axis=0)
    order = np.argsort(-abs(whitened / units).max(axis=1), kind="stable")
    q, r, pivots = linalg.qr(whitened[order] / units, pivoting=True)
    k, b = len(units), q.T @ b[order]
    root = linalg.solve_triangular(r[:k], (basis / units)[:, pivots].T, trans="T").T
    logs -= (b[k:] ** 2).sum(axis=0) / 2 + np.log(abs(r.diagonal())).sum() + np.log(units).sum()
    return x + root @ b[:k], root, logs


def _constrain(A: Array, b: Array, sizes: Array) -> tuple[Array, Array, Array]:
    """One solution of A·x = b, the directions that are left, and the log volume, or −∞ if none."""
    units = np.where(A.any(axis=0), abs(A).max(axis=0), 1)
    norms = np.where(A.any(axis=1), abs(A / units).max(axis=1, initial=0), 1)[:, None]
    u, s, vt = np.linalg.svd(A / units / norms)
    rank, b = int(np.count_nonzero(s > _FLAT)), u.T @ (b / norms)
    clash = (abs(b[rank:]) > _FLAT * abs(u.T[rank:]) @ (sizes / norms)).any(axis=0)
    volume = np.log(s[:rank]).sum() + np.log(units).sum() + np.log(norms).sum()
    x = (vt[:rank] / units).T @ (b[:rank] / s[:rank, None])
    return x, (vt[rank:] / units).T, np.where(clash, -np.inf, -volume)


def numbers_of(columns: Columns, names: Sequence[Name]) -> Array:
    """A column for each variable, with NaN for a gap."""
    columns.absent(names)
    rows = np.full((columns.n_rows, len(names)), np.nan)
    for v, name in enumerate(names):
        if name in columns:
            column = columns[name]
            if hasattr(column, "isna"):
                gaps, column = np.asarray(column.isna()), np.asarray(column)
                column = np.where(gaps, np.nan, column) if column.dtype == object else column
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
        roots = []
        for at in patterns:
            filled[at], root, logs[at] = condition(model, rows[at])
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
    model = fit_linear(full, rows, weights, Monitor(100, 1e-5))
    root = condition(model, np.full((1, len(names)), np.nan)).root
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
