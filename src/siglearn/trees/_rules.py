"""From the parameters that limit a tree's growth to the grower's rule."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_number
from siglearn.trees._scan import ENTROPY, ERROR, GINI, VARIANCE, Rule

_FOR_CLASSES = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY, "error": ERROR}
_FOR_NUMBERS = {"squared_error": VARIANCE}


def limits(given: Mapping[str, Any], criterion: int, n_rows: int, n_features: int) -> Rule:
    """The rule of the four parameters that boosted trees have too."""
    depth, leaves = given["max_depth"], given["max_leaf_nodes"]
    n_tried = _n_tried(given["max_features"], n_features)
    return Rule(
        criterion=criterion,
        max_features=n_tried,
        shuffle=n_tried < n_features,
        max_depth=n_rows if depth is None else min(check_integer("max_depth", depth), n_rows),
        max_leaves=0 if leaves is None else min(check_integer("max_leaf_nodes", leaves, 2), n_rows),
        min_split=2,
        min_leaf=n_of("min_samples_leaf", given["min_samples_leaf"], n_rows),
    )


def rule_of(model: Any, n_rows: int, n_features: int, n_classes: int, unit: float) -> Rule:
    """The rule of a tree or a forest. The target has been divided by ``unit``."""
    criteria = _FOR_CLASSES if n_classes > 1 else _FOR_NUMBERS
    criterion = criteria[check_choice("criterion", model.criterion, criteria)]
    share, gain = model.min_weight_fraction_leaf, model.min_impurity_decrease
    return limits(vars(model), criterion, n_rows, n_features)._replace(
        min_split=n_of("min_samples_split", model.min_samples_split, n_rows, 2),
        min_weight=check_number("min_weight_fraction_leaf", share, "[0, 0.5]") * (1 - 1e-12),
        min_gain=check_number("min_impurity_decrease", gain, "[0, inf)") / unit / unit,
    )


def n_of(name: str, value: Any, n_rows: int, minimum: int = 1) -> int:
    """A number of rows, which may be given as a share of them."""
    if isinstance(value, Integral):
        return min(check_integer(name, value, minimum), n_rows + 1)
    return max(math.ceil(check_number(name, value, "(0, 1]") * n_rows), minimum)


def _n_tried(value: Any, p: int) -> int:
    if value is None or isinstance(value, str):
        named = {None: p, "sqrt": math.isqrt(p), "log2": max(p.bit_length() - 1, 1)}
        if value not in named:
            raise InputError(
                f'max_features must be a count, a share, "sqrt", "log2" or None, but is {value!r}.'
            )
        return named[value]
    if isinstance(value, Integral):
        return min(check_integer("max_features", value), p)
    return max(int(check_number("max_features", value, "(0, 1]") * p), 1)
