"""How long jobs report their progress."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, float], None]
"""Told the name of the current stage of a job, and the fraction of it that is done."""


def no_progress(stage: str, done: float) -> None:
    """A `Progress` that shows nothing."""
