"""The base of all kernels, and what the library's own share."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_floats, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.estimator import Specification
from siglearn.core.parameters import check_integer, check_memory, check_number
from siglearn.core.tables import check_weights
from siglearn.core.typing import Array
from siglearn.kernels._inputs import Kind, as_inputs, check_alike
from siglearn.kernels._program import Code, View

Against: TypeAlias = Callable[[Array], Array]
"""Gives a new array of the kernel's values between any inputs and some fixed ones."""

_STEP = 1e-5  # of a central difference, near the cube root of the rounding error
_SQUARE = 64  # rows whose whole matrix is formed to get its diagonal
TOO_LARGE = "Use fewer rows, or put KernelFeatures in front of a linear model."


class Kernel(Specification):
    """A similarity κ(x, y) that is an inner product of features which are never formed.

    Calling a kernel gives its Gram matrix. Kernels combine into kernels: ``a + b``, ``a * b``,
    ``2 * a``, ``a + 1``, ``a ** 2``, `exp`, `normalized` and `warped`. The parts are copied, and
    ``get_params()`` lists their parameters under the names that a grid search takes.

    To write a kernel, subclass this, keep each argument of ``__init__`` under its own name, and
    define ``__call__``. It gets tables of doubles, or 1-D arrays of strings. Everything else has a
    default, which may be overridden for speed. Such a kernel can be pickled, but not saved.

    Attributes
    ----------
    tunable : tuple of str
        The positive parameters that `gradients` differentiates by.
    is_definite : bool or None
        Whether every Gram matrix is positive semidefinite. None, the default, makes a model that
        relies on it test a sample. With False, a support vector machine warns and goes on.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.kernels import Gaussian, Kernel
    >>> class Brownian(Kernel):
    ...     def __call__(self, X, Y=None):
    ...         return np.minimum(X, np.transpose(X if Y is None else Y))
    >>> (Brownian() + 2 * Gaussian(1))([[1], [3]]).round(2)
    array([[3.  , 1.27],
           [1.27, 5.  ]])
    """

    tunable: ClassVar[tuple[str, ...]] = ()
    __array_ufunc__ = None  # so that a NumPy number times a kernel is a kernel

    @abstractmethod
    def __call__(self, X: Any, Y: Any = None) -> Array:
        """The matrix of κ(x, y), with a row for each x and a column for each y. None is X."""

    @property
    def is_definite(self) -> bool | None:
        """Whether every Gram matrix is positive semidefinite; None if that is not known."""
        return None

    def diag(self, X: Any) -> Array:
        """κ(x, x) for each x, without the whole matrix."""
        inputs = as_inputs("X", X, self._kind)
        return np.concatenate([self._against(part)(part).diagonal() for part in _squares(inputs)])

    def resolved(self, X: Any, sample_weight: ArrayLike | None = None) -> Self:
        """A copy with its parameters checked, and every ``"auto"`` replaced by a number from X."""
        inputs = as_inputs("X", X, self._kind)
        return self._resolved(inputs, check_weights(sample_weight, len(inputs)))

    def hyperparameters(self) -> dict[str, Any]:
        """The parameters that have gradients, by the names that ``set_params`` takes."""
        return {name: getattr(self, name) for name in self.tunable}

    def gradients(self, X: Any, Y: Any = None) -> Iterator[Array]:
        """The derivatives of ``self(X, Y)`` by the logarithm of each hyperparameter, one by one.

        They come in the order of `hyperparameters`, with a matrix for each element of an array.
        They are exact for the library's kernels, and by default central differences.
        """
        kernel, rows, columns = self._admit(X, Y)
        logs = kernel._logs()
        for step in _STEP * np.eye(len(logs)):
            up, down = (kernel._at(logs + s)._against(columns)(rows) for s in (step, -step))
            yield (up - down) / (2 * _STEP)

    def __add__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Real):
            if check_number("A number added to a kernel", other, "[0, inf)") == 0:
                return copy.deepcopy(self)
            other = _composite("Constant", other)
        return _composite("Sum", self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Real):
            check_number("The factor of a kernel", other, "(0, inf)")
            return _composite("Scaled", self, other)
        return _composite("Product", self, other) if isinstance(other, Kernel) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, exponent: int) -> "Kernel":
        return _composite("Power", self, check_integer("The exponent of a kernel", exponent))

    def exp(self) -> "Kernel":
        """The kernel exp κ(x, y)."""
        return _composite("Exp", self)

    def normalized(self) -> "Kernel":
        """The kernel κ(x, y)/√(κ(x, x) κ(y, y)), which is 0 where either of those is."""
        return _composite("Normalized", self)

    def warped(
        self,
        function: Callable[[Array], ArrayLike] | None = None,
        *,
        columns: int | Sequence[int] | None = None,
        amplitude: Callable[[Array], ArrayLike] | None = None,
    ) -> "Kernel":
        """The kernel f(x) κ(g(x), g(y)) f(y).

        g takes the ``columns`` and then applies ``function``; f is ``amplitude``. Each function
        gets many inputs at once. A kernel that holds one cannot be saved.
        """
        listed = list(columns) if isinstance(columns, range) else columns  # so that it can be saved
        return _composite("Warped", self, function, listed, amplitude)

    # What follows is for the library's models. It takes checked inputs and a resolved kernel.

    @property
    def _kind(self) -> Kind:
        return None

    def _resolved(self, X: Array, weights: Array | None) -> Self:
        return copy.deepcopy(self)

    def _against(self, Y: Array) -> Against:
        return lambda X: checked_answer(repr(self), self(X, Y), (len(X), len(Y)))

    def _diagonal(self, X: Array) -> Array:
        return checked_answer(f"{self!r}.diag", self.diag(X), (len(X),))

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        return self.gradients(X, Y)

    def _pull(self, X: Array, Y: Array, weights: Array) -> Array:
        """The gradient of Σ weights × κ(X, Y) by the `_logs`, perhaps without a matrix for each."""
        return np.array([np.vdot(weights, change) for change in self._gradients(X, Y)])

    def _diagonal_gradients(self, X: Array) -> Array:
        """The derivatives of the diagonal, a row for each hyperparameter."""
        return np.hstack(
            [
                np.reshape([G.diagonal() for G in self._gradients(part, part)], (-1, len(part)))
                for part in _squares(X)
            ]
        )

    def _code(self, view: View) -> Code | None:
        """Instructions for compiled loops, unless it takes Python to evaluate."""
        return None

    def _spectrum(self, X: Array, n: int, rng: np.random.Generator) -> Array:
        """N frequencies, as rows, from the Fourier transform of κ(x − y), for `as_real` X."""
        raise InputError(
            f'method="fourier" cannot draw from the spectrum of {self!r}. Use method="nystroem".'
        )

    def _logs(self) -> Array:
        """The logarithms of the hyperparameters, as one vector."""
        return np.log(np.hstack([[], *self.hyperparameters().values()]))

    def _at(self, logs: Array) -> Self:
        """A copy that has these `_logs`."""
        kernel, values = copy.deepcopy(self), np.exp(logs)
        for name, old in self.hyperparameters().items():
            new, values = np.split(values, [np.size(old)])
            kernel.set_params(**{name: new if np.ndim(old) else new.item()})
        return kernel

    def _admit(self, X: Any, Y: Any) -> tuple[Self, Array, Array]:
        rows = as_inputs("X", X, self._kind)
        columns = rows if Y is None else as_inputs("Y", Y, self._kind)
        check_alike("X", rows, "Y", columns)
        what = f"A Gram matrix of {len(rows):,} by {len(columns):,}"
        check_memory(8 * len(rows) * len(columns), what, TOO_LARGE)
        return self._resolved(columns, None), rows, columns


class OwnKernel(Kernel):
    """One of the library's kernels, whose public methods check and then call the private ones."""

    def __call__(self, X: Any, Y: Any = None) -> Array:
        """The matrix of κ(x, y), with a row for each x and a column for each y. None is X.

        A parameter that is ``"auto"`` follows Y, which stands for the training inputs.
        """
        from siglearn.kernels._gram import gram

        kernel, rows, columns = self._admit(X, Y)
        return gram(kernel, rows, None if Y is None else columns)

    @property
    def is_definite(self) -> bool | None:
        """Whether every Gram matrix is positive semidefinite; None if that is not known."""
        return True

    def diag(self, X: Any) -> Array:
        """κ(x, x) for each x, without the whole matrix."""
        inputs = as_inputs("X", X, self._kind)
        return self._resolved(inputs, None)._diagonal(inputs)

    def gradients(self, X: Any, Y: Any = None) -> Iterator[Array]:
        """The derivatives of ``self(X, Y)`` by the logarithm of each of `hyperparameters`."""
        kernel, rows, columns = self._admit(X, Y)
        return kernel._gradients(rows, columns)

    @property
    def _kind(self) -> Kind:
        return "vectors"

    @abstractmethod
    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        """The parameters as they will be used on these inputs."""

    def _resolved(self, X: Array, weights: Array | None) -> Self:
        kernel = copy.copy(self)
        for name, value in self._checked(X, weights).items():
            setattr(kernel, name, value)
        return kernel

    @abstractmethod
    def _against(self, Y: Array) -> Against: ...

    @abstractmethod
    def _diagonal(self, X: Array) -> Array: ...

    def _gradients(self, X: Array, Y: Array) -> Iterator[Array]:
        return iter(())


def checked_answer(who: str, values: Any, shape: tuple[int, ...]) -> Array:
    """A copy of what a user's function gave, which must be finite, real and of a shape."""
    array = as_floats(f"The result of {who}", values)
    if array.shape != shape or array.dtype.kind == "c":
        raise InputError(
            f"{who} must give real numbers of shape {shape} here, "
            f"but gave {array.dtype} of shape {array.shape}."
        )
    refuse_first(f"Of {who}, the result", array, ~np.isfinite(array), "It must be finite.")
    return np.array(array, np.float64, order="C")


def _squares(X: Array) -> Iterator[Array]:
    return (X[start : start + _SQUARE] for start in range(0, len(X), _SQUARE))


def _composite(name: str, *parts: Any) -> Kernel:
    from siglearn.kernels._algebra import COMPOSITES  # they are kernels, so they import this file

    return COMPOSITES[name](*(copy.deepcopy(p) if isinstance(p, Kernel) else p for p in parts))
