"""Simulated rows that stand in for a sample, so that a fit can start without gathering real ones.

Each partition divides a sample of its rows into small cells by k-means, and sends only each cell's
weight, means and variances. Cells merge by the same division, so their number stays bounded.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from siglearn.classify._columns import ColumnMoments
from siglearn.core.typing import Array
from siglearn.mixture._em_rows import Block, Rows, Survey, learnable, pilot_sample, pilot_size
from siglearn.mixture._lloyd import kmeans
from siglearn.parallel._partitions import Part, Partitions

_LEAST_CELLS, _CELLS_A_CLUSTER = 64, 8
_ROWS_A_CELL = 8


class Cells(NamedTuple):
    """The weight of each cell, and the moments of its columns. A column it lacks is NaN."""

    weights: Array
    means: Array
    variances: Array

    def pooled(self, count: int, scaled: bool, rng: np.random.Generator) -> Self:
        """At most so many cells, each made of some that are near, in any units if ``scaled``."""
        points = self.means / _ranges(self.means) if scaled else self.means
        labels = kmeans(points, count, rng, self.weights, max_iter=10).labels
        codes = np.unique(labels, return_inverse=True)[1]
        between, within = (ColumnMoments.by_code(part, self.weights, codes) for part in self[1:])
        seen = np.where(between.counts > 0, between.counts, np.nan)
        variances = between.squares / seen + within.origin + within.offset
        means = between.origin + between.offset + 0 * seen
        return type(self)(np.bincount(codes, self.weights), means, np.maximum(variances, 0))


class Sketch(NamedTuple):
    """What one pass learns of a table of real rows, in which NaN is a gap."""

    n_rows: int
    seen: Survey
    columns: ColumnMoments
    cells: Cells

    @classmethod
    def of(cls, table: Partitions, n_clusters: int, scaled: bool, rng: np.random.Generator) -> Self:
        """Sketch a table finely enough to tell so many clusters apart."""
        seed = int(rng.integers(2**63))
        works = [partial(cls._of_part, n_clusters, scaled, [seed, i]) for i in range(table.count)]
        found = table.reduce_each(works, partial(cls._merge, _limit(n_clusters), scaled, seed))
        learnable(found.seen)
        return found

    @classmethod
    def _of_part(cls, n_clusters: int, scaled: bool, seed: list[int], part: Part) -> Self:
        rows, rng = Rows(part.X, part.weights), np.random.default_rng(seed)
        seen = rows.reduce(Survey.of, Survey.merge)
        columns = rows.reduce(_column_moments, ColumnMoments.merge)
        X, weights, *_ = pilot_sample(rows, seen, n_clusters, rng)
        cells = Cells(weights, X, 0 * X)
        if len(X):
            count = max(len(X) // _ROWS_A_CELL, min(len(X) // 2, 4 * n_clusters), 1)
            cells = cells.pooled(min(count, _limit(n_clusters)), scaled, rng)
        return cls(rows.n_rows, seen, columns, cells)

    @classmethod
    def _merge(cls, limit: int, scaled: bool, seed: int, first: Self, second: Self) -> Self:
        cells = Cells(*map(np.concatenate, zip(first.cells, second.cells, strict=True)))
        if len(cells.weights) > 16 * limit:
            cells = cells.pooled(4 * limit, scaled, np.random.default_rng(seed))
        seen, columns = first.seen.merge(second.seen), first.columns.merge(second.columns)
        return cls(first.n_rows + second.n_rows, seen, columns, cells)

    @property
    def mean(self) -> Array:
        """The exact mean of what is observed of each column."""
        return (self.columns.origin + self.columns.offset)[0]

    @property
    def variances(self) -> Array:
        """The exact variances."""
        return (self.columns.squares / self.columns.counts)[0]

    def simulate(self, n_clusters: int, rng: np.random.Generator) -> Block:
        """Weighted rows from a Gaussian in each cell, in random order. Every cell gets some."""
        weights, means, variances = self.cells
        size = min(pilot_size(n_clusters, means.shape[1]), self.seen.n_rows)
        counts = np.ceil(size * weights / weights.sum() * (1 - 1e-9)).astype(int).clip(1)
        cells = rng.permutation(np.repeat(np.arange(len(counts)), counts))
        rows = means[cells] + np.sqrt(variances[cells]) * rng.standard_normal(means[cells].shape)
        rows = np.where(np.isnan(means).all(axis=0), self.mean, rows)  # a column that is too rare
        return Block(rows.clip(self.seen.low, self.seen.high), (weights / counts)[cells])


def _limit(n_clusters: int) -> int:
    return max(_LEAST_CELLS, _CELLS_A_CLUSTER * n_clusters)


def _column_moments(block: Block) -> ColumnMoments:
    return ColumnMoments.by_code(block.X, block.weights)


def _ranges(points: Array) -> Array:
    """The range of each column without its outliers; or with them; or 1."""
    ordered = np.sort(points, axis=0)
    last = np.maximum(np.sum(~np.isnan(points), axis=0) - 1, 0)
    places = np.outer([0, 0.05, 0.95, 1], last).round().astype(int)
    least, low, high, most = np.take_along_axis(ordered, places, axis=0)
    return np.where(high > low, high - low, np.where(most > least, most - least, 1))
