"""Compiled loops that take users' compiled functions as arguments."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numba
from numba.core.errors import NumbaExperimentalFeatureWarning


def quietly() -> AbstractContextManager[None]:
    """A context without Numba's notice that functions as values are experimental."""
    return warnings.catch_warnings(action="ignore", category=NumbaExperimentalFeatureWarning)


def entry_point(loop: Any, kinds: Sequence[Any], arguments: Sequence[Any]) -> Callable[..., Any]:
    """The loop, compiled for leading arguments of the types ``kinds`` and others like those given.

    With a function's type declared as a ``FunctionType``, one cached loop serves every function.
    """
    with quietly():
        return loop.compile((*kinds, *map(numba.typeof, arguments)))
