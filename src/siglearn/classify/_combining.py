"""Fixed rules, and learned weights, that fuse the probabilities of several classifiers."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from scipy.special import softmax
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable

from siglearn.classify._base import check_shapes
from siglearn.classify._logistic import LogisticRegression
from siglearn.classify._members import (
    all_take,
    check_member,
    fitted_copy,
    n_rows_of,
    probabilities_of,
)
from siglearn.classify._naive_bayes import NaiveBayes
from siglearn.classify._neighbors import KNeighborsClassifier
from siglearn.core.arrays import EPS, as_doubles
from siglearn.core.classifier import Classifier, check_labels, encode_labels
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, is_auto
from siglearn.core.tables import check_weights
from siglearn.core.threads import threads
from siglearn.core.typing import Array
from siglearn.stats._summary import triangularize

Rule = Literal["mean", "product", "geometric", "min", "max", "median", "majority"]
_WEIGHTED = "mean", "product", "geometric", "majority"
_ORDERED = {"min": np.min, "max": np.max, "median": np.median}


class CombiningClassifier(Classifier):
    """Several classifiers, fused by a fixed rule or by learned weights.

        P(k | x) ∝ rule(P₁(k | x), …, P_L(k | x))

    The mean forgives one bad member. The product is right for members that see independent
    evidence, but any one can veto a class, so probabilities count as 2⁻⁵² at least. It costs what
    the members do; with learned weights, one more fit of each for each fold.

    Parameters
    ----------
    estimators : list of (str, classifier), list of classifiers, or None
        A named member's parameters are ``name__parameter``. None is `LogisticRegression`,
        `NaiveBayes` and `KNeighborsClassifier`.
    rule : {"mean", "product", "geometric", "min", "max", "median", "majority"}
        The last counts votes, and needs no ``predict_proba``; its probabilities are their shares.
    weights : array of shape (n_members,), "auto" or None
        Factors in a mean or a vote, and powers in a product. ``"auto"`` finds those that sum to 1,
        and whose mean has the least squared error on rows that the members did not see.
    cv : int, splitter or list of folds
        For ``"auto"``. A number of folds is stratified.
    n_jobs : int or None
        Threads that fit the members.

    Attributes
    ----------
    classes_ : ndarray
    estimators_ : list
    weights_ : ndarray of shape (n_members,)
    rule_ : str
        ``rule``, as it was at the fit.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from siglearn.classify import CombiningClassifier, GaussianClassifier, NaiveBayes
    >>> members = [("naive", NaiveBayes()), ("linear", GaussianClassifier("tied"))]
    >>> model = CombiningClassifier(members, weights="auto").fit(*load_iris(return_X_y=True))
    >>> model.weights_.round(1)
    array([0., 1.])
    """

    _stored = ("classes", "estimators", "weights", "rule")
    _shown = ("weights",)

    estimators_: list[Any]
    weights_: Array
    rule_: str

    def __init__(
        self,
        estimators: Any = None,
        *,
        rule: Rule = "mean",
        weights: ArrayLike | Literal["auto"] | None = None,
        cv: Any = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.estimators = estimators
        self.rule = rule
        self.weights = weights
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a clone of each member, and learn their weights if asked."""
        rule = check_choice("rule", self.rule, (*_WEIGHTED, *_ORDERED))
        members, pool = self._members(), threads(self.n_jobs)
        if not members:
            raise InputError(f"estimators must list classifiers, but is {self.estimators!r}.")
        for i, member in enumerate(members):
            needs = "predict" if rule == "majority" else "predict_proba"
            check_member(f"estimators[{i}]", member, needs)
        shares, labels = (
            self._given_weights(rule, len(members)),
            check_labels(self, y, n_rows_of(X)),
        )
        try:
            splitter = check_cv(self.cv, labels, classifier=True)
        except ValueError as error:
            raise InputError(f"cv must be a number of folds or a splitter. {error}") from None
        classes = encode_labels(self, labels, len(labels), sample_weight).classes
        weights = check_weights(sample_weight, len(labels))
        fitted = list(pool((fitted_copy, (m, X, labels, weights), {}) for m in members))
        if shares is None:
            try:
                shares = _least_squares_weights(members, X, labels, weights, splitter, pool)
            except ValueError as error:
                raise InputError(
                    f'weights="auto" needs the members to fit each fold of cv, too. {error}'
                ) from error
        p = getattr(fitted[0], "n_features_in_", 1)
        return self._adopt(X, p, classes=classes, estimators=fitted, weights=shares, rule=rule)

    def predict_proba(self, X: Any) -> Array:
        """The fused probabilities, which sum to 1."""
        self._check_fitted()
        if (rule := self.rule_) == "majority":
            fused = self._votes(X)
        else:
            each = np.array([probabilities_of(m, X, self.classes_) for m in self.estimators_])
            if rule in ("product", "geometric"):
                powers = self.weights_ / (self.weights_.sum() if rule == "geometric" else 1)
                return softmax(np.tensordot(powers, np.log(np.maximum(each, EPS)), 1), axis=1)
            if rule == "mean":
                fused = np.tensordot(self.weights_, each, 1)
            else:
                fused = np.maximum(_ORDERED[rule](each, axis=0), EPS)  # type: ignore[operator]
        return fused / fused.sum(axis=1, keepdims=True)

    def rejects(self, X: Any) -> Array:
        """Whether no class has more than half of the members' votes, whatever the rule."""
        self._check_fitted()
        return 2 * self._votes(X).max(axis=1) <= self.weights_.sum() * (1 + 8 * EPS)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters and, if ``deep``, each named member and its own."""
        found = super().get_params(deep)
        for name, member in self._named().items() if deep else ():
            own = member.get_params() if hasattr(member, "get_params") else {}
            found |= {name: member} | {f"{name}__{key}": value for key, value in own.items()}
        return found

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of named members, or such members themselves."""
        self.estimators = params.pop("estimators", self.estimators)
        if (named := self._named()).keys() & params.keys():
            self.estimators = [(name, params.pop(name, member)) for name, member in named.items()]
        return super().set_params(**params)

    def _named(self) -> dict[str, Any]:
        listed = self.estimators if isinstance(self.estimators, list | tuple) else ()
        pairs = [item for item in listed if isinstance(item, tuple) and len(item) == 2]
        return {k: v for k, v in pairs if isinstance(k, str)} if len(pairs) == len(listed) else {}

    def _members(self) -> list[Any]:
        if self.estimators is None:
            return [LogisticRegression(), NaiveBayes(), KNeighborsClassifier()]
        if not isinstance(self.estimators, list | tuple):
            return []
        return [m[-1] if isinstance(m, tuple) and m else m for m in self.estimators]

    def _given_weights(self, rule: str, n: int) -> Array | None:
        names = {*self._named()} - {*self._get_param_names()}
        if self._named() and (len(names) < n or any("__" in name for name in names)):
            raise InputError(
                "The names in estimators must differ from each other and from the parameters, and "
                "hold no double underscore."
            )
        if self.weights is None:
            return np.ones(n)
        learns = is_auto(self.weights)
        if rule not in (("mean",) if learns else _WEIGHTED):
            raise InputError(f"rule={rule!r} cannot take weights={self.weights!r}.")
        if learns:
            return None
        weights = as_doubles("weights", self.weights, 1, real=True).copy()
        if len(weights) != n or weights.min() < 0 or not weights.any():
            raise InputError(
                f"weights must be {n} numbers, none negative and not all zero, but is {weights}."
            )
        return weights

    def _votes(self, X: Any) -> Array:
        votes = [np.asarray(m.predict(X))[:, None] == self.classes_ for m in self.estimators_]
        return np.tensordot(self.weights_, votes, 1)

    def _scores(self, X: Any) -> Array:
        fused = self.predict_proba(X)
        return fused[:, 1] - fused[:, 0] if fused.shape[1] == 2 else fused

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            check_choice("rule", self.rule_, (*_WEIGHTED, *_ORDERED))
            check_shapes(weights=(self.weights_, (len(self.estimators_),)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = all_take(self._members(), lambda tags: tags.allow_nan)
        tags.input_tags.sparse = all_take(self._members(), lambda tags: tags.sparse)
        return tags


def _least_squares_weights(
    members: list[Any], X: Any, labels: Array, weights: Array | None, splitter: Any, pool: Any
) -> Array:
    """The point of the simplex at which the members' mean errs least, out of fold."""
    (X,), classes = indexable(X), np.unique(labels)
    weights = np.ones(len(labels)) if weights is None else weights

    def errors(member: Any, train: Array, test: Array) -> Array:
        fitted = fitted_copy(member, _safe_indexing(X, train), labels[train], weights[train])
        found = probabilities_of(fitted, _safe_indexing(X, test), classes)
        return ((found - (labels[test, None] == classes)) * np.sqrt(weights[test, None])).ravel()

    root = np.zeros((0, len(members)))
    for fold in splitter.split(X, labels):
        columns = list(pool((errors, (member, *fold), {}) for member in members))
        root = triangularize(root, np.column_stack(columns))
    # Over w ≥ 0, ‖Rw‖² + (Σw − 1)² is least at a multiple of the best point of the simplex.
    system = np.vstack([root / (np.linalg.norm(root) or 1), np.ones(len(members))])
    found = nnls(system, np.r_[np.zeros(len(root)), 1])[0]
    return found / found.sum()
