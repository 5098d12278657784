"""Memory and start-up time, each measured in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import Row
from siglearn.datasets import make_call

# The kernel's own high-water mark. getrusage would include what the parent held when it forked.
_PEAK = """
import re, siglearn
{}
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
_CANCEL = 'cancel("far.wav", "mic.wav", "clean.wav", report="report.html")'
_FIRST_CALL = "import siglearn; siglearn.adaptive.{}.process([1.0] * 2048, [1.0] * 2048)"


def memory() -> Iterator[Row]:
    """Peak memory of `cancel`, with its report, on a simulated call of a minute and of an hour."""
    work = "cancel, peak memory on an hour"
    if sys.platform != "linux":
        yield Row(work, "absent", result="needs Linux")
        return
    call, peaks = make_call(60.0, random_state=0), {}
    with tempfile.TemporaryDirectory() as folder:
        for minutes in (1, 1, 60):  # the first run may compile, which takes memory too
            for name, signal in (("far", call.far), ("mic", call.microphone)):
                with soundfile.SoundFile(Path(folder) / f"{name}.wav", "w", 16_000, 1) as file:
                    for _ in range(minutes):
                        file.write(signal)
            peaks[minutes] = peak_memory(folder, _CANCEL)
    change = f"{peaks[60] / peaks[1] - 1:+.1%}"
    yield Row(work, f"{peaks[60]:.0f} MiB", "itself on a minute", f"{peaks[1]:.0f} MiB", change)


def tables() -> Iterator[Row]:
    """Wall time and peak memory of `fit` and `apply`, on a simulated CSV file of ten columns."""
    if sys.platform != "linux":
        yield Row("fit and apply", "absent", result="needs Linux")
        return
    rows = np.random.default_rng(0).standard_normal((100_000, 10))
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(small := Path(folder) / "small.csv", rows, "%.6f", ",")
        Path(folder, "large.csv").write_bytes(10 * small.read_bytes())
        for job in ('fit("Ridge", "{}.csv", "m.npz")', 'apply("m.npz", "{}.csv", "out.csv")'):
            costs = {}
            for name in ("small", "large"):
                start = time.perf_counter()
                peak = peak_memory(folder, job.format(name))
                costs[name] = f"{time.perf_counter() - start:.1f} s, {peak:.0f} MiB"
            work = f"{job.partition('(')[0]}, 10⁶ × 10 in CSV"
            yield Row(work, costs["large"], "itself on 10⁵ rows", costs["small"])


def startup() -> Iterator[Row]:
    """Wall time of a whole process, with an empty cache of compiled code and then a full one."""
    commands = {
        "siglearn --help": ("-m", "siglearn", "--help"),
        "Import and call NLMS": ("-c", _FIRST_CALL.format("NLMS(32)")),
        "Import and call RLS": ("-c", _FIRST_CALL.format("RLS(32)")),
        "Import and call EchoCanceller": ("-c", _FIRST_CALL.format("EchoCanceller()")),
        "siglearn demo": ("-m", "siglearn", "demo"),
    }
    for work, arguments in commands.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds = []
            for _ in range(2):
                start = time.perf_counter()
                _python(folder, *arguments)
                seconds.append(time.perf_counter() - start)
        yield Row(work, f"{seconds[0]:.1f} s the first time, then {seconds[1]:.1f} s")


def peak_memory(folder: str, job: str) -> float:
    """In MiB, of a process that makes one call to `siglearn.tasks`."""
    return peak_memory_of(folder, f"siglearn.tasks.{job}")


def peak_memory_of(folder: str, code: str) -> float:
    """The same for any code."""
    return int(_python(folder, "-c", _PEAK.format(code))) / 1024


def _python(folder: str, *arguments: str) -> str:
    environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=folder, env=environment, text=True
    )
