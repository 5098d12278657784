"""A user's functions of one state, behind one signature, and compiled if they all are."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypeAlias

import numba
import numpy as np
from numba.extending import is_jitted

from siglearn.core.arrays import as_floats
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.stats._first_class import entry_point

Function: TypeAlias = Callable[[Array, Array], Array]

_VECTOR = numba.float64[::1]
_SIGNATURE = _VECTOR(_VECTOR, _VECTOR)


class Functions(NamedTuple):
    """Each takes two vectors, such as a state and its controls, and returns a flat array."""

    transition: Function
    transition_jacobian: Function
    observation: Function
    observation_jacobian: Function
    residual: Function
    are_compiled: bool
    take_controls: bool

    @classmethod
    def of(cls, model: Any) -> Self:
        """From the parameters of those names. A missing one is the identity, or subtraction."""
        given = {name: getattr(model, name, None) for name in cls._fields[:5]}
        present = {name: f for name, f in given.items() if f is not None}
        binary = {name: _takes_two(name, f) for name, f in present.items()}
        fast = bool(present) and all(map(is_jitted, present.values()))
        functions = []
        for name, function in given.items():
            if function is None:
                default: Any = _subtract if name == "residual" else _identity
                functions.append(default if fast else default.py_func)
            elif fast:
                functions.append(_compiled_adapter(name, function, binary[name]))
            else:
                functions.append(_plain_adapter(name, function, binary[name]))
        controlled = any(two for name, two in binary.items() if name != "residual")
        return cls._make([*functions, fast, controlled])

    def run(self, loop: Any, functions: Sequence[Function], *arguments: Any) -> Any:
        """Call a compiled loop on some of the functions: as Python, unless they are compiled."""
        if not self.are_compiled:
            return loop.py_func(*functions, *arguments)
        kinds = [numba.types.FunctionType(_SIGNATURE)] * len(functions)
        return entry_point(loop, kinds, arguments)(*functions, *arguments)

    def each(self, name: str, first: Array, second: Array, size: int) -> Array:
        """One function on each pair of rows. A table of one row goes with every row."""
        out = np.empty((max(len(first), len(second)), size))
        if self.run(_each, [getattr(self, name)], np.array(first, order="C"), second, out) >= 0:
            raise InputError(f"{name} must return {size} number(s).")
        return out


@compiled
def _each(function: Function, first: Array, second: Array, out: Array) -> int:
    for i in range(len(out)):
        value = function(first[i % len(first)], second[i % len(second)])
        if value.size != out.shape[1]:
            return i
        for j in range(value.size):
            out[i, j] = value[j]
    return -1


@compiled
def _identity(x: Array, _: Array) -> Array:
    return x


@compiled
def _subtract(a: Array, b: Array) -> Array:
    return a - b


def _takes_two(name: str, function: Any) -> bool:
    if not callable(function):
        raise InputError(f"{name} must be a function or None, but is {function!r}.")
    if isinstance(function, np.ufunc):
        return function.nin == 2
    parameters = inspect.signature(function).parameters.values()
    return name == "residual" or sum(p.default is p.empty and p.kind < 2 for p in parameters) > 1


def _plain_adapter(name: str, function: Any, binary: bool) -> Function:
    def adapter(x: Array, u: Array) -> Array:
        value = as_floats(f"The result of {name}", function(x, u) if binary else function(x))
        if value.dtype.kind == "c":
            raise InputError(f"The result of {name} is complex, but must be real.")
        transposed = name.endswith("jacobian") and value.ndim == 2 and value.shape[1] != x.size
        return np.empty(0) if transposed else value.astype(float).ravel()

    return adapter


@lru_cache(64)
def _compiled_adapter(name: str, function: Any, binary: bool) -> Function:
    is_jacobian = name.endswith("jacobian")

    def adapter(x: Array, u: Array) -> Array:
        value = np.atleast_2d(np.asarray(function(x, u) if binary else function(x)))
        transposed = is_jacobian and x.size > 1 and value.shape[1] != x.size
        return np.empty(0) if transposed else value.ravel().astype(np.float64)

    return numba.njit(_SIGNATURE, nogil=True)(adapter)
