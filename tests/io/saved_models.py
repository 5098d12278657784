"""Model files as releases wrote them, each beside the output that it went on to give.

``python -m tests.io.saved_models`` adds those that are missing. It never rewrites one: they stand
for files that users hold.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import siglearn
from siglearn import tasks
from siglearn.adaptive import NLMS
from siglearn.core.sequence import SequenceModel
from siglearn.core.stream import Stream
from siglearn.io._model_file import FORMAT_VERSION
from siglearn.parallel import PerChannel
from tests.contracts.specimens import (
    MODELS,
    answer,
    arguments,
    chunk_for,
    observations,
    per_step,
    takes_chunks,
    use,
    variants,
)

FOLDER = Path(__file__).with_name("saved")
TABLE_FOLDER = Path(__file__).with_name("saved_by_fit")


def signals(start, stop):
    """Chirps, which unlike random numbers are the same in every version of NumPy."""
    time = np.arange(start, stop)
    u = np.sin(0.37 * time**2)
    return u, 0.5 * u - 0.3 * np.sin(0.37 * (time - 1) ** 2) + 0.01 * np.sin(0.11 * time**2)


def continuation(model):
    """What a saved model goes on to give: its stream's next samples, or its answers to new rows."""
    if isinstance(model, PerChannel):
        return model.process(*(np.outer(x, [1, -2]) for x in signals(301, 401)))[0]
    if isinstance(model, Stream):
        return model.process(*chunk_for(model, *signals(301, 401)))[0]
    if isinstance(model, SequenceModel):
        # NumPy may change how it draws, so particles are held only to their sizes.
        found = per_step(model.process(observations(model, 60, 80)))
        return np.array(found.shape) if hasattr(model, "n_particles") else found
    if hasattr(model, "sample_initial"):
        return model.log_observation(0.5, np.arange(-3.0, 3), 0)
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
        if isinstance(model, PerChannel):
            model.process(*(np.outer(x, [1, -2]) for x in signals(0, 301)))
        elif isinstance(model, Stream):
            model.process(*chunk_for(model, *signals(0, 301)))
        else:
            use(model)
        siglearn.save(model, path)
        np.save(path.with_suffix(".npy"), continuation(model))


def add_table_model(name, model, **options):
    """What fit saves, beside a further table with the predictions that an update gives for it."""
    path = TABLE_FOLDER / f"version-{FORMAT_VERSION}" / f"{name}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        u, d = signals(0, 110)
        rows = pd.DataFrame({"u": 50 + 9 * u, "site": np.where(u * d > 0.2, "b", "a"), "d": d + 3})
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            rows[:100].to_csv("old.csv", index=False)
            rows[100:].to_csv("new.csv", index=False)
            tasks.fit(model, "old.csv", "m.npz", **options)
            shutil.copy("m.npz", path)
            tasks.apply("m.npz", "new.csv", "out.csv", update=True)
            expected = pd.read_csv("out.csv")["prediction"].to_numpy()
        rows[100:].assign(expected=expected).to_csv(path.with_suffix(".csv"), index=False)


if __name__ == "__main__":
    for cls in MODELS.values():
        for options, model in variants(cls):
            add(model, options)
    add(PerChannel(NLMS(4)), {})
    add_table_model("labels-and-lags", "LeastSquares", lags=2)
    add_table_model("scaled-stream", "NLMS", lags=1)
