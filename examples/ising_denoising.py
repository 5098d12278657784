"""Restore a black-and-white image in which a tenth of the pixels were flipped.

    python examples/ising_denoising.py [IMAGE]    # writes ising_denoising.png

IMAGE is cut into black and white at its mean. Without it, some shapes are drawn. The flips are
simulated.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from siglearn.graphical import MeanField, PairwiseField

FLIPS = 0.1

if sys.argv[1:]:
    with Image.open(sys.argv[1]) as picture:
        picture.thumbnail((256, 256))
        gray = np.asarray(picture.convert("L"))
    clean = np.where(gray > gray.mean(), 1, -1)
else:
    i, j = np.indices((128, 128))
    ring, bar = abs(np.hypot(i - 56, j - 56) - 30) < 12, (abs(i - 100) < 10) & (j > 30)
    clean = np.where(ring | bar, 1, -1)
noisy = clean * np.where(np.random.default_rng(0).random(clean.shape) < FLIPS, -1, 1)

field = PairwiseField.ising(noisy * np.log((1 - FLIPS) / FLIPS) / 2, coupling=1.0)
white = MeanField(field, max_iter=30, tol=0, random_state=0).query().to_array()[:, 1]
images = {
    "Graph cut": field.decode(),
    "ICM": field.decode("icm"),
    "Mean field": np.where(white > 0.5, 1, -1).reshape(clean.shape),
    "Noisy": noisy,
}

figure = Figure(figsize=(12, 3.5), layout="constrained")
for ax, (name, image) in zip(figure.subplots(1, 4)[::-1], images.items(), strict=True):
    wrong = f"{name}: {100 * np.mean(image != clean):.2f}% wrong"
    print(f"{wrong}, with a log weight of {field.log_weight(image):,.0f}")
    ax.imshow(image, cmap="gray")
    ax.set(title=wrong, xticks=[], yticks=[])
figure.savefig("ising_denoising.png")
