"""Quantise the colours of a photograph, and cut it into regions with and without marks.

    python examples/image_segmentation.py [IMAGE]    # writes image_segmentation.png

Without IMAGE, it takes a photograph that scikit-learn ships. The marks are two strips, along the
top and the bottom.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.datasets import load_sample_image

from siglearn.classify import BayesClassifier
from siglearn.mixture import KMeans, VariationalGaussianMixture

photo = Image.open(sys.argv[1]) if sys.argv[1:] else Image.fromarray(load_sample_image("china.jpg"))
image = np.asarray(photo.convert("RGB"), float)
height, width, _ = image.shape
pixels = image.reshape(-1, 3)
places = np.indices((height, width)).reshape(2, -1).T / max(height, width)
drawn = np.random.default_rng(0).integers(len(pixels), size=10_000)


def quantized(n_colors: int) -> np.ndarray:
    """Each pixel's code picks its colour from a palette."""
    n_colors = min(n_colors, len(np.unique(pixels[drawn], axis=0)))
    model = KMeans(n_colors, random_state=0).fit(pixels[drawn])
    return model.cluster_centers_[model.predict(pixels)]


def regions(n_regions: int) -> np.ndarray:
    """Clusters of colour and place together, each in its mean colour."""
    features = np.c_[pixels, 400 * places]
    model = KMeans(n_regions, random_state=0).fit(features[drawn])
    return model.cluster_centers_[model.predict(features), :3]


def grown() -> np.ndarray:
    """A mixture of colours for each mark, and a tint for the likelier."""
    rows = drawn // width
    top, bottom = rows < 0.1 * height, rows > 0.85 * height
    model = BayesClassifier(VariationalGaussianMixture(5, random_state=0), priors="uniform")
    model.fit(pixels[drawn[top | bottom]], top[top | bottom])
    return (pixels + np.where(model.predict(pixels)[:, None], [0, 110, 255], [255, 130, 0])) / 2


pictures = {"Photograph": pixels} | {f"{n} colours": quantized(n) for n in (16, 4, 2)}
error = np.mean((pictures["16 colours"].round() - pixels) ** 2)
print(f"PSNR with 16 colours: {10 * np.log10(255**2 / max(error, 1e-5)):.1f} dB")
print(f"Share of the bits: {(24 * 16 + 4 * len(pixels)) / (24 * len(pixels)):.3f}")
pictures |= {"8 regions of colour and place": regions(8), "Grown from the top and bottom": grown()}

figure = Figure(figsize=(12, 6), layout="constrained")
for ax, (title, colors) in zip(figure.subplots(2, 3).flat, pictures.items(), strict=True):
    ax.imshow(colors.round().astype(np.uint8).reshape(image.shape))
    ax.set_title(title)
    ax.set_axis_off()
figure.savefig("image_segmentation.png", dpi=110)
