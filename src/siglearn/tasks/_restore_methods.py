"""The denoisers that `restore` can use.

Each takes planes of shape (n, height, width) with white noise of unit variance. ``round`` is None
for a final result, and else counts the rounds of deblurring or inpainting, which need less care.
``hurried`` trades about 0.1 dB for time, on a large image.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from siglearn.core.typing import Array
from siglearn.sparse._inpainting import GENTLE
from siglearn.sparse._patch_groups import filter_groups
from siglearn.sparse._patches import restore_patches
from siglearn.sparse._total_variation import restore_total_variation


class Method(NamedTuple):
    """A denoiser, and what it relies on, in words, and the levels that it inpaints at."""

    denoise: Callable[[Array, int | None, bool], Array]
    description: str
    ends: tuple[float, float] = GENTLE


def _groups(planes: Array, round: int | None, hurried: bool) -> Array:
    if min(planes.shape[1:]) < 4:  # a patch would be the same few pixels, mirrored
        return _total_variation(planes, round, hurried)
    if round is None:
        pilot = filter_groups(planes, n_similar=8, step=3 + hurried)
        return filter_groups(planes, pilot, step=3 + hurried, shift=1)
    options = {"n_similar": 8, "reach": 8, "step": 6 if hurried else 4}
    pilot = filter_groups(planes, None, shift=round, **options)
    return filter_groups(planes, pilot, shift=round + 2, **options)


def _dct(planes: Array, round: int | None, hurried: bool) -> Array:
    step = 1 + hurried + 2 * (round is not None)
    return np.array([restore_patches(plane, 1.0, step=step) for plane in planes])


def _total_variation(planes: Array, round: int | None, hurried: bool) -> Array:
    alpha, n_iter = 0.7 * len(planes) ** 0.5, 40 if round is None else 20
    return restore_total_variation(planes, alpha, channel_axis=0, max_iter=n_iter, tol=0).x


METHODS = {
    "groups": Method(_groups, "similar patches, filtered together", (0.12, 0.01)),
    "dct": Method(_dct, "each patch, as a few cosines"),
    "total-variation": Method(_total_variation, "flat regions with sharp edges"),
}
