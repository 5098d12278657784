"""Directed acyclic graphs, and the independences that they state."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.messages import shorten
from siglearn.core.typing import Array
from siglearn.graphical._space import Name, Names, check_mapping, check_names


class Dag(Names):
    """Variables, the numbers of each one's parents and children, and an order of parents first."""

    def __init__(self, names: Sequence[Name], parents: Sequence[Sequence[int]]) -> None:
        super().__init__(names)
        self.parents = parents
        self.children: list[list[int]] = [[] for _ in names]
        for child, own in enumerate(parents):
            for parent in own:
                self.children[parent].append(child)
        waiting = list(map(len, parents))
        self.order = [v for v, count in enumerate(waiting) if not count]
        for v in self.order:
            for child in self.children[v]:
                waiting[child] -= 1
                if not waiting[child]:
                    self.order.append(child)
        if len(self.order) < len(names):
            raise self._cycle(waiting)

    def _cycle(self, waiting: list[int]) -> "CycleError":
        path: dict[int, int] = {}
        v = next(v for v, count in enumerate(waiting) if count)
        while v not in path:
            path[v] = len(path)
            v = next(parent for parent in self.parents[v] if waiting[parent])
        cycle = " → ".join(repr(self.names[u]) for u in [v, *list(path)[path[v] :][::-1]])
        error = CycleError(f"The parents form a cycle: {shorten(cycle, 200)}.")
        error.variable = v
        return error

    def by_name(self) -> dict[Name, tuple[Name, ...]]:
        """The parents of each variable."""
        pairs = zip(self.names, self.parents, strict=True)
        return {name: tuple(self.names[parent] for parent in own) for name, own in pairs}

    def reached(self, sources: Iterable[int], given: set[int]) -> set[int]:
        """The variables, observed ones too, at which an open trail from a source ends.

        A walk that comes down to an observed variable turns back up, which opens every collider
        above it.
        """
        stack = [(v, True) for v in sources]
        seen = set(stack)
        while stack:
            v, rising = stack.pop()
            steps = [] if v in given else [(child, False) for child in self.children[v]]
            if rising != (v in given):
                steps += [(parent, True) for parent in self.parents[v]]
            stack += (new := [step for step in steps if step not in seen])
            seen.update(new)
        return {v for v, _ in seen}


class CycleError(InputError):
    """Arrows lead from a variable back to it."""

    variable: int


def check_dag(parents: Any, **by_variable: Any) -> Dag:
    """The graph of ``parents``, on every variable that it or the other parameters name."""
    keys = (check_names(what, check_mapping(what, given)) for what, given in by_variable.items())
    places = dict.fromkeys(name for names in keys for name in names)
    given = check_mapping("parents", parents)
    lists: dict[Name, tuple[Name, ...]] = {}
    for child, own in zip(check_names("parents", given), given.values(), strict=True):
        lists[child] = check_names(f"parents[{child!r}]", own)
        places |= dict.fromkeys([*lists[child], child])
    numbers = {name: i for i, name in enumerate(places)}
    return Dag(list(places), [[numbers[p] for p in lists.get(name, ())] for name in places])


def disjoint(names: Names, *groups: Any) -> list[set[int]]:
    """The numbers in each of some groups of variables, which must not meet."""
    found = [set(names.several(group)) for group in groups]
    for k, group in enumerate(found):
        if shared := group & set().union(*found[:k]):
            raise InputError(
                f"The sets must be disjoint, but two hold {names.names[min(shared)]!r}."
            )
    return found


class Directed:
    """What the arrows of a network say by themselves."""

    @abstractmethod
    def _dag(self) -> Dag: ...

    @property
    def variables(self) -> list[Name]:
        """Their names, in the model's order."""
        return list(self._dag().names)

    @property
    def edges(self) -> list[tuple[Name, Name]]:
        """Each pair of a parent and its child."""
        return [(parent, child) for child, own in self._dag().by_name().items() for parent in own]

    def is_d_separated(self, first: Any, second: Any, given: Any = ()) -> bool:
        """Whether the arrows make two sets of variables independent, given a third."""
        dag = self._dag()
        ones, others, observed = disjoint(dag, first, second, given)
        return not dag.reached(ones, observed) & others

    def markov_blanket(self, variable: Name) -> list[Name]:
        """A variable's parents, children and children's parents, which screen off all others."""
        dag = self._dag()
        v = dag.place(variable)
        near = {u for child in [v, *dag.children[v]] for u in [child, *dag.parents[child]]}
        return [dag.names[u] for u in sorted(near - {v})]

    def minimal_imap(self, order: Sequence[Name]) -> Mapping[Name, tuple[Name, ...]]:
        """The fewest parents that claim no false independence, if arrows must follow an order."""
        dag = self._dag()
        turns = {v: k for k, v in enumerate(dag.several(check_names("order", order)))}
        found, earlier = {}, set[int]()
        for v in turns:
            needed = sorted(dag.reached([v], earlier) & earlier, key=turns.__getitem__)
            found[dag.names[v]] = tuple(dag.names[u] for u in needed)
            earlier.add(v)
        return found


@compiled
def with_ancestors(starts: Array, families: Array, marked: Array) -> Array:
    """Add the ancestors of the marked variables to the mask."""
    stack = list(np.flatnonzero(marked))
    while stack:
        v = stack.pop()
        for parent in families[starts[v] : starts[v + 1]]:
            if not marked[parent]:
                marked[parent] = True
                stack.append(parent)
    return marked
