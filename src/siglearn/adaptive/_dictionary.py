"""The centres of a kernel filter: comparing an input with them, and finding room for it."""

from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.exponential import exp
from siglearn.core.typing import Array
from siglearn.core.vectors import abs2
from siglearn.core.wide_vectors import prefer_wide_vectors
from siglearn.kernels._program import Program
from siglearn.kernels._rows import kernel_row

COUNT, ADMITTED = range(2)
"""The entries of the state's ``tally``: centres held, and centres ever taken in."""

NEW_ACTIVITY = 0.1
"""What a new centre is credited with, as a share of κ(x, x)², until it has a record."""

_MEMORY = 100  # samples over which a centre's activity is averaged, at least


class Dictionary(NamedTuple):
    """The constants and scratch of a dictionary.

    The state's ``points`` has a column for each point. Column 0 is the present input, the centres
    start at column ``first``, and a rule may keep recent inputs in between.
    """

    kernel: Program
    metric: Program  # gives squared Euclidean distances
    gain: float  # of a plain Gaussian kernel, which then needs no second pass; else 0
    first: int
    places: Array
    x: Array
    stack: Array
    distances: Array
    bits: Array  # the same memory, as integers


@compiled(inline=True)
def compare(book: Dictionary, x: Array, points: Array, n: int, measures: bool) -> None:
    """Put κ(x, point) in ``book.stack[0]`` and, if it ``measures``, distances in their row."""
    parts, stop = book.x.size // book.places.size, book.first + n
    for i in range(book.places.size):
        book.x[parts * i] = x[book.places[i]].real
        if parts == 2:
            book.x[2 * i + 1] = x[book.places[i]].imag
    for i in range(book.x.size):
        points[i, 0] = book.x[i]
    if measures or book.gain:
        kernel_row(book.metric, book.x, points, stop, book.distances)
    if book.gain:
        _gaussian(book.stack[0], book.gain, book.distances[0, :stop])
    else:
        kernel_row(book.kernel, book.x, points, stop, book.stack)


@compiled(allocates=False)
def _gaussian(values: Array, gain: float, squares: Array) -> None:
    prefer_wide_vectors()
    for i in range(squares.size):
        values[i] = exp(gain * squares[i])


@compiled(inline=True)
def nearest_center(book: Dictionary, n: int) -> tuple[int, float]:
    """The first of the nearest centres, and its squared distance; which is infinite for none."""
    # Numbers that are not negative are ordered as their bits are, and integers vectorise.
    bits, least, index = book.bits[book.first : book.first + n], np.int64(2**63 - 1), n
    for i in range(bits.size):
        least = min(least, bits[i])
    for i in range(bits.size):
        index = min(index, i if bits[i] == least else n)
    return index, book.distances[0, book.first + index] if n else np.inf


@compiled(inline=True)
def coherence(values: Array, norms: Array, own: float) -> float:
    """The largest squared cosine, in feature space, between the input and a centre."""
    most = 0.0
    for i in range(values.size):
        most = max(most, values[i] ** 2 / norms[i])
    return most / own


@compiled(inline=True)
def follow_activity(activity: Array, values: Array) -> float:
    """Update the recent mean of each centre's κ², and return the weight of the newest sample."""
    rate = 1 / max(activity.size, _MEMORY)
    for i in range(values.size):
        activity[i] += rate * (values[i] ** 2 + 1e-200 - activity[i])
    return rate


@compiled(inline=True)
def least_useful(weights: Array, activity: Array, below: float) -> int:
    """The centre that has lately added least to the output, if that is under ``below``; or −1."""
    index = -1
    for i in range(weights.size):
        if abs2(weights[i]) * activity[i] < below:
            index, below = i, abs2(weights[i]) * activity[i]
    return index


@compiled(inline=True)
def take_in(book: Dictionary, points: Array, tally: Array, slot: int) -> None:
    """Make the present input the centre in a slot."""
    for i in range(book.x.size):
        points[i, book.first + slot] = book.x[i]
    tally[COUNT] = max(tally[COUNT], slot + 1)
    tally[ADMITTED] += 1
