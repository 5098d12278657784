"""How long jobs report their progress."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

Progress: TypeAlias = Callable[[str, float], None]
"""Told the name of the current stage of a job, and the fraction of it that is done."""


def no_progress(stage: str, done: float) -> None:
    """A `Progress` that shows nothing."""


_TERMINAL = threading.Lock()  # two bars would draw over each other
_OPEN: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal and no other thread draws on it.

    A job within a job gets a line below that of the outer one.
    """
    with ExitStack() as stack:
        bar = outer = _OPEN.get() if shown else None
        visible = shown and sys.stderr is not None and sys.stderr.isatty()
        if bar is None and visible and _TERMINAL.acquire(blocking=False):
            stack.callback(_TERMINAL.release)
            import rich.console
            import rich.progress

            bar = rich.progress.Progress(
                console=rich.console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            stack.callback(_OPEN.reset, _OPEN.set(stack.enter_context(bar)))
        if bar is None:
            yield no_progress
            return
        task = bar.add_task("Starting", total=1.0)
        if outer is not None:
            stack.callback(bar.remove_task, task)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)
