"""Timing contenders in turns, and checking that they did the same work."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

Job = Callable[[], Any]


class Row(NamedTuple):
    """One line of the table."""

    work: str
    ours: str
    peer: str = ""
    theirs: str = ""
    result: str = ""


class AbsentError(Exception):
    """A peer, or the data, is not on this machine. The message says how to get it."""


class DisagreementError(Exception):
    """A peer's answer is not ours, so comparing the times would mean nothing."""


def time_in_turns(
    jobs: Mapping[str, Job], n_rounds: int = 9, clock: Callable[[], float] = time.process_time
) -> dict[str, float]:
    """Median seconds of each job. Taking turns spreads the machine's moods over all of them."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(n_rounds):
        for name, job in jobs.items():
            start = clock()
            job()
            times[name].append(clock() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def race(
    work: str,
    n_samples: int,
    ours: Job,
    peers: Mapping[str, Callable[[], Job]],
    n_rounds: int = 9,
    tolerance: float = 1e-6,
) -> Iterator[Row]:
    """Time a job beside each peer that can be set up, once their answers agree with its own."""
    jobs, absent, answer = {"siglearn": ours}, {}, ours()
    for name, set_up in peers.items():
        try:
            jobs[name] = set_up()
        except (AbsentError, ImportError) as reason:
            absent[name] = str(reason)
            continue
        gap = np.max(abs(jobs[name]() - answer)) / np.max(abs(answer))
        if not gap < tolerance:
            raise DisagreementError(f"{work}: {name} differs from siglearn by {gap:.1e}.")
    seconds = time_in_turns(jobs, n_rounds)
    shown = {name: f"{1e9 * value / n_samples:,.0f} ns a sample" for name, value in seconds.items()}
    for name in peers:
        if name in absent:
            yield Row(work, shown["siglearn"], name, "absent", absent[name])
        else:
            ratio = seconds[name] / seconds["siglearn"]
            yield Row(
                work,
                shown["siglearn"],
                name,
                shown[name],
                f"{ratio:.{2 * (ratio < 10)}f}× its speed",
            )
