"""The denoisers that `restore` can use.

Each takes planes of shape (n, height, width) with white noise of unit variance. ``round`` is None
for a final result, and else counts the rounds of deblurring or inpainting, which need less care.
``hurried`` trades about 0.1 dB for time, on a large image.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from siglearn.core.typing import Array
from siglearn.latent._dictionary import DictionaryLearning
from siglearn.sparse._inpainting import GENTLE
from siglearn.sparse._patch_groups import filter_groups
from siglearn.sparse._patches import SLACK, cosine_atoms, restore_patches
from siglearn.sparse._total_variation import restore_total_variation

_SIDE = 8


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


def _dictionary(planes: Array, round: int | None, hurried: bool) -> Array:
    step = 1 + hurried + 2 * (round is not None)
    effort = (40_000, 10) if round is None and not hurried else (5_000, 3)
    return np.array([restore_patches(p, 1.0, atoms=_atoms(p, *effort), step=step) for p in planes])


def _atoms(plane: Array, n_patches: int, n_iter: int) -> Array:
    """Cosines, trained on the plane's own noisy patches if enough of them show more than noise."""
    cosines, bound = cosine_atoms(_SIDE), SLACK * _SIDE
    if min(plane.shape) < _SIDE:
        return cosines
    patches = sliding_window_view(plane, (_SIDE, _SIDE))
    drawn = np.random.default_rng(0).permutation(patches[..., 0, 0].size)[:n_patches]
    rows = patches[np.unravel_index(drawn, patches.shape[:2])].reshape(len(drawn), -1).astype(float)
    rows -= rows.mean(axis=1, keepdims=True)
    if len(rows := rows[np.linalg.norm(rows, axis=1) > bound]) < len(cosines):
        return cosines
    model = DictionaryLearning(epsilon=bound, dict_init=cosines, max_iter=n_iter, tol=0)
    return model.fit(rows).components_


def _total_variation(planes: Array, round: int | None, hurried: bool) -> Array:
    alpha, n_iter = 0.7 * len(planes) ** 0.5, 40 if round is None else 20
    return restore_total_variation(planes, alpha, channel_axis=0, max_iter=n_iter, tol=0).x


METHODS = {
    "groups": Method(_groups, "similar patches, filtered together", (0.12, 0.01)),
    "dct": Method(_dct, "each patch, as a few cosines"),
    "dictionary": Method(_dictionary, "each patch, as a few atoms learned from the image"),
    "total-variation": Method(_total_variation, "flat regions with sharp edges"),
}
