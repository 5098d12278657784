"""Split the frames of a fixed camera into a low-rank background and what moves in front of it.

    python examples/robust_video.py [FRAMES.npy]    # writes robust_video.png

FRAMES has the shape (frames, height, width). Without it, a simulated disc crosses a photograph that
scikit-learn ships, while the light changes.
"""

import sys

import numpy as np
from sklearn.datasets import load_sample_image

from siglearn import plot
from siglearn.latent import PCA, RobustPCA

if sys.argv[1:]:
    frames, truth = np.load(sys.argv[1]), None
else:
    scene = load_sample_image("china.jpg")[::8, ::8].mean(axis=2)
    time, rows, columns = np.ogrid[:60, : scene.shape[0], : scene.shape[1]]
    truth = scene * (0.8 + 0.1 * np.sin(time / 5)) + 20 * time / 60 * columns / columns.max()
    disc = np.hypot(rows - 30 - 12 * np.sin(time / 6), columns - 1.3 * time) < 6
    frames = np.where(disc, 255, truth)
X = frames.reshape(len(frames), -1)

model = RobustPCA().fit(X)
pca = PCA(min(model.n_components_, 2), center=False).fit(X)
backgrounds = {"Robust PCA": model.low_rank_, "PCA": pca.inverse_transform(pca.transform(X))}
backgrounds = {name: rows.reshape(frames.shape) for name, rows in backgrounds.items()}
if truth is not None:
    for name, background in backgrounds.items():
        print(f"{name}, RMS error of the background: {np.std(background - truth):.3f} levels")
print(f"Pixels that move: {100 * np.mean(abs(model.sparse_) > 0.02 * np.ptp(X)):.1f}%")

k = len(frames) // 2
pictures = {"Frame": frames[k]} | {f"Background by {n}": b[k] for n, b in backgrounds.items()}
pictures["What moves"] = abs(model.sparse_[k]).reshape(frames[k].shape)
plot.images(pictures).savefig("robust_video.png", dpi=150)
