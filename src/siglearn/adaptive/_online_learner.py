"""What the online regressor and classifier share: checking rows, passes, and failing safely."""

import warnings
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from siglearn.adaptive._filter import _LARGEST, NanPolicy
from siglearn.adaptive._online_engine import OnlineEngine, as_set
from siglearn.adaptive._online_metric import MAX_ITER
from siglearn.adaptive._online_regret import least_loss, total_loss
from siglearn.adaptive._online_rule import PEGASOS, UNMET
from siglearn.core.arrays import as_floats, as_mask, double_of, refuse_first
from siglearn.core.compiled import compiled
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.estimator import Estimator
from siglearn.core.iteration import ConvergenceWarning
from siglearn.core.parameters import check_choice, check_flag, check_integer, check_random_state
from siglearn.core.stream import Layout, Stream
from siglearn.core.tables import check_columns, check_table
from siglearn.core.typing import Array, Seed
from siglearn.core.vectors import all_within

_SEEN, _SKIPPED = range(2)


class OnlineLearner(Stream[OnlineEngine]):
    """A linear model that takes one gradient step on each row as it arrives."""

    _tunable = frozenset({"n_passes", "nan_policy", "random_state", "shuffle", "step_size"})
    _default_loss: ClassVar[type]

    def __init__(
        self,
        loss: Any = None,
        penalty: Any = None,
        constraint: Any = None,
        *,
        alpha: float | None = None,
        step_size: float | None = None,
        schedule: str = "auto",
        preconditioner: str | None = None,
        regularization: float | str = "auto",
        momentum: float = 0.0,
        batch_size: int = 1,
        average: bool | int = False,
        average_gradients: bool = False,
        window: int = 100,
        fit_intercept: bool = True,
        n_passes: int = 1,
        shuffle: bool = False,
        random_state: Seed = None,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.constraint = constraint
        self.alpha = alpha
        self.step_size = step_size
        self.schedule = schedule
        self.preconditioner = preconditioner
        self.regularization = regularization
        self.momentum = momentum
        self.batch_size = batch_size
        self.average = average
        self.average_gradients = average_gradients
        self.window = window
        self.fit_intercept = fit_intercept
        self.n_passes = n_passes
        self.shuffle = shuffle
        self.random_state = random_state
        self.nan_policy = nan_policy

    @abstractmethod
    def _read_targets(self, y: Any, X: Any) -> Array:
        """Numbers with NaN for a gap, or the places of labels with −1 for one."""

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Start afresh and make ``n_passes`` over the rows. `process` continues from there."""
        fresh = self._fresh()  # so that a failure loses nothing
        fresh._check_fitting()
        rng = check_random_state(self.random_state)
        rows, targets, learn, _ = fresh._admit(X, y, True, strict=True)
        for _ in range(self.n_passes):
            fresh._advance(
                X, rows, targets, learn, rng.permutation(len(learn)) if self.shuffle else None
            )
        fresh._running().counts[_SKIPPED] = self.n_passes * np.count_nonzero(~learn)
        self.reset().__dict__.update(vars(fresh))
        return self

    def regret(self, X: Any, y: ArrayLike) -> float:
        """How much more loss a fresh stream takes on these rows than the best fixed model.

        Each row is scored before it is learned. The fixed model keeps to ``constraint``, and is
        found by a batch solver. Penalties count on neither side. This model does not change.
        """
        fresh = self._fresh(like=self)
        rows, targets, learn, _ = fresh._admit(X, y, True, strict=True)
        output = fresh._advance(X, rows, targets, learn)[:, learn]
        engine, regret = fresh._running(), 0.0
        for k, predictions in enumerate(output):
            wanted = engine.targets(targets[learn], k).astype(output.dtype)
            regret += total_loss(engine, predictions, wanted)
            regret -= least_loss(engine, rows[learn], wanted, as_set(self.constraint))
        return regret

    @property
    def n_samples_seen_(self) -> int:
        """The length of the stream so far."""
        return int(self._running().counts[_SEEN])

    @property
    def n_skipped_(self) -> int:
        """How many rows were not learned from because of ``nan_policy="omit"``."""
        return int(self._running().counts[_SKIPPED])

    def _fresh(self, like: Any = None) -> Self:
        return type(self)(**self.get_params(deep=False))

    def _check_fitting(self) -> None:
        check_choice("nan_policy", self.nan_policy, ("raise", "omit"))
        check_integer("n_passes", self.n_passes)
        check_flag("shuffle", self.shuffle)
        if not isinstance(self.random_state, np.random.RandomState):  # checking would advance it
            check_random_state(self.random_state)

    def _start(self, layout: Layout, state: dict[str, Any] | None = None) -> OnlineEngine:
        engine = super()._start(layout, state)
        for name in ("loss", "penalty", "constraint"):
            if not isinstance(term := getattr(self, name), Estimator):
                self._started_with[name] = term  # a user's own object equals nothing but itself
        return engine

    def _stream(self, X: Any, y: Any, adapt: ArrayLike, strict: bool) -> tuple[Array, Array]:
        """Each learner's a-priori outputs for a chunk, and its targets."""
        try:
            rows, targets, learn, n_skipped = self._admit(X, y, adapt, strict)
            if not len(learn):
                if self._engine is None and rows.shape[1]:  # bad parameters need not wait for data
                    self._build(Layout(_type_of(rows, targets), rows.shape[1]))
                return np.empty((1, 0), targets.dtype), targets
            output = self._advance(X, rows, targets, learn)
        finally:
            if self._engine is None:
                self.reset()
        self._running().counts[_SKIPPED] += n_skipped
        return output, targets

    def _read_rows(self, X: Any, strict: bool) -> Any:
        """A dense or a CSR table, with the columns that the stream began with."""
        started = self._engine is not None
        if started and hasattr(X, "columns"):
            check_columns(self, X, reset=False)
        if sparse.issparse(X):
            rows = _as_csr(X)
        elif strict and not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype == float):
            rows = check_table(X)
        else:
            rows = as_floats("X", X)
        if rows.shape == (0,):
            return rows.reshape(0, 0)
        if rows.ndim != 2 or not rows.shape[1] or (strict and not rows.shape[0]):
            raise InputError(f"X must have shape (n, p), a row a sample, but has {rows.shape}.")
        if started and rows.shape[1] != self._layout.n_inputs:
            raise InputError(
                f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self._layout.n_inputs} features as input."
            )
        return rows

    def _admit(
        self, X: Any, y: Any, adapt: ArrayLike, strict: bool
    ) -> tuple[Any, Array, Array, int]:
        """Check a chunk. Give its rows with zeros in the gaps, and those to learn from."""
        rows = self._read_rows(X, strict)
        targets, omit = self._read_targets(y, rows), self.nan_policy == "omit"
        asked = as_mask("adapt", adapt, len(targets))
        dtype = _type_of(rows, targets) if self._engine is None else self._layout.dtype
        largest = _LARGEST[dtype.char]
        rows, sound = _close_gaps("X", rows, omit, largest)
        if targets.dtype.kind == "i":
            known = targets >= 0
        else:
            known = _close_gaps("y", targets, omit, largest)[1]
            if dtype.kind != "c" and _is_complex(rows, targets):
                raise InputError(
                    "This chunk is complex, but the stream began with real data. "
                    "Call reset(), and pass complex data from the first chunk on."
                )
        learn = asked & sound & known
        return rows, targets, learn, int(np.count_nonzero(asked) - np.count_nonzero(learn))

    def _advance(self, X: Any, rows: Any, y: Array, learn: Array, order: Any = None) -> Array:
        """Run an admitted chunk, wholly or not at all."""
        first = self._engine is None
        if first:
            if hasattr(X, "columns"):
                check_columns(self, X, reset=True)
            self._start(Layout(_type_of(rows, y), rows.shape[1]))
        engine = self._running()
        backup = [] if first else [(array, array.copy()) for array in engine.arrays if array.size]
        output = np.empty((len(engine.learners), len(y)), double_of(self._layout.dtype))
        unmet = engine.state["totals"][:, UNMET]
        try:
            failed = engine.run(rows, y, learn, output, order)
            if failed < 0 and not _is_within(engine.state["weights"].reshape(-1), 1e150):
                failed = len(y) - 1
            if failed >= 0:
                pegasos = engine.rule.schedule == PEGASOS
                raise DivergenceError(
                    f"{type(self).__name__} diverged at sample {engine.counts[_SEEN] + failed} of "
                    "the stream, and is as it was before this call. "
                    + ("Raise alpha." if pegasos else "Lower step_size, or standardise X.")
                )
            if n_unmet := int(unmet.sum()):
                unmet[:] = 0
                warnings.warn(
                    f"In {n_unmet:,} step(s), the prox or projection in the preconditioner's "
                    f"metric had not converged after {MAX_ITER:,} iterations. Standardise X, or "
                    "raise regularization.",
                    ConvergenceWarning,
                    stacklevel=3,
                )
        except BaseException:  # a user's own term may raise anything
            for array, before in backup:
                array[...] = before
            if first:
                self.reset()
            raise
        engine.counts[_SEEN] += len(y)
        return output

    def _scores(self, X: Any) -> Array:
        """A column for each learner."""
        weights = self._running().weights()
        rows = _close_gaps("X", self._read_rows(X, strict=True), None, _LARGEST["d"])[0]
        return np.asarray(rows @ weights[:, :-1].T + weights[:, -1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _type_of(rows: Any, targets: Array) -> np.dtype:
    """The type of a stream that begins so. The places of labels make it double precision."""
    return np.promote_types(rows.dtype, targets.dtype)


def _is_complex(*arrays: Any) -> bool:
    return any(array.dtype.kind == "c" for array in arrays)


def _as_csr(X: Any) -> Any:
    """Sorted, with no entry twice. Compiled loops check no bounds, so the indices are checked."""
    if X.ndim != 2:
        return X
    given = X.tocsr()
    try:
        rows = sparse.csr_array((as_floats("X", given.data), given.indices, given.indptr), X.shape)
        rows.check_format()
    except ValueError as error:
        raise InputError(f"X is not a valid sparse matrix: {error}") from None
    if not given.has_canonical_format:  # which SciPy remembers
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


@compiled(allocates=False)
def _is_within(values: Array, largest: float) -> bool:
    return all_within(values, largest)


def _close_gaps(name: str, table: Any, omit: bool | None, largest: float) -> tuple[Any, Any]:
    """Refuse gaps or zero them, and say which rows had none. With None, omitting is no remedy."""
    values = table.data if sparse.issparse(table) else table
    if values.dtype == float and values.flags.carray:
        if _is_within(values.reshape(-1), largest):
            return table, True
    elif not values.size or all(
        -largest <= float(part.min()) <= float(part.max()) <= largest
        for part in ((values.real, values.imag) if _is_complex(values) else (values,))
    ):
        return table, True
    finite = np.isfinite(values)
    if not omit:
        remedy = (
            "." if omit is None else '; nan_policy="omit" skips the rows of those that are not.'
        )
        _refuse(name, table, ~finite, f"Every value must be finite{remedy}")
    large = finite & (abs(values) > np.float64(largest))
    _refuse(name, table, large, f"Magnitudes up to {largest:g} are taken; rescale the data.")
    closed = np.where(finite, values, 0)
    if not sparse.issparse(table):
        return closed, finite.reshape(len(finite), -1).all(axis=1)
    whole = np.diff(np.r_[0, np.cumsum(~finite)][table.indptr]) == 0
    return sparse.csr_array((closed, table.indices, table.indptr), table.shape), whole


def _refuse(name: str, table: Any, bad: Array, expected: str) -> None:
    if not sparse.issparse(table):
        refuse_first(name, table, bad, expected)
    elif bad.any():
        at = bad.argmax()
        where = f"{name}[{table.indptr.searchsorted(at, 'right') - 1}, {table.indices[at]}]"
        refuse_first(where, np.asarray(table.data[at]), np.array(True), expected)
