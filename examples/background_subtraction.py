"""Find what moves in front of a fixed camera, under changing light and beside a flickering lamp.

    python examples/background_subtraction.py [FRAMES]    # writes background_subtraction.png

FRAMES is a .npy file of shape (frames, height, width), or with a last axis of channels. Without
it, a simulated disc crosses a photograph that scikit-learn ships.
"""

import sys

import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.metrics import f1_score

from siglearn import plot
from siglearn.mixture import BackgroundSubtractor


def simulate(n: int = 400) -> tuple[np.ndarray, np.ndarray]:
    """Frames, and the pixels of the disc, which comes half way through."""
    rng, scene = np.random.default_rng(0), load_sample_image("china.jpg")[::5, ::5]
    frames = np.linspace(0.7, 0.8, n)[:, None, None, None] * scene
    frames[rng.random(n) < 0.5, 60:72, 90:110] = [250, 240, 150]
    time, rows, columns = np.ogrid[:n, : scene.shape[0], : scene.shape[1]]
    disc = (np.hypot(rows - 45 - 15 * np.sin(time / 9), columns - 2 * time % 140) < 9) & (
        time >= n // 2
    )
    frames[disc] = [200, 30, 160]
    return frames + rng.normal(0, 3, frames.shape), disc


frames, truth = (np.load(sys.argv[1]), None) if sys.argv[1:] else simulate()
model = BackgroundSubtractor()
masks = model.process(frames)

late = slice(len(frames) // 2, None)
if truth is None:
    print(f"Foreground in the last frame: {100 * masks[-1].mean():.1f}%")
else:
    change = np.linalg.norm(frames[late] - np.median(frames[: late.start], axis=0), axis=-1)
    print(f"Foreground F1: {f1_score(truth[late].ravel(), masks[late].ravel()):.3f}")
    print(f"By a fixed median frame: {f1_score(truth[late].ravel(), change.ravel() > 50):.3f}")

last, background = (np.atleast_3d(a).mean(axis=2) for a in (frames[-1], model.background_))
mask = np.where(masks[-1], last.max(), last.min())
pictures = {"Last frame": last, "Background": background, "Foreground": mask}
plot.images(pictures).savefig("background_subtraction.png", dpi=150)
