"""Telling clocks, counters and event codes from channels by their values.

A sawtooth can look like a counter, and sparse spikes like codes. What tells them apart is that a
channel moves with other channels.
"""

import re
from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

from siglearn.core.tables import LARGEST
from siglearn.core.typing import Array
from siglearn.io._table import fold

_FEW_CODES, _MANY_LEVELS = 12, 50
_MOST, _NEARLY_ALL = 0.75, 0.95
_JITTER = 32  # rows, after which even a jittery clock is later
_RANKED_ROWS = 8192
_SHARED_JUMPS, _SHARED_RANKS, _SMOOTH = 0.5, 0.2, 0.5  # correlations
_RESTART = 8  # times the usual step
_EVENTS = re.compile(r"(status|stim?|trig(ger)?|event|marker)s?\d*")


def find_bookkeeping(columns: dict[str, Array]) -> dict[str, str]:
    """The columns of numbers that are no channels, each with the reason."""
    usable = {name: np.where(abs(x) <= LARGEST, x, np.nan) for name, x in columns.items()}
    present = {name: x[~np.isnan(x)] for name, x in usable.items()}
    n_levels = {name: len(np.unique(x)) for name, x in present.items()}
    varying = [name for name in columns if n_levels[name] > 1]
    whole = [name for name in varying if (present[name] == np.rint(present[name])).all()]
    codes = [name for name in whole if _EVENTS.fullmatch(fold(name))]
    events = []
    if any(n > _MANY_LEVELS for n in n_levels.values()):  # or else all are coarse
        codes += [name for name in whole if n_levels[name] <= _FEW_CODES]
        events = [name for name in whole if name not in codes and _marks_events(present[name])]
    clocks = [name for name in varying if name not in codes + events and _ticks(present[name])]
    peers = [name for name in varying if name not in codes + events + clocks] or events + clocks
    codes += _unshared(usable, events, peers, _steps, _SHARED_JUMPS)
    clocks = _unshared(usable, clocks, peers, _ranked_steps, _SHARED_RANKS)
    return dict.fromkeys(codes, "holds codes") | dict.fromkeys(
        clocks, "runs like a clock or a counter"
    )


def _marks_events(values: Array) -> bool:
    """Whether whole numbers rest at one value and leave it on one side, or else seldom change."""
    rest = np.median(values)
    if np.mean(values == rest) > _MOST:
        return bool(rest in (values.min(), values.max()))
    return bool(np.mean(values[1:] != values[:-1]) < 1 / 50)


def _ticks(values: Array) -> bool:
    """Whether values go on by one step, or by a jittery one, but for restarts."""
    if len(steps := np.diff(values)) < 2 * _JITTER:
        return False
    usual, lag = np.median(steps), min(_JITTER, len(values) // _JITTER)
    if not (
        np.mean(abs(steps - usual) < 0.001 * abs(usual)) > _MOST
        or np.mean(steps[steps != 0] > 0) > _NEARLY_ALL
        or np.mean(values[lag:] > values[:-lag]) > 0.99
    ):
        return False
    ranks = _ranked_steps(values)
    return bool(ranks[1:] @ ranks[:-1] < _SMOOTH)  # a drift's slope changes smoothly


def _unshared(
    columns: dict[str, Array],
    suspects: list[str],
    peers: list[str],
    view: Callable[[Array], Array],
    least: float,
) -> list[str]:
    """The suspects that, seen through ``view``, move with no peer. Those that do become peers."""
    left, waiting = {name: view(columns[name]) for name in suspects}, list(peers)
    while left and waiting:
        seen = view(columns[peer := waiting.pop()])
        bar = max(least, 4 / np.sqrt(len(seen)))
        for name in [name for name, x in left.items() if name != peer and abs(x @ seen) > bar]:
            del left[name]
            waiting.append(name)
    return list(left)


def _steps(values: Array) -> Array:
    return _standard(np.nan_to_num(np.diff(values)))


def _ranked_steps(values: Array) -> Array:
    """Restarts count as usual steps, and steps that differ only by a float's rounding are tied."""
    steps = np.nan_to_num(np.diff(values[:_RANKED_ROWS]))
    steps /= np.median(abs(steps)) or 1.0
    steps[abs(steps) > _RESTART] = np.median(steps)
    return _standard(rankdata(np.round(steps, 4)))


def _standard(values: Array) -> Array:
    """Centred and of unit length, so that a product of two is their correlation."""
    centred = values - values.mean()
    centred /= abs(centred).max() or 1.0
    return centred / (np.linalg.norm(centred) or 1.0)
