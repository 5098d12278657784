"""Drawing particles in proportion to their weights."""

from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer, check_random_state
from siglearn.core.typing import Array, Seed
from siglearn.stats._resampling import SCHEMES, Scheme, draw


def resample(
    weights: ArrayLike,
    method: Scheme = "systematic",
    *,
    n_particles: int | None = None,
    random_state: Seed = None,
) -> Array:
    """Draw N indices, so that each comes N Wᵢ times on average. It costs O(N).

    Parameters
    ----------
    weights : array of shape (n,)
        In any scale. An index whose weight is zero is never drawn.
    method : {"systematic", "stratified", "residual", "multinomial"}
        Evenly spaced points with one random shift, which miss N Wᵢ by less than one; one point in
        each of N equal parts; ⌊N Wᵢ⌋ copies and the rest at random; or all at random.
    n_particles : int or None
        N. None is n.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    ndarray of N integers, in rising order

    Examples
    --------
    >>> from siglearn.statespace import resample
    >>> resample([1, 0, 2, 1], "residual")
    array([0, 2, 2, 3])
    """
    w = as_doubles("weights", weights, 1, real=True)
    refuse_first("weights", w, w < 0, "Weights cannot be negative.")
    if not w.any():
        raise InputError("Every one of weights is zero.")
    n = len(w) if n_particles is None else check_integer("n_particles", n_particles)
    w = w / w.max()
    scheme = check_choice("method", method, SCHEMES)
    return draw(w / w.sum(), n, scheme, check_random_state(random_state))
