"""What the models of two tables with the same rows share."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.core.errors import InputError
from siglearn.core.regressor import Regressor, each_target
from siglearn.core.tables import check_target, check_values
from siglearn.core.typing import Array
from siglearn.latent._base import Transformer, check_enough, phases
from siglearn.latent._whitening import whitening
from siglearn.stats._summary import Summary


class View(NamedTuple):
    """One table: a root of its covariance, which stands for its rows, and its whitening matrix."""

    rows: Array
    white: Array

    @classmethod
    def of(cls, name: str, joint: Summary, columns: slice) -> Self:
        """Some columns of a summary. Those that are constant but for rounding become zero."""
        own = joint._replace(
            origin=joint.origin[columns],
            offset=joint.offset[columns],
            root=joint.root[:, columns],
            precision=joint.precision[columns],
        )
        if not (found := whitening(own)).rank:
            raise InputError(f"{name} does not vary, so it has no components.")
        rows = own.root * found.forward.any(axis=1) / np.sqrt(joint.weight - 1)
        return cls(rows, found.forward * np.sqrt(1 - 1 / joint.weight))

    @property
    def rank(self) -> int:
        """Of the centred table."""
        return self.white.shape[1]


class TwoViews(Transformer, Regressor):
    """Pairs of directions, one in X and one in y, and the regression of y on those of X."""

    _shapes: ClassVar = {
        "x_rotations": "am",
        "y_rotations": "bm",
        "x_mean": "a",
        "y_mean": "b",
        "y_loadings": "qm",
        "target_mean": None,
        "correlations": "m",
        "coef": None,
        "intercept": None,
        "n_components": "",
    }
    _shown = ("correlations",)

    x_rotations_: Array
    y_rotations_: Array
    x_mean_: Array
    y_mean_: Array
    y_loadings_: Array
    target_mean_: Any

    @abstractmethod
    def _directions(self, x: View, y: View, n_rows: int) -> tuple[Array, Array]:
        """The columns that turn centred rows into scores."""

    def _pair(self, X: Any, y: Any) -> tuple[Array, Array]:
        rows = self._table(X, continues=False)
        target = check_values("y", check_target(self, y, n_rows=len(rows), several=True))
        check_enough(len(rows), type(self).__name__)
        return rows, target

    def _learn(self, rows: Array, features: Array, target: Array) -> dict[str, Any]:
        """All that is stored, from the two views and the target, which may be the second view."""
        (n, a), b = rows.shape, features.shape[1]
        columns = target.reshape(n, -1)
        apart = not np.may_share_memory(features, columns)
        joint = Summary.of(rows, features, *[columns] * apart, triangular=False)
        x, y = View.of("X", joint, slice(a)), View.of("y", joint, slice(a, a + b))
        left, right = self._directions(x, y, n)
        turns = phases(left.T)
        left, right = left * turns, right * turns
        u, v = x.rows @ left, y.rows @ right
        sizes = [np.hypot.reduce(abs(scores), axis=0) for scores in (u, v)]
        u, v = u / sizes[0], v / np.where(sizes[1], sizes[1], 1)
        own = slice(-columns.shape[1], None)
        loadings = linalg.lstsq(u, joint.root[:, own] / np.sqrt(n - 1))[0].T / sizes[0]
        coef, mean = loadings @ left.T, joint.mean
        return {
            "x_rotations": left,
            "y_rotations": right,
            "x_mean": mean[:a],
            "y_mean": mean[a : a + b],
            "y_loadings": loadings,
            "target_mean": each_target(mean[own], target.shape[1:]),
            "correlations": np.clip(np.einsum("ij,ij->j", u.conj(), v).real, 0, 1),
            "coef": coef.reshape(*target.shape[1:], a),
            "intercept": each_target(mean[own] - coef @ mean[:a], target.shape[1:]),
            "n_components": left.shape[1],
        }

    def _features(self, view: str, rows: Array) -> Array:
        return rows

    def _x_scores(self, X: Any) -> Array:
        rows = self._features("x", self._rows(X, continues=True))
        return (rows - self.x_mean_) @ self.x_rotations_

    def transform(self, X: Any, y: ArrayLike | None = None) -> Any:
        """The scores of X; or, if y is given, a pair of the scores of both."""
        scores = self._x_scores(X)
        if y is None:
            return scores
        target = check_values("y", check_target(self, y, n_rows=len(scores), several=True))
        if (width := target.size // len(target)) != len(self.y_loadings_):
            raise InputError(f"y must have {len(self.y_loadings_)} column(s), but has {width}.")
        features = self._features("y", target.reshape(len(target), -1))
        return scores, (features - self.y_mean_) @ self.y_rotations_

    def predict(self, X: Any) -> Array:
        """The least-squares estimate of y from the scores of X."""
        fitted = self._x_scores(X) @ self.y_loadings_.T + self.target_mean_
        return fitted.reshape(len(fitted), *np.shape(self.target_mean_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
