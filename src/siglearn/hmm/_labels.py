"""Class labels, for sequences and for their rows."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from siglearn.core.arrays import as_finite
from siglearn.core.errors import InputError
from siglearn.core.typing import Array


def check_labels(who: object, y: ArrayLike | None, n: int, things: str) -> Array:
    """One label for each of n things. Text comes as objects, as it does from a model file."""
    if y is None:
        raise InputError(f"{type(who).__name__} requires y to be passed, but the target y is None.")
    try:
        labels = column_or_1d(y, warn=True)
        if labels.dtype.kind == "f":
            as_finite("y", labels)
        check_classification_targets(labels)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must be class labels. {error}") from None
    if len(labels) != n:
        raise InputError(f"X has {n} {things} and y has {len(labels)} labels; each needs one.")
    return labels.astype(object) if labels.dtype.kind == "U" else labels


def codes_of(labels: Array, classes: Array) -> Array:
    """The place of each label among the sorted classes."""
    if (unknown := ~np.isin(labels, classes)).any():
        at = int(unknown.argmax())
        raise InputError(f"y[{at}] is {labels.tolist()[at]!r}, which the fit did not see.")
    return np.searchsorted(classes, labels)
