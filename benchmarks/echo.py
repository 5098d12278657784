"""Echo cancellation beside SpeexDSP."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import recordings, speex
from benchmarks.harness import AbsentError, Row, time_in_turns
from siglearn.adaptive import EchoCanceller
from siglearn.datasets import make_call
from siglearn.tasks import cancel


def reduction() -> Iterator[Row]:
    """How far `cancel`, with its defaults, lowers the echo in each recording."""
    if not recordings.data_folder().is_dir():
        yield Row("Echo reduction", "absent", result="needs the recordings in $SIGLEARN_DATA")
        return
    names, signals = recordings.SCORED, [recordings.read(name) for name in recordings.SCORED]
    ours = []
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "clean.wav"
        for name, (_, mic, near) in zip(names, signals, strict=True):
            cancel(recordings.path(name, "far"), recordings.path(name, "mic"), output)
            ours.append(recordings.echo_reduction(mic, near, soundfile.read(output)[0]))
    try:
        theirs = [speex.score(*each) for each in signals]
    except AbsentError as reason:
        yield Row(
            "Echo reduction, mean", f"{np.mean(ours):.1f} dB", "SpeexDSP", "absent", str(reason)
        )
        return
    for name, a, b in zip(
        [*names, "mean"], [*ours, np.mean(ours)], [*theirs, np.mean(theirs)], strict=True
    ):
        yield Row(
            f"Echo reduction, {name}", f"{a:.1f} dB", "SpeexDSP", f"{b:.1f} dB", f"{a - b:+.1f} dB"
        )


def cpu_time() -> Iterator[Row]:
    """The time that each canceller takes over half a minute of a simulated call at 16 kHz."""
    work, call = "EchoCanceller, 16 kHz", make_call(30.0, delay_seconds=0.016, random_state=0)
    jobs = {"siglearn": lambda: EchoCanceller(16_000).process(call.far, call.microphone)}
    jobs["siglearn"]()
    try:
        speex.library()
        jobs["SpeexDSP"] = partial(speex.cancel, call.far, call.microphone)
    except AbsentError as reason:
        missing = str(reason)
    seconds = time_in_turns(jobs)
    shown = {name: f"{1000 * value / 30:.1f} ms a second" for name, value in seconds.items()}
    if "SpeexDSP" in jobs:
        ratio = f"{seconds['siglearn'] / seconds['SpeexDSP']:.1f}× its time"
        yield Row(work, shown["siglearn"], "SpeexDSP", shown["SpeexDSP"], ratio)
    else:
        yield Row(work, shown["siglearn"], "SpeexDSP", "absent", missing)
