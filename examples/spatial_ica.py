"""Find the regions of a simulated fMRI scan that are active together, and when.

    python examples/spatial_ica.py [SCANS.npy]    # writes spatial_ica.png

SCANS has the shape (scans, height, width). Without it, two regions answer a stimulus on the left
and on the right in blocks of 30 s, and a third drifts. The voxels are the samples: it is the maps
that are independent, and the time courses are their mixing weights.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gamma

from siglearn.latent import PCA, FastICA

if sys.argv[1:]:
    scans, regions = np.load(sys.argv[1]), None
else:
    i, j = np.ogrid[:40, :40]
    regions = np.array([np.hypot(i - a, j - b) <= 5 for a, b in ((30, 12), (30, 28), (10, 20))])
    response = gamma.pdf(np.arange(32), 6) - gamma.pdf(np.arange(32), 16) / 6
    courses = [np.convolve(np.arange(360) // 30 % 3 == side, response)[:360] for side in (0, 1)]
    scans = np.tensordot(np.transpose([*courses, np.linspace(0, 1, 360)]), regions, 1)
    scans += np.random.default_rng(0).normal(0, 0.5, scans.shape)
voxels = scans.reshape(len(scans), -1).T

ica = FastICA(3, random_state=0)
maps = {"ICA": ica.fit_transform(voxels).T, "PCA": PCA(3).fit_transform(voxels).T}
if regions is None:
    print(f"Kurtosis of the first map: {ica.kurtosis_[0]:.1f}")
else:
    for name, found in maps.items():
        agreement = abs(np.corrcoef(regions.reshape(3, -1), found)[:3, 3:]).max(axis=1)
        print(f"{name}, worst correlation with a true map: {agreement.min():.3f}")

figure = Figure(figsize=(11, 6.5), layout="constrained")
for k, (*pictures, line) in enumerate(figure.subplots(3, 3, width_ratios=(1, 1, 3))):
    for ax, name in zip(pictures, ("PCA", "ICA"), strict=True):
        reach = abs(maps[name][k]).max()
        ax.imshow(maps[name][k].reshape(scans.shape[1:]), cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.set(title=f"{name} map {k}", xticks=[], yticks=[])
    line.plot(ica.mixing_[:, k], linewidth=0.8)
    line.set(title=f"Time course of ICA map {k}", xlabel="Scan" * (k == 2))
figure.savefig("spatial_ica.png", dpi=130)
