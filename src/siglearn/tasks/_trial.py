"""Cross-validating one model, unless that would take too long."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numba.core.event import install_timer

from siglearn.core.deadline import deadline
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.tasks._folds import Fold
from siglearn.tasks._notes import warnings_as_notes
from siglearn.tasks._runners import has_gap
from siglearn.tasks._scores import claimed
from siglearn.tasks._table_model import TableModel
from siglearn.tasks._training import HeldOut, hold_out, train_copy

T = TypeVar("T")

_SMALLEST_PILOT = 50  # some models are slow even on few rows, if they have many classes
_TELLING = 0.2  # seconds; a shorter run may be mostly overhead
_LEAST_PROBABILITY = 1e-15


class SkippedError(Exception):
    """A model does not suit the table's size or its gaps. The message says which."""


@dataclass
class Trial:
    """One model's run over the folds. Its arrays follow the test rows, fold after fold.

    Attributes
    ----------
    predictions : list of ndarray
        Numbers, or the codes of labels.
    deviations : list of ndarray
        Of the numbers, if the model has them.
    chances : list of ndarray
        If the model has probabilities, two columns: that of the true label; and the one that
        calibration checks.
    last : TableModel or None
        The last fold's fit, kept if it can be drawn.
    """

    name: str
    plan: TableModel
    scale: bool
    status: str = "ranked"
    reason: str | None = None
    scores: list[float] = field(default_factory=list)
    fit_seconds: list[float] = field(default_factory=list)
    predict_seconds: list[float] = field(default_factory=list)
    predictions: list[Array] = field(default_factory=list)
    deviations: list[Array] = field(default_factory=list)
    chances: list[Array] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    last: TableModel | None = None

    @property
    def log_loss(self) -> float | None:
        """The mean of −ln P(true label), where a label that was ruled out costs 34.5."""
        if not self.chances:
            return None
        return -np.log(np.concatenate(self.chances)[:, 0].clip(_LEAST_PROBABILITY)).mean() + 0.0


def cross_validate(
    trial: Trial,
    X: Array,
    y: Array,
    folds: list[Fold],
    split: str,
    limit: float,
    advance: Callable[[float], None],
) -> None:
    """Fill in a trial, or raise `SkippedError` as soon as it is bound to pass ``limit`` seconds."""
    runner = trial.plan._runner()
    if not runner.takes_gaps and has_gap(X[np.union1d(*folds[-1])]).any():
        raise SkippedError(
            "It takes no missing values. Pass --drop-missing to compare without them."
        )
    trial.plan.model._load_extras()  # an import is no part of a model's time
    if math.isfinite(limit):
        with deadline(limit):
            _pilot(trial, X, y, folds, limit)
    work = np.cumsum([len(fold.train) for fold in folds])
    with deadline(limit):
        for k, (train, test) in enumerate(folds):
            spent = sum(trial.fit_seconds + trial.predict_seconds)
            if spent > min(_TELLING, limit):
                _check_time(spent * work[-1] / work[k - 1], limit)
            if runner.takes_signals:  # its memory needs the rows between, too
                train = np.arange(test[0])
            with warnings_as_notes(trial.notes):
                (fitted, _), seconds = _timed(
                    train_copy, trial.plan, X[train], y[train], trial.scale
                )
                trial.fit_seconds.append(seconds)
                held, seconds = _timed(hold_out, fitted, X, y, train, test, split)
            if len(held.rows) < len(test) or not np.isfinite(held.score):
                raise InputError("It has no finite answer for some of the test rows.")
            trial.predict_seconds.append(seconds)
            _record(trial, held)
            trial.last = fitted if X.shape[1] == 2 else None
            advance((k + 1) / len(folds))


def _record(trial: Trial, held: HeldOut) -> None:
    trial.scores.append(float(held.score))
    answers = held.answers
    if answers["prediction"].dtype.kind in "fc":
        trial.predictions.append(answers["prediction"])
        trial.deviations += [answers["std"]] if "std" in answers else []
        return
    trial.predictions.append(trial.plan._codes(answers["prediction"]))
    if (table := trial.plan._probabilities(answers)) is not None:
        trial.chances.append(
            np.c_[table[np.arange(len(table)), held.y.astype(int)], claimed(table)]
        )


def _pilot(trial: Trial, X: Array, y: Array, folds: list[Fold], limit: float) -> None:
    """Foresee the time from runs on a quarter of a fold, an eighth and so on, smallest first.

    A compiled loop cannot be interrupted, so a fit that would never end must not be started.
    """
    train, test = folds[-1]
    if not trial.plan._runner().takes_signals:
        train = np.random.default_rng(0).permutation(train)
    sizes = [n for k in range(40, 1, -1) if (n := len(train) >> k) >= _SMALLEST_PILOT]
    before = None
    for size in sizes:
        rows, asked = train[:size], test[: max(len(test) * size // len(train), 1)]
        try:
            with warnings_as_notes([]):
                (fitted, _), fitting = _timed(train_copy, trial.plan, X[rows], y[rows], trial.scale)
                seconds = fitting + _timed(fitted._answer, X[asked], y[asked])[1]
        except InputError:  # so few rows may lack a class, or a full rank
            continue
        if seconds > min(_TELLING, limit / 10):
            growth = math.log(seconds / before[1], size / before[0]) if before else 0
            power = float(np.clip(growth, 0, 3))
            _check_time(sum(seconds * (len(fold.train) / size) ** power for fold in folds), limit)
        before = size, seconds


def _check_time(seconds: float, limit: float) -> None:
    if seconds > limit:
        about = float(f"{seconds:.2g}")
        raise SkippedError(f"It would take about {about:,g} s, past the --time-limit of {limit:g}.")


def _timed(function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """A call's result and its seconds, less those that went on compiling loops or loading them."""
    compiling: list[float] = []
    start = time.perf_counter()
    with install_timer("numba:compiler_lock", compiling.append):
        result = function(*arguments)
    return result, max(time.perf_counter() - start - sum(compiling), 1e-6)
