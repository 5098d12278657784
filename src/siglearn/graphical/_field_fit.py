"""The tables of a Markov field from rows, by likelihood or by pseudo-likelihood."""

import numpy as np

from siglearn.convex._quasi_newton import descend
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError, IntractableError
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array
from siglearn.graphical._buckets import BucketTree
from siglearn.graphical._flat import Flat, Links, entry, local_logs, normalize
from siglearn.graphical._gaps import Completer
from siglearn.graphical._rows import merged

_QUICK = 10**6


def fit_field(
    flat: Flat,
    codes: Array,
    rows: Array,
    weights: Array,
    method: str,
    alpha: float,
    monitor: Monitor,
) -> tuple[Flat, str]:
    """The field fitted to some of the rows, and the method that was used."""
    codes, weights, places = merged(codes[rows], weights)
    n, links, nothing = weights.sum(), flat.links(), np.zeros(flat.cards.sum())
    has_gaps, completer = codes.min() < 0, Completer(codes)
    tree = _tree_for(flat, method, has_gaps)
    logs, counts, _ = completer.run(flat, weights)
    if logs.min() == -np.inf:
        row = rows[logs[places].argmin()]
        raise InputError(f"Row {row} of X is impossible under the zeros of the given factors.")
    free = flat.logs > -np.inf

    def with_values(values: Array) -> Flat:
        found = flat.logs.copy()
        found[free] = values
        return flat._replace(logs=found)

    def cost(values: Array) -> tuple[float, Array, float]:
        model = with_values(values)
        if tree is None:
            fit, slope = _pseudo_likelihood(model, links, codes, weights)
        else:
            fit, slope = float(counts[free] @ values), counts
            if has_gaps:
                own = completer.run(model, weights)
                fit, slope = float(weights @ own.logs), own.counts
            total, marginals = tree.with_logs(model.logs).factor_marginals(nothing)
            fit, slope = fit - n * total, slope - n * marginals
        slope = (alpha * values - slope[free]) / n
        return (alpha * values @ values / 2 - fit) / n, slope, abs(slope).max()

    start = flat.logs[free]
    if (codes < 0).all(axis=0).any():  # equal tables are a saddle for a hidden variable
        start = start + 0.5 * np.sin(np.arange(len(start)) ** 2) * (start == 0)
    found = with_values(descend(cost, start, monitor))
    return found, "pseudo_likelihood" if tree is None else "likelihood"


def _tree_for(flat: Flat, method: str, has_gaps: bool) -> BucketTree | None:
    if method == "pseudo_likelihood":
        if has_gaps:
            raise InputError('X has gaps, which only method="likelihood" takes.')
        return None
    optional = method == "auto" and not has_gaps
    try:
        tree = BucketTree(flat, limit=_QUICK) if optional else BucketTree(flat)
    except IntractableError as error:
        if optional:
            return None
        raise IntractableError(f'{error} Try method="pseudo_likelihood", on whole rows.') from None
    return None if optional and tree.elimination.total > _QUICK else tree


@compiled
def _pseudo_likelihood(
    flat: Flat, links: Links, codes: Array, weights: Array
) -> tuple[float, Array]:
    """Σ ln P(xᵥ | the rest) over rows and variables, and its gradient."""
    total, slope, nothing = 0.0, np.zeros(len(flat.logs)), np.zeros(links.states[-1])
    x, room = np.zeros(len(flat.cards), np.int64), np.empty(flat.cards.max())
    for row, weight in zip(codes, weights):  # noqa: B905
        for v in range(len(x)):
            x[v] = row[v]
        for v in range(len(x)):
            chances = room[: flat.cards[v]]
            local_logs(flat, links, nothing, x, v, chances)
            own = chances[row[v]]
            total += weight * (own - normalize(chances))
            for state in range(len(chances)):
                x[v], step = state, weight * ((state == row[v]) - chances[state])
                for f in links.factors[links.starts[v] : links.starts[v + 1]]:
                    slope[entry(flat, f, x)] += step
            x[v] = row[v]
    return total, slope
