"""The bases of the discrete models."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.messages import listing
from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array, FilePath
from siglearn.graphical._dag import disjoint
from siglearn.graphical._flat import Flat
from siglearn.graphical._space import Name, Space, check_names
from siglearn.graphical._text import read_assignment, write_text
from siglearn.graphical._triangulation import Triangulation, describe, eliminate
from siglearn.graphical._writers import uai_lines


class Compiled(NamedTuple):
    """A checked model. A Bayesian network has an order in which parents come first."""

    space: Space
    flat: Flat
    ancestral: Array | None = None


class DiscreteModel:
    """A product of factors on variables with finitely many states."""

    @abstractmethod
    def _compile(self) -> Compiled: ...

    def _arrays(self) -> list[Array]:
        """The table of each factor."""
        flat = self._compile().flat
        return [np.exp(flat.table(f)) for f in range(len(flat.kinds))]

    def _declared(self, variable: Name) -> Sequence[Any] | None:
        """A variable's states, if they can be told without checking the whole model."""
        return None

    def states_of(self, variable: Name) -> tuple[Any, ...]:
        """The states of a variable, in the order of its tables and posteriors."""
        if declared := self._declared(variable):
            return tuple(declared)
        space = self._compile().space
        return tuple(space.states[space.place(variable)])

    def triangulate(self, order: Any = None) -> Triangulation:
        """The fill edges, cliques and junction tree of an elimination order, by default a good one.

        A Bayesian network is moralised first.
        """
        space, flat, _ = self._compile()
        found = best = eliminate(flat)
        if order is not None:
            turns = space.several(check_names("order", order))
            if absent := sorted(set(range(len(space.names))) - set(turns)):
                lacking = listing([space.names[v] for v in absent])
                raise InputError(f"order must list every variable, but lacks {lacking}.")
            found = eliminate(flat, np.argsort(turns).astype(float), given=True)
        return describe(space, found, set(shared_pairs(flat)), not best.n_fill)

    def to_uai(self, path: FilePath, *, dialect: str = "standard") -> None:
        """Write a UAI file, gzipped if its name ends in ``.gz``. The format holds no names.

        pyAgrum takes the parents of a Bayesian network in another order than the format does, so a
        file for it needs ``dialect="agrum"``. Other models are written so that both agree.
        """
        agrum = check_choice("dialect", dialect, ("standard", "agrum")) == "agrum"
        _, flat, ancestral = self._compile()
        with np.errstate(over="raise", under="raise"):
            try:
                write_text(path, uai_lines(flat, self._arrays(), ancestral is not None, agrum))
            except FloatingPointError:
                raise InputError("A weight is too large or too small for a UAI file.") from None

    def read_evidence(self, path: FilePath) -> dict[Name, Any]:
        """The evidence in a UAI evidence file, which numbers variables and states from zero."""
        space = self._compile().space
        found = read_assignment(path, space.cards.tolist())
        return {space.names[v]: space.states[v][state] for v, state in found.items()}


class UndirectedModel(DiscreteModel):
    """A model whose variables are neighbours if they share a factor."""

    @property
    def variables(self) -> list[Name]:
        """Their names, in the model's order."""
        return list(self._compile().space.names)

    def is_separated(self, first: Any, second: Any, given: Any = ()) -> bool:
        """Whether every path between two sets of variables passes through a third."""
        space, flat, _ = self._compile()
        ones, others, observed = (list(group) for group in disjoint(space, first, second, given))
        parts = flat.components(observed)
        return not np.isin(parts[ones], parts[others]).any()

    def markov_blanket(self, variable: Name) -> list[Name]:
        """A variable's neighbours, which screen off all others."""
        space, flat, _ = self._compile()
        v = space.place(variable)
        factors = np.searchsorted(flat.scope_starts, np.flatnonzero(flat.scopes == v), "right") - 1
        near = {u for f in factors for u in flat.scope(f).tolist()}
        return [space.names[u] for u in sorted(near - {v})]


def shared_pairs(flat: Flat) -> list[tuple[int, int]]:
    """The pairs of variables in each factor, with the lower first."""
    scopes = (sorted(flat.scope(f).tolist()) for f in range(len(flat.kinds)))
    return [pair for scope in scopes for pair in combinations(scope, 2)]
