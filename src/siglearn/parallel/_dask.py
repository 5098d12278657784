"""Passes over partitions that Dask computes."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any
from uuid import uuid4

import dask
import dask.array
import numpy as np
from dask.sizeof import sizeof
from distributed import Client, futures_of
from distributed.system import MEMORY_LIMIT

from siglearn.core.typing import Array
from siglearn.parallel._partitions import Partitions, Work

_FAN_IN = 16
_KEPT_SHARE = 0.3  # of the workers' memory, which leaves them far from where they start to spill


class DaskPartitions(Partitions):
    """Delayed partitions. From a second pass on they stay in the workers' memory, if they fit.

    Each is a list of delayed pieces, and the steps that make a partition of them. A pass runs those
    steps and the summary as one task, so that rows have no occasion to change workers.
    """

    def __init__(
        self, pieces: list[Sequence[Any]], steps: list[list[Work]], header: Any, kept: list[Any]
    ) -> None:
        self._kept = kept
        self._pieces, self._steps, self.count, self.header = pieces, steps, len(pieces), header
        self._n_bytes: int | None = None
        self._is_settled = False

    def map(self, prepare: Work) -> "DaskPartitions":
        steps = [[*own, self._guarded(i, prepare)] for i, own in enumerate(self._steps)]
        return DaskPartitions(self._pieces, steps, self.header, self._kept)

    def keep(self) -> None:
        """Hold the partitions on the workers. Dask can still make one again if it is lost."""
        self._pieces = [[part] for part in dask.persist(*self._tasks("keep", [None] * self.count))]
        self._steps, self._is_settled = [[operator.itemgetter(0)]] * self.count, True
        self._kept += futures_of(self._pieces)

    def close(self) -> None:
        """Let go of what is kept of these partitions, in any form."""
        for future in self._kept:
            future.release()

    def _fold(self, works: Sequence[Work], merge: Callable[[Any, Any], Any]) -> Any:
        if self._n_bytes is not None and not self._is_settled:
            self._is_settled = True
            if self._n_bytes <= _KEPT_SHARE * _memory():
                self.keep()
        level = self._tasks("summarize", [partial(_weighed, work) for work in works])
        join = partial(_joined, merge)
        while len(level) > _FAN_IN:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [task("merge", join, *group) for group in groups]
        self._n_bytes, found = join(*dask.compute(*level))
        return found

    def _tasks(self, name: str, lasts: Sequence[Work | None]) -> list[Any]:
        return [
            task(name, partial(_in_turn, [*steps, last] if last else steps), *pieces)
            for pieces, steps, last in zip(self._pieces, self._steps, lasts, strict=True)
        ]


def _in_turn(steps: list[Work], *pieces: Any) -> Any:
    return reduce(lambda value, step: step(value), steps, pieces)


def task(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """A delayed call, under a name that the dashboard shows."""
    return dask.delayed(function, pure=False)(
        *arguments, dask_key_name=f"siglearn-{name}-{uuid4().hex}"
    )


def _weighed(work: Work, part: Any) -> tuple[int, Any]:
    _pin = _room_on_the_heap()
    return sizeof(part), work(part)


def _room_on_the_heap() -> Array:
    """While the result lives, the heap has 16 MiB free below it.

    Dask tells glibc to hand freed memory back at once. Each block of rows would then get its
    working arrays as fresh pages from the kernel, which makes a pass about half as slow again.
    """
    pieces = [np.empty(2**16, np.uint8) for _ in range(256)]
    return max(pieces, key=lambda piece: piece.ctypes.data)


def _joined(merge: Callable[[Any, Any], Any], *results: tuple[int, Any]) -> tuple[int, Any]:
    sizes, values = zip(*results, strict=True)
    return sum(sizes), reduce(merge, values)


def _memory() -> int:
    """The bytes that the workers may use, or this machine if there is no cluster."""
    try:
        workers = Client.current().scheduler_info(n_workers=-1)["workers"].values()
    except ValueError:
        return MEMORY_LIMIT
    return sum(worker["memory_limit"] or MEMORY_LIMIT // len(workers) for worker in workers)
