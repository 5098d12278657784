"""Fitting one model to a table that lies in partitions."""

import importlib
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

from numpy.typing import ArrayLike
from sklearn.utils import get_tags

from siglearn.core.errors import InputError
from siglearn.core.estimator import Estimator
from siglearn.core.extras import require
from siglearn.parallel._partitions import Partitions

M = TypeVar("M")

# The module and the function that fit each model. Only the one that is needed gets loaded.
_FITS = {
    "LeastSquares": "_summaries.fit_regression",
    "Ridge": "_summaries.fit_ridge",
    "TotalLeastSquares": "_summaries.fit_total_least_squares",
    "BayesianLinearRegression": "_summaries.fit_bayesian_regression",
    "Lasso": "_lasso.fit_lasso",
    "PCA": "_summaries.fit_pca",
    "GaussianClassifier": "_classes.fit_tallies",
    "FisherDiscriminant": "_classes.fit_tallies",
    "NaiveBayes": "_classes.fit_tallies",
    "LogisticRegression": "_classes.fit_logistic",
    "KMeans": "_kmeans.fit_kmeans",
    "GaussianMixture": "_mixture.fit_mixture",
    "VariationalGaussianMixture": "_mixture.fit_mixture",
    "GaussianHMM": "_hmm.fit_hmm",
    "CategoricalHMM": "_hmm.fit_hmm",
}


def fit_partitions(
    model: M, X: Any, y: Any = None, *, sample_weight: Any = None, lengths: ArrayLike | None = None
) -> M:
    """Fit one model to a Dask array or DataFrame, which need not fit in memory.

    Each partition is summarised where it lies, and only statistics and parameters travel. It runs
    on the current `distributed.Client` or, without one, on Dask's threads. From the same start the
    result is that of ``model.fit``, to rounding or to ``tol``. It does not depend on the number of
    workers, and survives the loss of some. It needs the ``cluster`` extra.

    Parameters
    ----------
    model : estimator
        LeastSquares, Ridge, TotalLeastSquares, BayesianLinearRegression, Lasso, PCA,
        GaussianClassifier, FisherDiscriminant, NaiveBayes, LogisticRegression, KMeans,
        GaussianMixture, VariationalGaussianMixture, GaussianHMM or CategoricalHMM.
    X : Dask array or DataFrame
        Partitions may be of any size, or empty.
    y, sample_weight : Dask array or Series, array, str or None
        One for each row of X, or the name of a column to take out of it.
    lengths : array of int or None
        For a hidden Markov model: the lengths of the sequences, each of which lies within a
        partition. None takes each partition as one sequence.

    Returns
    -------
    estimator
        ``model`` itself, fitted afresh. A fit that fails leaves it as it was.

    Examples
    --------
    >>> import dask.array as da
    >>> from siglearn.linear import LeastSquares
    >>> from siglearn.parallel import fit_partitions
    >>> X = da.random.default_rng(0).normal(size=(10_000, 2), chunks=(1000, 2))
    >>> fit_partitions(LeastSquares(), X, 3 * X[:, 0] - X[:, 1]).coef_.round(6)
    array([ 3., -1.])
    """
    fit, name = fit_for(model), type(model).__name__
    is_sequence = hasattr(model, "decode")
    if y is None and get_tags(model).target_tags.required:
        raise InputError(f"{name} requires y to be passed, but the target y is None.")
    if y is not None and is_sequence:
        raise InputError(f"{name} takes no y. Pass the lengths of its sequences as lengths=.")
    if lengths is not None and not is_sequence:
        raise InputError(f"{name} takes no lengths, since its rows are not sequences.")
    if sample_weight is not None and (is_sequence or name == "PCA"):
        raise InputError(f"{name} takes no sample_weight.")
    require("distributed", "Dask", "cluster")
    from siglearn.parallel._dask_tables import partitions_of

    with closing(partitions_of(X, y, sample_weight, lengths)) as table:
        fit(model, table)
    return model


def fit_for(model: Any) -> Callable[[Any, Partitions], None]:
    """What fits a model to partitions, if anything can."""
    name = type(model).__name__
    is_ours = isinstance(model, Estimator) and type(model).__module__.startswith("siglearn.")
    if not is_ours or name not in _FITS:
        subject = name if is_ours else f"{model!r}, which is not a siglearn model,"
        raise InputError(
            f"{subject} cannot be fitted in partitions. These can, by merging statistics: "
            f"{', '.join(_FITS)}."
        )
    module, function = _FITS[name].split(".")
    return getattr(importlib.import_module(f"siglearn.parallel.{module}"), function)
