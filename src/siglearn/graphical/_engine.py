"""What all engines share: the model as they see it, and the reading of a question."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from siglearn.core.errors import InputError, IntractableError
from siglearn.core.iteration import ConvergenceWarning
from siglearn.core.typing import Array
from siglearn.graphical._flat import climb, log_weight
from siglearn.graphical._model import DiscreteModel
from siglearn.graphical._results import Explanation, Posterior
from siglearn.graphical._space import Evidence
from siglearn.graphical._support import possible_assignment
from siglearn.graphical._tabulate import padded, tabulated


class Engine(ABC):
    """Answers questions about a model as it was when the engine was made."""

    def __init__(self, model: DiscreteModel) -> None:
        if not isinstance(model, DiscreteModel):
            raise InputError(
                "model must be a BayesianNetwork, a FactorGraph or a PairwiseField, but is a "
                f"{type(model).__name__}."
            )
        self.model = model
        self._space, self._flat, self._ancestral = model._compile()

    @abstractmethod
    def _query(self, likelihood: Array, wanted: list[int] | None) -> Posterior: ...

    def query(self, evidence: Evidence = None, variables: Any = None) -> Posterior:
        """The posterior of each variable, and the probability of the evidence.

        Parameters
        ----------
        evidence : dict or None
            The state of each observed variable. Soft evidence is a list with a likelihood for each
            state, or a dict of them. None and NaN are not observed.
        variables : name, list of names, or None
            Those that are wanted. None is all.

        Raises
        ------
        ImpossibleEvidenceError
            If the evidence has no probability at all.
        """
        likelihood = self._space.likelihood(evidence)
        found = self._query(likelihood, self._wanted(variables))
        return replace(found, log_evidence=self._log_evidence(likelihood, found))

    def _wanted(self, variables: Any) -> list[int] | None:
        return None if variables is None else self._space.several(variables)

    def _log_evidence(self, likelihood: Array, found: Posterior) -> float | None:
        if not likelihood.any():
            return 0.0
        if found.log_partition is None or self._ancestral is not None:
            return found.log_partition
        prior = self._prior
        if prior is None or prior.log_partition is None or (found.exact and not prior.exact):
            return None  # an exact answer holds no estimate
        return found.log_partition - prior.log_partition

    @cached_property
    def _prior(self) -> Posterior | None:
        try:
            return self._query(np.zeros(self._space.starts[-1]), [])
        except IntractableError:
            return None

    def _warn(self, problem: str) -> None:
        warnings.warn(f"{type(self).__name__} {problem}", ConvergenceWarning, stacklevel=4)

    def _exactly(self, wanted: list[int] | None, total: float, marginals: Array) -> Posterior:
        return Posterior(self._space, wanted, marginals, total, exact=True, bounds=(total, total))

    def decode(self, evidence: Evidence = None) -> Explanation:
        """A probable assignment: a possible one near the posterior's modes, improved by ICM."""
        likelihood = self._space.likelihood(evidence)
        return self._polished(likelihood, self._query(likelihood, None)._values)

    def _possible(self, likelihood: Array, preference: Array, rng: np.random.Generator) -> Array:
        tables = tabulated(self._flat, widest_sigmoid=-1)[0]
        x = possible_assignment(tables, padded(likelihood, tables), padded(preference, tables), rng)
        return x[: len(self._flat.cards)]

    def _polished(self, likelihood: Array, preference: Array) -> Explanation:
        x = self._possible(likelihood, preference, np.random.default_rng(0))
        climb(self._flat, self._flat.links(), likelihood, np.arange(len(x)), x, 1000)
        total = log_weight(self._flat, x) + likelihood[self._space.starts[:-1] + x].sum()
        return Explanation(self._space, None, x, float(total), False)
