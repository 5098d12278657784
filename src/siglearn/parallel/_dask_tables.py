"""Lining up the blocks of a Dask array or DataFrame with those of its targets and weights."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from dask.delayed import Delayed
from dask.optimization import cull
from dask.sizeof import sizeof
from dask.utils import key_split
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
    X, beside = _by_rows(X), {"y": y, "sample_weight": sample_weight}
    columns = list(X.columns) if _is_frame(X) and X.ndim == 2 else None
    named = {key: name for key, name in beside.items() if _is_name(key, name, columns)}
    beside |= dict.fromkeys(named)
    # Optimised apart, X and y would each get a shuffle of their own, with its own order of rows.
    joined = {key: value for key, value in beside.items() if _is_frame(X) and _is_frame(value)}
    beside |= dict.fromkeys(joined)
    with dask.config.set(_AS_CUT):
        blocks = _blocks(_bundled(X, joined))
        sizes = cache(partial(_sizes, X))
        others = [_cut(name, value, len(blocks), sizes) for name, value in beside.items()]
        runs = [None] * len(blocks) if lengths is None else _cut_lengths(lengths, sizes())
    _refuse_other_shuffles(blocks[0], [own[0] for own in others])
    layout = _Layout(X.shape[1:], columns, named, list(joined))
    steps: list[list[Work]] = [
        [partial(attempt, f"Partition {i}", partial(layout.part, own))]
        for i, own in enumerate(runs)
    ]
    pieces: list[Sequence[Any]] = list(zip(blocks, *others, strict=True))
    is_held = any(futures_of(v) for v in (X, y, sample_weight) if dask.is_dask_collection(v))
    if not is_held and len(pieces) > 1 and (readers := _readers(pieces)):
        pieces, steps = [()] * len(steps), [[a, *b] for a, b in zip(readers, steps, strict=True)]
    table = DaskPartitions(pieces, steps, layout.inputs(X._meta) if columns else (), [])
    if _holds_rows(blocks):  # they would go to the cluster again with every pass
        table.keep()
    return table


def _by_rows(X: Any) -> Any:
    if isinstance(X, dask.array.Array):
        if X.ndim not in (1, 2):
            raise InputError(f"X must be a table of rows, but has shape {X.shape}.")
        return X.rechunk({1: -1}) if X.ndim == 2 and X.numblocks[1] > 1 else X
    if not _is_frame(X):
        raise InputError(
            f"X must be a Dask array or DataFrame, but is a {type(X).__name__}. For a table in "
            "memory, call the model's fit."
        )
    return X


def _is_frame(table: Any) -> bool:
    return dask.is_dask_collection(table) and "map_partitions" in dir(type(table))


def _is_name(key: str, value: Any, columns: list[Any] | None) -> bool:
    """Whether an argument names columns of X. A number does so only as y."""
    names = value if isinstance(value, list) and key == "y" else [value]
    if columns and 0 < len(names) <= len(columns):
        kinds = (str, int) if key == "y" and not isinstance(value, list) else str
        if all(isinstance(name, kinds) and name in columns for name in names):
            return True
    if isinstance(value, str):
        raise InputError(f"{key} is {value!r}, but X has no column of that name.")
    return False


def _bundled(X: Any, joined: dict[str, Any]) -> Any:
    """A collection whose partitions are tuples, of those of X and of the others."""
    for name, values in joined.items():
        _check_count(name, values.npartitions, X.npartitions)
    options = {"enforce_metadata": False, "align_dataframes": False}
    return X.map_partitions(_tuple, *joined.values(), meta=X._meta, **options) if joined else X


def _tuple(*parts: Any) -> tuple[Any, ...]:
    return parts


def _check_count(name: str, count: int, needed: int) -> None:
    if count != needed:
        raise InputError(
            f"X has {needed} partition(s) and {name} has {count}. Cut them alike, or make {name} a "
            "column of X and pass its name."
        )


def _refuse_other_shuffles(block: Any, others: list[Any]) -> None:
    """A shuffle on disk puts the rows in another order each time that it runs."""
    ours, *theirs = (
        {key for key in piece.dask if "partd" in key_split(key)}
        for piece in (block, *others)
        if isinstance(piece, Delayed)
    )
    if any(own and own != ours for own in theirs):
        raise InputError(
            "X and y, or the weights, come from separate shuffles, so their rows may not match. "
            "Pass one DataFrame as X, and name their columns."
        )


def _sizes(X: Any) -> tuple[int, ...]:
    """The number of rows in each partition, which may take a pass to learn."""
    if _has_known_chunks(X):
        return X.chunks[0]
    return dask.compute(*(task("count", len, block) for block in _blocks(X)))


def _has_known_chunks(table: Any) -> bool:
    return isinstance(table, dask.array.Array) and not np.isnan(table.chunks[0]).any()


def _blocks(table: Any) -> list[Any]:
    blocks = table.to_delayed()
    return blocks if isinstance(blocks, list) else blocks.ravel().tolist()


def _cut(name: str, values: Any, count: int, sizes: Callable[[], tuple[int, ...]]) -> list[Any]:
    """A piece of the targets or the weights for each partition of X."""
    if isinstance(values, Delayed):
        raise InputError(f"{name} must be an array or a Series, but is delayed. Compute it first.")
    if not dask.is_dask_collection(values):
        if not np.ndim(values):
            return [values] * count
        rows = getattr(values, "iloc", None) or np.asarray(values)  # an index stays, to be checked
        return [dask.delayed(rows[span], traverse=False) for span in _spans(name, values, sizes())]
    if isinstance(values, dask.array.Array) and values.ndim > 1:
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    if _has_known_chunks(values) and values.chunks[0] != sizes():
        # A plain rechunk would drop or refuse an empty partition.
        return [_blocks(values[span].rechunk(-1))[0] for span in _spans(name, values, sizes())]
    _check_count(name, len(pieces := _blocks(values)), count)
    return pieces


def _spans(name: str, values: Any, sizes: tuple[int, ...]) -> list[slice]:
    if len(values) != sum(sizes):
        raise InputError(
            f"X has {sum(sizes)} rows and {name} has {len(values)}; they must be as long."
        )
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]


def _cut_lengths(lengths: Any, sizes: tuple[int, ...]) -> list[Any]:
    bounds, edges = check_lengths(lengths, sum(sizes)), np.cumsum([0, *sizes])
    if (inside := ~np.isin(edges, bounds)).any():
        raise InputError(
            f"Sequence {bounds.searchsorted(edges[inside][0]) - 1} runs past the end of partition "
            f"{inside.argmax() - 1}. Cut X between sequences, as X.rechunk({{0: tuple(lengths)}}) "
            "does."
        )
    return np.split(np.diff(bounds), bounds.searchsorted(edges[1:-1]))


class _Layout(NamedTuple):
    """The shape and the names of a row, and which arguments are among X or come bundled with it."""

    shape: tuple[Any, ...]
    columns: list[Any] | None
    named: dict[str, Any]
    joined: list[str]

    def part(self, lengths: Any, pieces: Any) -> Part | None:
        """One checked partition, or None if it has no row of any weight."""
        X, beside = pieces[0], {"y": pieces[1], "sample_weight": pieces[2]}
        if self.joined:
            X, *rest = X
            beside |= zip(self.joined, rest, strict=True)
        for name, values in beside.items():
            if np.ndim(values) and len(values) != X.shape[0]:
                raise InputError(f"X has {X.shape[0]} rows and {name} has {len(values)}.")
            if hasattr(X, "iloc") and hasattr(values, "iloc") and not X.index.equals(values.index):
                raise InputError(
                    f"X and {name} have different indexes, so their rows may not match. Make "
                    f"{name} a column of X, and pass its name."
                )
        if not X.shape[0]:
            return None
        if self.columns is not None and list(X.columns) != self.columns:
            raise InputError(f"It has the columns {list(X.columns)}, but X has {self.columns}.")
        if X.shape[1:] != self.shape and not np.isnan(self.shape).any():
            raise InputError(f"Its rows have shape {X.shape[1:]}, but those of X {self.shape}.")
        beside |= {key: X[name] for key, name in self.named.items()}
        weights = check_weights(beside["sample_weight"], X.shape[0])
        is_void = weights is not None and not weights.any()
        return None if is_void else Part(self.inputs(X), beside["y"], weights, lengths)

    def inputs(self, X: Any) -> Any:
        """A table without the columns that were named."""
        for names in self.named.values():
            X = X.drop(columns=names)
        return X


def _readers(pieces: list[Sequence[Any]]) -> list[Work] | None:
    """A function that makes all the pieces of each partition, if each stands by itself.

    As tasks of their own, X and y would be read on different workers, and one sent to the other.
    """
    delayed = [[piece for piece in own if isinstance(piece, Delayed)] for own in pieces]
    graph: dict[Any, Any] = {}
    for layers in {id(piece.dask): piece.dask for own in delayed for piece in own}.values():
        graph |= layers
    readers, seen = list[Work](), set[Any]()
    for own, lazy in zip(pieces, delayed, strict=True):
        tasks = cull(graph, keys := [piece.key for piece in lazy])[0]
        needs = (key for step in tasks.values() for key in getattr(step, "dependencies", ()))
        if not seen.isdisjoint(tasks) or any(key not in tasks for key in needs):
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
