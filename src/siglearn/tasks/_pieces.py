"""The stored chunks of many tables, as the partitions that a model is fitted to."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from siglearn.classify._columns import ColumnMoments
from siglearn.core.errors import InputError
from siglearn.core.progress import Progress
from siglearn.core.tables import LARGEST
from siglearn.core.typing import Array
from siglearn.kernels._inputs import as_real
from siglearn.parallel._fit import fit_for
from siglearn.parallel._partitions import Part
from siglearn.parallel._workers import LoadedPartitions, Workers
from siglearn.tasks._clusters import cluster_sizes
from siglearn.tasks._runners import RowRunner
from siglearn.tasks._spool import Spooled, Stored
from siglearn.tasks._table_model import TableModel
from siglearn.tasks._training import first_gap, set_scaling, whole_rows

_PIECE_VALUES = 2**22
_MOST_HELD_OUT, _MOST_HELD_VALUES = 50_000, 2**22


class Checked(NamedTuple):
    """The labels of a file that can be used, and whether it has complex numbers."""

    labels: dict[str, Counter[str]]
    is_complex: bool

    @classmethod
    def of(cls, plan: TableModel, skips: bool, chunks: list[Stored], lacks: dict[str, str]) -> Self:
        """Raise whatever a fit to this file alone would, before it can bear on anything."""
        needed = [*plan.inputs, *([plan.target] if plan.target else [])]
        for name in (name for name in needed if name in lacks):
            raise InputError(lacks[name])
        labels, is_complex = {name: Counter[str]() for name in plan.categories or ()}, False
        for stored in chunks:
            chunk = stored.load().part(slice(stored.lead, None))
            for name in needed:
                if name in labels:
                    labels[name].update(chunk.labels(name).tolist())
                    continue
                numbers = plan._values(chunk, name, name, is_input=name != plan.target)
                if (huge := abs(numbers) > LARGEST).any():
                    problem = f"magnitudes up to {LARGEST:g} are taken. Correct or empty the cell."
                    raise chunk.error(int(huge.argmax()), name, problem)
                is_complex |= numbers.dtype.kind == "c"
            first_gap(plan, chunk, skips, plan._runner().takes_gaps)
        return cls(labels, is_complex)


class Piece(NamedTuple):
    """Some rows of a stored chunk.

    Attributes
    ----------
    rows : slice
        Of the chunk, after its lead.
    first : int
        The place of its first row in its file.
    tested, shown : int or float
        The rows that are held out, and those that are gathered for the score and the report, which
        include them: from this place in the file on, or this share at random.
    """

    stored: Stored
    rows: slice
    first: int
    seed: tuple[int, int]
    tested: float
    shown: float
    in_time: bool
    dtype: type

    def encode(self, plan: TableModel) -> tuple[Array, Array, Array]:
        """The unscaled X and y, and the last rows."""
        start, stop = (self.stored.lead + at for at in (self.rows.start, self.rows.stop))
        n_before = min(start, plan.lags)
        chunk = self.stored.load().part(slice(start - n_before, stop))
        X, y, past = plan._encode(chunk, {name: name for name in chunk.columns})
        return X[n_before:].astype(np.result_type(X, self.dtype), copy=False), y[n_before:], past

    def places(self) -> Array:
        """Those of the rows in their file."""
        return self.first + np.arange(self.rows.stop - self.rows.start)

    def among(self, limit: float) -> Array:
        """Which rows are ``tested``, or ``shown``."""
        if self.in_time:
            return self.places() >= limit
        return np.random.default_rng(self.seed).random(len(self.places())) < limit


class Pieces:
    """The pieces of all the files, and the passes over them."""

    def __init__(
        self,
        plan: TableModel,
        files: dict[str, Spooled],
        test_size: float,
        split: str,
        seed: int,
        dtype: type,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self._workers, self._progress = workers, progress
        lengths = np.array([file.n_rows for file in files.values()])
        self.n_rows, size = int(lengths.sum()), max(_PIECE_VALUES // len(plan._terms()), 1)
        most = min(_MOST_HELD_OUT, _MOST_HELD_VALUES / len(plan._terms())) / self.n_rows
        limits = [
            np.full(len(files), share := min(test_size, most)),
            np.full(len(files), share + most),
        ]
        if split == "time":
            counts = [np.diff(np.cumsum(lengths * part).round(), prepend=0) for part in limits]
            tested = np.maximum(lengths - counts[0], 1)
            limits = [tested, np.minimum(lengths - counts[1], tested - (counts[0] > 0))]
        size = self.n_rows if plan._runner().takes_signals else size
        self._pieces, self._names = list[Piece](), list[str]()
        for (name, file), *own in zip(files.items(), *limits, strict=True):
            first = 0
            for stored in file.chunks:
                for start in range(0, stored.n_rows, size):
                    rows, key = (
                        slice(start, min(start + size, stored.n_rows)),
                        (seed, len(self._names)),
                    )
                    piece = Piece(
                        stored, rows, first + start, key, own[0], own[1], split == "time", dtype
                    )
                    self._pieces.append(piece)
                    self._names.append(name)
                first += stored.n_rows

    def gather(self, plan: TableModel) -> tuple[int, Array, Array, Array, Array]:
        """The count of whole rows; and a sample's X and y, its whole rows and those held out."""
        jobs = [partial(_sample, plan, piece) for piece in self._pieces]
        counts, *parts = zip(*self._workers.run(jobs, "Sampling", self._progress), strict=True)
        X, y, whole, tested = map(np.concatenate, parts)
        return sum(counts), X, y, np.flatnonzero(whole), tested

    def last_rows(self, plan: TableModel) -> Array:
        """Those from which an update continues."""
        return self._pieces[-1].encode(plan)[2]

    def train(self, plan: TableModel, scale: bool, blind: bool) -> TableModel:
        """A fitted copy of the plan. If it is ``blind``, it has not seen the rows held out."""
        fitted, stage = clone(plan), "Fitting without the test rows" if blind else "Fitting"
        if scale:
            table = self._table(partial(_inputs, plan, blind), "Scaling")
            mean, variances = table.reduce(_moments, ColumnMoments.merge).overall()
            if self._pieces[0].dtype is complex:
                mean, variances = mean.view(complex), variances[::2] + variances[1::2]
            set_scaling(fitted, mean, np.sqrt(variances))
        fit_for(fitted.model)(
            fitted.model, self._table(partial(_examples, clone(fitted), blind), stage)
        )
        return fitted

    def cluster_sizes(self, fitted: TableModel) -> Counter[int]:
        """How many rows each cluster takes."""
        table = self._table(partial(_examples, fitted, False), "Counting")
        return table.reduce(partial(_labels, fitted.model), Counter.__add__)

    def _table(self, load: Any, stage: str) -> LoadedPartitions:
        passes = itertools.count(1)

        def run(jobs: Sequence[Any]) -> Any:
            return self._workers.run(jobs, f"{stage}, pass {next(passes)}", self._progress)

        return LoadedPartitions([partial(load, piece) for piece in self._pieces], self._names, run)


def _sample(plan: TableModel, piece: Piece) -> tuple[Any, ...]:
    (X, y, _), shown = piece.encode(plan), piece.among(piece.shown)
    whole = whole_rows(plan, X, y, plan._runner().takes_gaps, piece.first)
    return int(whole.sum()), X[shown], y[shown], whole[shown], piece.among(piece.tested)[shown]


def _inputs(plan: TableModel, blind: bool, piece: Piece) -> Part | None:
    X, y, _ = piece.encode(plan)
    if blind:
        X, y = (values[~piece.among(piece.tested)] for values in (X, y))
    return Part(X, y) if len(X) else None


def _examples(plan: TableModel, blind: bool, piece: Piece) -> Part | None:
    if (part := _inputs(plan, blind, piece)) is None:
        return None
    (X, y), runner = plan._standardize(part.X, part.y), plan._runner()
    part = Part(*runner._examples(X, y)) if isinstance(runner, RowRunner) else Part(X)
    return part if len(part.X) else None


def _moments(part: Part) -> ColumnMoments:
    X = (
        np.where(np.isnan(part.X), np.nan * (1 + 1j), part.X)
        if part.X.dtype.kind == "c"
        else part.X
    )
    return ColumnMoments.by_code(as_real(X))


def _labels(model: Any, part: Part) -> Counter[int]:
    return cluster_sizes(model, part.X)
