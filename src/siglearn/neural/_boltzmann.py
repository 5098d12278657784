"""A restricted Boltzmann machine's units, energy and Gibbs sampling.

    E(v, h) = e(v; c) + e(h; b) − hᵀWv

where e(x; a) is −aᵀx for binary units and ½‖x − a‖² for Gaussian ones. Given the past frames u, the
biases are c + Au and b + Du.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from siglearn.neural._torch import Random, Tensor, torch

KINDS = "binary", "gaussian"

_LOG_ROOT = math.log(2 * math.pi) / 2


@dataclass(frozen=True)
class Units:
    """One layer. Its biases are a vector, or a row for each case."""

    binary: bool
    bias: Tensor

    def mean(self, drive: Tensor) -> Tensor:
        """The expected states, given the other layer's ``drive``, which is used up."""
        total = drive.add_(self.bias)
        return total.sigmoid_() if self.binary else total

    def sample(self, mean: Tensor, random: Random) -> Tensor:
        """States with that mean."""
        return random.bits(mean) if self.binary else random.normal(mean).add_(mean)

    def energy(self, states: Tensor) -> Tensor:
        """e(x; a) of each row."""
        if self.binary:
            return -(states * self.bias).sum(dim=-1)
        return (states - self.bias).square().sum(dim=-1) / 2

    def log_sum(self, drive: Tensor) -> Tensor:
        """Ln Σ exp(driveᵀx − e(x; a)), over all the states x."""
        if self.binary:
            return torch.nn.functional.softplus(drive + self.bias, threshold=40).sum(dim=-1)
        return (drive * (self.bias + drive / 2) + _LOG_ROOT).sum(dim=-1)

    def shifted(self, by: Tensor) -> Units:
        """With more bias."""
        return replace(self, bias=self.bias + by)


@dataclass(frozen=True)
class Machine:
    """``weights`` is W, of shape (hidden, visible), and ``lags`` is A and D."""

    weights: Tensor
    visible: Units
    hidden: Units
    lags: tuple[Tensor, Tensor] | None = None

    def given(self, past: Tensor | None) -> Machine:
        """The plain machine that each row of past frames leads to."""
        if past is None or self.lags is None:
            return self
        A, D = self.lags
        return Machine(
            self.weights, self.visible.shifted(past @ A.T), self.hidden.shifted(past @ D.T)
        )

    def up(self, v: Tensor) -> Tensor:
        """E[h | v]."""
        return self.hidden.mean(v @ self.weights.T)

    def down(self, h: Tensor) -> Tensor:
        """E[v | h]."""
        return self.visible.mean(h @ self.weights)

    def gibbs(self, up: Tensor, n_sweeps: int, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        """Sweep from E[h | v]. Gives the last visible mean, the states drawn from it, and E[h]."""
        for _ in range(n_sweeps):
            down = self.down(self.hidden.sample(up, random))
            up = self.up(v := self.visible.sample(down, random))
        return down, v, up

    def free_energy(self, v: Tensor) -> Tensor:
        """F(v) = −ln Σₕ exp(−E(v, h))."""
        return self.visible.energy(v) - self.hidden.log_sum(v @ self.weights.T)

    def pseudo_likelihood(self, v: Tensor, places: Tensor | None = None) -> Tensor:
        """Σⱼ ln P(vⱼ | the rest) for binary units; or its one term j at each row's ``places``.

        A grey value counts as the chance of a 1.
        """
        drive, bias = v @ self.weights.T, self.visible.bias.expand_as(v)
        rows, total = torch.arange(len(v), device=v.device), torch.zeros_like(v[:, 0])
        for j in range(v.shape[1]) if places is None else [places]:
            own, column = v[rows, j], self.weights.T[j]
            off = drive - own[:, None] * column
            odds = bias[rows, j] + self.hidden.log_sum(off + column) - self.hidden.log_sum(off)
            total += own * odds - torch.nn.functional.softplus(odds, threshold=40)
        return total

    def continue_from(
        self, frames: Tensor, n_frames: int, n_sweeps: int, random: Random, which: int
    ) -> Tensor:
        """What follows some frames in time, as means (``which`` 0) or as states (1)."""
        past, found = frames.flip(0).reshape(1, -1), []
        for _ in range(n_frames):
            given = self.given(past)
            found.append(given.gibbs(given.up(past[:, : frames.shape[1]]), n_sweeps, random)[which])
            past = torch.cat([found[-1], past[:, : -frames.shape[1]]], dim=1)
        return torch.cat(found)

    def score_mismatch(self, v: Tensor) -> Tensor:
        """Hyvärinen's ½‖∇F‖² − ∇²F, over the number of Gaussian visible units. It needs no Z."""
        up = self.up(v)
        variances = up * (1 - up) if self.hidden.binary else torch.ones_like(up)
        squares = (v - self.down(up)).square().sum(dim=1)
        return (squares / 2 + variances @ self.weights.square().sum(dim=1)) / v.shape[1] - 1


@dataclass(frozen=True)
class Frames:
    """Visible states, and for a conditional machine the frames that came before each."""

    now: Tensor
    past: Tensor | None = None

    def __len__(self) -> int:
        return len(self.now)

    def take(self, rows: Tensor | slice) -> Frames:
        """Some of them."""
        return Frames(self.now[rows], None if self.past is None else self.past[rows])
