"""The PC algorithm."""

from collections.abc import Callable, Sequence
from itertools import combinations, count

import numpy as np

from siglearn.core.typing import Array
from siglearn.graphical._equivalence import extended, with_meek_rules


def pc_stable(
    n: int, independent: Callable[[int, int, Sequence[int]], bool], most_given: int
) -> Array:
    """An acyclic graph of the class that the tests point to, or near it if they conflict."""
    linked = ~np.eye(n, dtype=bool)
    separators: dict[tuple[int, int], tuple[int, ...]] = {}
    for size in count():
        # The neighbours are frozen, so that the order of the variables does not matter.
        near = [np.flatnonzero(row).tolist() for row in linked]
        if size > most_given or size >= max(map(len, near)):
            break
        for a, b in np.argwhere(np.triu(linked)).tolist():
            sides = ([v for v in near[one] if v != other] for one, other in ((a, b), (b, a)))
            sets = dict.fromkeys(given for side in sides for given in combinations(side, size))
            if (found := next((s for s in sets if independent(a, b, s)), None)) is not None:
                linked[a, b] = linked[b, a] = False
                separators[a, b] = found
    graph = linked.copy()
    for middle in range(n):
        for a, b in combinations(np.flatnonzero(linked[middle]).tolist(), 2):
            collider = not linked[a, b] and middle not in separators[a, b]
            if collider and graph[a, middle] and graph[b, middle]:
                graph[middle, [a, b]] = False
    return extended(with_meek_rules(graph))
