"""AdaBoost and LogitBoost, over any base learner."""

import math
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.utils import get_tags

from siglearn.core.classifier import check_labels, codes_of
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_number, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.trees._additive import AdditiveClassifier
from siglearn.trees._decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from siglearn.trees._learners import AnyLearner, Committee, TreeLearner
from siglearn.trees._losses import Log
from siglearn.trees._model import Sample
from siglearn.trees._nodes import Trees, importances, member

_LEAST_ERROR, _LEAST_WEIGHT, _MOST_RESPONSE = 1e-12, 1e-300, 4.0

Rounds = tuple[list[Any], dict[str, Any]]


class AdaBoostClassifier(AdditiveClassifier):
    """Boosting: a weighted vote of weak learners, each fitted to what the others got wrong.

        a = ν (ln((1 − ε)/ε) + ln(K − 1)),  and the weight of each wrong row grows by eᵃ

    Here ε is a learner's weighted error and K the number of classes (SAMME). It suits clean
    labels; LogitBoost bears wrong ones better. Beside scikit-learn's, it sorts the features only
    once, so that a stump costs O(n p); takes categories, gaps and learners without weights; and
    gives margins and a bound on the error.

    Parameters
    ----------
    estimator : estimator or None
        A classifier, or for LogitBoost a regressor. None is a tree of depth 1.
    n_estimators : int
        The rounds. AdaBoost stops sooner at a learner that is perfect, or no better than chance.
    learning_rate : float
        ν, which scales every learner's say.
    method : {"adaboost", "logitboost"}
        The second takes Newton steps on the log loss. Of more than two classes, it fits a learner
        for each in every round.
    categorical_features : "from_dtype", None, list of indices or names, or mask
        As for `DecisionTreeClassifier`. With the default, the estimator's own setting serves.
    random_state : int, Generator, RandomState or None
        It seeds the learners.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    estimators_ : list
        The learners, round after round.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_rounds,)
        Each round's a, and its ε. LogitBoost has no ε.
    error_bound_ : ndarray of shape (n_rounds,)
        What the weighted training error cannot exceed after each round: Π 2√(ε(1 − ε)) for two
        classes and ν = 1, and for LogitBoost the mean log loss in bits.
    intercept_ : ndarray
        The score before the first round.
    feature_importances_, is_categorical_, categories_
        As for `DecisionTreeClassifier`.

    Examples
    --------
    >>> from siglearn.trees import AdaBoostClassifier
    >>> X, y = [[1], [2], [3], [4], [5]], ["out", "in", "in", "out", "out"]
    >>> model = AdaBoostClassifier(n_estimators=20).fit(X, y)
    >>> model.predict([[2.4], [9]]).tolist(), bool(model.margins(X, y).min() > 0)
    (['in', 'out'], True)
    """

    _stored = (
        *AdditiveClassifier._stored,
        *("classes", "estimator_weights", "estimator_errors", "error_bound"),
    )
    _records = {"trees": Trees, "committee": Committee}  # noqa: RUF012
    _shown = ("feature_importances",)

    estimator_weights_: Array
    _committee: Committee

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 200,
        learning_rate: float = 1.0,
        method: Literal["adaboost", "logitboost"] = "adaboost",
        categorical_features: Any = "from_dtype",
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.method = method
        self.categorical_features = categorical_features
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Boost afresh. A fit that fails leaves the model as it was."""
        votes = check_choice("method", self.method, ("adaboost", "logitboost")) == "adaboost"
        base, n_rounds = self._base(votes), check_integer("n_estimators", self.n_estimators)
        rate = check_number("learning_rate", self.learning_rate, "(0, 1e6]")
        rng, wanted = check_random_state(self.random_state), self.categorical_features
        if isinstance(wanted, str) and wanted == "from_dtype":
            wanted = getattr(base, "categorical_features", wanted)
        sample = self._sample(X, y, sample_weight, wanted)
        learner = (TreeLearner if TreeLearner.suits(base) else AnyLearner)(base, sample, votes, rng)
        members, learned = (_samme if votes else _logitboost)(learner, sample, n_rounds, rate)
        return self._learn(X, sample, **learner.record(members), **learned)

    def margins(self, X: Any, y: ArrayLike, n_rounds: int | None = None) -> Array:
        """How far each row's own class leads its best rival, after so many rounds or all.

        For AdaBoost it is a share of all the votes, from −1 to 1. For LogitBoost it is log-odds.
        """
        stop = None if n_rounds is None else check_integer("n_rounds", n_rounds)
        totals = self._sum(X, stop)
        if totals.shape[1] == 1:
            totals = np.c_[np.zeros(len(totals)), totals]
        own = np.arange(len(totals)), codes_of(check_labels(self, y, len(totals)), self.classes_)
        lead, totals[own] = totals[own], -np.inf
        return (lead - totals.max(axis=1)) / (self._scales[:stop].sum() if self._votes else 1)

    @property
    def estimators_(self) -> list[Any]:
        """The learners. Trees of this package answer with labels, and others with their places."""
        self._check_fitted()
        if hasattr(self, "_committee"):
            return self._committee.members
        base = self._base(self._votes)
        return [
            self._share_columns(clone(base), member(self._trees, t))
            for t in range(len(self._trees.roots) - 1)
        ]

    @property
    def feature_importances_(self) -> Array:
        """The learners' importances, if they have any, weighted by their say."""
        self._check_fitted()
        scales = self._scales.repeat(self._cycle)
        if hasattr(self, "_committee"):
            return scales @ [m.feature_importances_ for m in self.estimators_] / scales.sum()
        return importances(self._trees, self.n_features_in_, scales)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags.allow_nan = get_tags(self.estimator).input_tags.allow_nan
        return tags

    @property
    def _prefers_standard_inputs(self) -> bool:  # type: ignore[override]
        return getattr(self.estimator, "_prefers_standard_inputs", self.estimator is not None)

    @property
    def _scales(self) -> Array:
        return self.estimator_weights_

    @property
    def _votes(self) -> bool:
        return hasattr(self, "estimator_errors_")

    def _base(self, votes: bool) -> Any:
        base = self.estimator
        if base is None:
            return (DecisionTreeClassifier if votes else DecisionTreeRegressor)(max_depth=1)
        if not (
            isinstance(base, BaseEstimator) and (is_classifier if votes else is_regressor)(base)
        ):
            raise InputError(
                f"With method={self.method!r}, estimator must be a "
                f"{'classifier' if votes else 'regressor'} or None, but is {base!r}."
            )
        return base

    def _totals(
        self, rows: Array, scales: Array, width: int, cycle: int = 1, vote: bool = False
    ) -> Array:
        if not hasattr(self, "_committee"):
            return super()._totals(rows, scales, width, cycle, vote)
        self._add(rows, 0, scales, totals := np.zeros((len(rows), width)))
        return totals

    def _add(self, rows: Array, start: int, scales: Array, totals: Array) -> None:
        if not hasattr(self, "_committee"):
            super()._add(rows, start, scales, totals)
            return
        for t, scale in enumerate(scales, start):
            said = np.ravel(self._committee.members[t].predict(rows))
            if self._votes:
                totals[np.arange(len(rows)), said.astype(int)] += scale
            else:
                totals[:, t % self._cycle] += scale * said

    def _check_trees(self) -> None:
        if hasattr(self, "_committee"):
            self._check_terms(len(self._committee.members))
        else:
            super()._check_trees()


def _samme(learner: Any, sample: Sample, n_rounds: int, rate: float) -> Rounds:
    K, weight = sample.n_classes, sample.weight / sample.weight.sum()
    members, says, errors = [], [], []
    for _ in range(n_rounds):
        model, said = learner.fit(sample.target, weight)
        wrong = said != sample.target
        error = float((weight * wrong).sum())
        if error >= 1 - 1 / K - _LEAST_ERROR:
            break
        clipped = error or _LEAST_ERROR
        members.append(model)
        errors.append(error)
        says.append(rate * math.log((K - 1) * (1 - clipped) / clipped))
        if not error:
            break
        # Shrinking the right rows cannot overflow, as growing the wrong ones could.
        weight *= np.maximum(wrong, math.exp(-says[-1]))
        weight = np.maximum(weight / weight.sum(), _LEAST_WEIGHT)
    if not members:
        raise InputError(
            "The first learner is no better than chance, so there is nothing to boost. "
            "Pass a stronger estimator, such as a deeper tree."
        )
    # A row that the vote gets wrong has at most half of it, so Π exp(±a/2) is at least 1 there.
    a, e = np.array(says), np.array(errors)
    with np.errstate(divide="ignore"):
        logs = np.cumsum(np.logaddexp(np.log(e) + a / 2, np.log1p(-e) - a / 2))
    learned = {"estimator_weights": a, "estimator_errors": e, "intercept": np.zeros(K)}
    return members, learned | {"error_bound": np.exp(np.minimum(logs, 0))}


def _logitboost(learner: Any, sample: Sample, n_rounds: int, rate: float) -> Rounds:
    loss = Log(sample.target, np.maximum(sample.weight / sample.weight.sum(), _LEAST_WEIGHT))
    start, members, bounds = loss.start(), [], []
    scores = start[:, None].repeat(len(sample.X), axis=1)
    say = rate * (1 - 1 / len(start) or 1)
    _, slopes, curvatures = loss.at(scores)
    for _ in range(n_rounds):
        for score, slope, curvature in zip(scores, slopes, curvatures, strict=True):
            response = np.clip(slope / curvature, -_MOST_RESPONSE, _MOST_RESPONSE)
            model, said = learner.fit(response, curvature / curvature.sum())
            members.append(model)
            score += say * said
        losses, slopes, curvatures = loss.at(scores)
        bounds.append(min(losses.sum() / math.log(2), 1.0))
    says = np.full(n_rounds, say)
    return members, {"estimator_weights": says, "intercept": start, "error_bound": np.array(bounds)}
