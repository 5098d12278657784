"""The exact engines."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from siglearn.core.errors import ImpossibleEvidenceError, InputError, IntractableError
from siglearn.core.parameters import check_integer, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.graphical._buckets import BucketTree
from siglearn.graphical._dag import with_ancestors
from siglearn.graphical._engine import Engine
from siglearn.graphical._model import DiscreteModel
from siglearn.graphical._results import Explanation, Posterior
from siglearn.graphical._space import MAX_TABLE_SIZE, Evidence, Name
from siglearn.graphical._support import Restricted, restricted
from siglearn.graphical._tabulate import padded, tabulated

_APPROXIMATE = "BeliefPropagation or MonteCarloInference, which approximate"


class VariableElimination(Engine):
    """Exact inference that plans each query anew, around its evidence.

    Observed variables are sliced out of the tables, with every state that the evidence rules out,
    and in a Bayesian network so is whatever is no ancestor of the question. That costs about a
    millisecond a query, and can make a model narrow that is too wide for `JunctionTree`. Time and
    memory then grow with the largest table.

    Parameters
    ----------
    model : BayesianNetwork, FactorGraph or PairwiseField
    max_table_size : int
        A query that needs a table of more entries, or 2 GiB in all, raises `IntractableError`.

    Examples
    --------
    >>> from siglearn.graphical import BayesianNetwork, VariableElimination
    >>> tables = {"rain": [0.8, 0.2], "wet": [[0.9, 0.1], [0.2, 0.8]]}
    >>> engine = VariableElimination(BayesianNetwork({"wet": ["rain"]}, tables))
    >>> engine.query({"wet": 1}, "rain")["rain"].round(3)
    array([0.333, 0.667])
    >>> engine.joint(["rain", "wet"])
    array([[0.72, 0.08],
           [0.04, 0.16]])
    """

    def __init__(self, model: DiscreteModel, *, max_table_size: int = MAX_TABLE_SIZE) -> None:
        super().__init__(model)
        self.max_table_size = check_integer("max_table_size", max_table_size)

    def log_evidence(self, evidence: Evidence) -> float:
        """Give ln P(e), which is −∞ for evidence that is impossible."""
        likelihood = self._space.likelihood(evidence)
        try:
            posterior = self._query(likelihood, [])
        except ImpossibleEvidenceError:
            return -np.inf
        if (found := self._log_evidence(likelihood, posterior)) is None:
            self._query(np.zeros(len(likelihood)), [])  # it is too wide, and says by how much
        return float(found or 0.0)

    def decode(self, evidence: Evidence = None, variables: Any = None) -> Explanation:
        """The most probable assignment of all variables; or of some, with the others summed out."""
        likelihood, wanted = self._space.likelihood(evidence), self._wanted(variables)
        chosen = list(range(len(self._space.cards))) if wanted is None else wanted
        tree, left, cards = self._around(likelihood, wanted, chosen)
        total, x = tree.decode(np.zeros(tree.n_states))
        return Explanation(self._space, wanted, left.states(x, cards), total, True)

    def joint(self, variables: Any, evidence: Evidence = None) -> Array:
        """The joint posterior of some variables, with an axis for each."""
        if isinstance(variables, set | frozenset):
            raise InputError("variables must be a list, since a set gives the axes no order.")
        likelihood, wanted = self._space.likelihood(evidence), self._space.several(variables)
        shape, starts = self._space.cards[wanted], self._space.starts
        if (size := np.prod(shape, dtype=float)) > self.max_table_size:
            raise IntractableError(
                f"The joint has {size:.3g} entries, and max_table_size is {self.max_table_size:,}."
            )
        tree, left, _ = self._around(likelihood, wanted, wanted)
        logs = tree.log_joint(np.zeros(tree.n_states), np.array(wanted, np.int64))[1]
        table = np.zeros(shape)
        table[np.ix_(*(left.allowed[starts[v] : starts[v + 1]] for v in wanted))] = np.exp(logs)
        return table

    def sample(
        self, n_samples: int = 1, evidence: Evidence = None, *, random_state: Seed = None
    ) -> dict[Name, Array]:
        """Independent draws from the posterior, as a column for each variable."""
        n, rng = check_integer("n_samples", n_samples), check_random_state(random_state)
        tree, left, cards = self._around(self._space.likelihood(evidence), None)
        rows = left.states(tree.sample(np.zeros(tree.n_states), n, rng), cards)
        return {name: self._space.labels(v, rows[:, v]) for v, name in enumerate(self._space.names)}

    def _query(self, likelihood: Array, wanted: list[int] | None) -> Posterior:
        try:
            return self._exactly(wanted, *self._marginals(likelihood, wanted))
        except IntractableError:
            if self._ancestral is None or (wanted is not None and len(wanted) < 2):
                raise
        # The ancestors of each variable may be narrow, though all of them together are not.
        pending = np.zeros(len(self._ancestral), bool)
        pending[slice(None) if wanted is None else wanted] = True
        total, values = 0.0, np.zeros(len(likelihood))
        for v in self._ancestral[::-1].tolist():
            if pending[v]:
                covered = self._relevant(likelihood, [v]) & pending
                total, found = self._marginals(likelihood, np.flatnonzero(covered).tolist())
                values = np.where(np.repeat(covered, self._space.cards), found, values)
                pending &= ~covered
        return self._exactly(wanted, total, values)

    def _marginals(self, likelihood: Array, wanted: list[int] | None) -> tuple[float, Array]:
        tree, left, _ = self._around(likelihood, wanted)
        chosen = None if wanted is None else np.array(wanted, np.int64)
        total, values = tree.marginals(np.zeros(tree.n_states), chosen)
        return total, left.spread(values)[: len(likelihood)]

    def _relevant(self, likelihood: Array, wanted: list[int]) -> Array:
        asked = np.logical_or.reduceat(likelihood != 0, self._space.starts[:-1])
        asked[wanted] = True
        return with_ancestors(self._flat.scope_starts, self._flat.scopes, asked)

    def _around(
        self, likelihood: Array, wanted: list[int] | None, last: list[int] | None = None
    ) -> tuple[BucketTree, Restricted, Array]:
        """The tree of what bears on a question, how it was cut down, and the cardinalities."""
        flat = self._flat
        if self._ancestral is not None and wanted is not None:
            kept, likelihood = self._relevant(likelihood, wanted), likelihood.copy()
            for v in np.flatnonzero(~kept):  # in no factor now, so each must count only once
                likelihood[self._space.starts[v] + 1 : self._space.starts[v + 1]] = -np.inf
            flat = flat.only(kept)
        flat, rank = tabulated(flat, limit=self.max_table_size)
        left = restricted(flat, padded(likelihood, flat))
        mask = None if last is None else np.isin(np.arange(len(rank)), last)
        with _advice(_APPROXIMATE):
            return BucketTree(left.flat, rank, mask, self.max_table_size), left, flat.cards


class JunctionTree(VariableElimination):
    """Exact inference that compiles a model once, and then answers queries quickly.

    The graph is triangulated by the best of several greedy orders, and the products and sums are
    laid out as flat indices. A query is one compiled pass in and one out, of about a nanosecond
    for each entry and operand of each clique. Only messages are kept, never a clique's table. If a
    product might underflow, the query is done in logarithms, so improbable evidence is no error.
    Queries change nothing, and threads may share an engine. Joints, and the best assignment of
    some variables alone, are planned anew as `VariableElimination` does.

    Parameters
    ----------
    model : BayesianNetwork, FactorGraph or PairwiseField
    max_table_size : int
        A model that needs a clique of more entries, or 2 GiB in all, raises `IntractableError`.

    Examples
    --------
    >>> from siglearn.graphical import BayesianNetwork, JunctionTree
    >>> network = BayesianNetwork(
    ...     parents={"grass": ["sky"]},
    ...     tables={"sky": [0.8, 0.2], "grass": [[0.9, 0.1], [0.2, 0.8]]},
    ...     states={"sky": ["clear", "rain"], "grass": ["dry", "wet"]},
    ... )
    >>> tree = JunctionTree(network)
    >>> posterior = tree.query({"grass": "wet"})
    >>> posterior["sky"].round(3), round(posterior.log_evidence, 3)
    (array([0.333, 0.667]), -1.427)
    >>> dict(tree.decode({"grass": "wet"}))
    {'sky': 'rain', 'grass': 'wet'}
    """

    def __init__(self, model: DiscreteModel, *, max_table_size: int = MAX_TABLE_SIZE) -> None:
        super().__init__(model, max_table_size=max_table_size)
        flat, rank = tabulated(self._flat, limit=self.max_table_size)
        with _advice(f"VariableElimination, which uses the evidence first; or {_APPROXIMATE}"):
            self._tree = BucketTree(flat, rank, limit=self.max_table_size)

    def decode(self, evidence: Evidence = None, variables: Any = None) -> Explanation:
        """The most probable assignment of all variables; or of some, with the others summed out."""
        if variables is not None or self._has_chains:
            return super().decode(evidence, variables)
        total, x = self._tree.decode(self._space.likelihood(evidence))
        return Explanation(self._space, None, x, total, True)

    @cached_property
    def _has_chains(self) -> bool:
        return len(self._tree.turns) > len(self._space.cards)

    def _query(self, likelihood: Array, wanted: list[int] | None) -> Posterior:
        given = padded(likelihood, self._tree.flat) if self._has_chains else likelihood
        chosen = None if wanted is None else np.array(wanted, np.int64)
        total, values = self._tree.marginals(given, chosen)
        return self._exactly(wanted, total, values[: len(likelihood)])


@contextmanager
def _advice(engines: str) -> Iterator[None]:
    try:
        yield
    except IntractableError as error:
        raise IntractableError(f"{error} Try {engines}.") from None
