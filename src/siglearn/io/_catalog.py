"""Finding the public model classes, without a hand-kept list."""

import importlib
from collections.abc import Iterator
from types import ModuleType

from siglearn.core.estimator import Estimator


def find_model(name: str) -> type[Estimator] | None:
    """The public model class of that name. Only its own package is loaded."""
    for package in _packages():
        found = getattr(package, name) if name in package.__all__ else None
        if isinstance(found, type) and issubclass(found, Estimator):
            return found
    return None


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
