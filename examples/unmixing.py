"""Find the materials in a hyperspectral image, and map how much of each is in every pixel.

    python examples/unmixing.py [SCENE.npz]    # writes unmixing.png

SCENE has a `cube` (height, width, bands), and for reference its `endmembers` (m, bands) and
`abundances` (height, width, m), as the Samson scene does. Without it, a scene is simulated.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from siglearn.bayes import BayesianUnmixing

if sys.argv[1:]:
    with np.load(sys.argv[1]) as scene:
        cube, spectra, reference = (scene[name] for name in ("cube", "endmembers", "abundances"))
else:
    rng = np.random.default_rng(0)
    spectra = np.exp(4 * gaussian_filter(rng.standard_normal((3, 100)), (0, 6)))
    spectra /= spectra.max(axis=1, keepdims=True)
    reference = softmax(40 * gaussian_filter(rng.standard_normal((60, 60, 3)), (5, 5, 0)), axis=2)
    cube = reference @ spectra + rng.normal(0, 0.01, (60, 60, 100))
pixels = cube.reshape(-1, cube.shape[2])


def shares(model: BayesianUnmixing) -> np.ndarray:
    """Of spectra with a peak of 1. Dividing by their sum takes out the light."""
    amounts = model.transform(pixels) * model.endmembers_.max(axis=1)
    return (amounts / amounts.sum(axis=1, keepdims=True)).reshape(reference.shape)


blind = BayesianUnmixing(len(spectra), random_state=0).fit(pixels)
known, found = (s / np.linalg.norm(s, axis=1, keepdims=True) for s in (spectra, blind.endmembers_))
angles = np.degrees(np.arccos(np.minimum(known @ found.T, 1)))
pairs = linear_sum_assignment(angles)
maps = {
    "Spectra found": shares(blind)[..., pairs[1]],
    "Spectra given": shares(BayesianUnmixing(spectra).fit(pixels)),
}
for name, values in maps.items():
    print(f"{name}, RMS gap from the reference: {np.sqrt(np.mean((values - reference) ** 2)):.4f}")
print(f"Angles to the reference spectra, in degrees: {angles[pairs].round(1)}")

figure = Figure(figsize=(3 * len(spectra) + 1, 9), layout="constrained")
grid = figure.subplots(3, len(spectra), squeeze=False)
for row, (name, values) in zip(grid, (maps | {"Reference": reference}).items(), strict=True):
    for k, ax in enumerate(row):
        picture = ax.imshow(values[..., k], vmin=0, vmax=1)
        ax.set(xticks=[], yticks=[], title=f"{name}: material {k + 1}")
figure.colorbar(picture, ax=grid, shrink=0.5, label="Abundance")
figure.suptitle(f"Unmixing {'the' if sys.argv[1:] else 'a simulated'} scene")
figure.savefig("unmixing.png")
