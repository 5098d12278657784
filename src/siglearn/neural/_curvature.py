"""The Gauss-Newton curvature of a dense network's loss: whole, diagonal, or in Kronecker factors.

It is the mean of JᵀΛJ, for each row's Jacobian J and the loss's second derivative Λ. Unlike the
Hessian it is never negative, and at a good fit the two agree. A layer's part of a row of J is the
outer product of its inputs and its back-propagated δ, which all three forms start from.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

from siglearn.core.parameters import check_memory
from siglearn.neural._network import Dense, Network
from siglearn.neural._problem import Problem
from siglearn.neural._torch import Tensor, blocks, torch

Signals: TypeAlias = "list[tuple[Tensor, Tensor]]"
"""For each layer, its inputs and a 1, (rows, inputs + 1); and δ, (directions, rows, outputs)."""

_COPIES = 3  # a matrix, its factor and its inverse


def signals(
    network: Network, theta: Tensor, X: Tensor, directions: Callable[[Tensor], Tensor]
) -> Signals:
    """Propagate some directions in the space of the outputs back through the layers."""
    assert isinstance(network, Dense)
    trace: list[tuple[Tensor, Tensor]] = []
    outputs = network(theta.detach().requires_grad_(), X, trace=trace)
    sums = [z for _, z in trace]
    deltas = [
        torch.autograd.grad(outputs, sums, direction, retain_graph=True)
        for direction in directions(outputs.detach())
    ]
    return [
        (torch.nn.functional.pad(y.detach(), (0, 1), value=1), torch.stack(found))
        for (y, _), found in zip(trace, zip(*deltas, strict=True), strict=True)
    ]


def jacobian(found: Signals) -> Tensor:
    """The gradient of each direction's output, of shape (directions, rows, weights)."""
    return torch.cat([(y[:, :, None] * delta[:, :, None]).flatten(2) for y, delta in found], dim=2)


def check_matrix(size: int, who: str, remedy: str) -> None:
    """Refuse a whole curvature matrix that would not fit."""
    check_memory(_COPIES * 8 * size**2, f"{who}, on {size:,} weights,", remedy)


def whole(problem: Problem, theta: Tensor, kept: Tensor) -> Tensor:
    """The matrix, for the weights at the places ``kept``."""
    matrix = theta.new_zeros((len(kept), len(kept)))
    for found in _weighted(problem, theta, len(theta)):
        J = jacobian(found).flatten(0, 1)
        J = J if len(kept) == len(theta) else J.index_select(1, kept)
        matrix.addmm_(J.T, J)
    return matrix


def diagonal(problem: Problem, theta: Tensor) -> Tensor:
    """Its diagonal, at the price of a gradient for each output."""
    total = torch.zeros_like(theta)
    for found in _weighted(problem, theta, problem.network.width):
        total += torch.cat([(y.square().T @ d.square().sum(dim=0)).flatten() for y, d in found])
    return total


def factors(problem: Problem, theta: Tensor) -> list[tuple[Tensor, Tensor]]:
    """For each layer, A and G such that its block is about A ⊗ G.

    That is exact if the inputs and δ are independent, as in linear regression.
    """
    totals = [
        (theta.new_zeros((shape[0] + 1,) * 2), theta.new_zeros((n, n)))
        for shape, n in problem.network.shapes
    ]
    for part in blocks(len(problem), _n_outputs(problem) * problem.network.width):
        rows = problem.rows.take(part)
        roots = _root_shares(problem, rows.X, rows.weights)
        found = signals(problem.network, theta, rows.X, problem.loss.roots)
        for (A, G), (y, delta) in zip(totals, found, strict=True):
            A.addmm_((y * roots).T, y * roots)
            G.addmm_((flat := (delta * roots).flatten(0, 1)).T, flat)
    return totals


def _weighted(problem: Problem, theta: Tensor, width: int) -> Iterator[Signals]:
    """Blocks of signals whose outer products add up to the curvature."""
    for part in blocks(len(problem), _n_outputs(problem) * width):
        rows = problem.rows.take(part)
        roots = _root_shares(problem, rows.X, rows.weights)
        found = signals(problem.network, theta, rows.X, problem.loss.roots)
        yield [(y * roots, delta) for y, delta in found]


def _root_shares(problem: Problem, X: Tensor, weights: Tensor | None) -> Tensor:
    return ((X.new_ones(len(X)) if weights is None else weights) / len(problem)).sqrt()[:, None]


def _n_outputs(problem: Problem) -> int:
    return problem.network.shapes[-1][1]
