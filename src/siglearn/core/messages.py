"""Quoting users' names and text in a message of one line."""

import difflib
from collections.abc import Sequence
from typing import Any


def shorten(text: str, limit: int = 40) -> str:
    """Text that fits in a message."""
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def listing(names: Sequence[Any], limit: int = 12) -> str:
    """The first few names, for a message."""
    shown = ", ".join(shorten(repr(name)) for name in names[:limit])
    return shown + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def nearest(name: Any, names: Sequence[Any]) -> str:
    """A sentence that offers the names most like a wrong one, or else the first few."""
    folded = {str(known).casefold(): known for known in names[:20_000]}
    close = difflib.get_close_matches(shorten(str(name), 200).casefold(), folded, 3)
    if not close:
        return f"There are {listing(names) or 'none'}."
    return f"Did you mean {' or '.join(shorten(repr(folded[key])) for key in close)}?"
