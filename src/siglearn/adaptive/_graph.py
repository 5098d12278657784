"""Checking a network's links and the weights on them, in time proportional to their number."""

import warnings
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_memory

Matrix: TypeAlias = Any
"""A square array, dense or one of SciPy's sparse kinds."""

WeightRule: TypeAlias = Literal["metropolis", "uniform", "laplacian"]

_RULES = ("metropolis", "uniform", "laplacian")
_SLACK = 1e-6  # in a sum of weights: enough for a matrix in single precision


def check_adjacency(adjacency: Matrix) -> Matrix:
    """The links, as a symmetric sparse array of ones with an empty diagonal."""
    given = _as_square("adjacency", adjacency)
    off = given.row != given.col
    links = sparse.csr_array((np.ones(off.sum()), (given.row[off], given.col[off])), given.shape)
    if (one_way := _first(links > links.T)) is not None:
        m, k = one_way
        raise InputError(
            f"adjacency links node {m} to node {k}, but not {k} to {m}. It must be symmetric; for "
            "a one-way link, give combination a zero in the other direction."
        )
    return links


def describe_split(links: Matrix) -> str | None:
    """Name the parts of a graph, if it has several."""
    n_parts, labels = connected_components(links, directed=False)
    if n_parts == 1:
        return None
    return (
        f"adjacency is disconnected: it has {n_parts} parts, and no path leads from node 0 to "
        f"node {np.argmax(labels != labels[0])}."
    )


def warn_if_split(links: Matrix) -> None:
    """Warn of a disconnected graph."""
    if split := describe_split(links):
        warnings.warn(f"{split} Each part works by itself.", stacklevel=3)


def combination_weights(combination: Any, links: Matrix, name: str = "combination") -> Matrix:
    """A, whose columns sum to 1, from None (the identity), a rule's name or a matrix."""
    if combination is None:
        return sparse.eye_array(links.shape[0], format="csc")
    if isinstance(combination, str):
        return _apply_rule(check_choice(name, combination, _RULES), links)
    return _check_weights(name, combination, links, axis=0)


def sharing_weights(sharing: Any, links: Matrix) -> Matrix:
    """C, whose rows sum to 1, from the same choices."""
    if sharing is None or isinstance(sharing, str):
        return combination_weights(sharing, links, "sharing").T.tocsc()
    return _check_weights("sharing", sharing, links, axis=1)


def sums_to_one(weights: Matrix, axis: int) -> Any:
    """For each column (axis 0) or row (axis 1), whether it does."""
    return abs(weights.sum(axis=axis) - 1) <= _SLACK


def _apply_rule(rule: str, links: Matrix) -> Matrix:
    sizes, (m, k) = links.sum(axis=0) + 1, links.nonzero()
    divisors = {
        "metropolis": np.maximum(sizes[m], sizes[k]),
        "uniform": sizes[k],
        "laplacian": np.full(len(k), sizes.max()),
    }
    others = sparse.csc_array((1 / divisors[rule], (m, k)), links.shape)
    return (others + sparse.diags_array(1 - others.sum(axis=0))).tocsc()


def _check_weights(name: str, matrix: Matrix, links: Matrix, axis: int) -> Matrix:
    weights = _as_square(name, matrix).tocsc()
    if weights.shape != links.shape:
        raise InputError(f"{name} has shape {weights.shape}, but adjacency has {links.shape}.")
    allowed = links + sparse.eye_array(links.shape[0])
    if (stray := _first(weights.sign() > allowed)) is not None:
        m, k = stray
        raise InputError(
            f"{name}[{m}, {k}] is {weights[m, k]:g}, but must be 0: adjacency does not link nodes "
            f"{m} and {k}."
        )
    sums, line = weights.sum(axis=axis), ("column", "row")[axis]
    if not (good := sums_to_one(weights, axis)).all():
        hint = " Pass its transpose." if sums_to_one(weights, 1 - axis).all() else ""
        raise InputError(
            f"Each {line} of {name} must sum to 1, but {line} {good.argmin()} sums to "
            f"{sums[good.argmin()]:.7g}.{hint}"
        )
    # What rounding left over would otherwise act as a leak at every step.
    mend = sparse.diags_array(1 / sums)
    return (mend @ weights if axis else weights @ mend).tocsc().sorted_indices()


def _as_square(name: str, matrix: Matrix) -> Matrix:
    """The entries that are not zero, row by row, whatever form they were given in."""
    if not sparse.issparse(matrix):
        matrix = as_doubles(name, matrix, 2)
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise InputError(f"{name} must be square, a row a node, but has shape {matrix.shape}.")
    if matrix.dtype.kind == "c":
        raise InputError(f"{name} must be real, but is complex.")
    check_memory(128 * matrix.shape[0], f"{name}, of {matrix.shape[0]:,} nodes,", "Use fewer.")
    entries = sparse.coo_array(matrix, dtype=float, copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    if (bad := ~(np.isfinite(entries.data) & (entries.data > 0))).any():
        i = bad.argmax()
        raise InputError(
            f"{name}[{entries.row[i]}, {entries.col[i]}] is {entries.data[i]:g}. Every entry must "
            "be finite, and not negative."
        )
    return entries


def _first(flags: Matrix) -> tuple[int, int] | None:
    rows, columns = flags.nonzero()
    return (int(rows[0]), int(columns[0])) if len(rows) else None
