"""Passes over whole sequences, block by block: filtering, smoothing, decoding and drawing paths."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.hmm._blocks import Block
from siglearn.hmm._scaled import padded_size, scaled_backward, scaled_forward, tiled
from siglearn.hmm._trellis import Trellis, backward, forward, trace

Evidence: TypeAlias = Callable[[Block], Array]
"""Gives a new array of log densities, with a row for each emitter and a column for each step."""

Parts: TypeAlias = Iterable[tuple[Block, Array]]
"""Blocks, each with the probability of every emitter at every step."""

_KEPT_BYTES = 2**28  # beyond this, the way back works a block's table out again


class Filtered(NamedTuple):
    """What the forward recursion gives for one block."""

    table: Array
    probs: Array
    steps: Array


def advance(
    trellis: Trellis, evidence: Evidence, block: Block, state: Array, best: bool = False
) -> Filtered:
    """Run the forward recursion over a block. It changes ``state``."""
    n = len(block.starts) - 1
    out = Filtered(np.empty((n, len(state))), np.zeros((trellis.n_emitters, n)), np.empty(n))
    log_density = _log_density(trellis, evidence, block)
    forward(trellis.graph, log_density, block.starts, best, state, *out, _work(trellis))
    return out


def own_data(block: Block) -> Array:
    """The `Evidence` for blocks that already hold log densities."""
    return block.data.copy()


def refuse_impossible(steps: Array, first: int = 0) -> None:
    """Raise if some row, of those from ``first`` on, has no probability at all."""
    if steps.size and steps.min() == -np.inf:
        raise InputError(
            f"X is impossible under the model from step {first + steps.argmin()} on: no state that "
            "can be reached there gives that row any probability. Check the model's zeros "
            "and final_state."
        )


class Counts(Protocol):
    """How often a sequence starts in each state, and how often each slot of a trellis is used."""

    @property
    def initial_counts(self) -> Array: ...

    @property
    def counts(self) -> Array: ...


class Sweep:
    """A forward pass that is kept, so that it can be followed back.

    Attributes
    ----------
    steps : ndarray
        Each row's log-likelihood given those before it. With ``best``, they add up to the log
        probability of the data together with the best path.
    initial_counts, counts : ndarray
        How often a sequence starts in each state, and how often each slot is used. They are whole
        once the way back has been walked.
    """

    def __init__(
        self, trellis: Trellis, evidence: Evidence, blocks: Iterable[Block], best: bool = False
    ) -> None:
        self.trellis, self.evidence, self.blocks, self.best = trellis, evidence, list(blocks), best
        self.n_states = len(trellis.graph.log_initial)
        self.steps = np.empty(self.blocks[-1].rows.stop)
        self.initial_counts, self.counts = np.zeros(self.n_states), np.zeros(trellis.n_slots)
        self._forward()

    def _forward(self) -> None:
        keep = self.steps.nbytes * self.n_states <= _KEPT_BYTES
        state = np.zeros(self.n_states)
        self._kept: list[Array] = []
        for block in self.blocks:
            before = state.copy()
            table, _, steps = advance(self.trellis, self.evidence, block, state, self.best)
            self.steps[block.rows] = steps
            self._kept.append(table if keep else before)

    def _tables(self) -> Iterator[tuple[Block, Array]]:
        for block in reversed(self.blocks):
            kept = self._kept.pop()
            if kept.ndim == 1:
                kept = advance(self.trellis, self.evidence, block, kept, self.best).table
            yield block, kept

    def posteriors(self, weights: Array | None = None) -> Parts:
        """Smoothed probabilities, last block first; with ``best``, the best path's indicators.

        ``weights``, one a row and alike within a sequence, apply to the counts of a smoothing pass.
        """
        if self.best:
            path, emitters = self.paths()[0], np.arange(self.trellis.n_emitters)[:, None]
            for block in self.blocks:
                yield block, (path[block.rows] == emitters).astype(float)
            return
        smoothed, work = np.zeros(self.n_states), _work(self.trellis)
        for block, table in self._tables():
            probs = np.zeros((self.trellis.n_emitters, len(table)))
            scales = np.ones(len(table)) if weights is None else weights[block.rows]
            sums = probs, self.initial_counts, self.counts
            backward(self.trellis.graph, table, block.starts, scales, smoothed, *sums, work)
            yield block, probs

    def paths(self, n_draws: int = 1, rng: np.random.Generator | None = None) -> Array:
        """The emitters along the best path, or along paths drawn from the posterior."""
        refuse_impossible(self.steps)
        paths = np.empty((n_draws, len(self.steps)), np.int64)
        current, work = np.zeros(n_draws, np.int64), _work(self.trellis)
        for block, table in self._tables():
            shape = len(table), n_draws
            uniforms = np.zeros(shape) if rng is None else rng.random(shape)
            part = np.empty(shape[::-1], np.int64)
            out = current, part, self.initial_counts, self.counts
            trace(self.trellis.graph, table, block.starts, self.best, uniforms, *out, work)
            paths[:, block.rows] = part
        return paths


class Smoother(Sweep):
    """A sweep for `posteriors` alone, which takes the scaled recursions wherever they are sound."""

    def __init__(self, trellis: Trellis, evidence: Evidence, blocks: Iterable[Block]) -> None:
        super().__init__(trellis, evidence, blocks)

    def _forward(self) -> None:
        self._scaled = self._try_scaled()
        if not self._scaled:
            super()._forward()

    def _try_scaled(self) -> bool:
        graph, matrix = self.trellis.graph, self.trellis.matrix
        if matrix is None or 8 * len(graph.source) < matrix.size:
            return False
        model = tiled(matrix), np.exp(graph.log_initial)
        self._table = np.empty((len(self.steps), padded_size(self.n_states)))
        before = np.zeros(self.n_states)
        for block in self.blocks:
            table, totals = self._table[block.rows], self.steps[block.rows]
            log_density, peaks = _log_density(self.trellis, self.evidence, block), totals.copy()
            if not scaled_forward(*model, log_density, block.starts, before, table, peaks, totals):
                del self._table
                return False
            np.add(np.log(totals), peaks, out=totals)
            before = table[-1]
        return True

    def posteriors(self, weights: Array | None = None) -> Parts:
        """Smoothed probabilities, last block first."""
        matrix = self.trellis.matrix
        if matrix is None or not self._scaled:
            yield from super().posteriors(weights)
            return
        K, tiles, whole = self.n_states, tiled(matrix.T), self._table
        smoothed = np.zeros(whole.shape[1])
        del self._table  # so that the next sweep can have its memory
        for block in reversed(self.blocks):
            table = whole[block.rows]
            ahead, probs = table[:, :K] @ matrix, np.empty((K, len(table)))
            scaled_backward(tiles, table, ahead, block.starts, smoothed, probs)
            opening = np.flatnonzero(block.starts[:-1])
            first = probs[:, opening]
            if weights is not None:
                ahead *= weights[block.rows, None]
                first *= weights[block.rows][opening]
            self.counts += (matrix * (table[:, :K].T @ ahead)).ravel()
            self.initial_counts += first.sum(axis=1)
            yield block, probs


def _log_density(trellis: Trellis, evidence: Evidence, block: Block) -> Array:
    log_density = evidence(block)
    if trellis.log_final is not None:
        log_density[:, block.starts[1:]] += trellis.log_final[:, None]
    return log_density


def _work(trellis: Trellis) -> Array:
    return np.empty((3, len(trellis.graph.log_initial) + len(trellis.graph.first)))
