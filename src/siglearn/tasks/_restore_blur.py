"""Deblurring with any denoiser.

Half-quadratic splitting alternates two steps: the image nearest to the last estimate that explains
the data, and the denoising of that image, at a level that falls from one round to the next.
"""

import numpy as np
import scipy.fft

from siglearn.core.typing import Array
from siglearn.sparse._inpainting import Denoiser, falling_levels

_N_ROUNDS, _LEVELS, _PRIOR_WEIGHT = 8, (0.15, 0.01), 0.3
_LEAST_NOISE = 3e-3  # of the contrast: no kernel is known better
_MAX_STEPS = 100


def deblur(
    planes: Array, known: Array, kernel: Array, noise: Array, contrast: float, denoise: Denoiser
) -> Array:
    """Undo a blur, given the known pixels of planes with the deviations ``noise``.

    Nothing is assumed of the scene beyond the frame: it is estimated, like the missing pixels.
    """
    pads = [(0, 0)]
    for size, reach in zip(known.shape, kernel.shape, strict=True):
        extra = scipy.fft.next_fast_len(size + 2 * reach + 8, real=True) - size
        pads.append((extra // 2, extra - extra // 2))
    data, unseen = np.pad(planes, pads, "symmetric"), ~np.pad(known, pads[1:])
    centred = np.zeros(unseen.shape, np.float32)
    centred[: kernel.shape[0], : kernel.shape[1]] = kernel
    response = scipy.fft.rfft2(np.roll(centred, [-(n // 2) for n in kernel.shape], (0, 1)))
    noise, estimate = np.maximum(noise, _LEAST_NOISE * contrast), data.copy()
    for i, level in enumerate(falling_levels(_LEVELS, _N_ROUNDS, noise, contrast)):
        estimate /= level
        data /= level
        for c, weight in enumerate(_PRIOR_WEIGHT * (noise / level.ravel()) ** 2):
            estimate[c] += _correction(data[c], unseen, estimate[c], response, float(weight))
        data *= level
        estimate = (denoise(estimate, i) * level).astype(np.float32)
    (top, _), (left, _) = pads[1:]
    return estimate[:, top : top + known.shape[0], left : left + known.shape[1]]


def _correction(y: Array, unseen: Array, z: Array, response: Array, weight: float) -> Array:
    """The d that minimises ‖y − h∗(z + d)‖² over the seen pixels, plus ``weight`` times ‖d‖².

    With every pixel seen that is one division of spectra. So conjugate gradients first move the
    unseen pixels of ``y``, in place, until what they add to the cost is small beside unit noise.
    """

    def filtered(image: Array, gains: Array) -> Array:
        return scipy.fft.irfft2(scipy.fft.rfft2(image) * gains, image.shape)

    inverse, blurred = 1 / (abs(response) ** 2 + weight), filtered(z, response)
    residual = -filtered(y - blurred, inverse) * unseen
    direction, previous, enough = np.zeros_like(y), np.inf, 3e-3 * unseen.sum()
    for _ in range(_MAX_STEPS):
        if not (size := np.sum(residual**2)):
            break
        direction = residual + size / previous * direction
        image = filtered(direction, inverse) * unseen
        step, previous = size / np.sum(direction * image), size
        y += step * direction
        residual -= step * image
        if step * size < enough:
            break
    return filtered(y - blurred, response.conj() * inverse)
