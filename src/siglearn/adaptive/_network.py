"""Weights for combining neighbours' estimates, and averaging over a network with them."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.sparse.linalg import LinearOperator, eigs

from siglearn.adaptive._graph import (
    Matrix,
    WeightRule,
    check_adjacency,
    combination_weights,
    describe_split,
    sums_to_one,
    warn_if_split,
)
from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.typing import Array

_KRYLOV_SIZE = 64


def combination_matrix(adjacency: Matrix, method: WeightRule = "metropolis") -> Matrix:
    """The weights with which each node of a network averages itself and its neighbours.

    ``A[m, k]`` is the weight that node k gives node m, so each column sums to 1. With nₖ the number
    of k's neighbours plus one, the weight of a neighbour is

    ==========  ==============  ===================================================
    metropolis  1/max(nₖ, nₘ)   Symmetric, and needs only the neighbours' counts
    uniform     1/nₖ            Rows do not sum to 1, so well-linked nodes count more
    laplacian   1/max n         Symmetric, and needs the largest count in the network
    ==========  ==============  ===================================================

    and a node keeps the rest for itself. The cost is in proportion to the links.

    Parameters
    ----------
    adjacency : array or sparse matrix of shape (K, K)
        Symmetric. Any positive entry off the diagonal is a link, whatever its size. A disconnected
        graph gives a warning.
    method : {"metropolis", "uniform", "laplacian"}

    Returns
    -------
    ndarray or sparse array of shape (K, K)
        Sparse if ``adjacency`` is.

    Examples
    --------
    >>> from siglearn.adaptive import combination_matrix
    >>> 3 * combination_matrix([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    array([[2., 1., 0.],
           [1., 1., 1.],
           [0., 1., 2.]])
    """
    links = check_adjacency(adjacency)
    weights = combination_weights(str(method), links, "method")
    warn_if_split(links)
    return weights.tocsr() if sparse.issparse(adjacency) else weights.toarray()


@dataclass(frozen=True, kw_only=True)
class Consensus:
    """The outcome of `consensus_average`.

    Attributes
    ----------
    x : ndarray
        What each node holds at the end, in the shape of ``values``.
    objective : ndarray
        After each exchange, the range of the nodes' values as a share of the range at the start.
        The limit lies within that range, so this bounds every node's error.
    n_iter : int
    converged : bool
        Whether the tolerance was met.
    doubly_stochastic : bool
        Whether the weights' rows sum to 1 too. Only then is the limit the plain mean.
    """

    x: Array
    objective: Array
    n_iter: int
    converged: bool
    doubly_stochastic: bool
    _mixing: Matrix = field(repr=False)

    @cached_property
    def convergence_factor(self) -> float:
        """What an exchange leaves of the slowest error: the spectral radius of A − 11ᵀ/K.

        It is worked out when first read, which takes long in a large and poorly linked network.
        """
        size = self._mixing.shape[0]
        if size <= _KRYLOV_SIZE:  # Arnoldi's basis would be the whole space
            return float(abs(np.linalg.eigvals(self._mixing.toarray() - 1 / size)).max())
        deflated = LinearOperator((size, size), lambda v: self._mixing @ v - v.mean(), dtype=float)
        start = np.sin(np.arange(1.0, size + 1) ** 2)
        found = eigs(deflated, 1, v0=start, ncv=_KRYLOV_SIZE, tol=1e-10, return_eigenvectors=False)
        return float(abs(found[0]))


def consensus_average(
    values: ArrayLike,
    adjacency: Matrix,
    *,
    combination: WeightRule | Matrix = "metropolis",
    max_iter: int = 10_000,
    tol: float = 1e-8,
) -> Consensus:
    """Average over a network in which each node talks only to its neighbours.

        xₖ ← Σₘ A[m, k] xₘ,   at all nodes at once

    It shows how many exchanges a network needs to agree. Weights under which it never would are
    refused at once, and those that lead to a weighted mean give a warning. An exchange costs in
    proportion to the links.

    Parameters
    ----------
    values : array of shape (K, ...)
        What each node starts with, real or complex.
    adjacency : array or sparse matrix of shape (K, K)
        As for `combination_matrix`, and connected.
    combination : {"metropolis", "uniform", "laplacian"} or matrix of shape (K, K)
        A, or the rule that makes it. Its columns sum to 1.
    max_iter : int
    tol : float
        Stop when the nodes' range is this share of what it was, in each entry of their values.

    Returns
    -------
    Consensus
        With ``x``, ``objective``, ``n_iter``, ``converged``, ``doubly_stochastic`` and
        ``convergence_factor``.

    Examples
    --------
    >>> from siglearn.adaptive import consensus_average
    >>> result = consensus_average([3, 0, 0], [[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    >>> result.x.round(6), result.n_iter, round(result.convergence_factor, 3)
    (array([1., 1., 1.]), 46, 0.667)
    """
    monitor, links = Monitor(max_iter, tol), check_adjacency(adjacency)
    given = as_doubles("values", values)
    if given.shape[:1] != links.shape[:1]:
        raise InputError(
            f"values must have a row for each of the {links.shape[0]} nodes, "
            f"but has shape {given.shape}."
        )
    if split := describe_split(links):
        raise InputError(f"{split} Its nodes can never agree.")
    weights = combination_weights(combination, links)
    _check_mixes(weights)
    if not (doubly := bool(sums_to_one(weights, axis=1).all())):
        warnings.warn(
            "The rows of combination do not sum to 1, so the nodes agree on a weighted mean. "
            'combination="metropolis" gives the plain one.',
            stacklevel=2,
        )
    # Without the common offset, rounding stays small against the range, however small that is.
    parts = np.ascontiguousarray(given.reshape(len(given), -1)).view(float)
    centre = parts.max(axis=0) / 2 + parts.min(axis=0) / 2
    x, mixing = parts - centre, weights.T
    reach = abs(x).max(axis=0)
    reach[reach == 0] = 1
    x /= reach
    while True:
        x = mixing @ x
        spread = np.ptp(x, axis=0).max() / 2
        if monitor.stops(spread, spread):
            break
    monitor.warn_if_early("consensus_average", "Raise max_iter or tol, or add links.")
    return Consensus(
        x=(x * reach + centre).view(given.dtype).reshape(given.shape),
        objective=monitor.objective,
        n_iter=monitor.n_iter,
        converged=monitor.converged,
        doubly_stochastic=doubly,
        _mixing=mixing,
    )


def _check_mixes(weights: Matrix) -> None:
    """Require that every node's value reaches every other, and that they do not take turns."""
    n_parts, labels = connected_components(weights, connection="strong")
    if n_parts > 1:
        raise InputError(
            f"combination does not carry values both ways between nodes 0 and "
            f"{np.argmax(labels != labels[0])}, so the nodes cannot reach an average."
        )
    hops, (m, k) = dijkstra(weights, indices=0, unweighted=True).astype(int), weights.nonzero()
    if (period := np.gcd.reduce(hops[m] + 1 - hops[k])) > 1:
        raise InputError(
            f"combination passes the values round with period {period}, so they never settle. "
            "Let a node give itself some weight."
        )
