"""A time limit that a long fit can look up between its iterations."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_END = ContextVar("end", default=math.inf)


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Within this, `check_deadline` raises once so many seconds have passed."""
    token = _END.set(time.perf_counter() + seconds)
    try:
        yield
    finally:
        _END.reset(token)


def check_deadline() -> None:
    """Raise `TimeoutError` if the caller's time is up."""
    if time.perf_counter() > _END.get():
        raise TimeoutError
