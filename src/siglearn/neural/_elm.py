"""Extreme learning machines: a hidden layer that is drawn at random, and a ridge read-out."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.classifier import Classifier
from siglearn.core.parameters import check_integer, check_memory, check_random_state
from siglearn.core.regressor import Regressor
from siglearn.core.typing import Array
from siglearn.linear._ridge import Ridge
from siglearn.neural import _targets
from siglearn.neural._base import NeuralModel, apart, check_layers, layers_of
from siglearn.neural._network import Dense, check_activation
from siglearn.neural._scaling import Scaling
from siglearn.neural._torch import Place


@dataclass(repr=False, eq=False)
class _Machine(NeuralModel):
    n_components: int = 200
    _: KW_ONLY
    activation: str = "tanh"
    alpha: float | Sequence[float] | Literal["auto"] = "auto"
    scaling: Literal["columns", "shared"] | None = "columns"

    _stored: ClassVar[tuple[str, ...]] = "coefs", "intercepts", "activations", "alpha"
    _shown: ClassVar[tuple[str, ...]] = ("alpha",)

    activations_: tuple[str, ...] = field(init=False)

    def _fit(self, X: Any, table: Array, targets: _targets.Targets, Y: Array) -> Self:
        size, p = check_integer("n_components", self.n_components), table.shape[1]
        activation = check_activation("activation", self.activation)
        place, rng = Place.of(self.device).exact, check_random_state(self.random_state)
        rows = targets.of(table)
        need = 8 * size * (len(rows) + 3 * p + 6 * min(size, len(rows)))
        check_memory(need, f"A hidden layer of {size:,} units", "Lower n_components.")
        scaling = Scaling.of(rows, self.scaling, targets.weights)
        hidden = [(rng.standard_normal((p, size)) / math.sqrt(p), rng.standard_normal(size))]
        features = Dense.of(hidden, [activation]).run(hidden, scaling.apply(rows), place)
        ridge = Ridge(self.alpha).fit(features, Y, sample_weight=targets.weights)
        top = ridge.coef_.reshape(-1, size).T, np.atleast_1d(ridge.intercept_)
        layers = targets.scaling.for_raw_outputs(scaling.for_raw_inputs([*hidden, top]))
        learned = {"activations": (activation, "identity"), "alpha": vars(ridge)["alpha_"]}
        return self._adopt(X, p, **apart(layers), **learned, **targets.learned)

    def _outputs(self, X: Any) -> Array:
        rows, layers = self._rows(X, continues=True), layers_of(self)
        return Dense.of(layers, self.activations_).run(layers, rows, self._place)

    def _check_outputs(self, n_outputs: int) -> None:
        check_layers(layers_of(self), self.activations_, self.n_features_in_, n_outputs)


@dataclass(repr=False, eq=False)
class ELMRegressor(_Machine, Regressor):
    """An extreme learning machine: ridge regression on a random, fixed hidden layer.

        ŷ = f(xW + b) V + c,   W ~ N(0, 1/inputs),   b ~ N(0, 1)

    Only V and c are learned, in one step, so there is no step size and nothing to converge. It
    needs more units than a trained layer would, and costs O(rows × units²).

    Parameters
    ----------
    n_components : int
        The hidden units.
    activation : {"tanh", "relu", "logistic", "scaled_tanh", "identity"}
    alpha : "auto", float or sequence of float
        As in `siglearn.linear.Ridge`: a penalty on V, or a search by exact leave-one-out error.
    scaling, device, random_state
        As in `MLPClassifier`. The read-out is always solved on the processor.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        W and V, and b and c, in the units of X and y.
    activations_ : tuple of str
    alpha_ : float
    target_shape_ : tuple of int
        That of one row of y.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.neural import ELMRegressor
    >>> x = np.linspace(-3, 3, 60)[:, None]
    >>> ELMRegressor(random_state=0).fit(x, np.sin(x[:, 0])).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    _stored: ClassVar[tuple[str, ...]] = *_Machine._stored, "target_shape"

    target_shape_: tuple[int, ...] = field(init=False)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Draw the hidden layer, and solve for one target or several."""
        table = self._rows(X, continues=False)
        targets = _targets.numbers(self, y, len(table), sample_weight)
        return self._fit(X, table, targets, targets.scaling.apply(targets.Y))

    def predict(self, X: Any) -> Array:
        """The prediction for each row."""
        return self._outputs(X).reshape(-1, *self.target_shape_)

    def _check_state(self) -> None:
        self._check_outputs(math.prod(self.target_shape_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(kw_only=True, repr=False, eq=False)
class ELMClassifier(_Machine, Classifier):
    """An extreme learning machine for classes: it regresses on +1 for a row's own, and else −1.

    Its scores are not probabilities. It costs O(rows × units²).

    Parameters
    ----------
    n_components, activation, alpha, scaling, device, random_state
        As in `ELMRegressor`.
    class_weight : dict, "balanced" or None

    Attributes
    ----------
    classes_, coefs_, intercepts_, activations_, alpha_

    Examples
    --------
    >>> from siglearn.neural import ELMClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> ELMClassifier(alpha=0.001, random_state=0).fit(X, y).predict([[1, 0], [1, 1]]).tolist()
    ['odd', 'even']
    """

    class_weight: Any = None

    _stored: ClassVar[tuple[str, ...]] = *_Machine._stored, "classes"

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Draw the hidden layer, and solve for a score of each class."""
        table = self._rows(X, continues=False)
        targets = _targets.classes(self, y, len(table), sample_weight)
        own = targets.Y if targets.Y.ndim == 2 else targets.Y[:, None] == range(targets.n_outputs)
        return self._fit(X, table, targets, 2.0 * own - 1)

    def _scores(self, X: Any) -> Array:
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _check_state(self) -> None:
        self._check_outputs(len(self.classes_) if len(self.classes_) > 2 else 1)
