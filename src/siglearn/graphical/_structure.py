"""Learning the graph of a network."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.classifier import weighted_rows
from siglearn.core.errors import InputError, IntractableError
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_choice, check_integer, check_number, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.graphical._conditionals import lay_out, row_widths
from siglearn.graphical._dag import Dag
from siglearn.graphical._em import estimate, pseudo_counts
from siglearn.graphical._equivalence import undirected_edges
from siglearn.graphical._gaps import Completer
from siglearn.graphical._gaussian_fit import covariance_of, numbers_of
from siglearn.graphical._hill_climb import Climber
from siglearn.graphical._pc import pc_stable
from siglearn.graphical._rows import Columns
from siglearn.graphical._scores import CRITERIA, Correlations, Counts, Statistics
from siglearn.graphical._space import Name, Names, Space, check_states

MAX_VARIABLES = 2000

_ROUNDS, _PATIENCE = 12, 3


@dataclass(frozen=True)
class Structure:
    """A learned graph.

    Attributes
    ----------
    parents : dict of tuple
        Of every variable. `BayesianNetwork` and `GaussianNetwork` take it.
    undirected : list of pairs
        The arrows whose direction the rows cannot tell: an equivalent graph has them reversed.
    score : float or None
        The criterion's value, where more is better. None if the rows have gaps.
    """

    parents: dict[Name, tuple[Name, ...]]
    undirected: list[tuple[Name, Name]]
    score: float | None


class Search(NamedTuple):
    """The options of `learn_structure`."""

    method: str = "hill_climb"
    criterion: str = "bic"
    max_parents: int | None = None
    sample_size: float = 1.0
    required: Iterable[tuple[Name, Name]] = ()
    forbidden: Iterable[tuple[Name, Name]] = ()
    significance: float = 0.01
    independence: Callable[[Name, Name, list[Name]], bool] | None = None

    def checked(self, method: str = "structure") -> Self:
        """Refuse bad options. ``method`` is what the caller names that one."""
        check_choice(method, self.method, ("hill_climb", "chow_liu", "pc"))
        check_choice("criterion", self.criterion, CRITERIA)
        if self.max_parents is not None:
            check_integer("max_parents", self.max_parents)
        check_number("equivalent_sample_size", self.sample_size, "(0, inf)")
        check_number("significance", self.significance, "(0, 1)")
        search = self._replace(
            required=list(self.required or ()), forbidden=list(self.forbidden or ())
        )
        if (search.required or search.forbidden) and self.method != "hill_climb":
            raise InputError('required and forbidden edges need method="hill_climb".')
        if self.independence is not None and (
            self.method != "pc" or not callable(self.independence)
        ):
            raise InputError('independence must be a function, and needs method="pc".')
        return search

    def check_weights(self, weights: Array) -> None:
        """Scores and tests need to know how many rows there were."""
        if self.method != "chow_liu" and weights.sum() < min(len(weights), 2):
            raise InputError(
                f"sample_weight says how often each row was seen, but sums to {weights.sum():.3g}. "
                "Scale it to the number of rows."
            )

    def run(self, names: Names, statistics: Statistics, start: Array | None = None) -> Array:
        """The matrix of arrows."""
        most = self.max_parents or statistics.n_variables
        if self.method == "chow_liu":
            return spanning_tree(statistics.information())
        if self.method == "pc":

            def independent(a: int, b: int, given: Sequence[int]) -> bool:
                if self.independence is None:
                    return statistics.p_value(a, b, given) > self.significance
                first, second, *others = (names.names[v] for v in (a, b, *given))
                return self.independence(first, second, others)

            return pc_stable(statistics.n_variables, independent, most)
        required = _matrix(names, "required", self.required)
        forbidden = _matrix(names, "forbidden", self.forbidden)
        Dag(names.names, parent_lists(required))
        if (required & forbidden).any() or required.sum(axis=0).max() > most:
            raise InputError("The required edges are forbidden too, or pass max_parents.")
        climber = Climber(statistics, required, forbidden, most)
        climber.search(start)
        return climber.edges


def learn_structure(
    X: Any,
    method: str = "hill_climb",
    *,
    criterion: str = "bic",
    kind: str = "discrete",
    states: Any = None,
    max_parents: int | None = None,
    required: Iterable[tuple[Name, Name]] = (),
    forbidden: Iterable[tuple[Name, Name]] = (),
    equivalent_sample_size: float = 1.0,
    significance: float = 0.01,
    independence: Callable[[Name, Name, list[Name]], bool] | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
) -> Structure:
    """Find a graph for the columns of a table, of which there may be up to 2,000.

    Rows alone tell a graph only up to its equivalence class, and tell nothing of causes that were
    not recorded.

    Parameters
    ----------
    X : DataFrame, dict of columns, or array
        None and NaN are gaps, which must be missing at random. Hill climbing then takes turns with
        EM, on rows completed by draws. The other methods use each row that shows what they ask.
        Gaussian rows give their covariance by EM.
    method : {"hill_climb", "chow_liu", "pc"}
        A search for the best score, with a tabu list and restarts around each variable; the tree of
        the greatest likelihood; or tests of independence, by the stable PC algorithm.
    criterion : {"bic", "bdeu", "k2"}
        The score. Gaussian rows have only the first.
    kind : {"discrete", "gaussian"}
    states : dict or None
        As for `BayesianNetwork`.
    max_parents : int or None
        For ``"pc"``, the most variables that a test is given.
    required, forbidden : list of (parent, child)
        For hill climbing.
    equivalent_sample_size : float
        Of the BDeu prior.
    significance : float
        The level of each test, which is G² or Fisher's z.
    independence : callable or None
        ``independence(a, b, given)`` in place of those tests.
    sample_weight : array of shape (n_rows,), or None
        How many times each row counts.
    random_state : int, Generator, RandomState or None
        Used only to climb on discrete rows with gaps.

    Returns
    -------
    Structure

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.graphical import learn_structure
    >>> rain, hose, dew = np.random.default_rng(0).random((3, 2000)) < [[0.3], [0.4], [0.1]]
    >>> learn_structure({"rain": rain, "hose": hose, "wet": rain | hose | dew}).parents
    {'rain': (), 'hose': (), 'wet': ('rain', 'hose')}
    """
    options = equivalent_sample_size, required, forbidden, significance, independence
    search = Search(method, criterion, max_parents, *options).checked("method")
    columns, rng = Columns(X), check_random_state(random_state)
    rows, weights = weighted_rows(sample_weight, columns.n_rows)
    names = list(columns)
    if check_choice("kind", kind, ("discrete", "gaussian")) == "gaussian":
        parents, score = search_gaussian(search, names, numbers_of(columns, names)[rows], weights)
    else:
        Names(names).several(list(declared := check_states(states)))
        space = columns.space(names, declared)
        parents, score = search_discrete(search, space, columns.codes(space)[rows], weights, rng)
    edges = np.zeros((len(names), len(names)), bool)
    for child, own in enumerate(parents):
        edges[own, child] = True
    loose = [(names[a], names[b]) for a, b in np.argwhere(undirected_edges(edges))]
    return Structure(Dag(names, parents).by_name(), loose, score)


def search_discrete(
    search: Search, space: Space, codes: Array, weights: Array, rng: np.random.Generator
) -> tuple[list[list[int]], float | None]:
    """The parents of each variable, and their score."""
    _check_count(len(space.names))
    search.check_weights(weights)
    whole = codes.min() >= 0
    if not whole and search.method == "hill_climb":
        return parent_lists(_structural_em(search, space, codes, weights, rng)), None
    counts = Counts(space.cards, codes, weights, search.criterion, search.sample_size)
    parents = parent_lists(search.run(space, counts))
    return parents, _total(counts, parents) if whole else None


def search_gaussian(
    search: Search, names: Sequence[Name], rows: Array, weights: Array
) -> tuple[list[list[int]], float | None]:
    """The same, for rows of numbers."""
    _check_count(len(names))
    if search.criterion != "bic":
        raise InputError(f'criterion must be "bic" for Gaussian rows, but is {search.criterion!r}.')
    search.check_weights(weights)
    cov, n = covariance_of(names, rows, weights), weights.sum()
    seen = _together(~np.isnan(rows), weights)
    seen = seen - len(names) * (1 - seen / n)  # what EM spent on its regressions
    statistics = Correlations(cov, n, seen)
    statistics.tolls = _tolls(seen, n, np.ones(len(names)))
    parents = parent_lists(search.run(Names(names), statistics))
    return parents, None if np.isnan(rows).any() else _total(statistics, parents)


def spanning_tree(weights: Array) -> Array:
    """The heaviest, by Prim's rule, with arrows away from the first. Edges of no weight count."""
    n = len(weights)
    edges, outside = np.zeros((n, n), bool), np.arange(n) > 0
    nearest, weights = np.zeros(n, int), np.round(weights, 12)
    for _ in range(n - 1):
        v = np.where(outside, weights[nearest, np.arange(n)], -np.inf).argmax()
        edges[nearest[v], v], outside[v] = True, False
        nearest[weights[v] > weights[nearest, np.arange(n)]] = v
    return edges


def parent_lists(edges: Array) -> list[list[int]]:
    """From a matrix of arrows."""
    return [np.flatnonzero(column).tolist() for column in edges.T]


def _structural_em(
    search: Search, space: Space, codes: Array, weights: Array, rng: np.random.Generator
) -> Array:
    """Climb on rows completed under the last graph. The BIC of what was seen picks among them."""
    n = len(space.names)
    edges = spanning_tree(Counts(space.cards, codes, weights, "bic", 1.0).information())
    tolls = _tolls(_together(codes >= 0, weights), weights.sum(), space.cards - 1)
    best, best_score, idle, start = None, -np.inf, 0, None
    for _ in range(_ROUNDS + 1):
        flat = lay_out(Dag(space.names, parent_lists(edges)), space, {})
        prior, monitor = pseudo_counts(flat, 1.0, "bdeu"), Monitor(20, 1e-3)
        try:
            flat = estimate(flat, np.zeros(n, bool), codes, weights, prior, monitor, rng).flat
            logs, _, filled = Completer(codes).run(flat, rng=rng)
        except IntractableError as error:
            if best is None:
                raise IntractableError(f"{error} Lower max_parents.") from None
            break
        if start is not None:  # the first tree was only to fill the gaps
            score = weights @ logs - np.log(weights.sum()) * (row_widths(flat) - 1).sum() / 2
            idle += 1
            if score > best_score + 1:
                best, best_score, idle = edges, score, 0
            if idle == _PATIENCE:
                break
        counts = Counts(space.cards, filled, weights, search.criterion, search.sample_size)
        counts.tolls = tolls
        edges = start = search.run(space, counts, start)
    return edges if best is None else best


def _together(seen: Array, weights: Array) -> Array:
    """The weight of the rows that show each pair."""
    return (seen.T * weights) @ seen


def _tolls(seen: Array, n: float, freedom: Array) -> Array:
    """Filling in multiplies a chance dependence by n over its rows, so the penalty must follow."""
    tolls = (n / np.maximum(seen, 1e-3) - 1) * np.outer(freedom, freedom) * np.log(max(n, 1)) / 2
    return tolls * (1 - np.eye(len(tolls)))


def _total(statistics: Statistics, parents: list[list[int]]) -> float:
    return float(sum(statistics.toggles(v, own)[v] for v, own in enumerate(parents)))


def _matrix(names: Names, what: str, pairs: Iterable[tuple[Name, Name]]) -> Array:
    found = np.zeros((len(names.names), len(names.names)), bool)
    for pair in pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise InputError(f"{what} must list pairs of a parent and a child, but has {pair!r}.")
        found[names.place(pair[0]), names.place(pair[1])] = True
    return found


def _check_count(n: int) -> None:
    if n > MAX_VARIABLES:
        raise InputError(f"X has {n:,} columns, and a graph is learned on up to {MAX_VARIABLES:,}.")
