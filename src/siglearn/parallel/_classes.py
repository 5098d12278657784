"""Classifiers in partitions, of which any may lack some classes."""

from functools import partial
from typing import Any, NamedTuple, Self
from warnings import catch_warnings

import numpy as np
from sklearn.base import clone

from siglearn.classify._base import real_rows
from siglearn.classify._mergeable import merge_tallies, spread_out
from siglearn.convex._class_losses import ClassLoss
from siglearn.convex._logistic import class_loss, fit_whitened
from siglearn.convex._whitening import WIDE, Whitened
from siglearn.core.classifier import Labelled, check_labels, encode_labels, weighted_rows
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.parallel._partitions import Part, Partitions, add
from siglearn.parallel._summaries import check_width
from siglearn.stats._summary import Summary


def fit_tallies(model: Any, table: Partitions) -> None:
    """The classifiers that need one pass, for the statistics of each class."""
    if not hasattr(model, "partial_fit"):
        raise InputError(
            "NaiveBayes cannot be fitted in partitions with an estimator as a distribution."
        )
    p, (classes, statistics) = table.reduce(partial(_tally, clone(model)), _merge_with_width)
    if len(classes) < 2:
        encode_labels(model, classes, 1)  # which refuses it
    model._settle(table.header, p, classes, statistics, True)


def _tally(model: Any, part: Part) -> tuple[int, tuple[Array, Any]]:
    rows = model._read(part.X, continues=False)
    return rows.shape[1], model._tally(rows, part.y, part.weights)


def _merge_with_width(first: Any, second: Any) -> tuple[int, tuple[Array, Any]]:
    return first[0], merge_tallies(first[1], second[1])


class _Totals(NamedTuple):
    """The weight of each class."""

    weights: Array

    def widen(self, places: Array, n_classes: int) -> Self:
        return type(self)(spread_out(self.weights, places, n_classes))

    def merge(self, other: Self) -> Self:
        return type(self)(self.weights + other.weights)


def fit_logistic(model: Any, table: Partitions) -> None:
    """Two passes find the classes and whiten the columns. Each step then takes one."""
    ridge, link, solver, _, offset, monitor = model._settings()
    if solver == "gd":
        raise InputError('solver="gd" cannot be fitted in partitions. Use "newton" or "lbfgs".')
    classes, totals = table.reduce(_totals, merge_tallies)
    with catch_warnings(action="ignore"):  # each class is listed once, which looks like numbers
        labels = encode_labels(model, classes, len(classes), totals.weights, model.class_weight)
    K, total = model._count_classes(labels), float(labels.weights.sum())
    coded = partial(_coded, labels)
    summary = table.reduce(partial(_summary, coded), Summary.merge)
    root, unit = summary.rows(offset), np.sqrt(total)
    noise, ridge = summary.noise(root) / unit, min(ridge / total, 1e300)
    design = Whitened.of_root(root / unit, summary.mean * offset, noise, ridge, offset)
    if (K - 1) * len(design.Z) > WIDE:  # the Hessian would outweigh many rows
        solver = "lbfgs"
    overall = class_loss(_targets(np.arange(K), K), labels.weights / total, link)
    parts = table.map(partial(_whitened, coded, design, K, total))
    loss = _SharedLoss(parts, overall, link, curved=solver == "newton")
    fit = fit_whitened(loss, design, total, monitor, solver, covariance=True)
    model._conclude(table.header, labels, fit, monitor)


def _totals(part: Part) -> tuple[Array, _Totals]:
    labels = check_labels(None, part.y, n := part.X.shape[0])
    rows, weights = weighted_rows(part.weights, n)
    classes, codes = np.unique(labels[rows], return_inverse=True)
    return classes, _Totals(np.bincount(codes, weights))


def _coded(labels: Labelled, part: Part) -> Part:
    """The rows that have weight, with the places of their labels."""
    X = real_rows(None, part.X, continues=False)  # type: ignore[arg-type]
    rows, weights = weighted_rows(part.weights, len(X))
    codes = labels.classes.searchsorted(check_labels(None, part.y, len(X))[rows])
    return Part(X if len(rows) == len(X) else X[rows], codes, weights * labels.class_weights[codes])


def _summary(coded: Any, part: Part) -> Summary:
    part = coded(part)
    check_width(part.X.shape[1])
    return Summary.of(part.X, weights=part.weights)


def _targets(codes: Array, n_classes: int) -> Array:
    return codes if n_classes == 2 else (codes == np.arange(n_classes)[:, None]).T


def _whitened(coded: Any, design: Whitened, n_classes: int, total: float, part: Part) -> Part:
    X, codes, weights, _ = coded(part)
    return Part(design.regressors(X), _targets(codes, n_classes), weights / total)


class _SharedLoss(ClassLoss):
    """The sum of the partitions' losses. If it is ``curved``, every pass brings the Hessian too."""

    def __init__(self, parts: Partitions, overall: ClassLoss, link: str, curved: bool) -> None:
        self._parts, self._overall, self._link, self._curved = parts, overall, link, curved
        self.contrasts = overall.contrasts

    def base(self) -> Array:
        return self._overall.base()

    def value(self, coef: Array, Z: Array) -> float:
        self._coef, self._sums = coef, self._pass(coef, self._curved)
        return self._sums[0]

    def gradient(self, Z: Array) -> Array:
        return self._sums[1]

    def hessian(self, Z: Array) -> Array:
        return (self._sums if self._curved else self._pass(self._coef, True))[2].copy()

    def curvatures(self) -> Array:
        raise NotImplementedError("They are one a row, so they stay on the workers.")

    def _pass(self, coef: Array, curved: bool) -> tuple[Any, ...]:
        return self._parts.reduce(partial(_derivatives, self._link, coef, curved), add)


def _derivatives(link: str, coef: Array, curved: bool, part: Part) -> tuple[Any, ...]:
    loss = class_loss(part.y, part.weights, link)
    return loss.value(coef, part.X), loss.gradient(part.X), loss.hessian(part.X) if curved else 0.0
