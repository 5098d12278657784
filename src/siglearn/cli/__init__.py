"""The ``siglearn`` command: arguments in, one call to `siglearn.tasks`, text out."""

from siglearn.cli._app import main

__all__ = ["main"]
