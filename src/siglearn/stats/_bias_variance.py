"""Splitting a mean square error into bias and variance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer, check_number, check_random_state
from siglearn.core.typing import Array, Seed


class BiasVariance(NamedTuple):
    """The result of `bias_variance`.

    Attributes
    ----------
    bias_squared, variance, noise_var, mse : float
        The first three add up to the last.
    pointwise_bias_squared, pointwise_variance : ndarray
        For each parameter, or each test point.
    """

    bias_squared: float
    variance: float
    noise_var: float
    mse: float
    pointwise_bias_squared: Array
    pointwise_variance: Array


def bias_variance(
    estimates: Any,
    truth: ArrayLike,
    *,
    sampler: Callable[[np.random.Generator], tuple[Any, Any]] | None = None,
    X: Any = None,
    n_repeats: int = 200,
    noise_var: float = 0.0,
    random_state: Seed = None,
) -> BiasVariance:
    """Split the error of repeated estimates, or of an estimator's predictions.

        MSE = |mean − truth|² + E|estimate − mean|² + noise_var

    The terms are summed over parameters, but averaged over test points. The squared bias comes out
    too high by about the variance over the number of repeats.

    Parameters
    ----------
    estimates : array of shape (n_repeats, ...), or an estimator
        Estimates of parameters, one repeat to a row. Or a regressor, whose clones are fitted.
    truth : array
        The true parameters; or the noise-free function at X. Noise in it would count as bias.
    sampler : callable
        For an estimator: takes a NumPy generator, and returns a fresh training set (X, y).
    X : array
        For an estimator: the test points.
    n_repeats : int
        For an estimator: how many training sets to draw.
    noise_var : float
        The variance of the noise in a new observation.
    random_state : int, Generator, RandomState or None

    Returns
    -------
    BiasVariance
        With ``bias_squared``, ``variance``, ``noise_var``, ``mse``, ``pointwise_bias_squared`` and
        ``pointwise_variance``.

    Examples
    --------
    >>> from siglearn.stats import bias_variance
    >>> bias_variance([1.0, 3.0], truth=0.0)[:4]
    (4.0, 1.0, 0.0, 5.0)
    """
    noise_var, true = check_number("noise_var", noise_var, "[0, inf)"), as_doubles("truth", truth)
    predicts = hasattr(type(estimates), "fit")  # a DataFrame has its columns as attributes
    if (sampler is not None, X is not None) != (predicts, predicts):
        raise InputError("An estimator needs both sampler and X, and an array needs neither.")
    if sampler is not None:
        rng, repeats = check_random_state(random_state), check_integer("n_repeats", n_repeats, 2)
        estimates = [clone(estimates).fit(*sampler(rng)).predict(X) for _ in range(repeats)]
    values = np.atleast_1d(as_doubles("estimates", estimates))
    if true.squeeze().shape != values[0].squeeze().shape:
        raise InputError(
            f"truth has shape {true.shape}, but one estimate has shape {values.shape[1:]}."
        )
    errors = values - true.reshape(values.shape[1:])
    biases, variances = abs(errors.mean(axis=0)) ** 2, errors.var(axis=0)
    bias, variance = (float(v.mean() if predicts else v.sum()) for v in (biases, variances))
    return BiasVariance(bias, variance, noise_var, bias + variance + noise_var, biases, variances)
