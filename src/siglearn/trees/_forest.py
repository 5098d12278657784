"""Random forests, and bagged trees."""

import threading
import warnings
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from siglearn.core.errors import InputError
from siglearn.core.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_random_state,
)
from siglearn.core.regressor import Regressor
from siglearn.core.tables import r_squared
from siglearn.core.threads import threads
from siglearn.core.typing import Array, Seed
from siglearn.trees._bins import ranked
from siglearn.trees._decision_tree import (
    DecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)
from siglearn.trees._grower import Grower
from siglearn.trees._model import Sample, TreeModel
from siglearn.trees._nodes import Trees, commonest, importances, joined, member
from siglearn.trees._predict import add_outputs, leaves
from siglearn.trees._pruning import pruned
from siglearn.trees._rules import rule_of

Grown = tuple[Trees, Array, Array]
"""A tree, the rows that it left out of its bag, and what it says of them."""


class Forest(TreeModel):
    """What the two kinds of forest share."""

    _shown = ("oob_score", "feature_importances")
    _member: ClassVar[type[DecisionTree]]

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: bool
    ccp_alpha: float
    n_jobs: int | None
    random_state: Seed

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow every tree. A fit that fails leaves the model as it was."""
        sample = self._sample(X, y, sample_weight, self.categorical_features)
        trees, shape = [], (len(sample.whole) if self.oob_score else 0, sample.n_classes)
        totals, counts = np.zeros(shape), np.zeros(shape[0])
        for tree, rows, outputs in self._grow(sample):
            trees.append(tree)
            totals[rows] += outputs
            counts[rows] += 1
        learned = self._out_of_bag(sample, totals, counts) if self.oob_score else {}
        return self._learn(X, sample, trees=joined(trees), **learned)

    def apply(self, X: Any) -> Array:
        """The leaf that each row ends in, with a column for each tree."""
        rows = self._new_rows(X)
        return leaves(self._trees, rows)

    @property
    def estimators_(self) -> list[Any]:
        """The trees, each as a model of its own. They share the forest's memory."""
        self._check_fitted()
        names = self._member().get_params().keys() - {"cv", "random_state"}
        parameters = {name: getattr(self, name) for name in names}
        return [
            self._share_columns(self._member(**parameters), member(self._trees, t))
            for t in range(len(self._trees.roots) - 1)
        ]

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity, averaged over the trees."""
        self._check_fitted()
        return importances(self._trees, self.n_features_in_, np.ones(len(self._trees.roots) - 1))

    def _votes(self) -> bool:
        """Whether a tree gives all to one class."""
        return False

    def _mean(self, X: Any) -> Array:
        rows, n_trees = self._new_rows(X), len(self._trees.roots) - 1
        return self._totals(rows, np.ones(n_trees), self._n_outputs, vote=self._votes()) / n_trees

    def _n_draws(self, n_rows: int) -> int:
        """The size of a bag, or 0 if every tree gets the rows as they are."""
        scored, size = check_flag("oob_score", self.oob_score), self.max_samples
        if check_flag("bootstrap", self.bootstrap):
            if isinstance(size, Integral):
                return check_integer("max_samples", size)
            share = 1 if size is None else check_number("max_samples", size, "(0, 1e6]")
            return max(int(share * n_rows), 1)
        if scored or size is not None:
            raise InputError(f"{'oob_score' if scored else 'max_samples'} needs bootstrap=True.")
        return 0

    def _grow(self, sample: Sample) -> Iterator[Grown]:
        """The trees, in order. Each has its own seed, so it does not matter who grows it."""
        (n, p), width, unit = sample.X.shape, sample.n_classes, sample.target_unit
        n_trees, n_draws = check_integer("n_estimators", self.n_estimators), self._n_draws(n)
        alpha = check_number("ccp_alpha", self.ccp_alpha, "[0, inf)") / unit / unit
        # Even with every feature tried, ties should not always go to the first.
        rule, vote = rule_of(self, n, p, width, unit)._replace(shuffle=True), self._votes()
        seeds = check_random_state(self.random_state).integers(2**63, size=n_trees)
        pool, bins, own = (
            threads(self.n_jobs),
            ranked(sample.X, sample.categorical),
            threading.local(),
        )
        chances = sample.weight / sample.weight.sum() if np.ptp(sample.weight) else None
        if n_draws:
            sample = sample._replace(weight_unit=1.0)

        def grow(seed: int) -> Grown:
            if not hasattr(own, "grower"):
                own.grower = Grower(bins, rule, width)
            rng = np.random.default_rng(seed)
            weight = _bag(n, n_draws, chances, rng) if n_draws else sample.weight
            tree = own.grower.grow(sample.target, weight, rng, rows := np.flatnonzero(weight > 0))
            tree = sample.in_own_units(pruned(tree, alpha, width) if alpha else tree)
            out = np.full(len(sample.whole), self.oob_score)
            out[sample.rows[rows]] = False
            outputs = np.zeros((len(rows := np.flatnonzero(out)), width))
            if len(rows):
                add_outputs(tree, sample.whole[rows], 0, np.ones(1), 1, vote, outputs)
            return tree, rows, outputs

        return pool((grow, (seed,), {}) for seed in seeds)

    def _out_of_bag(self, sample: Sample, totals: Array, counts: Array) -> dict[str, Any]:
        known = counts[sample.rows] > 0
        if known.sum() < 2:
            raise InputError("oob_score needs rows that some tree left out. Raise n_estimators.")
        if not known.all():
            warnings.warn(
                f"{np.sum(~known)} rows were in every tree's bag. oob_score_ leaves them out, and "
                "their out-of-bag predictions are NaN. Raise n_estimators.",
                stacklevel=3,
            )
        means = totals / np.where(counts, counts, np.nan)[:, None]
        found, target, weight = (
            means[sample.rows[known]],
            sample.target[known],
            sample.weight[known],
        )
        if sample.n_classes == 1:
            score = r_squared(target, found[:, 0] / sample.target_unit, weight)
            return {"oob_score": score, "oob_prediction": means[:, 0]}
        score = float(np.average(commonest(found) == target, weights=weight))
        return {"oob_score": score, "oob_decision_function": means}


def _bag(n: int, n_draws: int, chances: Array | None, rng: np.random.Generator) -> Array:
    """How often each row is drawn."""
    if chances is None and n_draws <= n:
        return np.bincount(rng.integers(n, size=n_draws), minlength=n).astype(float)
    return rng.multinomial(n_draws, np.full(n, 1 / n) if chances is None else chances).astype(float)


class RandomForestClassifier(ClassifierMixin, Forest):
    """A forest of classification trees, each grown on its own random draw of rows and features.

        P(k | x) = the mean over the trees of class k's share in the leaf of x

    It is a strong first choice for a table, and needs no scaling and little tuning. Beside
    scikit-learn's, it is faster and smaller, and splits on sets of categories. The features are
    ranked once for all the trees. A tree costs O(``max_features`` × n) for each of its levels, and
    about 45 bytes a node.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_features : int, float, "sqrt", "log2" or None
        How many features a node draws. None tries all, which is plain bagging.
    bootstrap : bool
        Draw each tree's rows with replacement, with chances in proportion to their weights.
    max_samples : int, float or None
        How many draws. A float is a share of the rows, and None is as many as there are rows.
    oob_score : bool
        Predict each row from the trees that left it out. That estimates the accuracy on new rows.
    voting : {"soft", "hard"}
        Average the leaves' shares, or count each tree's vote.
    criterion, max_depth, max_leaf_nodes, min_samples_split, min_samples_leaf, class_weight
        As for `DecisionTreeClassifier`.
    min_weight_fraction_leaf, min_impurity_decrease, ccp_alpha, categorical_features
        The same, but ``ccp_alpha`` must be a number.
    n_jobs : int or None
        Threads for fitting and predicting. Results do not depend on it.
    random_state : int, Generator, RandomState or None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list of DecisionTreeClassifier
    feature_importances_, is_categorical_, categories_
        As for `DecisionTreeClassifier`.
    oob_score_ : float
        The weighted accuracy out of the bag.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from siglearn.trees import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    >>> model.oob_score_ > 0.93, model.predict([[5.0, 3.4, float("nan"), 0.2]]).tolist()
    (True, [0])
    """

    _stored = (*TreeModel._stored, "classes", "oob_score", "oob_decision_function")
    _member = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: float | Literal["sqrt", "log2"] | None = "sqrt",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        voting: Literal["soft", "hard"] = "soft",
        criterion: Literal["gini", "entropy", "log_loss", "error"] = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.voting = voting
        self.criterion = criterion
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict_proba(self, X: Any) -> Array:
        """The mean share of each class, or with hard voting its share of the votes."""
        return self._mean(X)

    def predict(self, X: Any) -> Array:
        """The likeliest class. A tie goes to the first."""
        best = commonest(self._mean(X))
        return self.classes_[best]

    def _votes(self) -> bool:
        return check_choice("voting", self.voting, ("soft", "hard")) == "hard"


class RandomForestRegressor(Regressor, Forest):
    """A forest of regression trees, each grown on its own random draw of rows.

        f(x) = the mean over the trees of the mean y in the leaf of x

    It suits a table with interactions and unknown scales, and cannot extrapolate. It takes one
    real target, and is otherwise as `RandomForestClassifier`, in cost too.

    Parameters
    ----------
    n_estimators, bootstrap, max_samples, oob_score, n_jobs, random_state
        As for `RandomForestClassifier`.
    max_features : int, float, "sqrt", "log2" or None
        How many features a node draws. The default is all; a third of them is faster.
    criterion, max_depth, max_leaf_nodes, min_samples_split, min_samples_leaf
        As for `DecisionTreeRegressor`.
    min_weight_fraction_leaf, min_impurity_decrease, ccp_alpha, categorical_features
        The same, but ``ccp_alpha`` must be a number.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
    feature_importances_, is_categorical_, categories_
        As for `DecisionTreeClassifier`.
    oob_score_ : float
        The weighted R² out of the bag.
    oob_prediction_ : ndarray of shape (n_rows,)

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.trees import RandomForestRegressor
    >>> X = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    >>> model = RandomForestRegressor(random_state=0).fit(X, X[:, 1] ** 2)
    >>> model.feature_importances_.round(2).tolist()
    [0.0, 1.0, 0.0]
    """

    _stored = (*TreeModel._stored, "oob_score", "oob_prediction")
    _member = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_features: float | Literal["sqrt", "log2"] | None = 1.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        criterion: Literal["squared_error"] = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.oob_score = oob_score
        self.criterion = criterion
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict(self, X: Any) -> Array:
        """The mean of the trees' predictions."""
        return self._mean(X)[:, 0]
