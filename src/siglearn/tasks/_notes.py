"""Turning a model's warnings into the notes of a job."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def warnings_as_notes(notes: list[str]) -> Iterator[None]:
    """Collect what a model warns of, once each."""

    def note(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in notes:
            notes.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # matched by us
        warnings.showwarning = note
        yield
