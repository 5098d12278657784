"""What a supervised network is taught: numbers, classes or sets of labels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.classifier import check_labels, codes_of, encode_labels, weighted_rows
from siglearn.core.errors import InputError
from siglearn.core.tables import check_target, check_values
from siglearn.core.typing import Array
from siglearn.neural._costs import Bernoulli, Loss, Softmax, Squared
from siglearn.neural._problem import Examples
from siglearn.neural._scaling import Scaling


class Targets(NamedTuple):
    """The targets of the rows that have any weight, and what a model keeps of them."""

    rows: Array
    Y: Array
    weights: Array | None
    loss: Loss
    scaling: Scaling
    learned: dict[str, Any]

    @property
    def n_outputs(self) -> int:
        """The units of the last layer."""
        return len(self.scaling.mean)

    def of(self, table: Array) -> Array:
        """The rows of a table that these belong to."""
        return table if len(self.rows) == len(table) else table[self.rows]

    def examples(self, scaled: Array) -> Examples:
        """These, beside their scaled rows."""
        Y = self.Y if self.Y.ndim == 1 else self.scaling.apply(self.Y, scaled.dtype)
        return Examples(scaled, Y, self.weights)


def numbers(who: Any, y: Any, n_rows: int, sample_weight: ArrayLike | None) -> Targets:
    """One real number for each row, or several."""
    target = check_values("y", check_target(who, y, n_rows=n_rows, several=True))
    if target.dtype.kind == "c":
        raise InputError(
            "Complex data not supported in y. Give its real and imaginary parts as columns."
        )
    rows, weights = weighted_rows(sample_weight, n_rows)
    Y = target.reshape(n_rows, -1)[rows].astype(float)
    given = None if sample_weight is None else weights
    learned = {"target_shape": target.shape[1:]}
    return Targets(rows, Y, given, Squared(), Scaling.standard(Y, given), learned)


def classes(
    who: Any, y: Any, n_rows: int, sample_weight: ArrayLike | None, known: Array | None = None
) -> Targets:
    """One label for each row. Two classes share one output."""
    if known is None:
        known, rows, codes, weights, factors = encode_labels(
            who, y, n_rows, sample_weight, who.class_weight
        )
    else:
        rows, weights = weighted_rows(sample_weight, n_rows)
        codes, factors = codes_of(check_labels(who, y, n_rows), known)[rows], who.class_weight_
        weights = weights * factors[codes]
    given = None if (weights == 1).all() else weights
    Y, loss = (codes, Softmax()) if len(known) > 2 else (1.0 * codes[:, None], Bernoulli())
    scaling = Scaling.none(len(known) if len(known) > 2 else 1)
    return Targets(rows, Y, given, loss, scaling, {"classes": known, "class_weight": factors})


def label_sets(who: Any, y: Any, n_rows: int, sample_weight: ArrayLike | None) -> Targets:
    """A column of 0 and 1 for each label that a row may have."""
    Y = as_doubles("y", check_target(who, y, n_rows=n_rows, several=True), real=True)
    refuse_first("y", Y, (Y != 0) & (Y != 1), "Several columns of labels must hold 0 and 1.")
    if who.class_weight is not None:
        raise InputError("class_weight is for one column of labels. Pass sample_weight instead.")
    rows, weights = weighted_rows(sample_weight, n_rows)
    given, n = None if sample_weight is None else weights, Y.shape[1]
    learned = {"classes": np.arange(n), "multilabel": True}
    return Targets(rows, Y[rows], given, Bernoulli(), Scaling.none(n), learned)
