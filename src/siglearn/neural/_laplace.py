"""Laplace's approximation: a Gaussian posterior around the trained weights, and the evidence.

The prior of every weight and bias is N(0, 1/α). With β the precision of the noise, the posterior's
is A = αI + βΣJᵀJ, and a prediction varies as the network's tangent does: J A⁻¹ Jᵀ.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.neural import _curvature
from siglearn.neural._base import check_stored
from siglearn.neural._costs import Squared, unit_directions
from siglearn.neural._network import Network
from siglearn.neural._plan import Plan
from siglearn.neural._torch import Place, Tensor, array, blocks, torch
from siglearn.neural._training import Task, Trained, train

# The evidence has local peaks. From a weak prior a network can stay on one that fits the noise, and
# from a strong one it can be flattened before it has learned.
_FIRST_PRECISIONS = 0.01, 10.0
_FALLS = 3  # MacKay's rules ignore how the curvature moves, and can lead downhill for ever
_ROUNDS = 20  # of training, after the first
_SETTLED = 0.05  # a relative change in α and β that no prediction would show
_LEAST_NOISE = 1e-10  # of the target's variance
_MOST_WEIGHTS, _MOST_WORK = 5000, 5e10  # for a whole matrix to be chosen


class Posterior(NamedTuple):
    """The covariance of the scaled network's weights, as ``root``ᵀ``root`` or in factors.

    Only the weights at the places ``kept`` vary. Each layer's factors are the eigenvectors on the
    side of its inputs and of its outputs, and the variance along each pair of them.
    """

    kept: Array
    root: Array | None
    factors: list[tuple[Array, Array, Array]] | None

    def output_cov(self, network: Network, theta: Array, X: Array, place: Place) -> Array:
        """The covariance of the outputs of each row, of shape (rows, outputs, outputs)."""
        weights, n_outputs = place.tensor(theta), network.shapes[-1][1]
        root = None if self.root is None else place.tensor(self.root)
        kept = place.tensor(self.kept)
        factors = [[place.tensor(part) for part in layer] for layer in self.factors or ()]
        parts = []
        for rows in blocks(len(X), n_outputs * (network.width if factors else network.size)):
            found = _curvature.signals(network, weights, place.tensor(X[rows]), unit_directions)
            if root is not None:
                spread = _curvature.jacobian(found).index_select(2, kept) @ root.T
            else:
                layers = zip(found, factors, strict=True)
                spread = torch.cat(
                    [d @ V * ((y @ U).square() @ S).sqrt() for (y, d), (U, V, S) in layers], dim=2
                )
            parts.append(array(torch.einsum("knw,lnw->nkl", spread, spread)))
        return np.concatenate(parts)

    def check(self, network: Network) -> None:
        """Hold what came from a file to the network."""
        kept = np.asarray(self.kept)
        if kept.dtype.kind != "i" or kept.ndim != 1 or ((kept < 0) | (kept >= network.size)).any():
            raise InputError("The stored posterior names weights that the network lacks.")
        if self.factors is None:
            check_stored(root=(self.root, (len(kept),) * 2))
            return
        for (U, V, S), ((n, m), _) in zip(self.factors, network.shapes, strict=True):
            check_stored(inputs=(U, (n + 1,) * 2), outputs=(V, (m, m)), variances=(S, (n + 1, m)))


class Belief(NamedTuple):
    """A posterior, the variances that it rests on, and its evidence. All are in scaled units."""

    posterior: Posterior
    prior_var: float
    noise_var: Array | None
    log_evidence: float
    effective_dof: float


class Laplace(NamedTuple):
    """The settings. A variance that is None is learned from the evidence."""

    curvature: str
    prior_var: float | None
    noise_var: Array | None

    def fit(
        self, task: Task, start: Array, plan: Plan, rng: np.random.Generator
    ) -> tuple[Trained, Belief]:
        """The run with the higher evidence, from a weak prior and from a strong one."""
        alphas = _FIRST_PRECISIONS if self.prior_var is None else [1 / self.prior_var]
        runs = [self._climb(task, start, alpha, plan, rng) for alpha in alphas]
        return min(runs, key=lambda run: run[0].score)

    def _climb(
        self, task: Task, start: Array, alpha: float, plan: Plan, rng: np.random.Generator
    ) -> tuple[Trained, Belief]:
        """Train and re-estimate the variances in turn. The rounds share ``max_iter``.

        The one with the highest evidence is kept.
        """
        whole, regression = self._is_whole(task), isinstance(task.loss, Squared)
        beta = np.ones(task.network.shapes[-1][1]) if self.noise_var is None else 1 / self.noise_var
        learns = self.prior_var is None or (regression and self.noise_var is None)
        stop = plan.settled(len(task.examples.X))
        budget = plan.limits.max_iter or 2 * stop.max_iter
        share, objective = -(-budget // 2) if learns else budget, list[float]()
        best: tuple[Array, Belief] | None = None
        while True:
            limits = plan.limits._replace(max_iter=min(share, budget - len(objective)))
            run = train(_penalised(task, alpha, beta), start, replace(plan, limits=limits), rng)
            start, objective = run.theta, objective + run.objective
            belief, new_alpha, new_beta = _approximate(
                task, start, alpha, beta, whole, plan.device.exact
            )
            if best is None or belief.log_evidence > best[1].log_evidence:
                best, n_falls = (start, belief), -1
            n_falls += 1
            old = np.r_[alpha, beta]
            alpha = new_alpha if self.prior_var is None else alpha
            beta = new_beta if self.noise_var is None else beta
            steady = run.converged and abs(np.log(np.r_[alpha, beta] / old)).max() < _SETTLED
            converged = bool(steady or (n_falls >= _FALLS and stop.tol))
            if converged or len(objective) >= budget:
                return Trained(best[0], objective, [], converged, -best[1].log_evidence), best[1]
            plan = replace(plan, limits=plan.limits._replace(patience=stop.patience))
            share = max(budget // (2 * _ROUNDS), 2 * stop.patience)

    def at(self, task: Task, theta: Array, place: Place, *, learns_noise: bool) -> Belief:
        """The posterior around given weights, starting from given variances."""
        (alpha, beta), whole = self._precisions(), self._is_whole(task)
        for _turn in range(3 if learns_noise else 1):
            belief, _, beta = _approximate(task, theta, alpha, beta, whole, place)
        return belief

    def penalised(self, task: Task) -> Task:
        """The task of finding the posterior's peak, if the variances are given."""
        return _penalised(task, *self._precisions())

    def _precisions(self) -> tuple[float, Array]:
        assert self.prior_var is not None
        return 1 / self.prior_var, np.ones(1) if self.noise_var is None else 1 / self.noise_var

    def _is_whole(self, task: Task) -> bool:
        """Whether the curvature is one matrix. One that would not fit is refused."""
        size = task.network.size if task.mask is None else int(task.mask.sum())
        work = len(task.examples.X) * task.network.shapes[-1][1] * size**2
        small = size <= _MOST_WEIGHTS and work <= _MOST_WORK
        if self.curvature == "full" or (self.curvature == "auto" and small):
            _curvature.check_matrix(size, "The posterior", 'Pass curvature="kronecker".')
            return True
        need = 24 * sum((shape[0] + 1) ** 2 + n**2 for shape, n in task.network.shapes)
        check_memory(need, "The posterior", "Use fewer columns, or narrower layers.")
        return False


def _penalised(task: Task, alpha: float, beta: Array) -> Task:
    """The negative log posterior, over a factor that keeps its size and so suits any step size."""
    unit = float(beta.max())
    loss = Squared(beta / unit) if isinstance(task.loss, Squared) else task.loss
    decay = np.full(task.network.size, alpha / (unit * task.examples.total))
    return replace(task, loss=loss, decay=decay)


def _approximate(
    task: Task, theta: Array, alpha: float, beta: Array, whole: bool, place: Place
) -> tuple[Belief, float, Array]:
    """The posterior at θ; and the α and β that would raise its evidence, by MacKay's rules."""
    examples, regression = task.examples, isinstance(task.loss, Squared)
    if regression:
        task = replace(task, loss=Squared(beta))
    problem, weights, n = task.problem(place), place.tensor(theta), examples.total
    kept = np.arange(len(theta)) if task.mask is None else np.flatnonzero(task.mask)
    if whole:
        matrix = _curvature.whole(problem, weights, place.tensor(kept)).mul_(n)
        posterior, log_ratio, dof = _from_matrix(matrix, alpha, kept)
    else:
        posterior, log_ratio, dof = _from_factors(_curvature.factors(problem, weights), n, alpha)
    norm = float(theta @ theta)
    evidence = -n * problem.mean_loss(weights, problem.rows) - (alpha * norm + log_ratio) / 2
    # Where the data say nothing, both would go to zero together.
    new_alpha = float(np.clip((dof + 1e-3) / (norm + 1e-6), 1e-6, 1e6))
    if not regression:
        return Belief(posterior, 1 / alpha, None, evidence, dof), new_alpha, beta
    evidence += n * float(np.log(beta / (2 * math.pi)).sum()) / 2
    errors = task.network.run(task.network.layers(theta), examples.X, place) - examples.Y
    used: Any = dof
    if len(beta) > 1:  # each output's share of the degrees of freedom is its rows' leverage
        cov = posterior.output_cov(task.network, theta, examples.X, place)
        used = n * beta * np.average(np.einsum("nkk->nk", cov), 0, examples.weights)
    noise = n * np.average(errors**2, 0, examples.weights) / np.maximum(n - used, 1)
    belief = Belief(posterior, 1 / alpha, 1 / beta, evidence, dof)
    return belief, new_alpha, 1 / np.maximum(noise, _LEAST_NOISE)


def _from_matrix(matrix: Tensor, alpha: float, kept: Array) -> tuple[Posterior, float, float]:
    """The posterior, ln|A/α|, and the number of directions that the data determine."""
    # Rounding can take an eigenvalue below zero by a few units of the largest one's last place.
    floor = max(alpha, 1e-14 * float(matrix.trace()))
    matrix.diagonal().add_(floor)
    lower = torch.linalg.cholesky(matrix)
    identity = matrix.zero_().fill_diagonal_(1)
    root = array(torch.linalg.solve_triangular(lower, identity, upper=False, out=identity))
    log_ratio = 2 * float((lower.diagonal() / math.sqrt(floor)).log().sum())
    dof = max(len(kept) - floor * float(np.vdot(root, root)), 0.0)
    return Posterior(kept, root, None), log_ratio, dof


def _from_factors(
    factors: list[tuple[Tensor, Tensor]], n: float, alpha: float
) -> tuple[Posterior, float, float]:
    layers, log_ratio, dof = [], 0.0, 0.0
    for inputs, outputs in factors:
        (a, U), (g, V) = torch.linalg.eigh(inputs), torch.linalg.eigh(outputs)
        curvature = n * np.outer(array(a).clip(0), array(g).clip(0))
        layers.append((array(U), array(V), 1 / (curvature + alpha)))
        log_ratio += np.log1p(curvature / alpha).sum()
        dof += np.sum(curvature / (curvature + alpha))
    return Posterior(np.empty(0, np.int64), None, layers), float(log_ratio), float(dof)
