"""The rows that sequential minimal optimisation works with, in bounded memory.

A row holds squared distances between features, κ(x, x) + κ(c, c) − 2κ(x, c), and not κ itself. A
step needs only those, and single precision keeps their digits even where κ is nearly constant.
"""

from typing import NamedTuple

import numpy as np

from siglearn.core.compiled import compiled
from siglearn.core.typing import Array
from siglearn.kernel_machines._gaussian_rows import gaussian_row, single_columns
from siglearn.kernels._gram import blocks, check_finite, diagonal
from siglearn.kernels._inputs import as_real
from siglearn.kernels._kernel import Against, Kernel
from siglearn.kernels._program import NO_PROGRAM, Program, compile_kernel
from siglearn.kernels._rows import kernel_row

MIN_SLOTS = 4  # a step holds up to three rows at once
_WIDE = 64  # features, from which one matrix product beats working out the needed rows alone
_FEW = 2000  # rows, up to which one call of a Python kernel beats many


class Cache(NamedTuple):
    """What the compiled loop knows of the active variables' rows, which are over ``unit``."""

    rows: Array
    slots: Array  # of each variable, or −1
    owners: Array  # of each slot, or −1
    last_used: Array  # of each slot; the last entry is the clock
    program: Program
    points: Array
    columns: Array  # the points again, as columns
    singles: Array  # or else, for `gaussian_row`, these
    diagonal: Array
    stack: Array
    unit: float


class RowCache:
    """Keeps the rows that were used most recently in ``memory``, which it borrows."""

    cache: Cache
    _against: Against | None

    def __init__(self, kernel: Kernel, X: Array, memory: Array) -> None:
        self._kernel, self._X, self._memory = kernel, X, memory
        self._program = compile_kernel(kernel, X.shape[1], X.dtype.kind == "c")
        self._diagonal, self._singles = diagonal(kernel, X), single_columns(kernel, X)
        self.runs_program = self._program is not NO_PROGRAM and not len(self._singles)
        self.unit = float(abs(self._diagonal).max()) or 1.0

    def restart(self, active: Array) -> None:
        """Forget all rows, and serve these variables."""
        self._serve(active)
        n = len(active)
        eager = n <= _FEW if self._program is NO_PROGRAM else self._X.shape[1] >= _WIDE
        if eager and len(self.cache.rows) >= n:
            inputs = self._X[active]
            for rows, block in blocks(self._kernel, inputs, inputs):
                self.cache.rows[rows] = self._distances(block, rows)
            self.cache.slots[:] = self.cache.owners[:n] = np.arange(n)
            self.cache.last_used[:n] = 1

    def shrink(self, kept: Array) -> None:
        """Serve only the active variables at these places, and keep what is known of them."""
        old = self.cache
        self._serve(self._active[kept])
        owners = np.flatnonzero(old.slots[kept] >= 0)
        owners = owners[np.argsort(old.slots[kept[owners]])]
        sources, new, n = old.slots[kept[owners]], self.cache, len(owners)
        _compact(self._memory, old.rows.shape[1], sources, kept)
        new.owners[:n], new.slots[owners] = owners, np.arange(n)
        new.last_used[:n], new.last_used[-1] = old.last_used[sources], old.last_used[-1]

    def supply(self, i: int) -> None:
        """Work out the row that the compiled loop has made room for and could not fill."""
        self._against = self._against or self._kernel._against(self._X[self._active])
        values = self._against(self._X[self._active[i : i + 1]])
        self.cache.rows[self.cache.slots[i]] = self._distances(values, slice(i, i + 1))

    def _distances(self, values: Array, rows: slice) -> Array:
        own = self.cache.diagonal
        values *= -2
        values += own[rows, None]
        values += own
        values /= self.unit
        np.fill_diagonal(values[:, rows], 0)
        return check_finite(self._kernel, values)

    def _serve(self, active: Array) -> None:
        n, self._active, self._against = len(active), active, None
        n_slots = min(len(self._memory) // n, max(n, MIN_SLOTS))
        points = as_real(self._X[active]) if self.runs_program else np.empty((0, 0))
        last_used = np.zeros(n_slots + 1, np.int64)
        last_used[-1] = 1
        self.cache = Cache(
            self._memory[: n_slots * n].reshape(n_slots, n),
            np.full(n, -1, np.int64),
            np.full(n_slots, -1, np.int64),
            last_used,
            self._program,
            points,
            np.ascontiguousarray(points.T),
            self._singles.take(active, axis=1),
            self._diagonal[active],
            np.empty((self._program.depth, n)),
            self.unit,
        )


def cache_memory(n_rows: int, megabytes: float) -> Array:
    """Room for the rows of problems of up to this size. It is taken only as it is written."""
    wanted = min(int(megabytes * 2**20) // 4, n_rows**2)
    return np.empty(max(wanted, MIN_SLOTS * n_rows), np.float32)


@compiled(inline=True)
def claim(cache: Cache, i: int) -> bool:
    """Say if a variable's row is there. If not, give it the slot that was used longest ago."""
    slots, owners, last_used = cache.slots, cache.owners, cache.last_used
    last_used[-1] += 1
    if slots[i] >= 0:
        last_used[slots[i]] = last_used[-1]
        return True
    oldest, slot = last_used[-1], 0
    for other in range(owners.size):
        oldest = min(oldest, last_used[other])
    while last_used[slot] != oldest:
        slot += 1
    if owners[slot] >= 0:
        slots[owners[slot]] = -1
    slots[i], owners[slot], last_used[slot] = slot, i, last_used[-1]
    return False


@compiled(inline=True)
def fill_gaussian(cache: Cache, i: int) -> bool:
    """Fill a claimed row, and say if that could be done: otherwise `RowCache.supply` it."""
    if len(cache.singles):
        gaussian_row(cache.singles, i, cache.rows[cache.slots[i]])
    return len(cache.singles) > 0


@compiled(inline=True)
def fill_by_program(cache: Cache, i: int) -> bool:
    """Fill a claimed row from the kernel's instructions."""
    kernel_row(cache.program, cache.points[i], cache.columns, cache.slots.size, cache.stack)
    row, values, own = cache.rows[cache.slots[i]], cache.stack[0], cache.diagonal
    mine, gain = own[i], 1 / cache.unit
    for t in range(row.size):
        row[t] = (mine + own[t] - 2 * values[t]) * gain
    row[i] = 0
    return True


@compiled(allocates=False)
def _compact(memory: Array, width: int, sources: Array, kept: Array) -> None:
    """Move these rows to the front, with only these columns. Both rise, so nothing is lost."""
    for slot in range(sources.size):
        source, target = memory[sources[slot] * width :], memory[slot * kept.size :]
        for t in range(kept.size):
            target[t] = source[np.uint64(kept[t])]
