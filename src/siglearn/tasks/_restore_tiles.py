"""Restoring an image in overlapping tiles, which bounds the memory and feeds the threads."""

from dataclasses import dataclass
from itertools import pairwise, product

import joblib
import numpy as np

from siglearn.core.progress import Progress
from siglearn.core.threads import threads
from siglearn.core.typing import Array
from siglearn.sparse._image_noise import colour_basis, unclip
from siglearn.sparse._inpainting import fill_smoothly, inpaint
from siglearn.tasks._restore_blur import deblur
from siglearn.tasks._restore_methods import Method

_TILE, _MARGIN = 640, 24
_HURRIED_PIXELS = 2_000_000
_LEAST_NOISE = 0.1  # levels; a plane with none is divided by this


@dataclass(frozen=True)
class Damage:
    """What to undo. ``noise`` has a deviation for each plane of `colour_basis`."""

    noise: Array
    denoise: bool
    kernel: Array | None
    missing: Array


def restore_colours(
    colours: Array, damage: Damage, method: Method, n_jobs: int | None, progress: Progress
) -> Array:
    """A restored copy of integers of shape (height, width, channels)."""
    start = colours.copy()
    if damage.missing.any():
        for channel in np.moveaxis(start, 2, 0):
            known = channel[~damage.missing]
            guess = fill_smoothly(channel, damage.missing)
            channel[:] = np.rint(guess.clip(known.min(), known.max(), guess), guess)
    if not np.ptp(start, axis=(0, 1)).any():
        return start
    # A few hot pixels must not pass for the contrast of a dim picture.
    sample = start.reshape(-1, start.shape[2])[:: start.size // 3_000_000 + 1]
    contrast = float(np.ptp(np.percentile(sample, [0.1, 99.9])) or np.ptp(start))
    reaches = (0, 0) if damage.kernel is None else damage.kernel.shape
    spans = [_spans(*axis) for axis in zip(damage.missing.shape, reaches, strict=True)]
    restored, tiles = start.copy(), list(product(*spans))

    def restore_tile(rows: tuple[slice, ...], columns: tuple[slice, ...]) -> None:
        outer, inner, core = zip(rows, columns, strict=True)
        if damage.denoise or damage.kernel is not None or damage.missing[inner].any():
            known = ~damage.missing[outer]
            restored[inner] = _restore(start[outer], known, damage, method, contrast)[core]

    progress("Restoring", 0)
    jobs = threads(n_jobs)(joblib.delayed(restore_tile)(*tile) for tile in tiles)
    for done, _ in enumerate(jobs, 1):
        progress("Restoring", done / len(tiles))
    return restored


def _spans(size: int, reach: int) -> list[tuple[slice, slice, slice]]:
    """Along one axis: each tile with its margins, without them, and the second within the first."""
    margin, spans = _MARGIN + 2 * reach, []
    n_tiles = -(-size // max(_TILE, 4 * margin))
    for start, stop in pairwise(size * i // n_tiles for i in range(n_tiles + 1)):
        first = max(start - margin, 0)
        spans.append(np.s_[first : stop + margin, start:stop, start - first : stop - first])
    return spans


def _restore(tile: Array, known: Array, damage: Damage, method: Method, contrast: float) -> Array:
    basis, peak = colour_basis(tile.shape[2]).astype(np.float32), np.iinfo(tile.dtype).max
    planes, noise = np.einsum("pc,ijc->pij", basis, tile, order="C"), damage.noise

    def denoise(planes: Array, round: int | None) -> Array:
        return method.denoise(planes, round, damage.missing.size > _HURRIED_PIXELS)

    if damage.kernel is not None:
        planes = deblur(planes, known, damage.kernel, noise, contrast, denoise)
    elif not known.all():
        planes = inpaint(planes, known, noise, contrast, denoise, method.ends)
    if only_noise := damage.denoise and damage.kernel is None:
        level = np.maximum(noise, _LEAST_NOISE).astype(np.float32)[:, None, None]
        planes = denoise(planes / level, None) * level
    colours = np.einsum("pc,pij->ijc", basis, planes)
    if only_noise:
        colours = unclip(colours, float(np.sqrt(np.mean(noise**2))), peak)
    elif damage.kernel is None:
        colours[known] = tile[known]
    return np.rint(np.clip(colours, 0, peak))
