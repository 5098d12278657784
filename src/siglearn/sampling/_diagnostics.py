"""Whether chains have mixed, and how many independent draws they are worth."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array
from siglearn.stats._correlation import lagged_products, remove_mean


def effective_sample_size(
    draws: ArrayLike, method: Literal["bulk", "tail", "mean"] = "bulk"
) -> Any:
    """The number of independent draws that some chains are worth: N / (1 + 2 Σₖ ρₖ).

    Each chain is split in half. The autocorrelations ρₖ count any disagreement between the halves,
    and are summed in pairs while those are positive and falling. The figures are ArviZ's. Aim for
    400 or more. It costs O(N log N) a dimension.

    Parameters
    ----------
    draws : array of shape (chains, draws, dims), (chains, draws) or (draws,)
        At least four draws a chain. There may be several axes of dimensions.
    method : {"bulk", "tail", "mean"}
        Of the normal scores of the ranks, which exist however heavy the tails; the lesser for the
        5% and 95% quantiles; or of the draws themselves, which sets the error of their mean.

    Returns
    -------
    ndarray of shape (dims,), or float
        NaN for a dimension that never changes.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.sampling import effective_sample_size
    >>> independent = np.random.default_rng(0).normal(size=(4, 1000))
    >>> round(effective_sample_size(independent.repeat(10, axis=1)), -3)
    4000.0
    """
    measures = {"bulk": _bulk_size, "tail": _tail_size, "mean": lambda x: _size(_split(x))}
    return _each_dimension(measures[check_choice("method", method, measures)], draws)


def rhat(draws: ArrayLike, method: Literal["rank", "split"] = "rank") -> Any:
    """The spread of all draws over the spread within half a chain: R̂ = √(V / W).

    It falls to 1 as chains mix. Distrust the draws above 1.01. Chains that start together can miss
    a mode together, so start them apart. The figures are ArviZ's. It costs O(N log N) a dimension.

    Parameters
    ----------
    draws : array of shape (chains, draws, dims), (chains, draws) or (draws,)
        At least four draws a chain. There may be several axes of dimensions.
    method : {"rank", "split"}
        The greater for the normal scores of x and of |x − median|, which also notices heavy tails
        and unequal spreads; or for the draws themselves.

    Returns
    -------
    ndarray of shape (dims,), or float
        NaN for a dimension that never changes, and inf if chains are stuck at different values.

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.sampling import rhat
    >>> draws = np.random.default_rng(0).normal(size=(2, 1000))
    >>> round(rhat(draws), 2), round(rhat(draws + [[0], [2]]), 1)
    (1.0, 1.5)
    """
    measures = {"rank": _rank_ratio, "split": lambda x: _ratio(_split(x))}
    return _each_dimension(measures[check_choice("method", method, measures)], draws)


def _each_dimension(measure: Callable[[Array], float], draws: ArrayLike) -> Any:
    array = np.atleast_2d(as_doubles("draws", draws, real=True))
    if array.shape[1] < 4:
        raise InputError(
            f"draws must have shape (chains, draws, dims), with at least 4 draws a chain, but has "
            f"shape {np.shape(draws)}."
        )
    out = np.full(array.shape[2:], np.nan)
    for index in np.ndindex(out.shape):
        x = array[:, :, *index]
        if x.min() < x.max():
            # A power of two changes no digit, and keeps the squares in range.
            out[index] = measure(np.ldexp(x, -np.frexp(abs(x).max())[1]))
    return out if out.ndim else float(out)


def _split(x: Array) -> Array:
    half = x.shape[1] // 2
    return np.vstack([x[:, :half], x[:, -half:]])


def _normal_scores(x: Array) -> Array:
    return special.ndtri((stats.rankdata(x).reshape(x.shape) - 3 / 8) / (x.size + 1 / 4))


def _variances(x: Array) -> tuple[float, float]:
    """W, within the chains, and V, which overestimates the target's until they have mixed."""
    n = x.shape[1]
    within = float(np.mean(remove_mean(x) ** 2)) * n / (n - 1)
    return within, within * (n - 1) / n + float((x - x[0, 0]).mean(axis=1).var(ddof=1))


def _ratio(x: Array) -> float:
    within, total = _variances(x)
    if not within:
        return np.inf if total else np.nan
    return (total / within) ** 0.5


def _rank_ratio(x: Array) -> float:
    halves = _split(x)
    folded = abs(halves - np.median(halves))
    return np.fmax(_ratio(_normal_scores(halves)), _ratio(_normal_scores(folded)))


def _size(x: Array) -> float:
    """Geyer's initial monotone sequence, over all chains at once."""
    n = x.shape[1]
    within, total = _variances(x)
    if not total:
        return x.size
    centred = remove_mean(x)
    rho = 1 - (within - lagged_products(centred, centred, np.arange(n)).mean(axis=0) / n) / total
    rho[0] = 1
    pairs = rho[: 2 * max((n - 1) // 2, 1)].reshape(-1, 2).sum(axis=1)
    last = int(np.argmax(pairs <= 0)) if (pairs <= 0).any() else len(pairs) - 1
    # The even lag of the pair that ends the sum steadies it for chains that alternate.
    extra = rho[2 * last] if pairs[last] >= 0 else max(rho[2 * last], 0)
    time = -1 + 2 * np.minimum.accumulate(pairs[:last]).sum() + extra
    return x.size / max(time, 1 / np.log10(x.size))


def _bulk_size(x: Array) -> float:
    return _size(_normal_scores(_split(x)))


def _tail_size(x: Array) -> float:
    return min(_size(_split(x <= q).astype(float)) for q in np.quantile(x, [0.05, 0.95]))
