"""Labelled curves, signals, points and images, in one style."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_floats, as_mask
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array

COLORS = ("#1f6fb2", "#d1603d", "#2e8b57", "#6b7785", "#8e5aa8", "#c99700")

_MAX_STRETCHES = 4000
_MAX_POINTS = 20_000


def curves(
    lines: Mapping[str, ArrayLike],
    x: ArrayLike | None = None,
    *,
    ax: Axes | None = None,
    **settings: Any,
) -> Figure:
    """Draw curves over one another, with a legend if there are several.

    A long curve is thinned to its extremes, so that it draws quickly and no spike is lost. A
    complex one is drawn as its real and imaginary parts. NaN leaves a gap.

    Parameters
    ----------
    lines : mapping of str to array of shape (n,)
        Each curve, under its label. Labels are shown as they are, never as TeX.
    x : array of shape (n,) or None
        None is 0, 1, 2 and so on.
    ax : Axes or None
        Where to draw. None makes a new figure.
    **settings
        For ``Axes.set``, such as ``title``, ``xlabel`` or ``yscale``.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from siglearn.plot import curves
    >>> curves({"Train": [3, 2, 1], "Test": [3, 2, 4]}, xlabel="Degree").savefig("errors.png")
    """
    _check_labelled("lines", lines)
    ax = ax or new_figure(3.6).subplots()
    parts: dict[str, Array] = {}
    for label, line in lines.items():
        values = _sequence(label, line)
        if values.dtype.kind == "c":
            parts |= {f"{label}, real": values.real, f"{label}, imaginary": values.imag}
        else:
            parts[label] = values
    for i, (label, values) in enumerate(parts.items()):
        places = np.arange(len(values)) if x is None else np.asarray(x)
        if places.shape != values.shape:
            raise InputError(f"x has shape {places.shape}, but {label!r} has {values.shape}.")
        kept, width = _extremes(values), 1.5 if len(values) < 500 else 0.8
        ax.plot(places[kept], values[kept], color=COLORS[i % len(COLORS)], linewidth=width)
    ax.margins(x=0)
    return _finish(ax, ax.lines[-len(parts) :], list(parts), settings)


def estimate(
    mean: ArrayLike,
    std: ArrayLike,
    x: ArrayLike | None = None,
    *,
    data: ArrayLike | None = None,
    flagged: ArrayLike | None = None,
    ax: Axes | None = None,
    **settings: Any,
) -> Figure:
    """Draw an estimate in a band of two deviations either way, over the data that it came from.

    Parameters
    ----------
    mean, std : array of shape (n,)
    x, ax, **settings
        As for `curves`.
    data : array of shape (n,) or None
        The measurements, drawn as dots.
    flagged : array of n bools, or None
        Which of them to ring.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from siglearn.plot import estimate
    >>> estimate([1, 2, 3], [0.2, 0.1, 0.2], data=[1.1, 1.8, 3.3]).savefig("band.png")
    """
    ax, centre, spread = (
        ax or new_figure(3.6).subplots(),
        _sequence("mean", mean),
        _sequence("std", std),
    )
    dots = np.full(len(centre), np.nan) if data is None else _sequence("data", data)
    if not centre.shape == spread.shape == dots.shape or np.iscomplexobj(centre + spread + dots):
        raise InputError("mean, std and data must be real, and of one length.")
    curves({"Estimate": centre}, x, ax=ax)
    places = np.arange(len(centre)) if x is None else np.asarray(x)
    low, high = centre - 2 * spread, centre + 2 * spread
    kept = np.union1d(_extremes(low), _extremes(high))
    band = ax.fill_between(places[kept], low[kept], high[kept], color=COLORS[0], alpha=0.2, lw=0)
    artists, labels = [ax.lines[-1], band], ["Estimate", "Two deviations"]
    if data is not None:
        kept, size = _extremes(dots), np.clip(60 / len(dots) ** 0.5, 1.5, 6)
        artists += ax.plot(
            places[kept], dots[kept], ".", color=COLORS[3], markersize=size, zorder=1
        )
        labels.append("Data")
    if flagged is not None and (rings := as_mask("flagged", flagged, len(dots))).any():
        artists += ax.plot(places[rings], dots[rings], "o", color=COLORS[1], fillstyle="none")
        labels.append("Outlier")
    # Across a long gap the band can dwarf the data, so it may only double the height.
    seen = np.r_[dots, centre][np.isfinite(np.r_[dots, centre])]
    if seen.size and (span := np.ptp(seen)):
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, seen.min() - span / 2), min(top, seen.max() + span / 2))
    return _finish(ax, artists, labels, settings)


def signals(traces: Mapping[str, ArrayLike], sample_rate: float | None = None) -> Figure:
    """Draw signals one above another, on the same scales of time and level.

    Parameters
    ----------
    traces : mapping of str to array of shape (n,)
        Each signal, under its label. Their lengths may differ.
    sample_rate : float or None
        With it, time is in seconds.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from siglearn.plot import signals
    >>> signals({"Noisy": [1, 3, 2], "Clean": [1, 2, 2]}, sample_rate=8000).savefig("both.png")
    """
    _check_labelled("traces", traces)
    rate = 1.0 if sample_rate is None else check_number("sample_rate", sample_rate, "(0, inf)")
    figure = new_figure(0.6 + 1.5 * len(traces))
    axes = figure.subplots(len(traces), sharex=True, sharey=True, squeeze=False)[:, 0]
    for ax, (label, trace) in zip(axes, traces.items(), strict=True):
        values = _sequence(label, trace)
        curves({label: values}, np.arange(len(values)) / rate, ax=ax, ylabel=literal(label))
    axes[-1].set(xlabel="Sample" if sample_rate is None else "Time (s)")
    return figure


def scatter(clouds: Mapping[str, ArrayLike], *, ax: Axes | None = None, **settings: Any) -> Figure:
    """Draw sets of points, such as a constellation. Of a large set, 20,000 are drawn.

    Parameters
    ----------
    clouds : mapping of str to array
        Each set, under its label: complex numbers, or rows (x, y).
    ax, **settings
        As for `curves`.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from siglearn.plot import scatter
    >>> scatter({"Received": [1 + 1j, -1 - 0.8j]}, aspect="equal").savefig("symbols.png")
    """
    _check_labelled("clouds", clouds)
    ax = ax or new_figure(5, width=5.5).subplots()
    for i, (label, cloud) in enumerate(clouds.items()):
        points = as_floats(label, cloud)
        if points.ndim == 1:
            points = np.column_stack([points.real, points.imag])
        if points.shape[1:] != (2,) or points.dtype.kind == "c":
            raise InputError(f"{label!r} must be complex numbers or real rows (x, y).")
        x, y = points[:: len(points) // _MAX_POINTS + 1].T
        size = np.clip(4000 / max(len(x), 1), 3, 22)
        ax.scatter(x, y, s=size, color=COLORS[i % len(COLORS)], alpha=0.65, linewidths=0)
    return _finish(ax, ax.collections[-len(clouds) :], list(clouds), settings)


def images(pictures: Mapping[str, ArrayLike]) -> Figure:
    """Draw images side by side, all on the scale of the first.

    Parameters
    ----------
    pictures : mapping of str to array of shape (height, width) or (height, width, 3)
        Each image, under its title.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from siglearn.plot import images
    >>> images({"Sharp": [[0, 1], [1, 0]], "Blurred": [[0.4, 0.6], [0.6, 0.4]]}).savefig("two.png")
    """
    _check_labelled("pictures", pictures)
    arrays = {label: as_floats(label, picture) for label, picture in pictures.items()}
    for label, array in arrays.items():
        if array.ndim < 2 or array.shape[2:] not in ((), (3,)) or array.dtype.kind == "c":
            raise InputError(f"{label!r} must be a real image, but has shape {array.shape}.")
    first = next(iter(arrays.values()))
    low, span = np.nanmin(first), np.nanmax(first) - np.nanmin(first) or 1.0
    figure = new_figure(0.5 + min(10 / len(arrays) * first.shape[0] / first.shape[1], 8))
    axes = figure.subplots(1, len(arrays), squeeze=False)[0]
    for ax, (label, array) in zip(axes, arrays.items(), strict=True):
        ax.imshow(np.clip((array - low) / span, 0, 1), cmap="gray", vmin=0, vmax=1)
        ax.set(title=literal(label), xticks=[], yticks=[])
    return figure


def new_figure(height: float, width: float = 10) -> Figure:
    """A figure of so many inches, by default as wide as a report. It needs no display."""
    return Figure(figsize=(width, height), layout="constrained")


def literal(text: str) -> str:
    """Text that Matplotlib shows as it is."""
    return str(text).replace("$", r"\$")


def _check_labelled(name: str, data: Any) -> None:
    if not isinstance(data, Mapping) or not data:
        raise InputError(f"{name} must map at least one label to its data, as in {{'Error': e}}.")


def _sequence(label: str, values: ArrayLike) -> Array:
    array = as_floats(label, values)
    if array.ndim != 1:
        raise InputError(f"{label!r} must have shape (n,), but has shape {array.shape}.")
    return array


def _extremes(values: Array) -> Array:
    """The indices of the least and the greatest value in each of a few thousand stretches."""
    n, size = len(values), -(-len(values) // _MAX_STRETCHES)
    if size <= 2:
        return np.arange(n)
    stretches = np.pad(values, (0, -n % size), mode="edge").reshape(-1, size)
    gaps, starts = np.isnan(stretches), np.arange(0, n, size)
    ends = [starts + np.where(gaps, np.inf, sign * stretches).argmin(axis=1) for sign in (1, -1)]
    return np.unique(np.r_[0, *ends, n - 1])


def _finish(ax: Axes, artists: Any, labels: list[str], settings: dict[str, Any]) -> Figure:
    ax.grid(alpha=0.3)
    ax.set(**settings)
    if len(labels) > 1:
        # A label that starts with an underscore would be left out, so the texts are set afterwards.
        legend = ax.legend(artists, ["label"] * len(labels), loc="best", framealpha=0.85)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(literal(label))
    figure: Any = ax.figure
    return figure.figure
