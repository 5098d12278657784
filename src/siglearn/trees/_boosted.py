"""Gradient-boosted trees."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._losses import EpsilonInsensitiveLoss, SquaredLoss
from siglearn.core.parameters import check_choice, check_integer, check_number, check_random_state
from siglearn.core.regressor import Regressor
from siglearn.core.threads import threads
from siglearn.core.typing import Array, Seed
from siglearn.trees._additive import Additive, AdditiveClassifier
from siglearn.trees._bins import coarsened, ranked
from siglearn.trees._folds import dealt
from siglearn.trees._gradient import Booster
from siglearn.trees._grower import Grower
from siglearn.trees._losses import Absolute, Log, Loss, Squared
from siglearn.trees._model import Sample
from siglearn.trees._nodes import importances, joined
from siglearn.trees._rules import limits
from siglearn.trees._scan import NEWTON

_FEWEST_ROWS, _FEWEST_HELD, _N_FOLDS = 20, 200, 5
_LEAST_CURVATURE = 1e-3  # in a leaf, as a share of a row's mean weight


class BoostedTrees(Additive):
    """What the two kinds of boosted trees share."""

    _stored: ClassVar[tuple[str, ...]] = (
        *Additive._stored,
        "n_iter",
        "objective",
        "validation_loss",
    )
    _shown = ("n_iter", "feature_importances")

    n_estimators: int
    learning_rate: float
    alpha: float | Literal["auto"]
    max_bins: int
    validation_fraction: float | None
    n_iter_no_change: int
    n_jobs: int | None
    random_state: Seed
    n_iter_: int

    @abstractmethod
    def _loss(self) -> type[Loss]:
        """The loss to descend."""

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Boost afresh. A fit that fails leaves the model as it was."""
        n_rounds, kind = check_integer("n_estimators", self.n_estimators), self._loss()
        rate = check_number("learning_rate", self.learning_rate, "(0, 2)")
        patience = check_integer("n_iter_no_change", self.n_iter_no_change)
        rng, _ = check_random_state(self.random_state), threads(self.n_jobs)
        sample = self._sample(X, y, sample_weight, self.categorical_features)
        loss, folds = kind(sample.target, sample.weight), self._folds(sample, rng)
        booster, learned = Booster(sample, self._grower(sample), loss, rate, rng), {}
        unit = sample.target_unit ** (2 if kind is Squared else 1)
        if folds:
            rounds, losses = booster.search(folds, n_rounds, patience)
            n_rounds, learned = len(rounds), {"validation_loss": losses * unit}
        held = folds[0] if len(folds) == 1 else np.zeros(len(sample.X), bool)
        if len(folds) != 1:
            rounds = list(islice(booster.rounds(held), n_rounds))
        trees = joined([tree for each in rounds for tree in each.trees])
        return self._learn(
            X,
            sample,
            trees=sample.in_own_units(trees),
            intercept=booster.start * sample.target_unit,
            n_iter=n_rounds,
            objective=np.array([r.training for r in rounds]) * unit / sample.weight[~held].sum(),
            **learned,
        )

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the gain of all the splits."""
        self._check_fitted()
        return importances(self._trees, self.n_features_in_)

    @property
    def _scales(self) -> Array:
        return np.ones((len(self._trees.roots) - 1) // max(self._cycle, 1))

    def _grower(self, sample: Sample) -> Grower:
        (n, p), max_bins = sample.X.shape, check_integer("max_bins", self.max_bins, 2)
        given = self.get_params(deep=False)
        chosen = {
            "max_leaf_nodes": np.clip(n // 125, 8, 31),
            "min_samples_leaf": np.clip(n // 10, 1, 10),
            # Weights that sum to 1 are no counts, and a fixed penalty would swamp them.
            "alpha": 0.1 * min(sample.weight.mean() * sample.weight_unit, 1),
        }
        given |= {name: value for name, value in chosen.items() if str(given[name]) == "auto"}
        rule = limits(given, NEWTON, n, p)._replace(
            alpha=check_number("alpha", given["alpha"], "[0, inf)") / sample.weight_unit,
            min_weight=float(_LEAST_CURVATURE * sample.weight.mean()),
        )
        if not rule.max_leaves:  # histograms are kept for a known number of leaves
            rule = rule._replace(max_leaves=min(2 ** min(rule.max_depth, 32), n))
        return Grower(
            coarsened(ranked(sample.X, sample.categorical), sample.weight, max_bins), rule
        )

    def _folds(self, sample: Sample, rng: np.random.Generator) -> list[Array]:
        """Masks of the rows to hold out: none, one, or where one would be too small, several."""
        if self.validation_fraction is None:
            return []
        share = check_number("validation_fraction", self.validation_fraction, "(0, 0.5]")
        several = share * len(sample.X) < _FEWEST_HELD
        folds = dealt(sample.target, sample.n_classes, 1 / _N_FOLDS if several else share, rng)
        masks = [folds == fold for fold in range(_N_FOLDS if several else 1)]
        return [held for held in masks if held.any() and len(held) >= _FEWEST_ROWS]


class BoostedTreesClassifier(AdditiveClassifier, BoostedTrees):
    """Gradient boosting of the log loss: small trees, each a Newton step from those before it.

        F ← F + ν tree,  with the value −G / (H + α) in a leaf

    G and H sum the gradient and the curvature of the loss over the leaf's rows, and no step
    exceeds 10. It is often the most accurate model of a large table. Splits are sought in
    histograms, and the winner is then placed exactly. A round costs O(n p) for each level of a
    tree, and has one tree for two classes or else one for each.

    Parameters
    ----------
    n_estimators : int
        The most rounds.
    learning_rate : float
        ν. A smaller one is a little more accurate, and needs more rounds.
    max_leaf_nodes : int, "auto" or None
        "auto" is one for every 125 rows, but from 8 to 31.
    max_depth : int or None
    min_samples_leaf : int, float or "auto"
        The fewest rows in a leaf, or their share. "auto" is a tenth of the rows, but at most 10.
        The categories that have fewer rows than this in a node all go the same way there.
    alpha : float or "auto"
        The penalty on squared leaf values, in the units of ``sample_weight``. "auto" is 0.1, or a
        tenth of the mean weight if that is less.
    max_features : int, float, "sqrt", "log2" or None
        How many features a node draws.
    max_bins : int
        The cells of a histogram. A feature with no more values than this is searched exactly.
    validation_fraction : float or None
        The share of rows held out to choose the number of rounds. If that is under 200 rows, five
        folds choose it and all the rows are then fitted. With None, or under 20 rows, every round
        is made.
    n_iter_no_change : int
        Stop when the held-out loss has not fallen for so many rounds, and keep the best.
    class_weight, categorical_features
        As for `DecisionTreeClassifier`.
    n_jobs : int or None
        Threads for predicting. Results do not depend on it.
    random_state : int, Generator, RandomState or None
        For the held-out rows and ``max_features``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The rounds kept. If it is ``n_estimators``, more may help.
    objective_, validation_loss_ : ndarray
        The mean loss of the training rows after each round kept, and of the held-out rows after
        each round made.
    intercept_ : ndarray
        The score before the first round.
    feature_importances_, is_categorical_, categories_
        As for `DecisionTreeClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.trees import BoostedTreesClassifier
    >>> X = np.random.default_rng(0).standard_normal((1000, 2))
    >>> y = np.where(np.hypot(*X.T) < 1, "inside", "outside")
    >>> BoostedTreesClassifier(random_state=0).fit(X, y).predict([[0, 0], [1, 1]]).tolist()
    ['inside', 'outside']
    """

    _stored = (*BoostedTrees._stored, "classes")

    def __init__(
        self,
        *,
        n_estimators: int = 500,
        learning_rate: float = 0.1,
        max_leaf_nodes: int | Literal["auto"] | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: float | Literal["auto"] = "auto",
        alpha: float | Literal["auto"] = "auto",
        max_features: float | Literal["sqrt", "log2"] | None = None,
        max_bins: int = 255,
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.alpha = alpha
        self.max_features = max_features
        self.max_bins = max_bins
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _loss(self) -> type[Loss]:
        return Log


class BoostedTreesRegressor(Regressor, BoostedTrees):
    """Gradient boosting for one real target: small trees, each fitted to what is left over.

        F ← F + ν tree,  with the value Σ w (y − F) / (Σ w + α) in a leaf

    With the absolute loss, which bears outliers, a tree is fitted to the signs of y − F and a
    leaf holds their median. It is otherwise as `BoostedTreesClassifier`, in use and in cost.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error"}
        (y − F)²/2 or |y − F|. ``SquaredLoss()`` and ``EpsilonInsensitiveLoss(0)`` mean the same.
    n_estimators, learning_rate, max_leaf_nodes, max_depth, min_samples_leaf, alpha, max_features
        As for `BoostedTreesClassifier`.
    max_bins, validation_fraction, n_iter_no_change, categorical_features, n_jobs, random_state
        The same.

    Attributes
    ----------
    n_iter_, objective_, validation_loss_, intercept_
        As for `BoostedTreesClassifier`.
    feature_importances_, is_categorical_, categories_
        The same.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.trees import BoostedTreesRegressor
    >>> X = np.linspace(0, 3, 500)[:, None]
    >>> model = BoostedTreesRegressor(random_state=0).fit(X, X[:, 0] ** 2)
    >>> model.predict([[1], [2]]).round(1).tolist()
    [1.0, 4.0]
    """

    def __init__(
        self,
        *,
        loss: Any = "squared_error",
        n_estimators: int = 500,
        learning_rate: float = 0.1,
        max_leaf_nodes: int | Literal["auto"] | None = "auto",
        max_depth: int | None = None,
        min_samples_leaf: float | Literal["auto"] = "auto",
        alpha: float | Literal["auto"] = "auto",
        max_features: float | Literal["sqrt", "log2"] | None = None,
        max_bins: int = 255,
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.loss = loss
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.alpha = alpha
        self.max_features = max_features
        self.max_bins = max_bins
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict(self, X: Any) -> Array:
        """The sum of the trees, and the intercept."""
        return self._sum(X)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return (totals[:, 0] for totals in self._stages(X))

    def _loss(self) -> type[Loss]:
        if isinstance(self.loss, SquaredLoss):
            return Squared
        if isinstance(self.loss, EpsilonInsensitiveLoss) and self.loss.epsilon == 0:
            return Absolute
        named: dict[str, type[Loss]] = {"squared_error": Squared, "absolute_error": Absolute}
        return named[check_choice("loss", self.loss, named)]
