"""A Boltzmann machine's ln Z: exactly where a layer can be summed over, and else by annealing."""

from __future__ import annotations

import math
from dataclasses import replace

from siglearn.core.errors import InputError
from siglearn.neural._boltzmann import Machine, Units
from siglearn.neural._torch import Random, Tensor, blocks, torch

MOST_UNITS = 20
"""The largest layer whose states are all listed."""


def exact_work(machine: Machine) -> float:
    """The terms that `exact` adds up for one row of biases; infinite where it cannot."""
    (n_hidden, n_visible), visible, hidden = machine.weights.shape, machine.visible, machine.hidden
    if not (visible.binary or hidden.binary):
        return 0
    n = min(n_visible if visible.binary else math.inf, n_hidden if hidden.binary else math.inf)
    return 2**n * (n_hidden + n_visible - n) if n <= MOST_UNITS else math.inf


def exact(machine: Machine) -> Tensor:
    """Ln Z for each row of biases."""
    W, listed, summed = machine.weights, _by_row(machine.hidden), _by_row(machine.visible)
    if not (listed.binary or summed.binary):
        return _gaussian(machine)
    if not listed.binary or (summed.binary and W.shape[1] < W.shape[0]):
        W, listed, summed = W.T, summed, listed
    powers, totals = 2 ** torch.arange(len(W), device=W.device), []
    for part in blocks(2 ** len(W), len(listed.bias) * sum(W.shape)):
        numbers = torch.arange(part.start, min(part.stop, 2 ** len(W)), device=W.device)
        states = (numbers[:, None] // powers % 2).to(W.dtype)
        totals.append((summed.log_sum(states @ W) - listed.energy(states)).logsumexp(dim=1))
    return torch.stack(totals).logsumexp(dim=0)


def _gaussian(machine: Machine) -> Tensor:
    """With h summed out, v is Gaussian with the precision I − WᵀW."""
    W, b, c = machine.weights, machine.hidden.bias, machine.visible.bias
    root, failed = torch.linalg.cholesky_ex(torch.ones_like(W[0]).diag() - W.T @ W)
    if failed:
        raise InputError(
            "Two Gaussian layers have no density unless the norm of the weights is below 1, and "
            f"it is {float(torch.linalg.matrix_norm(W, 2)):.6g}. Use binary hidden_units."
        )
    pull = (c + b @ W).reshape(-1, W.shape[1])
    squares = torch.linalg.solve_triangular(root, pull.T, upper=False).square().sum(dim=0)
    volume = sum(W.shape) * math.log(2 * math.pi) / 2 - root.diagonal().log().sum()
    return volume + (squares - c.square().sum(dim=-1)) / 2


def annealed(
    machine: Machine, center: Tensor, n_chains: int, n_steps: int, random: Random
) -> tuple[Tensor, Tensor]:
    """Ln Z for each row of biases, and its standard error, by annealed importance sampling.

    The chains start from independent visible units whose mean is ``center``. The hidden units see
    βv + (1 − β)·center, so that they are driven about as hard at β = 0 as they will be at 1.
    """
    W, hidden, visible = machine.weights, _by_row(machine.hidden), _by_row(machine.visible)
    center = center.expand_as(visible.bias[:, 0])[:, None]
    base = replace(visible, bias=center.logit() if visible.binary else center)
    resting = center @ W.T
    v = base.sample(center.expand(-1, n_chains, -1), random)
    logs = (base.log_sum(0 * center) + hidden.log_sum(resting)).expand(-1, n_chains).clone()
    before = base
    for step in range(n_steps):
        beta, old = (step + 1) / n_steps, step / n_steps
        now, swing = replace(visible, bias=base.bias.lerp(visible.bias, beta)), v @ W.T - resting
        drive = resting + beta * swing
        logs += hidden.log_sum(drive) - hidden.log_sum(resting + old * swing)
        logs += before.energy(v) - now.energy(v)
        h, before = hidden.sample(hidden.mean(drive), random), now
        v = now.sample(now.mean((beta * h) @ W), random)
    estimate = logs.logsumexp(dim=1) - math.log(n_chains)
    return estimate, (logs - estimate[:, None]).exp().std(dim=1) / math.sqrt(n_chains)


def _by_row(units: Units) -> Units:
    """With biases of shape (rows, 1, units), for many states of each row."""
    return replace(units, bias=units.bias.reshape(-1, 1, units.bias.shape[-1]))
