"""The mean-field approximation."""

import math

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.iteration import Monitor
from siglearn.core.parameters import check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.graphical._engine import Engine
from siglearn.graphical._flat import TABLE, Flat, Links, normalize
from siglearn.graphical._messages import propagate
from siglearn.graphical._model import DiscreteModel
from siglearn.graphical._results import Posterior
from siglearn.graphical._support import possible_assignment, restricted
from siglearn.graphical._tabulate import padded, tabulated

_WIDEST = 8  # parents up to which a table is as cheap, and gives the tighter bound


class MeanField(Engine):
    """The product of one distribution a variable that is nearest to the posterior.

        ln qᵢ(xᵢ) = Σ_f E[ln ψ_f | xᵢ] + constant,   F = Σ_f E ln ψ_f + Σᵢ H(qᵢ) ≤ ln Z(e)

    Variables are updated one at a time, so F never falls. It is the result's ``log_partition`` and
    lower bound. The marginals settle on one mode and are too sure, much so where tables have
    zeros. A sweep is linear in the tables. A `SigmoidCPD` with more than 8 parents needs no table:
    a further bound makes it linear in its parents.

    Parameters
    ----------
    model : BayesianNetwork, FactorGraph or PairwiseField
    max_iter, tol : int, float
        The sweeps end once no probability moves by ``tol``. Otherwise there is a warning.
    random_state : int, Generator, RandomState or None
        Perturbs the start, since a symmetric one can be a saddle.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.graphical import MeanField, PairwiseField
    >>> field = PairwiseField.ising(np.full((3, 3), 0.1), coupling=0.3)
    >>> posterior = MeanField(field, random_state=0).query()
    >>> posterior[4].round(3), round(posterior.log_partition, 3)
    (array([0.219, 0.781]), 6.458)
    """

    def __init__(
        self,
        model: DiscreteModel,
        *,
        max_iter: int = 200,
        tol: float = 1e-8,
        random_state: Seed = None,
    ) -> None:
        super().__init__(model)
        limits, _ = Monitor(max_iter, tol), check_random_state(random_state)
        self.max_iter, self.tol, self.random_state = limits.max_iter, limits.tol, random_state
        self._tables = tabulated(self._flat, _WIDEST, _WIDEST)[0]

    def _query(self, likelihood: Array, wanted: list[int] | None) -> Posterior:
        flat, monitor = self._tables, Monitor(self.max_iter, self.tol)
        given, rng = padded(likelihood, flat), check_random_state(self.random_state)
        q = ascend(flat, given, _start(flat, given, rng), monitor)
        if self.tol and not monitor.converged:
            self._warn(f"did not converge in {monitor.n_iter} sweeps. Raise max_iter or tol.")
        total = float(monitor.objective[-1])
        return Posterior(
            *(self._space, wanted, q[: len(likelihood)], total),
            bounds=(total, np.inf),
            converged=monitor.converged,
            n_iter=monitor.n_iter,
            objective=monitor.objective,
        )


def ascend(flat: Flat, likelihood: Array, q: Array, monitor: Monitor) -> Array:
    """Raise the bound from a start at which it is finite, in place."""
    links, sigmoids = flat.links(), np.full((len(flat.kinds), 3), 0.5)
    digits = np.zeros(np.diff(flat.scope_starts).max(initial=0), np.int64)
    scratch = digits, np.zeros(flat.cards.max())
    _bound(flat, links, likelihood, q, sigmoids, *scratch)
    while True:
        change = _sweep(flat, links, likelihood, q, sigmoids, *scratch)
        if monitor.stops(_bound(flat, links, likelihood, q, sigmoids, *scratch), change):
            return q


def _start(flat: Flat, likelihood: Array, rng: np.random.Generator) -> Array:
    """What the factors of one variable say; or, among zeros, a possible assignment."""
    states, tables = flat.links().states, flat.only(flat.kinds == TABLE)
    left = restricted(tables, likelihood)
    binding = left.flat.logs.min(initial=0) == -np.inf
    noise = 1 + 1e-3 * rng.random(len(likelihood))
    q = noise * left.spread(propagate(left.flat, 0.5, 30 * binding, 1e-3, False).marginals)
    if binding:
        x, q = possible_assignment(tables, likelihood, q, rng), np.zeros(len(q))
        q[states[:-1] + x] = 1
    return q / np.repeat(np.add.reduceat(q, states[:-1]), flat.cards)


@compiled(inline=True)
def _add_expected(
    flat: Flat, states: Array, q: Array, f: int, v: int, digits: Array, out: Array
) -> None:
    """Add a table's expected logarithm for each state of v. For v = −1 there is just one."""
    scope = flat.scopes[flat.scope_starts[f] : flat.scope_starts[f + 1]]
    for at in range(flat.table_starts[f], flat.table_starts[f + 1]):
        weight, own, possible = 1.0, 0, True
        for i, u in enumerate(scope):
            if u == v:
                own = digits[i]
            else:
                chance = q[states[u] + digits[i]]
                weight, possible = weight * chance, possible and chance > 0
        if possible:  # even if the product has underflowed
            out[own] += weight * flat.logs[at] if flat.logs[at] > -math.inf else -math.inf
        for i in range(len(scope) - 1, -1, -1):
            digits[i] = digits[i] + 1 if digits[i] + 1 < flat.cards[scope[i]] else 0
            if digits[i]:
                break


@compiled(inline=True)
def _log_mean(on: float, t: float) -> float:
    """Give ln E e^(tx), for a bit x."""
    return float(np.logaddexp(math.log1p(-on), math.log(on) + t))


@compiled(inline=True)
def _tilted(flat: Flat, states: Array, q: Array, f: int, s: float) -> tuple[float, float]:
    """Give ln E e^(st) of a sigmoid's t, and its derivative."""
    theta = flat.logs[flat.table_starts[f] : flat.table_starts[f + 1]]
    value, slope = s * theta[-1], theta[-1]
    for k in range(len(theta) - 1):
        on = q[states[flat.scopes[flat.scope_starts[f] + k]] + 1]
        own = _log_mean(on, s * theta[k])
        value, slope = value + own, slope + theta[k] * math.exp(math.log(on) + s * theta[k] - own)
    return value, slope


@compiled(allocates=False)
def _bound(
    flat: Flat,
    links: Links,
    likelihood: Array,
    q: Array,
    sigmoids: Array,
    digits: Array,
    out: Array,
) -> float:
    """F. For a sigmoid, E ln(1 + eᵗ) ≤ ξ·Et + ln(E e^(−ξt) + E e^((1−ξ)t)), which is convex in ξ.

    Its row of ``sigmoids`` gets the best ξ, and the logarithms of those two means.
    """
    total = 0.0
    for k in range(len(q)):
        total += q[k] * (likelihood[k] - math.log(q[k])) if q[k] > 0 else 0.0
    for f in range(len(flat.kinds)):
        if flat.kinds[f] == TABLE:
            out[0] = 0.0
            _add_expected(flat, links.states, q, f, -1, digits, out)
            total += out[0]
            continue
        mean, low, high = _tilted(flat, links.states, q, f, 0.0)[1], 0.0, 1.0
        for _ in range(30):
            xi = (low + high) / 2
            a, slope_a = _tilted(flat, links.states, q, f, -xi)
            b, slope_b = _tilted(flat, links.states, q, f, 1 - xi)
            share = 1 / (1 + math.exp(b - a))
            low, high = (low, xi) if mean > share * slope_a + (1 - share) * slope_b else (xi, high)
        sigmoids[f, 0], sigmoids[f, 1], sigmoids[f, 2] = xi, a, b
        child = flat.scopes[flat.scope_starts[f + 1] - 1]
        total += (q[links.states[child] + 1] - xi) * mean - np.logaddexp(a, b)
    return total


@compiled(inline=True)
def _weight_of(flat: Flat, f: int, v: int) -> float:
    for e in range(flat.scope_starts[f], flat.scope_starts[f + 1] - 1):
        if flat.scopes[e] == v:
            return flat.logs[flat.table_starts[f] + e - flat.scope_starts[f]]
    return 0.0


@compiled(inline=True)
def _pull(flat: Flat, states: Array, q: Array, f: int, v: int, row: Array) -> float:
    """What a sigmoid adds to the log odds of v. For a parent, a tangent bounds the logarithm."""
    child = flat.scopes[flat.scope_starts[f + 1] - 1]
    if v == child:
        return _tilted(flat, states, q, f, 0.0)[1]
    theta, on, whole = _weight_of(flat, f, v), q[states[v] + 1], np.logaddexp(row[1], row[2])
    pull = (q[states[child] + 1] - row[0]) * theta
    for k in range(2):
        t = (k - row[0]) * theta
        rest = row[1 + k] - whole - _log_mean(on, t)
        pull -= math.exp(min(rest + t, 700.0)) - math.exp(min(rest, 700.0))
    return pull


@compiled(allocates=False)
def _sweep(
    flat: Flat,
    links: Links,
    likelihood: Array,
    q: Array,
    sigmoids: Array,
    digits: Array,
    out: Array,
) -> float:
    change, states = 0.0, links.states
    for v in range(len(flat.cards)):
        new, factors = out[: flat.cards[v]], links.factors[links.starts[v] : links.starts[v + 1]]
        for s in range(len(new)):
            new[s] = likelihood[states[v] + s]
        for f in factors:
            if flat.kinds[f] == TABLE:
                _add_expected(flat, states, q, f, v, digits, new)
            else:
                new[1] += _pull(flat, states, q, f, v, sigmoids[f])
        normalize(new)
        for f in factors:
            for k in range(0 if flat.kinds[f] == TABLE else 2):
                t = (k - sigmoids[f, 0]) * _weight_of(flat, f, v)
                sigmoids[f, 1 + k] += _log_mean(new[1], t) - _log_mean(q[states[v] + 1], t)
        for s in range(len(new)):
            change = max(change, abs(new[s] - q[states[v] + s]))
            q[states[v] + s] = new[s]
    return change
