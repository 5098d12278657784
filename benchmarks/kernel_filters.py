"""The quantised kernel LMS filter, beside the same rule as a NumPy loop."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Row, race, time_in_turns
from benchmarks.recordings import data_folder
from siglearn.adaptive import KernelLMS
from siglearn.core.typing import Array
from siglearn.io import read_table
from siglearn.kernels import Gaussian
from siglearn.operators import delay_matrix


def kernel_lms() -> Iterator[Row]:
    """One-step prediction of the standardised Santa Fe laser, and then of it ten times over."""
    work, path = "KernelLMS, Santa Fe laser", data_folder() / "timeseries" / "santafe_laser.csv"
    if not path.exists():
        yield Row(work, "absent", result="needs timeseries/santafe_laser.csv in $SIGLEARN_DATA")
        return
    *_, series = read_table(path).values()
    series = (series - series.mean()) / series.std()
    model = KernelLMS(8, kernel=Gaussian(1), step_size=0.5, radius=0.3, max_centers=2000)

    def ours(series: Array = series) -> Array:
        return model.reset().process(series[:-1], series[1:])[1]

    loop = partial(_numpy_loop, delay_matrix(series[:-1], 8), series[1:])
    yield from race(work, len(series), ours, {"NumPy loop": lambda: loop})
    late = 10 * np.log10(np.mean(ours()[len(series) // 2 :] ** 2))
    yield Row(f"{work}, second half", f"{late:.1f} dB", result=f"{len(model.centers_):,} centres")
    seconds = time_in_turns({str(n): partial(ours, np.tile(series, n)) for n in (10, 100)}, 3)
    yield Row(f"{work}, 100 against 10 repeats", f"{seconds['100'] / seconds['10']:.1f}× the time")


def _numpy_loop(X: Array, d: Array) -> Array:
    centers, weights, errors, n = np.empty_like(X), np.zeros(len(d)), np.empty(len(d)), 0
    for t, x in enumerate(X):
        differences = centers[:n] - x
        squares = np.einsum("ij,ij->i", differences, differences)
        errors[t] = d[t] - np.exp(-0.5 * squares) @ weights[:n]
        if n and squares[nearest := squares.argmin()] <= 0.3**2:
            weights[nearest] += 0.5 * errors[t]
        else:
            centers[n], weights[n], n = x, 0.5 * errors[t], n + 1
    return errors
