"""Bounds on the probability of evidence, by simplifying one node at a time."""

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer
from siglearn.core.typing import Array
from siglearn.graphical._boltzmann_bounds import boltzmann_bounds
from siglearn.graphical._engine import Engine
from siglearn.graphical._flat import NOISY_OR, TABLE
from siglearn.graphical._model import DiscreteModel
from siglearn.graphical._noisy_or_bounds import Diagnosis
from siglearn.graphical._results import Posterior


class VariationalBound(Engine):
    """A bracket that is certain to hold ln Z(e), in the result's ``bounds``.

    It takes two kinds of model, of binary variables.

    In a two-layer noisy-OR network, negative findings cost nothing, and each positive one doubles
    the cost of an exact answer. The ``n_exact`` that matter most are kept exact, and the others are
    bounded by products over their causes. The marginals are those of the upper bound. With no more
    positive findings than that, the answer is exact, as Quickscore's is, but from sums without any
    cancellation.

    In a Boltzmann machine, which is any field of positive factors on one or two variables, all but
    the last ``n_exact`` variables are summed out under a bound. The marginals are those of the
    lower one. The upper one links each variable's neighbours, at up to O(n³) an iteration.

    ``log_partition`` is the bound that gave the marginals.

    Parameters
    ----------
    model : BayesianNetwork, FactorGraph or PairwiseField
    n_exact : int
        The cost grows as 2 to this power.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.graphical import PairwiseField, VariationalBound
    >>> field = PairwiseField.ising(np.full((3, 3), 0.1), coupling=0.3)
    >>> np.round(VariationalBound(field, n_exact=0).query().bounds, 3)
    array([6.458, 6.937])
    """

    def __init__(self, model: DiscreteModel, *, n_exact: int = 10) -> None:
        super().__init__(model)
        self.n_exact, flat = check_integer("n_exact", n_exact, minimum=0), self._flat
        widths, binary = np.diff(flat.scope_starts), (flat.cards == 2).all()
        self._diagnosis = None
        if binary and (findings := flat.kinds == NOISY_OR).any():
            is_parent = np.bincount(flat.scopes) > 1
            if (widths[~findings] == 1).all() and not (findings & is_parent & (widths > 1)).any():
                self._diagnosis = Diagnosis(flat)
                return
        positive = (flat.kinds == TABLE).all() and np.isfinite(flat.logs).all()
        if not (binary and positive and (widths <= 2).all()):
            raise InputError(
                "VariationalBound takes a network of independent causes and NoisyORCPD findings, "
                "or a field of positive factors on one or two binary variables. For a lower "
                "bound on any other model, use MeanField."
            )

    def _query(self, likelihood: Array, wanted: list[int] | None) -> Posterior:
        if self._diagnosis is None:
            low, high, values = boltzmann_bounds(self._flat, likelihood, self.n_exact)
            total = low
        else:
            low, high, values = self._diagnosis.bounds(likelihood, self.n_exact, wanted)
            total = high
        return Posterior(self._space, wanted, values, total, exact=low == high, bounds=(low, high))
