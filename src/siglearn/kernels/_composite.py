"""Taking what a user gives as a kernel, and the base of kernels that hold others."""

from collections.abc import Callable
from typing import Any, ClassVar

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.kernels._inputs import Kind
from siglearn.kernels._kernel import Kernel, OwnKernel


class Function(Kernel):
    """A user's function of two sets of inputs, as a kernel."""

    def __init__(self, function: Callable[[Array, Array], Any]) -> None:
        self.function = function

    def __call__(self, X: Any, Y: Any = None) -> Array:
        """What the function gives."""
        return self.function(X, X if Y is None else Y)

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", None) or repr(self.function)


def as_kernel(name: str, kernel: Any) -> Kernel:
    """Require a kernel, or a function that gives a Gram matrix."""
    if isinstance(kernel, type) or not callable(kernel):
        raise InputError(
            f"{name} must be an object from siglearn.kernels, such as Gaussian(length_scale=1) or "
            f"Linear(), or a function of X and Y, but is {kernel!r}."
        )
    # A subclass of one of ours may have changed its formula, which the fast paths would miss.
    changed = isinstance(kernel, OwnKernel) and type(kernel).__call__ is not OwnKernel.__call__
    return kernel if isinstance(kernel, Kernel) and not changed else Function(kernel)


class Composite(OwnKernel):
    """A kernel whose ``_parts`` are parameters that hold other kernels."""

    _parts: ClassVar[tuple[str, ...]] = ("kernel",)
    _binding = 3  # how tightly its repr holds together

    def _each(self) -> list[Kernel]:
        return [as_kernel(name, getattr(self, name)) for name in self._parts]

    @property
    def is_definite(self) -> bool | None:
        found = {part.is_definite for part in self._each()}
        return False if False in found else None if None in found else True

    def hyperparameters(self) -> dict[str, Any]:
        return super().hyperparameters() | {
            f"{name}__{key}": value
            for name, part in zip(self._parts, self._each(), strict=True)
            for key, value in part.hyperparameters().items()
        }

    @property
    def _kind(self) -> Kind:
        kinds = {part._kind for part in self._each()} - {None}
        if len(kinds) > 1:
            raise InputError(f"{self!r} mixes a kernel of strings with one of vectors.")
        return kinds.pop() if kinds else None

    def _checked(self, X: Array, weights: Array | None) -> dict[str, Any]:
        parts = (part._resolved(X, weights) for part in self._each())
        return dict(zip(self._parts, parts, strict=True))


def shown(part: Any, binding: int) -> str:
    """The repr of a part, in brackets if it binds less tightly than that."""
    return f"({part!r})" if getattr(part, "_binding", 3) < binding else repr(part)
