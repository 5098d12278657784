"""Rejection sampling."""

import math
from typing import Any, NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_memory, check_number, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.sampling._functions import Function
from siglearn.sampling._proposal import Proposal
from siglearn.sampling._rows import over_rows
from siglearn.sampling._start import show

_BATCH_VALUES = 2**20


class RejectionResult(NamedTuple):
    """Exact, independent draws.

    Attributes
    ----------
    draws : ndarray of shape (n_draws, dims)
    acceptance_rate : float
        The mean chance of a proposal, which estimates Z / c.
    n_proposals : int
    log_evidence, log_evidence_std : float
        ln Z, the logarithm of the integral of p̃, and its standard error.
    """

    draws: Array
    acceptance_rate: float
    n_proposals: int
    log_evidence: float
    log_evidence_std: float


def rejection_sample(
    log_density: Function,
    proposal: Any,
    log_bound: float,
    n_draws: int = 1000,
    *,
    vectorized: bool = False,
    max_proposals: int = 10**7,
    random_state: Seed = None,
) -> RejectionResult:
    """Draw x ~ q, and keep it with probability p̃(x) / (c q(x)).

    The draws are exact and independent, provided that p̃ ≤ cq everywhere, which is checked at every
    proposal. A draw costs c / Z proposals, where Z is the integral of p̃. That grows exponentially
    with the dimensions, so use it in a few.

    Parameters
    ----------
    log_density : callable
        Takes x of shape (dims,), and returns ln p̃(x). It may be ``numba.njit``.
    proposal : distribution of `scipy.stats`, or MultivariateNormal
        q. Its tails must be at least as heavy as the target's.
    log_bound : float
        ln c.
    n_draws : int
    vectorized : bool
        ``log_density`` takes an array of shape (n, dims) instead, and returns n values.
    max_proposals : int
        Raise an error after so many.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    RejectionResult
        With ``draws`` of shape (n_draws, dims), ``acceptance_rate``, ``n_proposals``,
        ``log_evidence`` and ``log_evidence_std``.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import stats
    >>> from siglearn.sampling import rejection_sample
    >>> result = rejection_sample(lambda x: -x @ x / 2, stats.cauchy(), 1.34, random_state=0)
    >>> print(result.draws.shape, np.exp(result.log_evidence).round(1))  # √(2π)
    (1000, 1) 2.5
    """
    target, law = over_rows(log_density, vectorized), Proposal("proposal", proposal)
    bound, n = (
        check_number("log_bound", log_bound, "(-inf, inf)"),
        check_integer("n_draws", n_draws),
    )
    limit, rng = check_integer("max_proposals", max_proposals), check_random_state(random_state)
    check_memory(8 * n * law.dims, "Keeping the draws", "Lower n_draws.")
    draws, n_kept, n_tried, total, squares = np.empty((n, law.dims)), 0, 0, 0.0, 0.0
    while n_kept < n:
        if n_tried == limit:
            raise InputError(
                f"Only {n_kept} of {limit} proposals were accepted, and n_draws is {n}. Use a "
                "closer proposal or a lower log_bound, or raise max_proposals."
            )
        wanted = 16 + int(1.05 * (n - n_kept) * (n_tried + 1) / (total + 1))
        size = min(wanted, limit - n_tried, 1 + _BATCH_VALUES // law.dims)
        points, log_q = law.draw(size, rng)
        excess = _under_envelope(points, target(points), log_q, bound)
        kept = points[-rng.standard_exponential(size) < excess][: n - n_kept]
        draws[n_kept : n_kept + len(kept)] = kept
        n_kept, n_tried, chances = n_kept + len(kept), n_tried + size, np.exp(excess)
        total, squares = total + float(chances.sum()), squares + float(chances @ chances)
    error = math.sqrt(max(squares / total**2 - 1 / n_tried, 0))
    return RejectionResult(
        draws, total / n_tried, n_tried, bound + math.log(total / n_tried), error
    )


def _under_envelope(points: Array, log_p: Array, log_q: Array, bound: float) -> Array:
    """The logarithm of p̃ / (cq), which may be positive only by rounding."""
    excess = log_p - log_q - bound
    if (excess > 1e-12 * (1 + abs(log_q) + abs(bound))).any():
        worst = excess.argmax()
        raise InputError(
            f"The density is above its envelope at x = {show(points[worst])}, where log_bound must "
            f"be at least {bound + excess[worst]:.10g}, but is {bound:.10g}. If none is enough, "
            "use a proposal with heavier tails."
        )
    return np.minimum(excess, 0)
