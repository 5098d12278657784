"""Diffusion with exact gradients, from known moments."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from siglearn.adaptive._diffusion_loop import ATC, CTA
from siglearn.adaptive._graph import Matrix
from siglearn.convex._result import Result, ratio
from siglearn.core.arrays import as_doubles
from siglearn.core.errors import DivergenceError, InputError
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import length
from siglearn.core.typing import Array

_BLOWN_UP = 1e8  # times the first move


class Plan(NamedTuple):
    """The checked parameters of a network. ``steps`` is None if they are left to the default."""

    method: int
    combination: Matrix
    sharing: Matrix
    steps: Array | None
    decay: float
    offset: float


def descend(plan: Plan, R: ArrayLike, p: ArrayLike, monitor: Monitor) -> Result:
    """Iterate from zero until the nodes' estimates stop moving."""
    R, p = _check_moments(R, p, plan.combination.shape[0])
    shared_R = (plan.sharing.T @ R.reshape(len(R), -1)).reshape(R.shape)
    shared_p = plan.sharing.T @ p
    steps, mixing = _check_steps(plan, shared_R)[:, None], plan.combination.T
    w, first = np.zeros(p.shape, np.result_type(R, p)), 0.0
    while True:
        shrink = (monitor.n_iter + 1 + plan.offset) ** -plan.decay
        at = mixing @ w if plan.method == CTA else w
        move = shrink * steps * (shared_p - np.einsum("kij,kj->ki", shared_R, at))
        if plan.method == ATC:
            new = mixing @ (w + move)
        else:
            new = (at if plan.method == CTA else mixing @ w) + move
        # Measured per unit of step, so that a shrinking step cannot pass for convergence.
        pace, w = length(new - w) / shrink, new
        first = first or length(move) / shrink
        if not pace <= _BLOWN_UP * first:
            raise DivergenceError(
                f"gradient_descent diverged at iteration {monitor.n_iter + 1}. Use a smaller "
                f'step_size than {steps.max():g}, or method="atc".'
            )
        cost = np.vdot(w, np.einsum("kij,kj->ki", R, w) - 2 * p).real / len(w)
        if monitor.stops(cost, ratio(pace, first)):
            return Result.of(w, monitor)


def _check_moments(R: ArrayLike, p: ArrayLike, n_nodes: int) -> tuple[Array, Array]:
    R, p = as_doubles("R", R, 3), as_doubles("p", p, 2)
    if len(p) != n_nodes or R.shape != (*p.shape, p.shape[1]):
        raise InputError(
            f"For {n_nodes} nodes, R must have shape ({n_nodes}, L, L) and p "
            f"({n_nodes}, L), but they have {R.shape} and {p.shape}."
        )
    slack = 1e-6 * abs(R).max(axis=(1, 2))
    lopsided = abs(R - R.conj().swapaxes(1, 2)).max(axis=(1, 2)) > slack
    if (bad := lopsided | (np.linalg.eigvalsh(R)[:, 0] < -slack)).any():
        raise InputError(f"R[{bad.argmax()}] must be Hermitian, with no negative eigenvalue.")
    return R, p


def _check_steps(plan: Plan, shared_cov: Array) -> Array:
    largest = np.linalg.eigvalsh(shared_cov)[:, -1]
    if largest.max() <= 0:
        raise InputError("R is zero at every node, so nothing can be learned.")
    first_shrink = (1 + plan.offset) ** -plan.decay
    if plan.steps is None:
        # Consensus also feeds back through A, whose eigenvalues reach down to 2 min Aₖₖ − 1.
        room = 1 if plan.method in (ATC, CTA) else plan.combination.diagonal().min() or 1
        return np.full(len(largest), room / largest.max() / first_shrink)
    if not plan.decay and (unstable := plan.steps * largest >= 2).any():
        k = unstable.argmax()
        raise InputError(
            f"step_size is {plan.steps[k]:g} at node {k}, but must be below {2 / largest[k]:g}: "
            "2 over the largest eigenvalue of the covariance that it adapts on."
        )
    return plan.steps
