"""Blur a photograph as a moving camera would, add noise, and undo the blur.

    python examples/image_deblurring.py [IMAGE]    # writes image_deblurring.png

Without IMAGE, it takes a photograph that scikit-learn ships. The blur is always simulated.
"""

import sys

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_image

from siglearn import plot
from siglearn.linear import wiener_deconvolve

photo = Image.open(sys.argv[1]) if sys.argv[1:] else Image.fromarray(load_sample_image("china.jpg"))
sharp = np.asarray(photo.convert("F"), float)
sharp /= sharp.max()

psf = np.eye(15)[::-1] / 15
noise = 0.003 * np.random.default_rng(0).standard_normal(sharp.shape)
blurred = ndimage.convolve(sharp, psf, mode="reflect") + noise
restored = wiener_deconvolve(blurred, psf, nsr=1e-3, boundary="reflect")

before, after = (-10 * np.log10(np.mean((image - sharp) ** 2)) for image in (blurred, restored))
print(f"PSNR gained: {after - before:.1f} dB, from {before:.1f} dB")

pictures = {"Sharp": sharp, "Blurred": blurred, "Restored": restored}
plot.images(pictures).savefig("image_deblurring.png", dpi=150)
