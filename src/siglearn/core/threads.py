"""Threads for loops that release the interpreter's lock."""

import joblib

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer


def count_threads(n_jobs: int | None) -> int:
    """How many threads ``n_jobs`` stands for."""
    if n_jobs is not None and check_integer("n_jobs", n_jobs, minimum=-(2**16)) == 0:
        raise InputError("n_jobs must be a number of threads, -1 for all cores, or None, but is 0.")
    n = int(n_jobs or 1)
    return n if n > 0 else max(joblib.cpu_count() + 1 + n, 1)


def threads(n_jobs: int | None) -> joblib.Parallel:
    """A pool of threads that yields results in the order of its tasks."""
    count_threads(n_jobs)
    return joblib.Parallel(n_jobs, require="sharedmem", return_as="generator")
