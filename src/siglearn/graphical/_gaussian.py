"""Networks of real variables, each linear in its parents."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError

from siglearn.core.arrays import as_finite
from siglearn.core.classifier import weighted_rows
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_integer, check_memory, check_number, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.graphical._by_name import NamedDensity
from siglearn.graphical._dag import Dag, Directed, check_dag
from siglearn.graphical._gaussian_fit import Linear, condition, fit_linear, numbers_of
from siglearn.graphical._results import asked_for
from siglearn.graphical._rows import Columns
from siglearn.graphical._space import Evidence, Name, Names, check_mapping, is_gap
from siglearn.graphical._structure import Search, search_gaussian
from siglearn.graphical._support import impossible

_NUMBERS = "weights", "intercepts", "variances"
_FINITE = "(-1e100, 1e100)"


@dataclass(frozen=True, eq=False)
class GaussianPosterior(Mapping[Any, tuple[float, float]]):
    """A joint Gaussian, and a mapping from each variable to its mean and standard deviation.

    Attributes
    ----------
    variables : list
    mean, cov : ndarray
        In that order. An observed variable has no variance.
    log_evidence : float
        The log density of the evidence.
    """

    variables: list[Name]
    mean: Array
    cov: Array
    log_evidence: float

    def __getitem__(self, name: Name) -> tuple[float, float]:
        v = asked_for(self._names, name)
        return float(self.mean[v]), float(np.sqrt(self.cov[v, v]))

    def __iter__(self) -> Iterator[Name]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)

    @cached_property
    def _names(self) -> Names:
        return Names(self.variables)


class GaussianNetwork(Directed, NamedDensity):
    """A Bayesian network in which each variable is linear in its parents, with Gaussian noise.

        xᵢ = interceptᵢ + Σₖ weightᵢₖ·parentₖ + εᵢ,   εᵢ ~ N(0, varianceᵢ)

    The joint is Gaussian, so a query is exact on any graph. It costs O(n³) in the variables, and
    is least squares on these equations, so that variances may be tiny or zero. Sampling,
    scoring and fitting whole rows are linear in the edges. Gaps are fitted by EM.

    Parameters
    ----------
    parents : dict of list, or None
        Of each variable; one that is some other's parent and has none may be left out. If nothing
        is given, a fit learns the graph by the BIC.
    weights : dict of list, or None
        For each variable with parents, one for each.
    intercepts, variances : dict or None
        They are 0 and 1 where not given.
    max_iter, tol : int, float
        EM stops once the log likelihood gains less than ``tol`` a row.

    Attributes
    ----------
    parents_, weights_, intercepts_, variances_ : dict
    converged_, n_iter_, objective_ : bool, int, ndarray

    Examples
    --------
    >>> from siglearn.graphical import GaussianNetwork
    >>> network = GaussianNetwork({"reading": ["level"]}, {"reading": [1.0]}, {"level": 10.0})
    >>> mean, std = network.query({"reading": 12.0})["level"]
    >>> round(mean, 3), round(std, 3)
    (11.0, 0.707)
    """

    _stored = ("parents", *_NUMBERS, *NamedDensity._PROGRESS)

    parents_: dict[Name, tuple[Name, ...]]
    weights_: dict[Name, Array]
    intercepts_: dict[Name, float]
    variances_: dict[Name, float]

    def __init__(
        self,
        parents: Mapping[Name, Any] | None = None,
        weights: Mapping[Name, ArrayLike] | None = None,
        intercepts: Mapping[Name, float] | None = None,
        variances: Mapping[Name, float] | None = None,
        *,
        max_iter: int = 200,
        tol: float = 1e-6,
    ) -> None:
        self.parents = parents
        self.weights = weights
        self.intercepts = intercepts
        self.variances = variances
        self.max_iter = max_iter
        self.tol = tol

    def _given(self) -> list[Any]:
        return [self.parents, self.weights, self.intercepts, self.variances]

    def _dag(self) -> Dag:
        return _graph(*map(self._current, ("parents", *_NUMBERS)))

    def _linear(self) -> Linear:
        given = list(map(self._current, ("parents", *_NUMBERS)))
        if not any(given[1:]):
            raise NotFittedError("This GaussianNetwork has no numbers yet. Give them, or call fit.")
        return _checked(*given)

    def query(self, evidence: Evidence = None, variables: Any = None) -> GaussianPosterior:
        """The joint posterior of some variables, by default all, given the values of others."""
        model = self._linear()
        dag, row = model.dag, np.full(len(model.weights), np.nan)
        given = dict(evidence) if evidence is not None and hasattr(evidence, "keys") else evidence
        for name, value in check_mapping("evidence", given).items():
            v = dag.place(name)
            if not is_gap(value):
                row[v] = check_number(f"evidence[{name!r}]", value, _FINITE)
        wanted = list(range(len(row))) if variables is None else dag.several(variables)
        (mean,), root, (log_density,) = condition(model, row[None])
        if log_density == -np.inf:
            raise impossible()
        names, root = [dag.names[v] for v in wanted], root[wanted]
        return GaussianPosterior(names, mean[wanted], root @ root.T, float(log_density) + 0.0)

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from a DataFrame, a dict of columns, or an array if the variables are numbered."""
        monitor, dag = Monitor(self.max_iter, self.tol), _graph(*self._given())
        columns = Columns(X, dag.names)
        names = dag.names or list(columns)
        kept, weights = weighted_rows(sample_weight, columns.n_rows)
        rows = numbers_of(columns, names)[kept]
        start = _checked(*self._given()) if self.weights else None
        if self.parents is None and not dag.names:
            dag = Dag(names, search_gaussian(Search(), names, rows, weights)[0])
        elif not dag.names:
            dag = Dag(names, [[] for _ in names])
        model = fit_linear(dag, rows, weights, monitor, start)
        self._adopt((), len(names), **_by_name(model), **self._progress(monitor))
        monitor.warn_if_early("GaussianNetwork")
        return self

    def score_samples(self, X: Any) -> Array:
        """The log density of each row, with its gaps integrated out."""
        model = self._linear()
        return model.log_densities(numbers_of(Columns(X, model.dag.names), model.dag.names))

    def sample(self, n_samples: int = 1, *, random_state: Seed = None) -> dict[Name, Array]:
        """Independent draws, as a column for each variable."""
        n = check_integer("n_samples", n_samples)
        dag, weights, intercepts, variances = self._linear()
        check_memory(8 * n * len(weights), f"A sample of {n:,} rows", "Draw it in parts.")
        x = check_random_state(random_state).standard_normal((len(weights), n))
        for v in dag.order:
            x[v] = intercepts[v] + weights[v] @ x[list(dag.parents[v])] + variances[v] ** 0.5 * x[v]
        return dict(zip(dag.names, x, strict=True))

    def do(self, settings: Mapping[Name, float]) -> "GaussianNetwork":
        """A copy in which some variables are set by force, and so have no parents and no noise."""
        model = self._linear()
        found = _by_name(model)
        for name, value in check_mapping("settings", settings).items():
            model.dag.place(name)
            found["parents"][name], found["weights"][name] = (), np.empty(0)
            found["intercepts"][name] = check_number(f"settings[{name!r}]", value, _FINITE)
            found["variances"][name] = 0.0
        return GaussianNetwork(**found)

    def _import_state(self, state: dict[str, Any]) -> None:
        super()._import_state(state)
        if state:
            self._linear()


def _graph(parents: Any, weights: Any, intercepts: Any, variances: Any) -> Dag:
    dag = check_dag(parents)
    for what, given in zip(_NUMBERS, (weights, intercepts, variances), strict=True):
        # Beside a graph, another name is a slip, which would leave its variable at the default.
        keys = list(check_mapping(what, given))
        dag.several(keys if dag.names else [])
    return check_dag(parents, variances=variances, intercepts=intercepts) if not dag.names else dag


def _checked(parents: Any, weights: Any, intercepts: Any, variances: Any) -> Linear:
    dag = _graph(parents, weights, intercepts, variances)
    dag.several(list(weights or ()))
    rows = [as_finite(f"weights[{n!r}]", (weights or {}).get(n, ())) for n in dag.names]
    for name, row, own in zip(dag.names, rows, dag.parents, strict=True):
        if row.size != len(own) or row.dtype.kind == "c":
            raise InputError(f"weights[{name!r}] must be {len(own)} real number(s), but is {row}.")

    def each(what: str, given: Any, default: float, interval: str) -> Array:
        values = ((name, (given or {}).get(name, default)) for name in dag.names)
        return np.array([check_number(f"{what}[{n!r}]", value, interval) for n, value in values])

    return Linear(
        dag,
        [row.ravel().astype(float) for row in rows],
        each("intercepts", intercepts, 0.0, _FINITE),
        each("variances", variances, 1.0, "[0, inf)"),
    )


def _by_name(model: Linear) -> dict[str, Any]:
    columns = model.weights, model.intercepts.tolist(), model.variances.tolist()
    numbers = (dict(zip(model.dag.names, column, strict=True)) for column in columns)
    return {"parents": model.dag.by_name(), **dict(zip(_NUMBERS, numbers, strict=True))}
