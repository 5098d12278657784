"""Importing the packages that only an extra installs."""

import importlib
from types import ModuleType

from siglearn.core.errors import MissingExtraError


def require(module: str, title: str, extra: str) -> ModuleType:
    """Import a module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {title} ({error}). Run: pip install "siglearn[{extra}]"'
        ) from error
