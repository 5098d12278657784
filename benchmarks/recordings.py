"""The public echo recordings, which are not part of the repository."""

import os
from pathlib import Path

import numpy as np
import soundfile

from siglearn.core.typing import Array

SCORED = (
    "real_farend_drift",
    "real_farend_lab1",
    "real_farend_lab2",
    "sim_doubletalk",
    "sim_pathchange",
)
"""The recordings whose near end is known: it is given, or silent."""


def data_folder() -> Path:
    """``$SIGLEARN_DATA``, or else ``shared/data`` beside the repository."""
    return Path(os.environ.get("SIGLEARN_DATA", Path(__file__).parents[2] / "shared" / "data"))


def path(name: str, part: str) -> Path:
    """The file of one part of a recording: far, mic or near."""
    return data_folder() / "echo" / f"{name}_{part}.wav"


def read(name: str) -> tuple[Array, Array, Array]:
    """The far end, the microphone and the near end, cut to the same length."""
    far, mic = (soundfile.read(path(name, part))[0] for part in ("far", "mic"))
    near = soundfile.read(path(name, "near"))[0] if path(name, "near").exists() else 0 * mic
    n = min(len(far), len(mic))
    return far[:n], mic[:n], near[:n]


def echo_reduction(mic: Array, near: Array, output: Array) -> float:
    """The echo's energy over that of the output's departure from the near end, in decibels.

    Damage to the near end counts as echo left over, so muting scores badly.
    """
    return float(
        10 * np.log10(np.sum((mic - near) ** 2) / np.sum((output[: len(mic)] - near) ** 2))
    )
