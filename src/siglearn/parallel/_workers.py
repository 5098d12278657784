"""Running jobs in this process, in several, or on a Dask cluster."""

import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import ExitStack, closing
from functools import partial, reduce
from typing import Any, Self, TypeAlias
from uuid import uuid4

import joblib

from siglearn.core.errors import InputError
from siglearn.core.extras import require
from siglearn.core.parameters import check_integer
from siglearn.core.progress import Progress
from siglearn.core.threads import count_threads
from siglearn.parallel._partitions import Fault, Partitions, Work

Job: TypeAlias = Callable[[], Any]

LOST = Fault("A worker died each time that it was tried, perhaps for want of memory.")
"""The result of such a job."""

_CONNECT_SECONDS, _WAIT_SECONDS = 10, 60
_TRIES = 3
_JOBS_A_THREAD = 16  # that a cluster is given ahead of the result that is awaited


class Workers:
    """Runs jobs that can be pickled and repeated, and gives their results in order.

    Parameters
    ----------
    n_jobs : int or None
        Processes on this machine; −1 is one for each core.
    scheduler : str, distributed.Client or None
        A Dask cluster to use instead.
    """

    def __init__(self, n_jobs: int | None, scheduler: Any) -> None:
        if n_jobs is not None and not check_integer("--jobs", n_jobs, minimum=-(2**16)):
            raise InputError("--jobs must be a number of processes, or -1 for all cores, but is 0.")
        if n_jobs is not None and scheduler is not None:
            raise InputError("--jobs is for this machine, and --scheduler for a cluster. Drop one.")
        self._n_jobs, self._client, self._stack = count_threads(n_jobs), scheduler, ExitStack()

    def __enter__(self) -> Self:
        if self._client is not None and not hasattr(self._client, "submit"):
            client = require("distributed", "Dask", "cluster").Client
            try:
                self._client = self._stack.enter_context(
                    client(str(self._client), timeout=_CONNECT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise InputError(
                    f"Cannot reach --scheduler {self._client} ({error}). Give the address of a "
                    "running Dask scheduler, such as tcp://HOST:8786."
                ) from None
        return self

    def __exit__(self, *_: Any) -> None:
        with warnings.catch_warnings(action="ignore"):  # joblib counts the jobs that are cancelled
            self._stack.close()

    def run(self, jobs: Sequence[Job], stage: str, progress: Progress) -> Iterator[Any]:
        """Each job's result. The job of a worker that dies is run again."""
        if self._client is not None:
            results = _on_cluster(self._client, jobs)
        elif (n_jobs := min(self._n_jobs, len(jobs))) > 1:
            results = _in_processes(n_jobs, jobs)
        else:
            results = (job() for job in jobs)
        progress(stage, 0)
        for n_done, result in enumerate(self._stack.enter_context(closing(results)), 1):
            progress(stage, n_done / len(jobs))
            yield result


def _in_processes(n_jobs: int, jobs: Sequence[Job]) -> Generator[Any, None, None]:
    """One death breaks the pool, so the next job then runs alone, to see if it was at fault."""
    n_done = n_deaths = 0
    while n_done < len(jobs):
        pool = joblib.Parallel(n_jobs, "loky", return_as="generator", batch_size=1, max_nbytes=None)
        turn = jobs[n_done : n_done + 1 if n_deaths else None]
        try:
            with closing(pool(joblib.delayed(job)() for job in turn)) as results:
                for result in results:
                    n_done, n_deaths = n_done + 1, 0
                    yield result
        except BrokenExecutor:
            if (n_deaths := n_deaths + 1) == _TRIES:
                n_done, n_deaths = n_done + 1, 0
                yield LOST


def _on_cluster(client: Any, jobs: Sequence[Job]) -> Generator[Any, None, None]:
    from distributed.comm import CommClosedError

    def submit(job: Job) -> Any:
        return client.submit(job, key=f"siglearn-{uuid4().hex}")

    waiting: deque[Any] = deque()
    try:
        ahead = _JOBS_A_THREAD * max(sum(client.nthreads().values()), 4)
        for i in range(len(jobs)):
            more = jobs[i + len(waiting) : i + ahead]
            waiting += map(submit, more)
            if (result := _awaited(client, waiting.popleft())) is LOST:
                # Dask blames all the jobs of a worker that dies, so this one gets a turn alone.
                for other in waiting:
                    _awaited(client, other)
                result = _awaited(client, submit(jobs[i]))
            yield result
    except (CancelledError, CommClosedError) as error:
        raise InputError(
            f"The cluster was lost, or cancelled the job ({type(error).__name__})."
        ) from None
    finally:
        waiting.clear()  # which lets the cluster drop them


def _awaited(client: Any, future: Any) -> Any:
    from distributed import KilledWorker

    while True:
        try:
            return future.result(_WAIT_SECONDS)
        except KilledWorker:
            return LOST
        except TimeoutError:  # a cluster that grows on demand has had its time to do so
            if not client.nthreads():
                raise InputError(
                    "The scheduler has no workers. Start some with: dask worker ADDRESS"
                ) from None


class LoadedPartitions(Partitions):
    """Partitions that a job loads anew for each pass, and that are named after their files."""

    def __init__(
        self,
        loaders: Sequence[Job],
        names: Sequence[str],
        run: Callable[[Sequence[Job]], Iterator[Any]],
    ) -> None:
        self._loaders, self._names, self._run, self.count = loaders, names, run, len(loaders)

    def map(self, prepare: Work) -> "LoadedPartitions":
        works = [self._guarded(i, prepare) for i in range(self.count)]
        return LoadedPartitions(self._after_loading(works), self._names, self._run)

    def _fold(self, works: Sequence[Work], merge: Callable[[Any, Any], Any]) -> Any:
        return reduce(merge, self._run(self._after_loading(works)))

    def _name(self, index: int) -> str:
        return self._names[index]

    def _after_loading(self, works: Sequence[Work]) -> list[Job]:
        return [partial(_loaded, *pair) for pair in zip(works, self._loaders, strict=True)]


def _loaded(work: Work, load: Job) -> Any:
    return work(load())
