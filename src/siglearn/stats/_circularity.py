"""Second-order circularity of complex data."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.special import chdtrc

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.stats._correlation import remove_mean
from siglearn.stats._least_norm import solve_triangle
from siglearn.stats._summary import Summary


class Circularity(NamedTuple):
    """The result of `circularity`.

    Attributes
    ----------
    cov, pseudo_cov, augmented_cov : ndarray
        C = E[zzᴴ], P = E[zzᵀ] and [[C, P], [P*, C*]], for centred z.
    coefficients : ndarray
        From 0 for circular data to 1 for real data, largest first.
    statistic, p_value : float
        −N Σ ln(1 − k²), and the chance of as much from circular, independent Gaussian rows.
    """

    cov: Array
    pseudo_cov: Array
    augmented_cov: Array
    coefficients: Array
    statistic: float
    p_value: float


def circularity(Z: ArrayLike) -> Circularity:
    """Measure and test whether complex data is correlated with its own conjugate.

    If it is, as BPSK and signals with I/Q imbalance are, ``widely_linear=True`` will help. The
    coefficients are the singular values of the whitened pseudo-covariance, and no invertible
    linear map changes them.

    Parameters
    ----------
    Z : array of shape (n,) or (n, p)
        Samples as rows: more than 2p of them.

    Returns
    -------
    Circularity
        With ``cov``, ``pseudo_cov``, ``augmented_cov``, ``coefficients``, ``statistic`` and
        ``p_value``.

    Examples
    --------
    >>> from siglearn.stats import circularity
    >>> result = circularity([2, 1j, -2, -1j] * 25)
    >>> result.coefficients, result.p_value < 0.001
    (array([0.6]), True)
    """
    data = as_doubles("Z", Z, 1, 2)
    data = data.reshape(len(data), -1)
    n, p = data.shape
    if n <= 2 * p:
        raise InputError(f"Z needs more than {2 * p} rows for its {p} column(s), but has {n}.")
    summary = Summary.of(data)
    root = summary.root
    whitener = solve_triangle(root, root[:, :0], summary.noise(root)).inverse_root
    if whitener.shape[1] < p:
        raise InputError(
            f"The {p} column(s) of Z have rank {whitener.shape[1]}. Drop the constant or "
            "redundant ones."
        )
    centered = remove_mean(data.T).T
    cov, pseudo = root.T @ root.conj() / n, centered.T @ centered / n
    white = centered @ whitener
    coefficients = np.minimum(linalg.svdvals(white.T @ white), 1.0)
    with np.errstate(divide="ignore"):
        statistic = float(-n * np.log1p(-(coefficients**2)).sum())
    augmented = np.block([[cov, pseudo], [pseudo.conj(), cov.conj()]])
    p_value = float(chdtrc(p * (p + 1), statistic))
    return Circularity(cov, pseudo, augmented, coefficients, statistic, p_value)
