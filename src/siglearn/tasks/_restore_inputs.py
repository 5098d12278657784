"""What `restore` is told, or finds out, about the damage: the blur, the mask and the noise."""

import math
import re
from pathlib import Path

import numpy as np

from siglearn.core.arrays import as_doubles
from siglearn.core.errors import InputError
from siglearn.core.typing import Array, FilePath
from siglearn.io._image import Picture, read_image
from siglearn.sparse._image_noise import estimate_noise, noise_along_lines

MAX_KERNEL_SIDE = 201

_FORMS = "gaussian:SIGMA, motion:LENGTH[,ANGLE], or an image, .npy, .csv or .txt file"
_NAMED = re.compile(r"(gaussian|motion)(?:[:=](.*))?", re.IGNORECASE)


def read_kernel(blur: FilePath) -> Array:
    """The kernel that ``--blur`` names, scaled to sum to one."""
    named = _NAMED.fullmatch(blur) if isinstance(blur, str) and not Path(blur).is_file() else None
    if named:
        kernel = _named_kernel(named[1].lower(), named[2] or "")
    elif not Path(blur).is_file():
        raise InputError(f"--blur must be {_FORMS}, but there is no file {blur}.")
    else:
        kernel = _stored_kernel(Path(blur))
    peak = float(abs(kernel).max()) or 1.0
    kernel = kernel / peak
    if not (total := float(kernel.sum())) > 1e-3 * abs(kernel).sum():
        raise InputError(f"The kernel in {blur} sums to {total * peak:.3g}. A blur's is positive.")
    kernel = kernel / kernel.sum()
    for axis in (0, 1):  # cut empty margins evenly, so that the centre stays
        used = np.flatnonzero(kernel.any(axis=1 - axis))
        margin = min(used[0], kernel.shape[axis] - 1 - used[-1])
        kernel = kernel.take(range(margin, kernel.shape[axis] - margin), axis)
    if max(kernel.shape) > MAX_KERNEL_SIDE:
        raise InputError(
            f"The kernel in {blur} is {kernel.shape[1]} × {kernel.shape[0]} pixels, and the limit "
            f"is {MAX_KERNEL_SIDE} a side. --blur takes the image of one blurred point."
        )
    return kernel


def read_mask(path: FilePath, shape: tuple[int, ...]) -> Array:
    """True where a mask is bright or, if it is painted on a transparent layer, opaque."""
    mask = read_image(path)
    if mask.colours.shape[:2] != shape:
        height, width, _ = mask.colours.shape
        raise InputError(
            f"The mask {path} is {width} × {height} pixels, but the image, as it is seen, is "
            f"{shape[1]} × {shape[0]}."
        )
    marks = _brightness(mask).max(axis=2)
    opaque = np.ones(shape, bool) if mask.alpha is None else mask.alpha > mask.alpha.max() // 2
    missing = opaque & (marks > marks.max(where=opaque, initial=0) // 2)
    # The background is whichever there is more of: the transparent, or the dark beside bright.
    if np.sum(~opaque) > np.sum(opaque & ~missing) * missing.any():
        missing = opaque
    if missing.all():
        raise InputError(f"{path} marks every pixel as missing. Make those to keep black.")
    return missing


def find_noise(picture: Picture, colours: Array, missing: Array) -> Array | None:
    """The deviation in each plane of `colour_basis`, or None if the image is too small to tell."""
    usable = ~missing if picture.alpha is None else ~missing & (picture.alpha > 0)
    noise = estimate_noise(colours, usable, (0, picture.peak))
    if noise is None or picture.jpeg_step is None:
        return noise
    # JPEG drops the finest noise and leaves blotches, which show in copies of a half and a quarter
    # the size. The quarter holds too much of the scene, except in the differences of colour.
    # Print and texture fill both. So they may not tell of more noise than shows between the lines,
    # or than the rounding could have hidden.
    most = np.full_like(noise, 1.5 * noise_along_lines(colours, usable, (0, picture.peak))[0] + 2)
    most[0] = min(most[0], math.hypot(1.5 * noise[0], picture.jpeg_step / 5))
    for size in (2, 4):
        height, width = (n // size for n in usable.shape)
        crop, cells = np.s_[: height * size, : width * size], (height, size, width, size)
        means = colours[crop].reshape(*cells, colours.shape[2]).mean((1, 3), dtype=np.float32)
        coarse = estimate_noise(
            means, np.asarray(usable[crop].reshape(cells).all((1, 3))), (0, picture.peak)
        )
        if coarse is not None:
            found = size * coarse if size == 2 else np.minimum(6 * coarse, noise[0])
            noise = np.maximum(noise, np.minimum(found, most))
    return noise


def _brightness(picture: Picture) -> Array:
    if picture.mode == "CMYK":
        inks = picture.colours
        return np.minimum(picture.peak - inks[..., :3], picture.peak - inks[..., 3:])
    return picture.colours


def _stored_kernel(path: Path) -> Array:
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".csv", ".txt"):
        picture = read_image(path)
        light = _brightness(picture).mean(axis=2) * (1 if picture.alpha is None else picture.alpha)
        border = np.r_[light[[0, -1]].ravel(), light[:, [0, -1]].ravel()]
        if border.min() > max(0.9 * light.max(), 2 * light.min()):
            raise InputError(f"{path} is dark on a bright ground. --blur needs it inverted.")
        return light
    try:
        if suffix == ".npy":
            values = np.load(path, mmap_mode="r", allow_pickle=False)
        else:
            values = _text_table(path.read_text("utf-8-sig"))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a table of numbers, as --blur needs.") from error
    kernel = np.atleast_2d(as_doubles(f"The kernel in {path}", values, 1, 2, real=True))
    if suffix != ".npy" and min(kernel.shape) > 1 and (kernel[0] == range(kernel.shape[1])).all():
        raise InputError(
            f"The first row of {path} counts 0, 1, …, as a header of column numbers does. Delete "
            "it or, if it is part of the kernel, save that as .npy."
        )
    return kernel


def _text_table(text: str) -> Array:
    lines = [line.strip(" \t,;") and line.strip() for line in re.sub("#.*", "", text).splitlines()]
    lines = list(filter(None, lines))
    while lines[1:] and re.match(r'"?(?!nan|inf)[^\W\d]', lines[0], re.IGNORECASE):
        lines.pop(0)  # a title, or the names of columns
    delimiter = next((mark for mark in ";\t," if any(mark in line for line in lines)), None)
    if delimiter != ",":  # so a comma is a decimal one
        lines = [line.replace(",", ".") for line in lines]
    lines = [line.removesuffix(delimiter or "") for line in lines]
    return np.loadtxt(lines, delimiter=delimiter, ndmin=2) if lines else np.empty(0)


def _named_kernel(name: str, text: str) -> Array:
    most = MAX_KERNEL_SIDE // 8 if name == "gaussian" else MAX_KERNEL_SIDE - 1
    try:
        size, *angle = map(float, re.split("[,:]", text))
    except ValueError:
        size, angle = math.nan, []
    if not (0 < size <= most and len(angle) <= (name == "motion") and np.isfinite(angle).all()):
        form = "gaussian:SIGMA" if name == "gaussian" else "motion:LENGTH[,ANGLE]"
        raise InputError(
            f"--blur must be {form}, with a size above 0 and up to {most} pixels, but is "
            f"{name}:{text}."
        )
    if name == "motion":
        return _motion(size, math.radians(sum(angle)))
    reach = int(4 * size + 0.5)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / size) ** 2)
    return np.outer(bell, bell)


def _motion(length: float, angle: float) -> Array:
    """How much of a line through the centre lies in each pixel. Angles turn anticlockwise."""
    reach = math.ceil(length / 2)
    centres, spans = np.arange(-reach, reach + 1), []
    for speed in (-math.sin(angle), math.cos(angle)):  # rows count downwards
        times = np.add.outer([-0.5, 0.5], centres) / (speed or 1e-30)
        spans.append(np.clip(np.sort(times, axis=0), -length / 2, length / 2))
    (top, bottom), (left, right) = spans
    inside = np.minimum.outer(bottom, right) - np.maximum.outer(top, left)
    return np.where(inside > 1e-9 * length, inside, 0)
