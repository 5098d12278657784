"""What every model with a ``kernel`` parameter shares: its default, and the inputs it takes."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from siglearn.core.errors import InputError
from siglearn.core.estimator import BatchEstimator, Estimator
from siglearn.core.tables import check_rows
from siglearn.core.typing import Array
from siglearn.kernels._composite import as_kernel
from siglearn.kernels._inputs import Kind, as_rows, as_strings, check_alike, holds_strings
from siglearn.kernels._kernel import Against, Kernel, OwnKernel
from siglearn.kernels._radial import Gaussian


class Lookup(OwnKernel):
    """A matrix that is already there, as a kernel whose inputs are columns of row numbers."""

    def __init__(self, matrix: Array, name: str = "'precomputed'") -> None:
        self.matrix = matrix
        self.name = name

    def __repr__(self) -> str:
        return self.name

    @property
    def is_definite(self) -> None:
        return None

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        return {}

    def _against(self, Y: Array) -> Against:
        return lambda X: self.matrix[X, Y[:, 0]]

    def _diagonal(self, X: Array) -> Array:
        return self.matrix[X[:, 0], X[:, 0]]


def row_numbers(n: int) -> Array:
    """The inputs of a `Lookup`."""
    return np.arange(n)[:, None]


class _Text(str):
    __repr__ = str.__str__


class HasKernel(Estimator):
    """A model whose ``kernel`` may be None, for `Gaussian`."""

    kernel: Any

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``kernel__length_scale`` works on the default kernel too."""
        nested = any(name.startswith("kernel__") for name in params)
        if nested and (kernel := params.get("kernel", self.kernel)) is None:
            params["kernel"] = Gaussian()
        elif nested and not hasattr(kernel, "set_params"):
            raise InputError(f"The kernel {kernel!r} has no parameters to set.")
        return super().set_params(**params)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        # scikit-learn's printer garbles a parameter that is an estimator with a repr of its own.
        shown = copy.copy(self)
        if isinstance(self.kernel, Kernel | list | tuple):
            shown.kernel = _Text(repr(self.kernel))
        return BaseEstimator.__repr__(shown, N_CHAR_MAX)


class KernelModel(HasKernel, BatchEstimator):
    """A model whose ``kernel`` is None for `Gaussian`, a kernel, a function or "precomputed"."""

    kernel_: Kernel

    @property
    def _is_precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    @property
    def _takes_tables(self) -> bool:
        """Whether `siglearn apply` can feed it."""
        strings = getattr(getattr(self, "kernel_", None), "_kind", None) == "strings"
        return not (strings or self._is_precomputed)

    def _kernels(self, several: bool = False) -> list[Kernel]:
        """The kernel as it was given; perhaps ``several``."""
        if several and isinstance(self.kernel, list | tuple) and self.kernel:
            return [as_kernel(f"kernel[{i}]", kernel) for i, kernel in enumerate(self.kernel)]
        return [Gaussian() if self.kernel is None else as_kernel("kernel", self.kernel)]

    def _training_inputs(self, X: Any, several: bool = False) -> tuple[list[Kernel], Array, int]:
        """The kernels, which are not yet resolved; their inputs; and the number of features."""
        if self._is_precomputed:
            K = self._matrix(X, continues=False)
            if K.shape[0] != K.shape[1]:
                raise InputError(f"A precomputed X must be square, but has shape {K.shape}.")
            return [Lookup(K)], row_numbers(len(K)), len(K)
        kernels = self._kernels(several)
        kinds: set[Kind] = {kernel._kind for kernel in kernels} - {None}
        if len(kinds) > 1:
            raise InputError("kernel mixes kernels of strings with kernels of vectors.")
        if holds_strings(X, kinds.pop() if kinds else None):
            return kernels, as_strings("X", X), 1
        rows = self._vectors(X, continues=False)
        return kernels, rows, rows.shape[1]

    def _new_inputs(self, X: Any, centers: Array, places: Array) -> tuple[Kernel, Array, Array]:
        """The kernel, and its inputs for X and for the training rows at these ``places``."""
        if not hasattr(self, "kernel_"):
            K = self._matrix(X, continues=True)
            return Lookup(K), row_numbers(len(K)), places[:, None]
        if centers.ndim == 2:
            return self.kernel_, self._vectors(X, continues=True), centers
        check_alike("X", strings := as_strings("X", X), "the training inputs", centers)
        return self.kernel_, strings, centers

    def _vectors(self, X: Any, continues: bool) -> Array:
        try:
            return as_rows(check_rows(self, X, continues=continues))
        except ValueError as error:
            first = np.asarray(X, object).flat[:1].tolist()
            if first and isinstance(first[0], str | bytes) and not isinstance(error, InputError):
                raise InputError(
                    f"X must hold numbers, but starts with {first[0]!r:.40}. Text needs a kernel "
                    "of strings, such as Substring()."
                ) from None
            raise

    def _matrix(self, X: Any, continues: bool) -> Array:
        if (K := self._vectors(X, continues)).dtype.kind == "c":
            raise InputError("A precomputed X must be real, but is complex.")
        return K

    @staticmethod
    def _kept(kernel: Kernel, inputs: Array) -> tuple[Kernel | None, Array]:
        """The kernel and a copy of some inputs, to store. Of a precomputed kernel, neither."""
        return (None, np.empty((0, 0))) if isinstance(kernel, Lookup) else (kernel, inputs.copy())

    def _check_stored(self, centers: Any, n: int, **arrays: tuple[int, ...]) -> None:
        """Hold what came from a file to its shapes: n centres, and the named attributes."""
        for name, shape in arrays.items():
            value = getattr(self, name)
            if np.shape(value) != shape or not np.isfinite(value).all():
                raise InputError(f"{name[:-1]} must be finite and of shape {shape}.")
        if hasattr(self, "kernel_"):
            if len(centers) != n or centers.shape[1:] not in ((), (self.n_features_in_,)):
                raise InputError(f"There must be {n} stored inputs of {self.n_features_in_}.")
            if n:
                self.kernel_ = as_kernel("kernel", self.kernel_).resolved(centers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._is_precomputed
        return tags
