"""Finding the public model classes, without a hand-kept list."""

import importlib
from collections.abc import Iterator
from types import ModuleType

from siglearn.core.estimator import Estimator

# The module of a package whose COMPOSITES lists the classes that only its operators build.
_PARTS = {"kernels": "_algebra"}


def find_model(name: str) -> type[Estimator] | None:
    """The public model class of that name. Only its own package is loaded."""
    for package in _packages():
        found = getattr(package, name) if name in package.__all__ else None
        if isinstance(found, type) and issubclass(found, Estimator):
            return found
    return None


def find_stored(name: str) -> type[Estimator] | None:
    """The class that a model file means: a public one, or a part such as ``kernels.Sum``."""
    package, _, part = name.rpartition(".")
    if package not in _PARTS:
        return find_model(name)
    return importlib.import_module(f"siglearn.{package}.{_PARTS[package]}").COMPOSITES.get(part)


def stored_name(kind: type) -> str | None:
    """What a model file calls a class, if it can hold it."""
    names = kind.__name__, *(f"{package}.{kind.__name__}" for package in _PARTS)
    return next((name for name in names if find_stored(name) is kind), None)


def class_names() -> dict[str, str]:
    """The name of every public class, and of its package. No class is loaded."""
    return {n: p.__name__ for p in _packages() for n in sorted(p.__all__) if n[0].isupper()}


def public_models() -> dict[str, type[Estimator]]:
    """Every public model class, by name."""
    return {name: model for name in sorted(class_names()) if (model := find_model(name))}


def _packages() -> Iterator[ModuleType]:
    # Packages are lazy: importing one reads the list of its names and nothing else.
    root = importlib.import_module("siglearn")
    for name in root.__all__:
        if isinstance(member := getattr(root, name), ModuleType):
            yield member
