"""What the tests of images share."""

import numpy as np
from skimage import data


def camera():
    return data.camera().reshape(256, 2, 256, 2).mean(axis=(1, 3))


def noisy(clean, deviation, dtype=np.uint8):
    values = clean + np.random.default_rng(0).normal(0, deviation, np.shape(clean))
    return values.round().clip(0, np.iinfo(dtype).max).astype(dtype)


def psnr(image, clean, peak=255):
    return 10 * np.log10(peak**2 / np.mean((np.asarray(image, float) - clean) ** 2))
