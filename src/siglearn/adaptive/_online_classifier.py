"""Linear classification by online gradient steps, such as those of Pegasos."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from siglearn.adaptive._online_engine import OnlineEngine, build_engine
from siglearn.adaptive._online_learner import OnlineLearner
from siglearn.convex._losses import HingeLoss, LogisticLoss
from siglearn.core.classifier import check_labels
from siglearn.core.errors import InputError
from siglearn.core.stream import Layout
from siglearn.core.typing import Array


class OnlineClassifier(ClassifierMixin, OnlineLearner):
    """A linear classifier that learns from one row at a time: by default, a Pegasos SVM.

        θ ← (1 − 1/n)θ + yₙxₙ/(αn) if the margin yₙ(xₙθ + b) is at most 1, else (1 − 1/n)θ

    That minimises the mean hinge loss plus α‖θ‖²/2, as an SVM with C = 1/(αN) does on N rows. Any
    other convex loss, penalty and constraint are taken as by `OnlineRegressor`. Three classes or
    more are each learned against the rest. Rows are dense or sparse; a step costs O(non-zeros) for
    each class, or more with some options: see ``docs/online-learners.md``.

    Parameters
    ----------
    loss : object or None
        A loss of `siglearn.convex`, or any object with ``gradient(margins)``. None is `HingeLoss`.
        `LogisticLoss` gives probabilities, and a loss of residuals fits targets of ±1.
    penalty, constraint : object or None
        As for `OnlineRegressor`. They hold for each class's coefficients.
    alpha : float or None
        Adds the penalty α‖θ‖²/2. None is 1e-4 for Pegasos steps with no ``penalty``, and else 0.
    step_size : float or None
    schedule : {"auto", "pegasos", "sqrt", "constant", "inverse"}
        ``"auto"`` is ``"pegasos"`` for the hinge loss with a ridge penalty, unless a step size,
        momentum, gradient averaging or a preconditioner is asked for. Otherwise it is as for
        `OnlineRegressor`.
    preconditioner, regularization, momentum, batch_size, average, average_gradients, window
        As for `OnlineRegressor`.
    fit_intercept, n_passes, shuffle, random_state, nan_policy
        As for `OnlineRegressor`. Rows that are sorted by class need ``shuffle``, and a small table
        needs many passes.

    Attributes
    ----------
    classes_ : ndarray
    coef_ : ndarray of shape (1, p) or (n_classes, p)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_samples_seen_, n_skipped_ : int

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.adaptive import OnlineClassifier
    >>> X = np.random.default_rng(0).standard_normal((10_000, 2))
    >>> y = np.where(X[:, 0] > X[:, 1], "right", "left")
    >>> model = OnlineClassifier()
    >>> prediction, wrong = model.process(X, y)
    >>> bool(wrong[5000:].mean() < 0.03), model.predict([[3, 0], [0, 3]]).tolist()
    (True, ['right', 'left'])
    """

    _default_loss = HingeLoss

    classes_: Array

    def process(
        self, X: Any, y: ArrayLike, *, adapt: ArrayLike = True, classes: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Classify each row of the next chunk, and then learn from it.

        However a stream is cut into chunks, the results are the same to the last bit. A call that
        raises leaves the model as it was.

        Parameters
        ----------
        X : array or sparse matrix of shape (n, p)
        y : array of shape (n,)
            Labels. NaN and None are gaps.
        adapt : bool or array of n bools
            Which rows to learn from.
        classes : array or None
            Every label that the stream may hold. None takes those of its first chunk.

        Returns
        -------
        prediction : ndarray of shape (n,)
            The class of each row, chosen before learning from it.
        wrong : ndarray of n bools
            Where that is not the label. A gap is not wrong.
        """
        self._declare(classes)
        outputs, places = self._stream(X, y, adapt, strict=False)
        chosen = _choose(outputs.T)
        labels = getattr(self, "classes_", np.asarray(y if classes is None else classes))
        return labels[chosen], (chosen != places) & (places >= 0)

    def partial_fit(self, X: Any, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Continue with more rows, as `process` does."""
        self._declare(classes)
        self._stream(X, y, True, strict=True)
        return self

    def decision_function(self, X: Any) -> Array:
        """The score of each class. Of two classes, one score that is positive for the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        chosen = _choose(self._scores(X))
        return self.classes_[chosen]

    @available_if(lambda self: isinstance(self.loss, LogisticLoss))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """For `LogisticLoss`: each class's probability against the rest, scaled to sum to 1."""
        return _probabilities(self._scores(X))

    @property
    def coef_(self) -> Array:
        """The coefficients that it predicts with: a row for each class, or one for two."""
        return self._running().weights()[:, :-1]

    @property
    def intercept_(self) -> Array:
        """The scores of a row of zeros."""
        return self._running().weights()[:, -1]

    def _follow(self, X: Array, y: Array, adapt: Array) -> dict[str, Array]:
        """What `siglearn apply` writes as it learns."""
        scores = self._stream(X, y, adapt, strict=False)[0].T
        answers = {"prediction": self.classes_[_choose(scores)]}
        if hasattr(self, "predict_proba"):
            names = (f"probability_{label}" for label in self.classes_)
            answers |= zip(names, _probabilities(scores).T, strict=True)
        return answers

    def _build(self, layout: Layout) -> OnlineEngine:
        self._check_fitting()
        n_classes = len(getattr(self, "classes_", ()))
        return build_engine(self, layout, n_classes if n_classes > 2 else 1, classifies=True)

    def _fresh(self, like: Any = None) -> Self:
        fresh = super()._fresh()
        fresh._declare(getattr(like, "classes_", None))
        return fresh

    def _declare(self, classes: ArrayLike | None) -> None:
        if classes is None:
            return
        if _gaps(given := np.ravel(classes)).any():
            raise InputError(f"classes must be labels, but has a gap: {given.tolist()}.")
        labels = self._distinct("classes", given)
        if self._engine is None:
            self.classes_ = labels
        elif labels.tolist() != self.classes_.tolist():
            raise InputError(
                f"classes is {labels.tolist()}, but the stream began with "
                f"{self.classes_.tolist()}. Call reset() to start another."
            )

    def _distinct(self, name: str, labels: Array) -> Array:
        try:
            classes = np.unique(_without_repeats(labels))
        except TypeError as error:
            raise InputError(f"{name} must hold labels of one kind: {error}") from None
        if len(classes) < 2:
            found = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no label"
            raise InputError(
                f"{name} has {found}, and {type(self).__name__} needs at least two. If more will "
                "come, list them all in the classes of the first process or partial_fit."
            )
        # Objects that are all numbers or all bools become an array of that type.
        classes = np.array(classes.tolist()) if classes.dtype == object else classes
        check_labels(self, classes.repeat(3), 3 * len(classes))  # lone labels would draw a warning
        return classes.astype(object) if classes.dtype.kind == "U" else classes

    def _read_targets(self, y: Any, X: Any) -> Array:
        labels = np.asarray(y)
        if "c" in (X.dtype.kind, labels.dtype.kind):
            raise InputError(
                "Complex data not supported: pass real and imaginary parts as columns."
            )
        if labels.shape != X.shape[:1]:
            if y is None or labels.shape != (X.shape[0], 1):
                check_labels(self, y, X.shape[0])
            labels = column_or_1d(labels, warn=True)
        gaps = np.ma.getmaskarray(y).ravel() if np.ma.isMaskedArray(y) else False
        gaps = gaps | _gaps(labels if hasattr(y, "dtype") else np.array(y, object).ravel())
        if gaps.any() and self.nan_policy != "omit":
            raise InputError(
                f"y[{gaps.argmax()}] is NaN, infinite or missing. Every row needs a label; "
                'nan_policy="omit" skips those that have none.'
            )
        places = np.full(len(labels), -1)
        if len(labels):
            known = labels[~gaps] if gaps.any() else labels
            if not hasattr(self, "classes_"):
                self.classes_ = self._distinct("y", known)
            places[~gaps] = _places(known, self.classes_)
            if (unknown := (places < 0) & ~gaps).any():
                raise InputError(
                    f"y[{unknown.argmax()}] is {labels[unknown].tolist()[0]!r}, but the classes "
                    f"are {self.classes_.tolist()}. List them all in the first call's classes."
                )
        return places

    def _export_state(self) -> dict[str, Any]:
        state = super()._export_state()
        return state and state | {"classes": self.classes_}

    def _import_state(self, state: dict[str, Any]) -> None:
        if state:
            self._declare(state["classes"])
        super()._import_state(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # one pass over a small table is not a full fit
        return tags


def _gaps(labels: Array) -> Array:
    if labels.dtype == object:
        # Compared with itself, pandas' NA is neither equal nor unequal.
        items = labels.tolist()
        return np.array(
            [a is None or not isinstance(a == a, bool | np.bool_) or a != a for a in items], bool
        )
    return ~np.isfinite(labels) if labels.dtype.kind == "f" else np.zeros(len(labels), bool)


def _without_repeats(labels: Array) -> Array:
    """Most labels are repeats, and sorting them all would take a tenth of a pass or more."""
    if labels.dtype.kind in "biuf" and labels.size:
        ends = np.array([labels.min(), labels.max()])
        return ends if ((labels == ends[0]) | (labels == ends[1])).all() else labels
    return np.array([*{*labels}], object) if labels.dtype == object else labels


def _places(labels: Array, classes: Array) -> Array:
    """The place of each label among the classes, or −1."""
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        if len(classes) == 2:
            return 2 * (labels == classes[1]) + (labels == classes[0]) - 1
        places = np.minimum(classes.searchsorted(labels), len(classes) - 1)
        return np.where(classes[places] == labels, places, -1)
    index = {label: place for place, label in enumerate(classes.tolist())}
    return np.array([index.get(label, -1) for label in labels.tolist()], int)


def _choose(scores: Array) -> Array:
    return scores.argmax(axis=1) if scores.shape[1] > 1 else 1 * (scores[:, 0] > 0)


def _probabilities(scores: Array) -> Array:
    return softmax(log_expit(np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores), 1)
