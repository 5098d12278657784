"""The report of `cancel`."""

from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve1d

from siglearn.core.progress import Progress
from siglearn.core.typing import Array
from siglearn.io._audio import AudioFile
from siglearn.plot._figures import new_figure
from siglearn.tasks._cancel_result import CancelResult
from siglearn.tasks._report import Section, render_page

_N_COLUMNS = 1000
_MAX_PATHS = 6
_COLORS = {"Reference": "#6b7785", "Mixture": "#d1603d", "Output": "#1f6fb2"}


class _Overview(NamedTuple):
    """A signal boiled down to one column for each stretch of time, all channels together."""

    low: Array
    high: Array
    power: Array
    spectra: Array


def render(
    result: CancelResult,
    reference: AudioFile,
    mixture: AudioFile,
    output: AudioFile,
    paths: dict[tuple[int, int], tuple[Array, Array]],
    progress: Progress,
) -> str:
    """Read the three files once more, and draw what happened."""
    rate = result.sample_rate
    edges = np.linspace(0, result.n_frames, min(_N_COLUMNS, result.n_frames) + 1).astype(int)
    views = {}
    for i, (name, file) in enumerate(zip(_COLORS, (reference, mixture, output), strict=True)):
        progress("Drawing the report", i / 4)
        views[name] = _overview(file, rate, edges)
    times = edges / rate
    sections = [
        _waveforms(views, times),
        _reduction(views, times),
        _spectrograms(views, times, rate),
        _echo_paths(paths),
    ]
    return render_page("Echo cancellation", result.summary(), result.notes, sections)


def _overview(file: AudioFile, rate: int, edges: Array) -> _Overview:
    size = 2 * round(0.016 * rate)
    taper = np.hanning(size) / np.hanning(size).sum()
    window, columns = file.window(rate), []
    for start, stop in pairwise(edges):
        n_frames = max((stop - start) // size, 1)
        piece = window.slice(start, max(stop, start + size))
        frames = piece[: n_frames * size].T.reshape(-1, size)
        spectrum = np.mean(abs(np.fft.rfft(frames * taper)) ** 2, axis=0)
        own = piece[: stop - start]
        columns.append((own.min(), own.max(), np.mean(own**2), spectrum))
    return _Overview(*map(np.array, zip(*columns, strict=True)))


def _decibels(power: Array) -> Array:
    return 10 * np.log10(power + 1e-15)


def _waveforms(views: dict[str, _Overview], times: Array) -> Section:
    figure = new_figure(4.6)
    axes = figure.subplots(3, sharex=True)
    axes[2].sharey(axes[1])
    for ax, (name, view) in zip(axes, views.items(), strict=True):
        ax.fill_between(times[:-1], view.low, view.high, color=_COLORS[name], linewidth=0.5)
        ax.set(ylabel=name)
    axes[2].set(xlabel="Time (s)", xlim=(0, times[-1]))
    return Section(
        "Waveforms", "The mixture and the output share one scale; 1 is full scale.", figure
    )


def _reduction(views: dict[str, _Overview], times: Array) -> Section:
    span = min(max(round(0.25 / (times[-1] / (len(times) - 1))), 1), len(times) - 1)
    before, after = (
        _decibels(convolve1d(views[name].power, np.ones(span) / span))
        for name in ("Mixture", "Output")
    )
    figure = new_figure(4.2)
    gain, levels = figure.subplots(2, sharex=True)
    gain.fill_between(times[:-1], before - after, color="#2e8b57", alpha=0.6, linewidth=0)
    gain.set(ylabel="Reduction (dB)")
    for name, level in (("Mixture", before), ("Output", after)):
        levels.plot(times[:-1], level, color=_COLORS[name], label=name)
    levels.set(xlabel="Time (s)", ylabel="Level (dBFS)", xlim=(0, times[-1]))
    figure.legend(loc="outside lower right", ncols=2, frameon=False)
    for ax in (gain, levels):
        ax.grid(alpha=0.3)
    caption = (
        "The mixture's level over the output's. It rightly falls toward zero where the near end "
        "talks or the far end is silent: what is left there is not echo."
    )
    return Section("Echo reduction over time", caption, figure)


def _spectrograms(views: dict[str, _Overview], times: Array, rate: int) -> Section:
    figure = new_figure(6.4)
    axes = figure.subplots(3, sharex=True)
    top = max(_decibels(view.spectra).max() for view in views.values())
    for ax, (name, view) in zip(axes, views.items(), strict=True):
        image = ax.imshow(
            _decibels(view.spectra).T,
            origin="lower",
            aspect="auto",
            extent=(0, times[-1], 0, rate / 2000),
            cmap="magma",
            vmin=top - 80,
            vmax=top,
        )
        ax.set(ylabel=f"{name} (kHz)")
    axes[2].set(xlabel="Time (s)")
    figure.colorbar(image, ax=axes, label="Level (dBFS)", aspect=40, pad=0.01)
    caption = "Patterns of the reference that still show in the output are residual echo."
    return Section("Spectrograms", caption, figure)


def _echo_paths(paths: dict[tuple[int, int], tuple[Array, Array]]) -> Section:
    heading = "Learned echo path"
    if not paths:
        return Section(heading, "This filter gives errors only, and has no weights to show.", None)
    figure = new_figure(3)
    ax = figure.subplots()
    for (m, r), (seconds, taps) in islice(paths.items(), _MAX_PATHS):
        ax.plot(1000 * seconds, taps, linewidth=0.8, label=f"Reference {r + 1} to mixture {m + 1}")
    ax.set(xlabel="Time after the reference (ms)", ylabel="Gain")
    ax.margins(x=0)
    if len(paths) > 1:
        ax.legend(loc="upper right", frameon=False)
    caption = (
        "The impulse response at the end of the recording, delay included. If it has not died away "
        "by the right edge, a longer tail will remove more."
    )
    if len(paths) > _MAX_PATHS:
        caption += f" The first {_MAX_PATHS} of {len(paths)} paths are shown."
    return Section(heading, caption, figure)
