"""A kernel on some columns of its inputs, or on a function of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.kernels._composite import Composite, shown
from siglearn.kernels._inputs import Kind, as_inputs
from siglearn.kernels._kernel import Against, Kernel, checked_answer
from siglearn.kernels._program import Code, View


class Warped(Composite):
    """A kernel of mapped inputs, times an amplitude at each."""

    def __init__(
        self, kernel: Kernel, function: Any = None, columns: Any = None, amplitude: Any = None
    ) -> None:
        self.kernel = kernel
        self.function = function
        self.columns = columns
        self.amplitude = amplitude

    def __repr__(self) -> str:
        given = {k: v for k, v in vars(self).items() if k != "kernel" and v is not None}
        listed = (f"{k}={getattr(v, '__name__', None) or repr(v)}" for k, v in given.items())
        return f"{shown(self.kernel, 3)}.warped({', '.join(listed)})"

    @property
    def _kind(self) -> Kind:
        if self.columns is not None:
            return "vectors"
        return super()._kind if self.function is None else None

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        for name in ("function", "amplitude"):
            if not (callable(value := getattr(self, name)) or value is None):
                raise InputError(f"{name} must be a function or None, but is {value!r}.")
        columns = self.columns
        if columns is not None:
            places, p = np.atleast_1d(columns), X.shape[1]
            valid = places.ndim == 1 and places.dtype.kind in "iu" and places.size
            if not (valid and -p <= places.min() <= places.max() < p):
                raise InputError(f"columns must be among the {p} of X, but is {columns!r}.")
            if len(set(columns := (places % p).tolist())) < len(columns):
                raise InputError(f"columns must be distinct, but is {self.columns!r}.")
        inputs = Warped(self.kernel, self.function, columns)._mapped(X)
        return super()._checked(inputs, weights) | {"columns": columns}

    def _mapped(self, X: Array) -> Array:
        inputs, kind = X if self.columns is None else X[:, self.columns], super()._kind
        if self.function is None:
            return inputs if self.columns is None else as_inputs("X", inputs, kind)
        inputs = as_inputs("function(X)", self.function(inputs.copy()), kind)
        if len(inputs) != len(X):
            raise InputError(f"function must keep the {len(X)} rows, but gave {len(inputs)}.")
        return inputs

    def _gains(self, X: Array) -> Array:
        if self.amplitude is None:
            return np.ones(len(X))
        return checked_answer("amplitude", self.amplitude(X.copy()), (len(X),))

    def _against(self, Y: Array) -> Against:
        inner, gains = self.kernel._against(self._mapped(Y)), self._gains(Y)
        if self.amplitude is None:
            return lambda X: inner(self._mapped(X))
        return lambda X: inner(self._mapped(X)) * self._gains(X)[:, None] * gains

    def _diagonal(self, X: Array) -> Array:
        return self.kernel._diagonal(self._mapped(X)) * self._gains(X) ** 2

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        a, b = self._gains(X)[:, None], self._gains(Y)
        return (a * G * b for G in self.kernel._gradients(self._mapped(X), self._mapped(Y)))

    def _code(self, view: View) -> Code | None:
        if self.function is not None or self.amplitude is not None:
            return None
        return self.kernel._code(view if self.columns is None else view.narrowed(self.columns))
