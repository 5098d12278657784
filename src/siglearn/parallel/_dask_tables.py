"""Lining up the blocks of a Dask array or DataFrame with those of its targets and weights."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed
from dask.optimization import cull
from dask.sizeof import sizeof
from distributed import futures_of

from siglearn.core.errors import InputError
from siglearn.core.sequence import check_lengths
from siglearn.core.tables import check_weights
from siglearn.parallel._dask import DaskPartitions, task
from siglearn.parallel._partitions import Part, Work, attempt

_HEAVY_GRAPH = 2**20

# Dask would join the files of a narrow selection, so y would no longer be cut as X is.
_AS_CUT = {"optimization.tune.active": False}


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
    if readers := _readers(pieces):
        pieces, steps = [()] * len(steps), [[a, *b] for a, b in zip(readers, steps, strict=True)]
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
    return dask.compute(*(task("count", len, block) for block in blocks))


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


def _readers(pieces: list[Sequence[Any]]) -> list[Work] | None:
    """A function that makes all the pieces of each partition, if partitions share no task.

    As tasks of their own, X and y would be read on different workers, and one sent to the other.
    """
    delayed = [[piece for piece in own if isinstance(piece, Delayed)] for own in pieces]
    graph: dict[Any, Any] = {}
    for layers in {id(piece.dask): piece.dask for own in delayed for piece in own}.values():
        if futures_of(tasks := dict(layers)):
            return None
        graph |= tasks
    readers, seen = list[Work](), set[Any]()
    for own, lazy in zip(pieces, delayed, strict=True):
        try:
            tasks = cull(graph, keys := [piece.key for piece in lazy])[0]
        except KeyError:  # it starts from what the cluster holds
            return None
        if not seen.isdisjoint(tasks):
            return None
        seen.update(tasks)
        plain = {j: piece for j, piece in enumerate(own) if not isinstance(piece, Delayed)}
        readers.append(partial(_read, tasks, keys, plain))
    return readers


def _read(tasks: dict[Any, Any], keys: list[Any], plain: dict[int, Any], _: Any) -> list[Any]:
    pieces = list(dask.core.get(tasks, keys))
    for place, piece in plain.items():
        pieces.insert(place, piece)
    return pieces


def _holds_rows(blocks: list[Any]) -> bool:
    """Whether the rows are written into the graph, as those from NumPy or pandas are."""
    return sum(map(sizeof, blocks[0].dask.values())) > _HEAVY_GRAPH + 4096 * len(blocks[0].dask)
