"""Belief propagation."""

import numpy as np

from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array
from siglearn.graphical._buckets import BucketTree
from siglearn.graphical._engine import Engine
from siglearn.graphical._flat import Flat
from siglearn.graphical._messages import propagate
from siglearn.graphical._model import DiscreteModel
from siglearn.graphical._results import Explanation, Posterior
from siglearn.graphical._space import Evidence
from siglearn.graphical._support import Restricted, refute, restricted
from siglearn.graphical._tabulate import padded, tabulated

_WIDEST_TO_MAXIMIZE = 16


class BeliefPropagation(Engine):
    """Messages between factors and variables: exact on a forest, and a good guess with loops.

        m(f → x) = Σ ψ_f · Π m(u → f),   m(x → f) = Π m(g → x)

    The evidence is sliced out first, which may cut loops. If none is left, one pass in and one out
    give the exact answer. Otherwise sweeps go on until the messages settle, each at a cost linear
    in the tables, and ``log_partition`` is the Bethe estimate, which is no bound. It is accurate
    where loops are long or weak, and tends to be too sure where they are short and strong.

    Parameters
    ----------
    model : BayesianNetwork, FactorGraph or PairwiseField
    damping : float
        The share of a message's logarithm that an update keeps. More helps against oscillation.
    max_iter, tol : int, float
        The sweeps end once no undamped update would move a probability by ``tol``. Otherwise there
        is a warning, and the result's ``converged`` is false.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.graphical import BeliefPropagation, PairwiseField
    >>> field = PairwiseField.ising(np.full((3, 3), 0.1), coupling=0.3)
    >>> posterior = BeliefPropagation(field).query()
    >>> posterior[4].round(3), round(posterior.log_partition, 3)
    (array([0.343, 0.657]), 6.886)
    """

    def __init__(
        self, model: DiscreteModel, *, damping: float = 0.5, max_iter: int = 200, tol: float = 1e-8
    ) -> None:
        super().__init__(model)
        self.damping, limits = check_number("damping", damping, "[0, 1)"), Monitor(max_iter, tol)
        self.max_iter, self.tol = limits.max_iter, limits.tol
        self._tables = tabulated(self._flat)[0]

    def _query(self, likelihood: Array, wanted: list[int] | None) -> Posterior:
        left, n = restricted(self._tables, padded(likelihood, self._tables)), len(likelihood)
        if _is_forest(left.flat):
            total, values = BucketTree(left.flat).marginals(np.zeros(left.flat.cards.sum()))
            return self._exactly(wanted, total, left.spread(values)[:n])
        values, total, n_iter, change = self._sweep(left, False)
        refute(left.flat, values)
        if self.tol and change >= self.tol:
            self._warn(
                f"did not converge in {n_iter} sweeps: a probability still moves by {change:.1g}. "
                "Raise damping or max_iter."
            )
        values, settled = left.spread(values)[:n], change < self.tol
        return Posterior(self._space, wanted, values, total, converged=settled, n_iter=n_iter)

    def decode(self, evidence: Evidence = None) -> Explanation:
        """The best assignment on a forest. With loops, max-product's guess, improved by ICM."""
        likelihood = self._space.likelihood(evidence)
        flat = tabulated(self._flat, _WIDEST_TO_MAXIMIZE)[0]
        left = restricted(flat, padded(likelihood, flat))
        if len(flat.cards) == len(self._flat.cards) and _is_forest(left.flat):
            total, x = BucketTree(left.flat).decode(np.zeros(left.flat.cards.sum()))
            return Explanation(self._space, None, left.states(x, flat.cards), total, True)
        guesses = (left.spread(self._sweep(left, maximize)[0]) for maximize in (True, False))
        found = (self._polished(likelihood, guess[: len(likelihood)]) for guess in guesses)
        return max(found, key=lambda explanation: explanation.log_weight)

    def _sweep(self, left: Restricted, maximize: bool) -> tuple[Array, float, int, float]:
        return propagate(left.flat, self.damping, self.max_iter, self.tol, maximize)


def _is_forest(flat: Flat) -> bool:
    parts = flat.components()
    return bool(len(flat.scopes) == len(parts) - parts.max() - 1)
