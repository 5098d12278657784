"""Simulated calls as files."""

import soundfile

from siglearn.datasets import make_call


def write_call(seconds=4.0, **options):
    """Write far.wav and mic.wav into the working folder."""
    call = make_call(seconds, **{"random_state": 0} | options)
    soundfile.write("far.wav", call.far, call.sample_rate)
    soundfile.write("mic.wav", call.microphone, call.sample_rate)
    return call


def read(path="out.wav"):
    return soundfile.read(path)[0]
