"""Turning principal directions towards a target."""

from typing import Any

import numpy as np
from scipy import sparse

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.kernels._gram import diagonal, expansion
from siglearn.kernels._inputs import as_inputs
from siglearn.kernels._kernel import Kernel
from siglearn.latent._eigen import largest
from siglearn.latent._principal import Axes
from siglearn.stats._summary import column_norms


def check_target_kernel(kernel: Any) -> None:
    """Require a kernel, the word for equal labels, or None."""
    if not (isinstance(kernel, Kernel | None) or (isinstance(kernel, str) and kernel == "labels")):
        raise InputError(f"target_kernel must be a Kernel, 'labels' or None, but is {kernel!r}.")


def supervised(rows: Array, y: Any, kernel: Any, axes: Axes) -> Axes:
    """The eigenvectors of XᴴKX within the span of ``axes``, with the norm of X along each."""
    if y is None or np.shape(y)[:1] != (len(rows),):
        raise InputError(f"With a target_kernel, y must have a value for each of {len(rows)} rows.")
    if not len(axes.values):
        return axes
    scores = rows @ axes.directions.conj().T / axes.norm
    if isinstance(kernel, Kernel):
        targets = as_inputs("y", np.reshape(y, (len(rows), -1)), "vectors")
        kernel = kernel.resolved(targets)
        moments = scores.conj().T @ expansion(kernel, targets, targets, scores)
        largest_possible = abs(diagonal(kernel, targets)).sum()
    else:
        labels, largest_possible = _codes(y), len(rows)
        sums = sparse.coo_array((np.ones(len(rows)), (labels, np.arange(len(rows))))) @ scores
        moments = sums.conj().T @ sums
    values, vectors = largest(moments, len(moments))
    vectors = vectors[values > max(1e-12 * values[0], 1e-20 * largest_possible)]
    if not len(vectors):
        raise InputError("By this target_kernel no direction of X bears on y. Does y vary?")
    norms = axes.norm * column_norms(scores @ vectors.T)
    return Axes(norms, vectors.conj() @ axes.directions, axes.norm, len(vectors))


def _codes(y: Any) -> Array:
    """A number for each different label, or row of labels."""
    rows, codes = np.asarray(y, object).reshape(len(y), -1).tolist(), dict[Any, int]()
    for n, row in enumerate(rows):
        if any(label is None or str(label) in ("nan", "<NA>") for label in row):
            raise InputError(f"y[{n}] is missing. Every row needs a label.")
    return np.array([codes.setdefault(tuple(row), len(codes)) for row in rows])
