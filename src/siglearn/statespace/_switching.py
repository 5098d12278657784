"""A linear system that switches between modes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.probabilities import as_probabilities
from siglearn.core.sequence import State
from siglearn.core.stream import Layout
from siglearn.core.typing import Array
from siglearn.core.vectors import add_scaled, all_finite, copy, fill
from siglearn.statespace._bank import pool, step_bank
from siglearn.statespace._filter import StateFilter
from siglearn.statespace._kalman import KalmanFilter
from siglearn.statespace._loops import at, new_room
from siglearn.statespace._passes import failure, new_moments
from siglearn.statespace._results import SwitchingEstimates
from siglearn.statespace._roots import triangularize
from siglearn.statespace._system import System, Window


class Modes(NamedTuple):
    """Checked parameters. The stacks run over modes."""

    systems: list[System]
    stacks: Window
    means: Array
    roots: Array
    transition: Array
    initial_probs: Array


class SwitchingKalmanFilter(StateFilter[Modes, SwitchingEstimates]):
    """Interacting multiple models: a Markov chain picks which linear system acts at each step.

    One Kalman filter runs for each mode. Before a step, each restarts from the mixture of those
    that could lead to it. That approximates a posterior with exponentially many components, at the
    cost of M filters and O(M²d³) for mixing. It suits a target that manoeuvres, or a sensor that
    fails.

    Parameters
    ----------
    filters : sequence of KalmanFilter, or None
        One for each mode, with constant matrices and states of one size. None is one default
        filter.
    transition : array of shape (M, M) or None
        The probability of each mode after the row's. None stays with probability 0.95.
    initial_probs : array of shape (M,) or None
        None is uniform.

    Examples
    --------
    >>> from siglearn.statespace import KalmanFilter, SwitchingKalmanFilter
    >>> calm, wild = KalmanFilter(transition_cov=0.01), KalmanFilter(transition_cov=100)
    >>> SwitchingKalmanFilter([calm, wild]).filter([0, 0, 0, 20, 20]).probs.argmax(axis=1)[1:4]
    array([0, 0, 1])
    """

    def __init__(
        self,
        filters: Sequence[KalmanFilter] | None = None,
        *,
        transition: ArrayLike | None = None,
        initial_probs: ArrayLike | None = None,
    ) -> None:
        self.filters = filters
        self.transition = transition
        self.initial_probs = initial_probs

    def _filters(self) -> Sequence[KalmanFilter]:
        filters = [KalmanFilter()] if self.filters is None else self.filters
        listed = isinstance(filters, tuple | list) and len(filters)
        if not (listed and all(isinstance(f, KalmanFilter) for f in filters)):
            raise InputError(f"filters must be a list of KalmanFilter, but is {self.filters!r}.")
        return filters

    def _n_outputs(self) -> int:
        return max(f._n_outputs() for f in self._filters())

    def _prepare(self, layout: Layout) -> Modes:
        systems = [f._prepare(layout) for f in self._filters()]
        if any(system.dtype != layout.dtype for system in systems):
            systems = [
                f._prepare(layout._replace(dtype=np.dtype(complex))) for f in self._filters()
            ]
        if len(sizes := {len(system.prior.mean) for system in systems}) > 1:
            raise InputError(f"filters must have states of one size, but have {sorted(sizes)}.")
        for system in systems:
            if system.stacks.varies or len(system.prior.unknown):
                raise InputError("filters must have constant matrices, and no diffuse start.")
        *parts, correlated = zip(*(system.stacks for system in systems), strict=True)
        M = len(systems)
        leave = 0.05 / (M - 1) if M > 1 else 0.0
        A = leave + (1 - M * leave) * np.eye(M) if self.transition is None else self.transition
        start = np.full(M, 1 / M) if self.initial_probs is None else self.initial_probs
        return Modes(
            systems,
            Window._make([*map(np.concatenate, parts), any(correlated)]),
            np.array([system.prior.mean for system in systems]),
            np.array([system.prior.root for system in systems]),
            as_probabilities("transition", A, (M, M)),
            as_probabilities("initial_probs", start, (M,)),
        )

    def _prior_state(self, prepared: Modes) -> State:
        state = {"means": prepared.means, "roots": prepared.roots, "probs": prepared.initial_probs}
        return {"step": np.zeros(1, np.int64)} | {name: a.copy() for name, a in state.items()}

    def _advance(
        self, prepared: Modes, state: State, y: Array, controls: Any, **matrices: Any
    ) -> SwitchingEstimates:
        self._refuse(matrices)
        (n, k), (M, d), start = y.shape, prepared.means.shape, int(state["step"][0])
        windows, dtype = (
            [s.window(0, n, controls, {}) for s in prepared.systems],
            prepared.means.dtype,
        )
        push, offset = (np.stack(np.broadcast_arrays(*(w[i] for w in windows)), 1) for i in (5, 6))
        mean, cov = new_moments(n, d, dtype)
        out = mean, cov, np.empty((n, M)), np.empty(n)
        stacks = tuple(prepared.stacks._replace(push=push, offset=offset))
        arrays, room = (state["means"], state["roots"], state["probs"]), new_room(d, k, dtype, d)
        failed = _interact(
            y.astype(dtype), stacks, prepared.transition, arrays, start == 0, out, room
        )
        if failed >= 0:
            raise failure(-out[3][failed], start + failed)
        state["step"][0] = start + n
        return SwitchingEstimates(mean=mean, cov=cov, probs=out[2], step_log_likelihood=out[3])


@compiled
def _interact(y: Array, stacks: Any, A: Array, state: Any, first: bool, out: Any, room: Any) -> int:
    F, Q, root, H, R, push, offset, correlated = stacks
    (means, roots, probs), (mean, cov, history, log_likelihood) = state, out
    M, d = means.shape
    W, before = np.zeros((M * (d + 1) + d, d), y.dtype), (means.copy(), roots.copy())
    prior, scores = probs.copy(), np.zeros(M)
    for t in range(len(y)):
        if t or not first:
            _mix(means, roots, prior, probs, A, before, W)
        now = F, Q, root, H, R, push[at(push, t)], offset[at(offset, t)], correlated
        step_bank(y[t], now, means, roots, first and not t, scores, room)
        best, total = -np.inf, 0.0
        for j in range(M):
            scores[j] += np.log(prior[j])
            best = max(best, scores[j])
        for j in range(M):
            probs[j] = np.exp(scores[j] - best)
            total += probs[j]
        for j in range(M):
            history[t, j] = probs[j] = probs[j] / total
        log_likelihood[t] = best + np.log(total) if best > -np.inf else best
        pool(mean[t], cov[t], probs, means, roots)
        if not (all_finite(mean[t]) and all_finite(cov[t, 0])):
            return t
    return -1


@compiled(inline=True)
def _mix(
    means: Array, roots: Array, prior: Array, probs: Array, A: Array, before: Any, W: Array
) -> None:
    """Restart each filter from those that lead to it, and find the modes' ``prior``."""
    (M, d), (old_means, old_roots) = means.shape, before
    for i in range(M):
        copy(old_means[i], means[i])
        for c in range(d):
            copy(old_roots[i, c], roots[i, c])
    for j in range(M):
        prior[j] = 0
        for i in range(M):
            prior[j] += probs[i] * A[i, j]
        if prior[j] == 0:
            continue
        fill(means[j], 0)
        for i in range(M):
            add_scaled(means[j], probs[i] * A[i, j] / prior[j], old_means[i])
        for i in range(M):
            weight = np.sqrt(probs[i] * A[i, j] / prior[j])
            for a in range(d):
                W[M * d + i, a] = weight * (old_means[i, a] - means[j, a])
                for c in range(d):
                    W[i * d + c, a] = weight * old_roots[i, c, a]
        triangularize(roots[j], W, M * (d + 1), d, d)
