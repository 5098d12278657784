"""What every model made of trees does with a table, and with a model file."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.categories import as_table, categories_of, encoded, which_categorical
from siglearn.core.classifier import encode_labels, weighted_rows
from siglearn.core.errors import InputError
from siglearn.core.estimator import BatchEstimator
from siglearn.core.tables import check_columns, check_target, check_values
from siglearn.core.threads import threads
from siglearn.core.typing import Array
from siglearn.trees._nodes import Trees, checked
from siglearn.trees._predict import add_outputs

_BLOCK_VALUES = 2**19


class Sample(NamedTuple):
    """The rows that have any weight, in units that keep every square from overflowing.

    The units are powers of two, so dividing by them rounds nothing.
    """

    whole: Array  # every row, those of no weight too
    rows: Array
    X: Array
    target: Array  # a class's place, or a number
    weight: Array
    target_unit: float
    weight_unit: float
    learned: dict[str, Any]

    @property
    def categorical(self) -> Array:
        """A bool for each feature."""
        return self.learned["is_categorical"]

    @property
    def n_classes(self) -> int:
        """How many there are; 1 for a regression."""
        return len(self.learned.get("classes", [0]))

    def in_own_units(self, tree: Trees) -> Trees:
        """A tree that was grown on this sample, as if the data had not been rescaled."""
        tree.value[:] *= self.target_unit
        tree.gain[:] *= self.target_unit**2
        tree.weight[:] *= self.weight_unit
        return tree


def _unit(size: float) -> float:
    return float(np.ldexp(1.0, np.frexp(size)[1] - 1)) if size else 1.0


class TreeModel(BatchEstimator):
    """One tree or many, on a table that may hold categories and gaps."""

    _stored: ClassVar[tuple[str, ...]] = ("is_categorical", "categories")
    _records: ClassVar[dict[str, Any]] = {"trees": Trees}
    _prefers_standard_inputs = False

    categorical_features: Any
    is_categorical_: Array
    categories_: list[Array]
    classes_: Array
    _trees: Trees

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _sample(self, X: Any, y: Any, sample_weight: ArrayLike | None, wanted: Any) -> Sample:
        """Check the data. ``wanted`` says which features are categorical."""
        table = as_table(X)
        mask = which_categorical(table, wanted)
        learned: dict[str, Any] = {"is_categorical": mask, "categories": categories_of(table, mask)}
        whole, unit = encoded(table, mask, learned["categories"]), 1.0
        if "classes" in self._stored:
            factors = getattr(self, "class_weight", None)
            labels = encode_labels(self, y, len(whole), sample_weight, factors)
            rows, target, weight = labels.rows, labels.codes.astype(float), labels.weights
            learned["classes"] = labels.classes
        else:
            target = check_values("y", check_target(self, y, n_rows=len(whole)))
            if target.dtype.kind == "c":
                raise InputError("Complex data not supported: y must be real.")
            rows, weight = weighted_rows(sample_weight, len(whole))
            target = target[rows].astype(float)
            target /= (unit := _unit(np.ptp(target)))
        scale = _unit(weight.max())
        kept = whole if len(rows) == len(whole) else whole[rows]
        weight = np.maximum(weight / scale, np.finfo(float).tiny)
        return Sample(whole, rows, kept, target, weight, unit, scale, learned)

    def _learn(self, X: Any, sample: Sample, **learned: Any) -> Self:
        return self._adopt(X, sample.X.shape[1], **sample.learned, **learned)

    def _new_rows(self, X: Any) -> Array:
        """Rows to predict for. The compiled loops rely on their having the right width."""
        self._check_fitted()
        table = as_table(X)
        plain = isinstance(table, np.ndarray) and not hasattr(self, "feature_names_in_")
        if not (plain and table.shape[1] == self.n_features_in_):
            check_columns(self, table, reset=False)
        return encoded(table, self.is_categorical_, self.categories_)

    def _totals(
        self, rows: Array, scales: Array, width: int, cycle: int = 1, vote: bool = False
    ) -> Array:
        """The scaled sum of the trees' outputs, as `add_outputs` makes it."""
        totals = np.zeros((len(rows), width))

        def add(part: slice) -> None:
            add_outputs(self._trees, rows[part], 0, scales, cycle, vote, totals[part])

        size = max(_BLOCK_VALUES // (rows.shape[1] + width), 1024)
        _in_blocks(add, len(rows), size, getattr(self, "n_jobs", None))
        return totals

    def _share_columns(self, member: "TreeModel", tree: Trees, **learned: Any) -> Any:
        """Make a tree of this ensemble a model of its own."""
        if "classes" in member._stored:
            learned["classes"] = self.classes_
        columns = {"is_categorical": self.is_categorical_, "categories": self.categories_}
        if hasattr(self, "feature_names_in_"):
            member.feature_names_in_ = self.feature_names_in_
        return member._adopt(None, self.n_features_in_, trees=tree, **columns, **learned)

    @property
    def _n_outputs(self) -> int:
        """How many values a leaf may have."""
        return len(self.classes_) if "classes" in self._stored else 1

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if not state:
            return
        mask, p = self.is_categorical_, self.n_features_in_
        if mask.dtype != bool or mask.shape != (p,) or mask.sum() != len(self.categories_):
            raise InputError(f"is_categorical must be {p} bools, with categories for those set.")
        if any(known.ndim != 1 for known in self.categories_):
            raise InputError("The categories of a feature must be a sequence.")
        if "classes" in self._stored and (self.classes_.ndim != 1 or len(self.classes_) < 2):
            raise InputError("classes must list at least two.")
        self._check_trees()

    def _check_trees(self) -> None:
        """Refuse trees from a file that prediction could not safely follow."""
        self._trees = checked(self._trees, self.n_features_in_, self._n_outputs)


def _in_blocks(work: Callable[[slice], None], n: int, size: int, n_jobs: int | None) -> None:
    parts = [slice(start, start + size) for start in range(0, n, size)]
    if len(parts) == 1:
        work(parts[0])
    else:
        list(threads(n_jobs)((work, (part,), {}) for part in parts))
