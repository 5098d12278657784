"""Model files as releases wrote them, each beside the output that it went on to give.

``python -m tests.io.saved_models`` adds those that are missing. It never rewrites one: they stand
for files that users hold.
"""

from pathlib import Path

import numpy as np

import siglearn
from siglearn.core.stream import Stream
from siglearn.io._model_file import FORMAT_VERSION
from tests.contracts.specimens import MODELS, answer, arguments, takes_chunks, use, variants

FOLDER = Path(__file__).with_name("saved")


def signals(start, stop):
    """Chirps, which unlike random numbers are the same in every version of NumPy."""
    time = np.arange(start, stop)
    u = np.sin(0.37 * time**2)
    return u, 0.5 * u - 0.3 * np.sin(0.37 * (time - 1) ** 2) + 0.01 * np.sin(0.11 * time**2)


def continuation(model):
    """What a saved model goes on to give: its stream's next samples, or its answers to new rows."""
    if isinstance(model, Stream):
        return model.process(*signals(301, 401))[0]
    results = [answer(model)]
    if hasattr(model, "coef_cov_"):
        results.append(model.coef_cov_.ravel())
    if takes_chunks(model):
        results.append(answer(model.partial_fit(**arguments(model, 400, 500))))
    return np.concatenate(results, axis=None)


def add(model, options):
    words = [type(model).__name__, *(v if isinstance(v, str) else k for k, v in options.items())]
    path = FOLDER / f"version-{FORMAT_VERSION}" / f"{'-'.join(words)}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(model, Stream):
            model.process(*signals(0, 301))
        else:
            use(model)
        siglearn.save(model, path)
        np.save(path.with_suffix(".npy"), continuation(model))


if __name__ == "__main__":
    for cls in MODELS.values():
        for options, model in variants(cls):
            add(model, options)
