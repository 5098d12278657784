"""Threads for loops that release the interpreter's lock."""

import joblib

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_integer


def threads(n_jobs: int | None) -> joblib.Parallel:
    """A pool of threads that yields results in the order of its tasks."""
    if n_jobs is not None and check_integer("n_jobs", n_jobs, minimum=-(2**16)) == 0:
        raise InputError("n_jobs must be a number of threads, -1 for all cores, or None, but is 0.")
    return joblib.Parallel(n_jobs, require="sharedmem", return_as="generator")
