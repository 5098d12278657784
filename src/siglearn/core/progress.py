"""How long jobs report their progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, float], None]
"""Told the name of the current stage of a job, and the fraction of it that is done."""


def no_progress(stage: str, done: float) -> None:
    """A `Progress` that shows nothing."""


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal."""
    if not (shown and sys.stderr is not None and sys.stderr.isatty()):
        yield no_progress
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=1.0)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)
