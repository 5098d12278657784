"""The information that two discrete variables share."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array


@dataclass(frozen=True)
class MutualInformation:
    """The result of `mutual_information`. As a float it is ``average``.

    Attributes
    ----------
    average : float
        I(x; y).
    pointwise : ndarray
        log P(x, y) / (P(x) P(y)): −∞ for a pair that never occurs, and NaN if x or y never does.
    entropy_x, entropy_y, entropy_x_given_y, entropy_y_given_x : float
    """

    average: float
    pointwise: Array
    entropy_x: float
    entropy_y: float
    entropy_x_given_y: float
    entropy_y_given_x: float

    def __float__(self) -> float:
        return self.average


def mutual_information(table: ArrayLike, *, base: float | None = None) -> MutualInformation:
    """I(x; y) = Σ P(x, y) log P(x, y) / (P(x) P(y)), with its terms and the entropies.

    Parameters
    ----------
    table : array of shape (n_x, n_y)
        Joint probabilities or counts, with a row for each value of x.
    base : float or None
        2 gives bits, and None gives nats.

    Returns
    -------
    MutualInformation
        With ``average``, ``pointwise``, ``entropy_x``, ``entropy_y``, ``entropy_x_given_y`` and
        ``entropy_y_given_x``.

    Examples
    --------
    >>> from siglearn.stats import mutual_information
    >>> round(mutual_information([[3, 1], [1, 3]], base=2).average, 4)
    0.1887
    """
    counts = as_doubles("table", table, 2, real=True)
    refuse_first("table", counts, counts < 0, "Probabilities and counts cannot be negative.")
    if not counts.any():
        raise InputError("table holds only zeros.")
    unit = nats_in(base)
    joint = counts / counts.max()
    joint /= joint.sum()
    x, y = joint.sum(axis=1), joint.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        pointwise = (np.log(joint) - np.log(x)[:, None] - np.log(y)) / unit
    average = max(float(joint[joint > 0] @ pointwise[joint > 0]), 0.0)
    h_x, h_y = (float(entr(marginal).sum()) / unit for marginal in (x, y))
    return MutualInformation(
        average, pointwise, h_x, h_y, max(h_x - average, 0.0), max(h_y - average, 0.0)
    )


def nats_in(base: float | None) -> float:
    """How many nats make one unit of information to this base."""
    return 1.0 if base is None else math.log(check_number("base", base, "(1, inf)"))
