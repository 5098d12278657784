"""Holding rows out, to choose how far to prune or how long to boost."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer
from siglearn.core.typing import Array
from siglearn.trees._model import Sample


def dealt(target: Array, n_classes: int, share: float, rng: np.random.Generator) -> Array:
    """A fold for each row. Each fold has that share of every class, or of every range of numbers.

    The only row of a class is in fold −1, which is never held out.
    """
    order = rng.permutation(len(target))
    order = order[target[order].argsort(kind="stable")]
    if n_classes == 1:  # or the first fold would get the least of each run of neighbours
        order = order[(np.arange(len(order)) * share // 1 + rng.random(len(order))).argsort()]
    folds = np.empty(len(target), int)
    folds[order] = (np.arange(len(target)) + 0.5) * share % 1 / share
    if n_classes > 1:
        labels = target.astype(int)
        folds[np.bincount(labels)[labels] == 1] = -1
    return folds


def check_cv(cv: Any) -> None:
    """Require a number of folds, a scikit-learn splitter, or a list of splits."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        check_integer("cv", cv, 2)


def splits(cv: Any, sample: Sample, y: Any, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """The sample's rows to train on and to test on, for each fold that has both."""
    if isinstance(cv, Integral):
        folds = dealt(sample.target, sample.n_classes, 1 / min(int(cv), len(sample.X)), rng)
        masks = [(folds != fold, folds == fold) for fold in range(folds.max() + 1)]
    else:
        try:
            given = cv.split(sample.whole, y) if hasattr(cv, "split") else cv
            every = np.arange(len(sample.whole))
            masks = [
                (np.isin(sample.rows, every[a]), np.isin(sample.rows, every[b])) for a, b in given
            ]
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(f"cv must give pairs of training and test rows: {error}") from None
    found = [(np.flatnonzero(a), np.flatnonzero(b)) for a, b in masks if a.any() and b.any()]
    if not (found or isinstance(cv, Integral)):
        raise InputError("cv gives no fold that has both training and test rows.")
    return found
