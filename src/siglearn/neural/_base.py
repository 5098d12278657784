"""What the estimators of this package share: parameters, inputs and stored layers."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from siglearn.classify._base import check_shapes, real_rows
from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.estimator import BatchEstimator
from siglearn.core.tables import check_values
from siglearn.core.typing import Array, Seed
from siglearn.neural._network import Dense, check_activation
from siglearn.neural._scaling import Layer, Scaling
from siglearn.neural._solvers import SOLVERS
from siglearn.neural._torch import Place, load_torch

HISTORY = "objective", "n_iter", "converged"


@dataclass(kw_only=True, repr=False, eq=False)
class NeuralModel(BatchEstimator):
    """A model that keeps its weights in NumPy, and goes to PyTorch only to compute."""

    device: str = "cpu"
    random_state: Seed = None

    @property
    def _prefers_standard_inputs(self) -> bool:
        return False  # it scales them by itself

    @property
    def _place(self) -> Place:
        """Where a fitted model answers. One that has left its GPU behind uses the processor."""
        return Place.of(self.device, or_cpu=True).exact

    def _load_extras(self) -> None:
        load_torch()

    def _rows(self, X: Any, *, continues: bool) -> Array:
        if continues:
            self._check_fitted()
        rows = real_rows(self, X, continues=continues)
        if continues:
            self._accept(rows)
        return rows

    def _accept(self, rows: Array) -> None:
        """Refuse any values that the fitted model has no meaning for."""

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            self._check_state()

    @abstractmethod
    def _check_state(self) -> None:
        """Check what came from a file."""


@dataclass(kw_only=True, repr=False, eq=False)
class IterativeModel(NeuralModel):
    """A model that learns in epochs."""

    step_size: float | None = None
    max_iter: int | None = None
    tol: float | None = None
    n_iter_no_change: int | None = None
    progress: bool = True
    verbose: bool = False

    def set_params(self, **parameters: Any) -> Self:
        """As in scikit-learn, but a parameter that could have no effect is refused."""
        init = parameters.get("init", getattr(self, "init", None))
        nested = {name for name in parameters if name.startswith("init__")} - {"init__random_state"}
        if nested and isinstance(init, NeuralModel) and init.__sklearn_is_fitted__():
            raise InputError(f"init is fitted already, so {min(nested)} would change nothing.")
        return super().set_params(**parameters)

    def __sklearn_clone__(self) -> Self:
        """A fitted ``init`` stays fitted: it may have learned from rows that `fit` will not see."""
        twin = super().__sklearn_clone__()
        if isinstance(init := getattr(self, "init", None), NeuralModel):
            twin.init = copy.deepcopy(init)
        return twin


@dataclass(kw_only=True, repr=False, eq=False)
class GradientModel(IterativeModel):
    """A model that learns by back-propagation."""

    solver: str = "adam"
    alpha: float | Sequence[float] = 1e-4
    batch_size: int | Literal["auto"] | None = "auto"
    momentum: float = 0.8
    shuffle: bool = True
    early_stopping: bool | Literal["auto"] = "auto"
    validation_fraction: float = 0.1

    # Levenberg-Marquardt's Jacobian is for weights that are each used once.
    _solvers: ClassVar[tuple[str, ...]] = tuple(s for s in SOLVERS if s != "levenberg_marquardt")


class Stack(NamedTuple):
    """Learned layers that another network can start from. They take the scaled rows."""

    scaling: Scaling
    layers: list[Layer]
    activations: tuple[str, ...]

    def run(self, rows: Array, place: Place) -> Array:
        """What the top layer makes of raw rows."""
        network = Dense.of(self.layers, self.activations)
        return network.run(self.layers, self.scaling.apply(rows), place)


def pretrained(init: Any, X: Any, rng: np.random.Generator, model: IterativeModel) -> Any:
    """``init`` if it is fitted, and else a copy of it that is fitted to X."""
    if init.__sklearn_is_fitted__() and init.n_features_in_ != np.shape(X)[1]:
        raise InputError(
            f"init was fitted to {init.n_features_in_} columns, but X has {np.shape(X)[1]}."
        )
    try:
        if init.__sklearn_is_fitted__():
            named = hasattr(X, "columns") and hasattr(init, "feature_names_in_")
            init._accept(init._rows(X, continues=True) if named else np.asarray(X, float))
            return init
        init = clone(init)
        if init.random_state is None:
            init.set_params(random_state=int(rng.integers(2**31)))
        shown = {"progress": init.progress and model.progress}
        return init.set_params(**shown, verbose=init.verbose or model.verbose).fit(X)
    except InputError as error:
        raise type(error)(f"In init, the {type(init).__name__}: {error}") from None


def apart(layers: Sequence[Layer], prefix: str = "") -> dict[str, list[Array]]:
    """Layers as the two attributes that hold them."""
    coefs, intercepts = (
        [np.array(p, order="C") for p in side] for side in zip(*layers, strict=True)
    )
    return {f"{prefix}coefs": coefs, f"{prefix}intercepts": intercepts}


def layers_of(model: Any, prefix: str = "") -> list[Layer]:
    """Undo `apart`."""
    coefs, intercepts = (getattr(model, f"{prefix}{name}_") for name in ("coefs", "intercepts"))
    return list(zip(coefs, intercepts, strict=True))


def check_bounds(name: str, values: Array, low: float, high: float, reason: str) -> None:
    """Require values in a range, but for rounding."""
    least, most = values.min(), values.max()
    if least < low - 1e-6 or most > high + 1e-6:
        expected = (
            f"It spans {least:.7g} to {most:.7g}, but must lie in [{low}, {high}] for {reason}"
        )
        refuse_first(name, values, (values < low - 1e-6) | (values > high + 1e-6), expected)


def check_codes(model: Any, codes: ArrayLike) -> Array:
    """The argument of a model's ``inverse_transform``."""
    model._check_fitted()
    values = check_values("X", as_doubles("X", codes, 2, real=True))
    if values.shape[1] != model._n_features_out:
        raise InputError(
            f"X must have a column for each of the {model._n_features_out} components, but has "
            f"shape {values.shape}."
        )
    return values


def check_stored(**stored: tuple[Any, tuple[int, ...]]) -> None:
    """Hold the arrays of a model file to their shapes, and to finite, real values."""
    check_shapes(**stored)
    for name, (value, _) in stored.items():
        if np.asarray(value).dtype.kind != "f" or not np.isfinite(value).all():
            raise InputError(f"The stored {name} must be finite, real numbers.")


def check_layers(
    layers: list[Layer], activations: Sequence[str], n_inputs: int, n_outputs: int | None = None
) -> int:
    """Hold stored layers to one another, and give the number of their outputs."""
    for i, ((W, b), activation) in enumerate(zip(layers, activations, strict=True)):
        check_activation("The stored activation", activation)
        size = n_outputs if n_outputs and i == len(layers) - 1 else len(b)
        check_stored(coefs=(W, (n_inputs, size)), intercepts=(b, (size,)))
        n_inputs = size
    if not layers:
        raise InputError("The stored network has no layers.")
    return n_inputs


def check_scaling(scaling: Scaling, n_columns: int) -> None:
    """Hold a stored scaling to its columns."""
    check_stored(mean=(scaling.mean, (n_columns,)), scale=(scaling.scale, (n_columns,)))
