"""Cutting the rows of a table into folds."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.typing import Array

_MANY_COPIES, _FEW_ROWS = 0.05, 50


class Fold(NamedTuple):
    """The rows to learn from, and those to be scored on. Each is in the table's order."""

    train: Array
    test: Array


def random_folds(
    rows: Array, codes: Array | None, n_folds: int, rng: np.random.Generator
) -> list[Fold]:
    """Deal the rows out like cards: class by class, if each has the code of one."""
    _check_enough(len(rows), 2 * n_folds, n_folds)
    order = rng.permutation(rows)
    if codes is not None:
        order = order[np.argsort(codes[order], kind="stable")]
    tests = [np.sort(order[k::n_folds]) for k in range(n_folds)]
    return [Fold(np.setdiff1d(rows, test, assume_unique=True), test) for test in tests]


def time_folds(rows: Array, clock: Array, n_folds: int) -> list[Fold]:
    """Score each of the last stretches from all that came before. A moment is never cut in two."""
    _check_enough(len(rows), 2 * (n_folds + 1), n_folds)
    times = clock[rows]
    starts = np.linspace(0, len(rows), n_folds + 2)[1:-1].round().astype(int)
    edges = np.unique([*np.searchsorted(times, times[starts]), len(rows)])
    return [Fold(rows[:start], rows[start:stop]) for start, stop in pairwise(edges) if start]


def usable_folds(
    folds: list[Fold], codes: Array | None, n_folds: int, notes: list[str]
) -> list[Fold]:
    """Those with two classes to learn, of which there must be two."""
    kept = [fold for fold in folds if codes is None or np.ptp(codes[fold.train])]
    why = "had only one class to learn from" if len(kept) < len(folds) else "would split one time"
    if len(kept) < 2:
        raise InputError(
            f"There are too few folds to compare models on: {n_folds - len(kept)} of the {n_folds} "
            f"{why}. Check --target and any --time."
        )
    if len(kept) < n_folds:
        notes.append(f"{n_folds - len(kept)} of the {n_folds} folds {why}, and were left out.")
    return kept


def copied_rows(X: Array, y: Array, rows: Array) -> list[str]:
    """A note if many rows repeat, though some input is too fine for that to happen by chance."""
    first = np.fromiter({hash((X[i].tobytes(), y[i].tobytes())): i for i in rows}.values(), int)
    if (n_copies := len(rows) - len(first)) < _MANY_COPIES * len(rows) or len(first) < _FEW_ROWS:
        return []
    if not any(2 * len(np.unique(column[first])) > len(first) for column in X.T):
        return []
    return [
        f"{n_copies:,} of the {len(rows):,} rows are copies of others, so models are scored on "
        "rows that they learned from, and flexible ones look too good. Remove the copies, unless "
        "they are separate observations."
    ]


def _check_enough(n_rows: int, needed: int, n_folds: int) -> None:
    if n_rows < needed:
        remedy = "Lower --folds" if n_folds > 2 else "Add rows"
        raise InputError(
            f"{n_folds:,} folds take {needed:,} rows, but there are {n_rows:,}. {remedy}."
        )
