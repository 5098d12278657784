"""SpeexDSP's echo canceller, through ctypes: frames of 256, 2,048 taps, no preprocessor."""

import ctypes
import ctypes.util
from functools import cache

import numpy as np

from benchmarks.harness import AbsentError
from benchmarks.recordings import echo_reduction
from siglearn.core.typing import Array

_FRAME, _N_TAPS, _SET_SAMPLING_RATE = 256, 2048, 24


@cache
def library() -> ctypes.CDLL:
    """The shared library, if it is installed."""
    name = ctypes.util.find_library("speexdsp")
    if name is None:
        raise AbsentError("needs libspeexdsp1")
    speex = ctypes.CDLL(name)
    speex.speex_echo_state_init.restype = ctypes.c_void_p
    speex.speex_echo_cancellation.argtypes = 4 * [ctypes.c_void_p]
    return speex


def cancel(far: Array, mic: Array, sample_rate: int = 16_000) -> Array:
    """The microphone signal without its echo."""
    speex = library()
    state = ctypes.c_void_p(speex.speex_echo_state_init(_FRAME, _N_TAPS))
    speex.speex_echo_ctl(state, _SET_SAMPLING_RATE, ctypes.byref(ctypes.c_int(sample_rate)))
    buffers = np.zeros((3, len(mic) + -len(mic) % _FRAME), np.int16)
    buffers[:2, : len(mic)] = np.clip(32768 * np.array([mic, far]), -32768, 32767)
    heard, played, cleaned = (row.ctypes.data for row in buffers)
    for at in range(0, buffers[0].nbytes, 2 * _FRAME):
        speex.speex_echo_cancellation(state, heard + at, played + at, cleaned + at)
    speex.speex_echo_state_destroy(state)
    return buffers[2, : len(mic)] / 32768


def score(far: Array, mic: Array, near: Array) -> float:
    """Its echo reduction, against signals that have been through its own high-pass filter too."""
    return echo_reduction(cancel(0 * far, mic), cancel(0 * far, near), cancel(far, mic))
