"""Fitting a base learner again and again, to the same rows with other weights."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.trees._bins import ranked
from siglearn.trees._decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from siglearn.trees._folds import check_cv
from siglearn.trees._grower import Grower
from siglearn.trees._model import Sample
from siglearn.trees._nodes import Trees, joined
from siglearn.trees._rules import rule_of


class Committee(NamedTuple):
    """Fitted learners of any kind. Classifiers answer with a class's place."""

    members: list[Any]


class TreeLearner:
    """Plain trees of this package, for which the features are ranked and sorted only once."""

    def __init__(self, base: Any, sample: Sample, votes: bool, rng: np.random.Generator) -> None:
        check_cv(base.cv)
        width, (n, p) = sample.n_classes if votes else 1, sample.X.shape
        bins = ranked(sample.X, sample.categorical, presort=True)
        self._grower = Grower(bins, rule_of(base, n, p, width, 1.0), width)
        self._rng = rng

    @staticmethod
    def suits(base: Any) -> bool:
        """Whether the learner is such a tree."""
        own = type(base) in (DecisionTreeClassifier, DecisionTreeRegressor)
        return own and base._strength() == 0 and getattr(base, "class_weight", None) is None

    def fit(self, target: Array, weight: Array) -> tuple[Any, Array]:
        """A learner, and what it says of the rows."""
        tree = self._grower.grow(target, weight, self._rng)
        self._grower.add_to(said := np.zeros(len(target)), tree)
        return tree, said

    def record(self, members: list[Trees]) -> dict[str, Any]:
        """The learners, as a model holds them."""
        return {"trees": joined(members)}


class AnyLearner:
    """Any estimator. One that takes no weights is fitted to rows drawn by them."""

    def __init__(self, base: Any, sample: Sample, votes: bool, rng: np.random.Generator) -> None:
        self._base, self._X, self._votes, self._rng = clone(base), sample.X, votes, rng
        # The weights keep their total, which a penalty such as C is measured against.
        self._total = sample.weight.sum() * sample.weight_unit
        self._weighs, names = has_fit_parameter(base, "sample_weight"), base.get_params()
        self._seeded = [name for name in names if name.rpartition("__")[2] == "random_state"]
        if sample.categorical.any():
            if "categorical_features" not in names:
                raise InputError(
                    f"X has categorical_features, which {type(base).__name__} does not take. "
                    "Encode them first, as with OneHotEncoder."
                )
            self._base.set_params(categorical_features=sample.categorical)

    def fit(self, target: Array, weight: Array) -> tuple[Any, Array]:
        """A learner, and what it says of the rows."""
        seeds = {name: int(self._rng.integers(2**31)) for name in self._seeded}
        model, shares = clone(self._base).set_params(**seeds), weight / weight.sum()
        y = target.astype(int) if self._votes else target
        if self._weighs:
            model.fit(self._X, y, sample_weight=shares * self._total)
        else:
            rows = self._rng.choice(len(y), len(y), p=shares)
            if self._votes:  # many classifiers refuse a single class, so none is left out
                absent = np.setdiff1d(y, y[rows])
                rows = np.r_[rows, [np.argmax(shares * (y == k)) for k in absent]].astype(int)
            model.fit(self._X[rows], y[rows])
        return model, np.ravel(model.predict(self._X))

    def record(self, members: list[Any]) -> dict[str, Any]:
        """The learners, as a model holds them."""
        return {"committee": Committee(members)}
