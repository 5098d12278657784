"""Dask's arrays and DataFrames as partitions."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import pairwise
from typing import Any

import dask
import dask.array
import numpy as np
from dask.sizeof import sizeof
from distributed import Future, default_client
from distributed.system import MEMORY_LIMIT

from siglearn.core.errors import InputError
from siglearn.core.sequence import check_lengths
from siglearn.core.tables import check_weights
from siglearn.parallel._partitions import Part, Partitions, Work, attempt

_FAN_IN = 16
_KEPT_SHARE = 0.3  # of the workers' memory, which leaves them far from where they start to spill
_HEAVY_GRAPH = 2**20

# Dask would join the files of a narrow selection, so y would no longer be cut as X is.
_AS_CUT = {"optimization.tune.active": False}


class DaskPartitions(Partitions):
    """Delayed partitions. From a second pass on they stay in the workers' memory, if they fit.

    Each is a list of delayed pieces, and the steps that make a partition of them. A pass runs those
    steps and the summary as one task, so that rows have no occasion to change workers.
    """

    def __init__(self, pieces: list[Sequence[Any]], steps: list[list[Work]], header: Any) -> None:
        self._pieces, self._steps, self.count, self.header = pieces, steps, len(pieces), header
        self._n_bytes: int | None = None
        self._is_settled = False

    def map(self, prepare: Work) -> "DaskPartitions":
        steps = [[*own, self._guarded(i, prepare)] for i, own in enumerate(self._steps)]
        return DaskPartitions(self._pieces, steps, self.header)

    def keep(self) -> None:
        """Hold the partitions on the workers. Dask can still make one again if it is lost."""
        self._pieces = [[part] for part in dask.persist(*self._tasks("keep", [None] * self.count))]
        self._steps, self._is_settled = [[operator.itemgetter(0)]] * self.count, True

    def _fold(self, works: Sequence[Work], merge: Callable[[Any, Any], Any]) -> Any:
        if self._n_bytes is not None and not self._is_settled:
            self._is_settled = True
            if self._n_bytes <= _KEPT_SHARE * _memory():
                self.keep()
        level = self._tasks("summarize", [partial(_weighed, work) for work in works])
        join = partial(_joined, merge)
        while len(level) > _FAN_IN:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [_task("merge", join, *group) for group in groups]
        self._n_bytes, found = join(*dask.compute(*level))
        return found

    def _tasks(self, name: str, lasts: Sequence[Work | None]) -> list[Any]:
        return [
            _task(name, partial(_in_turn, [*steps, last] if last else steps), *pieces)
            for pieces, steps, last in zip(self._pieces, self._steps, lasts, strict=True)
        ]


def partitions_of(X: Any, y: Any, sample_weight: Any, lengths: Any) -> DaskPartitions:
    """Line up a table with its targets and weights, which may also be columns of it by name."""
    is_frame = dask.is_dask_collection(X) and hasattr(X, "columns")
    beside = {"y": y, "sample_weight": sample_weight}
    if named := {key: name for key, name in beside.items() if isinstance(name, str)}:
        for key, name in named.items():
            if not is_frame or name not in X.columns:
                raise InputError(f"{key} is {name!r}, but X has no column of that name.")
        beside |= dict.fromkeys(named)
    if isinstance(X, dask.array.Array) and X.ndim in (1, 2):
        if X.ndim == 2 and X.numblocks[1] > 1:
            X = X.rechunk({1: -1})
    elif not (dask.is_dask_collection(X) and hasattr(X, "map_partitions")):
        found = f"has shape {X.shape}" if hasattr(X, "dask") and hasattr(X, "shape") else None
        raise InputError(
            f"X must be a Dask array of rows or a Dask DataFrame, but "
            f"{found or f'is a {type(X).__name__}'}. For a table in memory, call the model's fit."
        )
    with dask.config.set(_AS_CUT):
        blocks = _blocks(X)
        sizes = cache(partial(_sizes, X, blocks))
        others = [_cut(name, value, len(blocks), sizes) for name, value in beside.items()]
    runs = [None] * len(blocks) if lengths is None else _cut_lengths(lengths, sizes())
    columns = list(X.columns) if is_frame else None
    steps: list[list[Work]] = [
        [partial(attempt, f"Partition {i}", partial(_part, columns, named, own))]
        for i, own in enumerate(runs)
    ]
    pieces: list[Sequence[Any]] = list(zip(blocks, *others, strict=True))
    table = DaskPartitions(
        pieces, steps, X._meta.drop(columns=[*named.values()]) if is_frame else ()
    )
    if _holds_rows(blocks):  # they would go to the cluster again with every pass
        table.keep()
    return table


def _sizes(X: Any, blocks: list[Any]) -> tuple[int, ...]:
    """The number of rows in each partition, which may take a pass to learn."""
    if _has_known_chunks(X):
        return X.chunks[0]
    return dask.compute(*(_task("count", len, block) for block in blocks))


def _has_known_chunks(table: Any) -> bool:
    return isinstance(table, dask.array.Array) and not np.isnan(table.chunks[0]).any()


def _blocks(table: Any) -> list[Any]:
    blocks = table.to_delayed()
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def _cut(name: str, values: Any, count: int, sizes: Callable[[], tuple[int, ...]]) -> list[Any]:
    """A piece of the targets or the weights for each partition of X."""
    if not dask.is_dask_collection(values):
        if not np.ndim(values):
            return [values] * count
        values = dask.array.from_array(np.asarray(values), chunks=-1, name=False)
    if isinstance(values, dask.array.Array) and values.ndim > 1:
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    if _has_known_chunks(values):
        if len(values) != sum(sizes()):
            raise InputError(
                f"X has {sum(sizes())} rows and {name} has {len(values)}; they must be as long."
            )
        starts = np.cumsum([0, *sizes()]).tolist()
        if values.chunks[0] != sizes():  # rechunk would drop or refuse an empty partition
            return [_blocks(values[a:b].rechunk(-1))[0] for a, b in pairwise(starts)]
    if len(pieces := _blocks(values)) != count:
        raise InputError(
            f"X has {count} partition(s) and {name} has {len(pieces)}. Cut them alike, or make "
            f"{name} a column of X and pass its name."
        )
    return pieces


def _cut_lengths(lengths: Any, sizes: tuple[int, ...]) -> list[Any]:
    bounds, edges = check_lengths(lengths, sum(sizes)), np.cumsum([0, *sizes])
    if (inside := ~np.isin(edges, bounds)).any():
        raise InputError(
            f"Sequence {bounds.searchsorted(edges[inside][0]) - 1} runs past the end of partition "
            f"{inside.argmax() - 1}. Cut X between sequences, as X.rechunk({{0: tuple(lengths)}}) "
            "does."
        )
    return np.split(np.diff(bounds), bounds.searchsorted(edges[1:-1]))


def _part(
    columns: list[Any] | None, named: dict[str, str], lengths: Any, pieces: Any
) -> Part | None:
    X, y, weights = pieces
    for name, values in (("y", y), ("sample_weight", weights)):
        if np.ndim(values) and len(values) != X.shape[0]:
            raise InputError(f"X has {X.shape[0]} rows and {name} has {len(values)}.")
        if hasattr(X, "iloc") and hasattr(values, "iloc") and not X.index.equals(values.index):
            raise InputError(f"X and {name} have different indexes, so their rows may not match.")
    if not X.shape[0]:
        return None
    if columns is not None and list(X.columns) != columns:
        raise InputError(f"It has the columns {list(X.columns)}, but X has {columns}.")
    if named:
        y = X[named["y"]] if "y" in named else y
        weights = X[named["sample_weight"]] if "sample_weight" in named else weights
        X = X.drop(columns=[*named.values()])
    weights = check_weights(weights, X.shape[0])
    return None if weights is not None and not weights.any() else Part(X, y, weights, lengths)


def _holds_rows(blocks: list[Any]) -> bool:
    """Whether the rows are written into the graph, as those from NumPy or pandas are."""
    tasks = (task for task in blocks[0].dask.values() if not isinstance(task, Future))
    return sum(map(sizeof, tasks)) > _HEAVY_GRAPH + 4096 * len(blocks[0].dask)


def _in_turn(steps: list[Work], *pieces: Any) -> Any:
    return reduce(lambda value, step: step(value), steps, pieces)


def _task(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, name=f"siglearn-{name}", pure=False)(*arguments)


def _weighed(work: Work, part: Any) -> tuple[int, Any]:
    return sizeof(part), work(part)


def _joined(merge: Callable[[Any, Any], Any], *results: tuple[int, Any]) -> tuple[int, Any]:
    sizes, values = zip(*results, strict=True)
    return sum(sizes), reduce(merge, values)


def _memory() -> int:
    """The bytes that the workers may use, or this machine if there is no cluster."""
    try:
        workers = default_client().scheduler_info(n_workers=-1)["workers"].values()
    except ValueError:
        return MEMORY_LIMIT
    return sum(worker["memory_limit"] or MEMORY_LIMIT // len(workers) for worker in workers)
