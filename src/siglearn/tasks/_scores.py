"""Scoring a model's answers, and the trivial answers that it has to beat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from siglearn.core.sequence import SequenceModel
from siglearn.core.typing import Array
from siglearn.tasks._runners import Answers, has_gap
from siglearn.tasks._table_model import TableModel


class Metric(NamedTuple):
    """A score: ``finish`` of the mean of a term from each row."""

    key: str
    title: str
    finish: Callable[[float], float] = float


RMSE = Metric("rmse", "RMS error", np.sqrt)
ACCURACY = Metric("accuracy", "accuracy")
LOG_DENSITY = Metric("log_density", "mean log density")
POWER = Metric("output_power", "output power")
TITLES = {metric.key: metric.title for metric in (RMSE, ACCURACY, LOG_DENSITY, POWER)}


def metric_for(fitted: TableModel) -> Metric | None:
    """What suits a model, if anything does."""
    if fitted.target is not None:
        return ACCURACY if is_classifier(fitted.model) else RMSE
    if hasattr(fitted.model, "score_samples") or isinstance(fitted.model, SequenceModel):
        return LOG_DENSITY
    return POWER if hasattr(fitted.model, "output_power_") else None


def score_terms(fitted: TableModel, answers: Answers, y: Array) -> Array:
    """Each row's term of the score; NaN if it has no answer or no target."""
    metric = metric_for(fitted)
    if metric is LOG_DENSITY:
        return answers["log_density"]
    if metric is ACCURACY:
        labels = np.array(fitted._labels(fitted.target), object)[np.nan_to_num(y).astype(int)]
        unscored = np.isnan(y) | (answers["prediction"] == "")
        return np.where(unscored, np.nan, answers["prediction"] == labels)
    if metric is None:
        return np.full(len(y), np.nan)
    return abs(answers["prediction"] - (y if metric is RMSE else 0)) ** 2


def baseline(
    fitted: TableModel, X: Array, y: Array, train: Array, test: Array, in_time: bool
) -> tuple[str, float]:
    """What a model that learns next to nothing would score on the test rows."""
    metric, seen = metric_for(fitted), y[train][~np.isnan(y[train])]
    if metric is ACCURACY:
        return "the commonest label", np.mean(y[test] == np.bincount(seen.astype(int)).argmax())
    if metric is RMSE:
        errors = {"the training mean": y[test] - seen.mean()}
        if in_time and (fitted.lags or fitted.target in fitted.inputs):
            errors["the previous value"] = y[test] - y[test - 1]
        scores = {name: float(np.sqrt(np.mean(abs(e) ** 2))) for name, e in errors.items()}
        return min(scores.items(), key=lambda item: item[1])
    if metric is POWER:
        return "the mean of the columns", np.mean(abs(X[test].mean(axis=1)) ** 2)
    whole = X[train][~has_gap(X[train])]
    if not get_tags(fitted.model).input_tags.two_d_array or hasattr(fitted.model, "n_symbols"):
        span = np.nanmax(X) - np.nanmin(X) + 1
        return "equal chances over the range", -np.log(span)
    variances = np.where(whole.var(axis=0) > 0, whole.var(axis=0), 1)
    terms = abs(X[test] - whole.mean(axis=0)) ** 2 / variances + np.log(2 * np.pi * variances)
    return "independent Gaussians", -np.nansum(terms, axis=1).mean() / 2
