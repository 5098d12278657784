"""Turning principal directions towards a target."""

from typing import Any

import numpy as np
from scipy import sparse

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.kernels._gram import expansion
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
        moments = scores.conj().T @ expansion(kernel.resolved(targets), targets, targets, scores)
    else:
        labels = np.unique(np.reshape(y, len(rows)), return_inverse=True)[1]
        sums = sparse.coo_array((np.ones(len(rows)), (labels, np.arange(len(rows))))) @ scores
        moments = sums.conj().T @ sums
    values, vectors = largest(moments, len(moments))
    vectors = vectors[values > max(1e-12 * values[0], 1e-20 if isinstance(kernel, str) else 0)]
    if not len(vectors):
        raise InputError("By this target_kernel no direction of X bears on y. Does y vary?")
    norms = axes.norm * column_norms(scores @ vectors.T)
    return Axes(norms, vectors.conj() @ axes.directions, axes.norm, len(vectors))
