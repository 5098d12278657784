"""Setting an online learner up, and running it down a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from siglearn.adaptive._online_dense import Metric, dense_steps
from siglearn.adaptive._online_lazy import LazyTerms, flush, lazy_steps
from siglearn.adaptive._online_rule import (
    ADAGRAD,
    ADAGRAD_FULL,
    N_TOTALS,
    NEWTON,
    OWN,
    PEGASOS,
    SCALE,
    SQUARED,
    STEPS,
    Rule,
    make_rule,
)
from siglearn.adaptive._online_terms import Objects, Terms, encode_penalty
from siglearn.convex._balls import Ball
from siglearn.convex._constraint_steps import encode_constraint
from siglearn.convex._flat_sets import Box
from siglearn.convex._foreign import Foreign, as_function
from siglearn.convex._function import Function, Zero
from siglearn.convex._losses import Loss
from siglearn.convex._set import ConvexSet, LevelSet
from siglearn.core.arrays import double_of
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_memory
from siglearn.core.stream import Engine, Layout
from siglearn.core.typing import Array

_BLOCK = 2**18  # numbers converted at a time, which every class then finds in the cache


@dataclass(kw_only=True)
class OnlineEngine(Engine):
    """Independent learners on the same rows. Each has one row of every array but ``counts``."""

    rule: Rule
    loss: Function
    of_margin: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self.learners = list(zip(*self.arrays, strict=True))
        self.counts = np.zeros(2, np.int64)
        self.state = self.state | {"counts": self.counts}

    def run(self, X: Any, y: Array, learn: Array, output: Array, order: Array | None) -> int:
        """Take the rows as they are, or in ``order``. Give the first at which any diverged, or −1.

        ``y`` holds targets or, if it is of integers, the place of each row's class.
        """
        n, p = X.shape
        dtype, lazy = output.dtype, self.loop is lazy_steps
        size = max(_BLOCK * n // max(X.size if lazy else n * p, n), 1)
        for start in range(0, n, size):
            span = slice(start, start + size)
            rows = span if order is None else order[span]
            table = _as_runs(X, rows, dtype) if lazy else (_as_dense(X[rows], dtype),)
            failures = []
            for k, state in enumerate(self.learners):
                targets = _plain(self.targets(y[rows], k), dtype)
                at = self.loop(
                    *table, targets, learn[rows], output[k, span], *self.constants, state
                )
                failures += [start + at] * (at >= 0)
            if failures:
                return min(failures)
        return -1

    def targets(self, y: Array, k: int) -> Array:
        """What learner k is to predict. Of two classes, the one learner takes the second as +1."""
        return 2.0 * (y == k + (len(self.learners) == 1)) - 1 if y.dtype.kind == "i" else y

    def weights(self) -> Array:
        """A row for each learner: the coefficients that it predicts with, then the intercept."""
        found = []
        for state in self.learners:
            if self.loop is lazy_steps:  # on a copy, so that looking changes no later rounding
                state = tuple(array.copy() for array in state)
                flush(self.constants[0], self.constants[1], state)
            weights, totals, sums = state[:3]
            count = totals[STEPS] - self.rule.average_from + 1
            found.append(sums / count if sums.size and count > 0 else weights)
        return np.array(found)


def _plain(array: Array, dtype: np.dtype) -> Array:
    """Give every block one Numba type, so that none sets off another compilation."""
    return (
        array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")
    )


def _as_dense(block: Any, dtype: np.dtype) -> Array:
    return _plain(block.toarray() if sparse.issparse(block) else block, dtype)


def _as_runs(X: Any, rows: Any, dtype: np.dtype) -> tuple[Array, Array | None, Array]:
    """The values of some rows, their columns unless they are dense, and where each row starts."""
    if not sparse.issparse(X):
        values = _plain(X[rows], dtype).ravel()
        return values, None, np.arange(0, values.size + 1, X.shape[1])
    if not isinstance(rows, slice):
        X, rows = X[rows], slice(0, len(rows))
    starts = X.indptr[rows.start : rows.stop + 1].astype(np.int64)
    held = slice(starts[0], starts[-1])  # SciPy's own slicing would cost as much as the learning
    return _plain(X.data[held], dtype), X.indices[held].astype(np.uint32), starts - starts[0]


def as_set(constraint: Any) -> Any:
    """One of our sets as it is, and a user's own behind the same face."""
    if constraint is None:
        return Zero()
    if isinstance(constraint, ConvexSet) and type(constraint).__module__.startswith("siglearn."):
        return constraint
    if isinstance(constraint, type) or not hasattr(constraint, "project"):
        raise InputError(
            "constraint must be one set of siglearn.convex, or an object with project(x), "
            f"but is {constraint!r}."
        )
    return _OwnSet("constraint", constraint)


class _OwnSet(Foreign):
    def _project(self, x: Array) -> Array:
        return self._like("projection", self.given.project(x.copy()), x)


def build_engine(model: Any, layout: Layout, n_learners: int, classifies: bool) -> OnlineEngine:
    """Check a learner's parameters, and choose the cheapest loop that can follow them."""
    p, dtype = layout.n_inputs, double_of(layout.dtype)
    check_memory(64 * n_learners * p, f"A model of {n_learners * p:,} weights", "Use fewer inputs.")
    origin = np.zeros(p, dtype)
    loss = model._default_loss() if model.loss is None else model.loss
    loss = as_function("loss", loss, "gradient")._ready(origin[:1])
    of_margin = loss._of_margin if isinstance(loss, Loss) else _takes_margin(loss, classifies)
    if of_margin and not classifies:
        raise InputError(f"loss is {model.loss!r}, which scores labels. Use OnlineClassifier.")
    penalty = as_function("penalty", model.penalty, "prox")._ready(origin)
    constraint = as_set(model.constraint)._ready(origin)
    encoded = encode_penalty(penalty, origin)
    parts: Any = encoded or encode_penalty(Zero(), origin)
    levels, *groups = parts
    rule = make_rule(model, loss, ridge := float(levels[1].min()))
    levels[1] += -ridge if rule.schedule == PEGASOS else rule.alpha
    if isinstance(constraint, LevelSet) and rule.preconditioner:
        raise InputError("A preconditioner needs an exact projection, which a LevelSet lacks.")
    elastic = encoded is not None and not groups[0].size

    def zeros(*shape: int, kind: Any = dtype) -> Array:
        what = f"The state for {n_learners * p:,} weights"
        remedy = 'Use preconditioner=None or "adagrad", without average_gradients.'
        check_memory(4 * dtype.itemsize * n_learners * np.prod(shape, dtype=float), what, remedy)
        return np.zeros((n_learners, *shape), kind)

    state = {
        "weights": zeros(p + 1),
        "totals": zeros(N_TOTALS, kind=float),
        "sums": zeros((p + 1) * bool(rule.average_from)),
        "squares": zeros((p + 1) * (rule.preconditioner in (ADAGRAD, ADAGRAD_FULL)), kind=float),
    }
    state["totals"][:, SCALE] = 1
    common: dict[str, Any] = {"rule": rule, "loss": loss, "of_margin": of_margin}
    if elastic and (lazy := _lazy_terms(rule, levels, constraint)):
        state["paid"] = zeros(p * bool(lazy.levels.size), kind=float)
        return OnlineEngine(loop=lazy_steps, constants=(rule, lazy), state=state, **common)

    q = {ADAGRAD_FULL: p, NEWTON: p + 1}.get(rule.preconditioner, 0)
    n_past = rule.window and (p + 1 if rule.kind == SQUARED else rule.window)
    state |= {
        "gradient": zeros(p + 1),
        "velocity": zeros((p + 1) * bool(rule.momentum)),
        "past": zeros(n_past, p + 2),
        "matrix": zeros(q, q),
    }
    sets = encode_constraint(model.constraint, origin)
    terms = Terms(
        levels,
        groups[0],
        groups[1],
        groups[2],
        penalized=bool(levels.any()) or not elastic,
        constrained=model.constraint is not None,
        elastic=elastic,
        boxed=isinstance(constraint, Box),
    )
    objects = Objects(loss, Zero() if encoded else penalty, constraint, of_margin)
    if terms.constrained:
        objects.apply(True, origin, 1.0, terms)
        state["weights"][:, :p] = origin
    metric = Metric(np.zeros((q, q), dtype), np.zeros(q or p), np.zeros((5, p + 1), dtype))
    own = rule.kind == OWN or encoded is None or sets is None
    loop = dense_steps.py_func if own else dense_steps  # type: ignore[attr-defined]
    sets = sets if terms.constrained else None
    constants = rule, terms, sets, metric if rule.preconditioner else None, objects if own else None
    return OnlineEngine(loop=loop, constants=constants, state=state, **common)


def _takes_margin(loss: Any, classifies: bool) -> bool:
    """An envelope or a sum goes by the loss in it, and a user's own by the kind of model."""
    parts = [loss.given] if isinstance(loss, Foreign) else []
    parts += loss.get_params().values()
    known = [part._of_margin for part in parts if isinstance(part, Loss)]
    return any(known) if known else classifies


def _lazy_terms(rule: Rule, levels: Array, constraint: Any) -> LazyTerms | None:
    """The terms, if a step can leave alone the weights of the inputs that are zero."""
    if rule.kind == OWN or rule.momentum or rule.window or rule.batch_size > 1:
        return None
    ridge = 0.0 if rule.preconditioner else float(levels[1, 0])
    if rule.preconditioner > ADAGRAD or (not rule.preconditioner and (levels[1] != ridge).any()):
        return None
    late = levels - [[0], [ridge]]
    if late.any() and rule.average_from:
        return None
    radius = np.inf
    if not isinstance(constraint, Zero):
        plain = isinstance(constraint, Ball) and constraint.center is constraint.weights is None
        if not plain or constraint.norm != 2 or rule.preconditioner or late.any():
            return None
        radius = constraint.radius
    return LazyTerms(late if late.any() else np.zeros((2, 0)), ridge, radius)
