"""Signals and images that are flat between a few edges."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.convex._result import Result
from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap, as_linear_map, length
from siglearn.core.parameters import check_flag, check_integer, check_number
from siglearn.core.typing import Array
from siglearn.operators._base import Shape, ShapeLike, check_shape
from siglearn.sparse._variation_denoising import denoise_line, denoise_planes, variation
from siglearn.sparse._variation_recovery import recover_planes

_NEGLIGIBLE = 1e-14  # an alpha or epsilon, against data of unit size


def restore_total_variation(
    y: ArrayLike,
    alpha: float | None = None,
    *,
    epsilon: float | None = None,
    operator: Any = None,
    shape: ShapeLike | None = None,
    isotropic: bool = True,
    channel_axis: int | None = None,
    real: bool = False,
    max_iter: int = 5000,
    tol: float = 1e-4,
) -> Result:
    """Find the signal or image of least total variation that explains the data.

        minimise ½‖Ax − y‖² + α TV(x),    or    minimise TV(x) subject to ‖Ax − y‖ ≤ ε

    TV sums the length of the forward differences at each sample; those past the edge are zero. It
    removes noise and keeps edges, and recovers a piecewise constant image from few measurements.
    Denoising one real signal is exact, in O(n). Anything else iterates, at O(n) and a product with
    A and Aᴴ each time. No matrix is formed.

    Parameters
    ----------
    y : array
        Real or complex. With an operator, its output, flat or not.
    alpha : float or None
        α. To denoise an image, try 0.7 times the noise's deviation.
    epsilon : float or None
        ε, in place of α: for m values with noise of deviation σ, about σ√m. Zero fits exactly.
    operator : array, sparse matrix, operator or None
        A, on the flattened x; None denoises. From `siglearn.operators`, ``convolution_operator``
        deblurs, and ``sensing_operator`` gives masks to inpaint and Fourier samples.
    shape : int, tuple of ints or None
        That of x. None is the operator's ``input_shape`` or ``dims``, or else that of y if the
        sizes agree, or else one dimension.
    isotropic : bool
        Take the length of both directions together. If not they are added, which favours edges
        along the axes.
    channel_axis : int or None
        The axis of x that holds colours. They count in one length, and so share their edges.
    real : bool
        Seek a real x even if y or the operator is complex.
    max_iter : int
    tol : float
        For denoising, on the duality gap over the objective. With an operator, on the relative
        residuals of the optimality conditions; unless its rows are orthogonal, the misfit may pass
        ε by that share of ‖y‖.

    Returns
    -------
    Result
        With ``x``, ``objective`` after each iteration, ``n_iter``, ``converged`` and, for
        denoising, ``dual_gap``: a bound on the distance of the objective from its minimum.

    Examples
    --------
    >>> from siglearn.sparse import restore_total_variation
    >>> restore_total_variation([1.1, 0.9, 5.2, 4.8], alpha=1).x
    array([1.5, 1.5, 4.5, 4.5])
    """
    data, monitor = as_doubles("y", y), Monitor(max_iter, tol)
    isotropic, real = check_flag("isotropic", isotropic), check_flag("real", real)
    if (alpha is None) == (epsilon is None):
        raise InputError("Give either alpha, the penalty's weight, or epsilon, the misfit allowed.")
    if alpha is None:
        bound = check_number("epsilon", epsilon, "[0, inf)")
    else:
        alpha, bound = check_number("alpha", alpha, "[0, inf)"), 0.0
    A = None if operator is None else as_linear_map("operator", operator)
    sizes = _shape_of_x(data, operator, A, shape)
    order = _channels_first(sizes, channel_axis)
    if A is None:
        if real and data.dtype.kind == "c":
            raise InputError("real=True needs an operator, or a real y. Pass y.real.")
        x, gap, unit = _denoise(data.ravel()[order], alpha, bound, isotropic, monitor)
    elif alpha == 0:
        raise InputError("With an operator, alpha must be above 0. To fit exactly, use epsilon=0.")
    else:
        B, values = _arrange(A, data.ravel(), order.ravel(), real)
        (x, unit), gap = _recover(B, values, order.shape, alpha, bound, isotropic, monitor), None
    monitor.warn_if_early("restore_total_variation")
    solution = np.empty(sizes, x.dtype)
    solution.ravel()[order] = x
    gap = None if gap is None else gap * unit
    return Result(solution, monitor.objective * unit, monitor.n_iter, monitor.converged, gap)


def _shape_of_x(y: Array, operator: Any, A: LinearMap | None, shape: ShapeLike | None) -> Shape:
    m, n = (y.size, y.size) if A is None else A.shape
    if y.size != m:
        raise InputError(f"operator gives {m:,} values, but y has shape {y.shape}.")
    if shape is None:
        own = getattr(operator, "input_shape", getattr(operator, "dims", (n,)))
        shape = y.shape if len(own) == 1 and m == n else own
    sizes = check_shape("shape", shape) if shape != () else ()
    if math.prod(sizes) != n:
        raise InputError(f"x has {n:,} entries, but shape is {sizes}.")
    return sizes


def _channels_first(shape: Shape, channel_axis: int | None) -> Array:
    """The flat indices of x, laid out as (channels, n) or (channels, height, width)."""
    if len(shape) - (channel_axis is not None) not in (1, 2):
        raise InputError(
            f"x must be a signal or an image, but has shape {shape} and channel_axis is "
            f"{channel_axis}. A colour image needs channel_axis=-1."
        )
    indices = np.arange(math.prod(shape)).reshape(shape)
    if channel_axis is None:
        return indices[None]
    if check_integer("channel_axis", channel_axis, minimum=-len(shape)) >= len(shape):
        raise InputError(f"channel_axis is {channel_axis}, but x has shape {shape}.")
    return np.ascontiguousarray(np.moveaxis(indices, channel_axis, 0))


def _denoise(
    y: Array, alpha: float | None, epsilon: float, isotropic: bool, monitor: Monitor
) -> tuple[Array, float, float]:
    """The solution, its duality gap, and the unit of that and of the monitor's objective."""
    planes = y.reshape(len(y), -1, y.shape[-1])
    if y.dtype.kind == "c":
        planes = np.concatenate([planes.real, planes.imag])
    means = planes.mean(axis=(1, 2), keepdims=True)
    planes = planes - means
    scale = length(planes) / planes.size**0.5 or 1.0
    planes /= scale
    epsilon /= scale
    alpha, unit = (None, scale) if alpha is None else (alpha / scale, scale * scale)
    if not np.ptp(planes, axis=(1, 2)).any() or epsilon >= length(planes) * (1 - _NEGLIGIBLE):
        x, gap = np.zeros_like(planes), 0.0
        monitor.stops(0.0, -np.inf)
    elif (alpha or epsilon) < _NEGLIGIBLE:
        monitor.stops(variation(planes, isotropic) * (1 if alpha is None else alpha), -np.inf)
        return y, 0.0, unit
    elif max(planes.shape[1:]) == planes.size:
        x, gap = denoise_line(planes.ravel(), alpha, epsilon, monitor)
    else:
        x, gap = denoise_planes(planes, alpha, epsilon, isotropic, monitor)
    x = x.reshape(planes.shape)
    x *= scale
    x += means
    if y.dtype.kind == "c":
        x = x[: len(y)] + 1j * x[len(y) :]
    return x.reshape(y.shape), gap, unit


def _arrange(A: LinearMap, y: Array, order: Array, real: bool) -> tuple[LinearMap, Array]:
    """The problem for x with its channels first. For a real x, complex values count as two."""
    dtype = np.result_type(A.dtype, y)
    split, inverse = real and dtype.kind == "c", np.argsort(order)

    def forward(x: Array) -> Array:
        image = np.ascontiguousarray(A @ x[inverse], dtype)
        return image.view(float) if split else image

    def backward(v: Array) -> Array:
        return (A.adjoint(v.view(complex)).real if split else A.adjoint(v))[order]

    values = np.ascontiguousarray(y, dtype).view(float if split else dtype)
    return LinearMap((len(values), A.shape[1]), values.dtype, forward, backward), values


def _recover(
    A: LinearMap,
    y: Array,
    shape: Shape,
    alpha: float | None,
    epsilon: float,
    isotropic: bool,
    monitor: Monitor,
) -> tuple[Array, float]:
    """The solution, and the unit of the monitor's objective.

    The best constant is taken out first, so that tolerances do not depend on an offset.
    """
    gain, n = A.norm or 1.0, math.prod(shape[1:])
    flats = np.column_stack([A @ np.repeat(channel, n) for channel in np.eye(shape[0])])
    flats[:, np.array(list(map(length, flats.T))) < 1e-10 * gain * n**0.5] = 0  # unseen by A
    levels = np.linalg.lstsq(flats, y)[0]
    rest, constant = y - flats @ levels, np.repeat(levels, n).reshape(shape)
    if length(rest) <= max(epsilon, _NEGLIGIBLE * length(y)):
        monitor.stops(0.0, -np.inf)
        return constant, 1.0
    scale = length(rest) / A.shape[1] ** 0.5
    B = LinearMap(A.shape, A.dtype, lambda x: A @ x / gain, lambda v: A.adjoint(v / gain))
    B.norm = 1.0
    weight = None if alpha is None else alpha / (scale * gain)
    x = recover_planes(B, rest / scale, shape, weight, epsilon / scale, isotropic, monitor, scale)
    return constant + x * (scale / gain), scale / gain if alpha is None else scale * scale
