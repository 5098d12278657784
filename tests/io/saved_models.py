"""Model files as releases wrote them, each beside the output that it went on to give.

``python -m tests.io.saved_models`` adds those that are missing. It never rewrites one: they stand
for files that users hold.
"""

from pathlib import Path

import numpy as np

import siglearn
from siglearn.io._model_file import FORMAT_VERSION
from tests.contracts.specimens import VARIANTS, specimens

FOLDER = Path(__file__).with_name("saved")


def signals(start, stop):
    """Chirps, which unlike random numbers are the same in every version of NumPy."""
    time = np.arange(start, stop)
    u = np.sin(0.37 * time**2)
    return u, 0.5 * u - 0.3 * np.sin(0.37 * (time - 1) ** 2) + 0.01 * np.sin(0.11 * time**2)


def continuation(model):
    return model.process(*signals(301, 401))[0]


if __name__ == "__main__":
    for model in specimens():
        name = type(model).__name__
        options = next(
            o for o in VARIANTS.get(name, [{}])[::-1] if o.items() <= model.get_params().items()
        )
        words = [name, *(str(v) if isinstance(v, str) else k for k, v in options.items())]
        path = FOLDER / f"version-{FORMAT_VERSION}" / f"{'-'.join(words)}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            model.process(*signals(0, 301))
            siglearn.save(model, path)
            np.save(path.with_suffix(".npy"), continuation(model))
