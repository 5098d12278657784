"""How many numbers it takes to place a point on the surface that the data lie on."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_integer
from siglearn.kernels._inputs import as_inputs, as_real
from siglearn.latent._neighbor_graph import distinct_rows, own_nearest

_REACH, _COPY = 10, 1e-4


def intrinsic_dimension(
    X: ArrayLike,
    method: Literal["likelihood", "two_neighbors"] = "likelihood",
    *,
    n_neighbors: int = 10,
    n_jobs: int | None = None,
) -> float:
    """Estimate the dimension from how fast the distances to a point's neighbours grow.

    With rⱼ the distance to the j-th neighbour, it is 1 / mean ln(rₖ/rⱼ), over all points and j < k.
    Unlike a count of principal components, it is not raised by curvature. Noise raises it. Above a
    dimension of about 10 it is too low, unless the points are very many. The points must be
    scattered at random, and not on a grid or evenly along a path. It costs two searches of
    neighbours.

    Parameters
    ----------
    X : array of shape (n, n_features)
        Equal rows count as one, and so do those 10⁴ times closer than their tenth neighbours.
        A complex feature counts as two real ones.
    method : {"likelihood", "two_neighbors"}
        The second takes k = 2, and so looks at the smallest scale: it is noisier, and less bent by
        curvature and uneven density.
    n_neighbors : int
        k, for the first.
    n_jobs : int or None
        Threads.

    Returns
    -------
    float

    Examples
    --------
    >>> import numpy as np
    >>> from siglearn.latent import intrinsic_dimension
    >>> X = np.random.default_rng(0).standard_normal((2000, 3))
    >>> round(intrinsic_dimension(X / np.linalg.norm(X, axis=1, keepdims=True)), 1)  # a sphere
    2.0
    """
    check_choice("method", method, ("likelihood", "two_neighbors"))
    k = check_integer("n_neighbors", n_neighbors, minimum=2) if method == "likelihood" else 2
    rows = as_real(as_inputs("X", X, "vectors"))
    if len(points := rows[distinct_rows(rows)[0]]) > _REACH:  # a rounded copy is no neighbour
        lengths, ends = own_nearest(points, _REACH, n_jobs)
        copies = (lengths < _COPY * lengths[:, -1:]) & (ends < np.arange(len(points))[:, None])
        points = points[~copies.any(axis=1)]
    if len(points) <= k:
        raise InputError(f"X must have over {k} distinct rows, but has {len(points)}.")
    logs = np.log(np.maximum(own_nearest(points, k, n_jobs)[0], 1e-300))
    growth = logs[:, -1:] - logs[:, :-1]
    if np.median(growth) < 1e-9:
        raise InputError(
            "Most points have several neighbours at one distance, as on a grid, so there is no "
            "estimate. Use method='likelihood' with more n_neighbors, or a random subset of rows."
        )
    return float(1 / growth.mean())
