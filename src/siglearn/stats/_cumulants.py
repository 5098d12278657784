"""Higher-order statistics."""

import numpy as np
from numpy.polynomial.hermite_e import hermeval
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_memory, check_number
from siglearn.core.typing import Array
from siglearn.stats._correlation import remove_mean


def cumulant_tensor(X: ArrayLike, order: int) -> Array:
    """The joint cumulants of the columns of X, up to the fourth order.

    Every second index is conjugated. With centred columns, the fourth order is

        κ[a, b, c, d] = E[a b* c d*] − E[a b*] E[c d*] − E[a d*] E[c b*] − E[a c] E[b* d*]

    so that κ[a, a, a, a] is the kurtosis of a real or complex column. Means divide by N. It costs
    O(N pᵒʳᵈᵉʳ), and may take up to 2 GiB.

    Parameters
    ----------
    X : array of shape (n,) or (n, p)
        Samples as rows.
    order : {1, 2, 3, 4}

    Returns
    -------
    ndarray of shape (p,) * order
        One number for X of shape (n,).

    Examples
    --------
    >>> from siglearn.stats import cumulant_tensor
    >>> float(cumulant_tensor([1, -1, 1, -1], 4))
    -2.0
    """
    if check_integer("order", order) > 4:
        raise InputError(f"order must be 1, 2, 3 or 4, but is {order}.")
    data = as_doubles("X", X, 1, 2)
    columns = data.reshape(len(data), -1).T
    p, n = columns.shape
    what = f"A cumulant tensor of order {order} in {p} columns"
    check_memory(2.0 * p**order * data.itemsize, what, "Use fewer columns.")
    if order == 1:
        return data.mean(axis=0)
    z = remove_mean(columns)
    tensor = cov = z @ z.conj().T / n
    if order > 2:
        tensor = np.zeros((p * p, p ** (order - 2)), z.dtype)
        for block in np.array_split(z, -(-n * p * p // max(2**20, 64 * p * p)), axis=1):
            pairs = (block[:, None] * block.conj()).reshape(p * p, -1)
            tensor += pairs @ (block if order == 3 else pairs).T
        tensor = tensor.reshape((p,) * order)
        tensor /= n
    if order == 4:
        pseudo = z @ z.T / n
        tensor -= np.einsum("ab,cd->abcd", cov, cov)
        tensor -= np.einsum("ad,cb->abcd", cov, cov)
        tensor -= np.einsum("ac,bd->abcd", pseudo, pseudo.conj())
    return tensor if data.ndim == 2 else tensor.flat[0]


def edgeworth_pdf(x: ArrayLike, skewness: float = 0.0, excess_kurtosis: float = 0.0) -> Array:
    """Approximate the density of a standardised, nearly Gaussian variable from its cumulants.

        φ(x) [1 + κ₃He₃(x)/6 + κ₄He₄(x)/24 + κ₃²He₆(x)/72]

    It integrates to one, but may be negative in the tails.

    Parameters
    ----------
    x : array
        Values, in deviations from the mean.
    skewness, excess_kurtosis : float
        κ₃ and κ₄.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> from siglearn.stats import edgeworth_pdf
    >>> edgeworth_pdf([0, 1], skewness=0.4**0.5, excess_kurtosis=0.6).round(4)
    array([0.3956, 0.2004])
    """
    values = np.clip(as_doubles("x", x, real=True), -50, 50)  # beyond that, φ is zero
    k3 = check_number("skewness", skewness, "(-inf, inf)")
    k4 = check_number("excess_kurtosis", excess_kurtosis, "(-inf, inf)")
    series = hermeval(values, [1, 0, 0, k3 / 6, k4 / 24, 0, k3**2 / 72])
    return series * np.exp(-(values**2) / 2) / np.sqrt(2 * np.pi)
