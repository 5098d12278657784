"""The bases of all models."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer
from siglearn.core.tables import column_names


class Estimator(BaseEstimator, ABC):
    """A scikit-learn estimator that can state what it has learned, for a model file."""

    _shown: ClassVar[tuple[str, ...]] = ()
    """The learned attributes that `siglearn fit` prints beside any weights."""

    @property
    def _prefers_standard_inputs(self) -> bool:
        """Whether `siglearn fit` should standardise a table's columns for this model."""
        return True

    def _load_extras(self) -> None:
        """Import any optional package that the model needs, or say how to install it."""

    @abstractmethod
    def _export_state(self) -> dict[str, Any]:
        """What has been learned, as named arrays and plain values; empty if nothing has.

        The names and shapes are part of the model file format, so changing one takes a migration.
        """

    @abstractmethod
    def _import_state(self, state: dict[str, Any]) -> None:
        """Take over an exported state. It comes from a file, so check it before trusting it."""


class Specification(Estimator):
    """A model that is given wholly by its parameters, and learns nothing."""

    def _export_state(self) -> dict[str, Any]:
        return {}

    def _import_state(self, state: dict[str, Any]) -> None:
        if state:
            raise InputError(f"A {type(self).__name__} has no state, but {sorted(state)} is given.")


class BatchEstimator(Estimator):
    """A model that works out all that it learns first, so that a failed fit loses nothing."""

    _stored: ClassVar[tuple[str, ...]] = ()
    """The learned attributes, without their last underscore. These are the names in a file."""

    _records: ClassVar[dict[str, Any]] = {}
    """The private attributes, without their first underscore, and the named tuple that each is."""

    n_features_in_: int

    def _adopt(self, X: Any, n_features: int, **learned: Any) -> Self:
        """Replace all that was learned. Whatever is None or not given ceases to exist.

        The columns are named after those of X. With X None, the names stay.
        """
        names = getattr(self, "feature_names_in_", None) if X is None else column_names(X)
        attributes = {"n_features_in_": n_features, "feature_names_in_": names}
        attributes |= {f"{name}_": learned.get(name) for name in self._stored}
        attributes |= {f"_{name}": learned.get(name) for name in self._records}
        for name, value in attributes.items():
            self.__dict__.pop(name, None)
            if value is not None:
                setattr(self, name, value)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit.")

    def _check_mergeable(self, other: Any) -> None:
        if type(other) is not type(self):
            raise InputError(
                f"other must be a {type(self).__name__}, but is a {type(other).__name__}."
            )
        self._check_fitted()
        other._check_fitted()
        ours, theirs = (
            list(getattr(model, "feature_names_in_", range(model.n_features_in_)))
            for model in (self, other)
        )
        if ours != theirs:
            raise InputError(f"other has the columns {theirs}, but must have {ours}.")

    def _export_state(self) -> dict[str, Any]:
        if not self.__sklearn_is_fitted__():
            return {}
        names = getattr(self, "feature_names_in_", None)
        state = {"n_inputs": self.n_features_in_, "input_names": names}
        state |= {name: vars(self).get(f"{name}_") for name in self._stored}
        for name in self._records:
            record = vars(self).get(f"_{name}")
            state[name] = record and record._asdict()
        return state

    def _import_state(self, state: dict[str, Any]) -> None:
        if not state:
            return
        needed = {"n_inputs", "input_names", *self._stored, *self._records}
        if state.keys() != needed:
            raise InputError(f"The state holds {sorted(state)}, but needs {sorted(needed)}.")
        records = {name: kind(**state[name]) for name, kind in self._records.items() if state[name]}
        self._adopt((), check_integer("n_inputs", state["n_inputs"]), **state | records)
        if state["input_names"] is not None:
            self.feature_names_in_ = state["input_names"]
