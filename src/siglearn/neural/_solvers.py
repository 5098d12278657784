"""The rules that move the weights. Each takes one epoch at a time, and changes θ in place."""

from __future__ import annotations

import importlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from siglearn.neural import _curvature
from siglearn.neural._network import Network
from siglearn.neural._problem import Problem
from siglearn.neural._torch import Tensor, torch

_TOLERATED_RISE = 1.04


@dataclass
class Solver(ABC):
    """A pass over the rows."""

    problem: Problem
    theta: Tensor
    step_size: float
    momentum: float
    batches: Callable[[], tuple[Tensor, ...]] | None  # None is all the rows at once

    default_step: ClassVar[float] = 0.01
    takes_batches: ClassVar[bool] = False
    second_order: ClassVar[bool] = False

    @classmethod
    def step_for(cls, network: Network) -> float:
        """The step size if none is given."""
        return cls.default_step

    @abstractmethod
    def epoch(self) -> float:
        """Move θ, and give the cost."""


class _Stochastic(Solver):
    """A step for each batch. The cost is the mean of the batches' losses as they were met."""

    takes_batches = True

    @abstractmethod
    def _step(self, gradient: Tensor) -> None: ...

    def epoch(self) -> float:
        problem, total = self.problem, self.theta.new_zeros(())
        batches = [problem.rows] if self.batches is None else map(problem.rows.take, self.batches())
        for rows in batches:
            loss, gradient = problem.gradient(self.theta, rows)
            total += loss
            self._step(gradient)
        return float(total / len(problem) + problem.penalty.value(self.theta))


@dataclass
class _Adam(_Stochastic):
    @classmethod
    def step_for(cls, network: Network) -> float:
        """Adam moves every weight about as far, and weights are of the order of 1/√fan-in."""
        fan_in = max(math.prod(shape) / n for shape, n in network.shapes)
        return float(f"{min(0.06 / math.sqrt(fan_in), 0.01):.1g}")

    def __post_init__(self) -> None:
        # PyTorch's optimiser classes first import its compiler, which takes over a second.
        self._adam = importlib.import_module("torch.optim.adam").adam
        self._moments = [torch.zeros_like(self.theta)], [torch.zeros_like(self.theta)]
        self._count = torch.zeros((), dtype=torch.float32, device=self.theta.device)

    def _step(self, gradient: Tensor) -> None:
        self._adam(
            *([self.theta], [gradient], *self._moments, [], [self._count]),
            **{"lr": self.step_size, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8},
            **{"weight_decay": 0.0, "amsgrad": False, "maximize": False, "fused": True},
        )


@dataclass
class _Momentum(_Stochastic):
    nesterov: ClassVar[bool] = False

    def __post_init__(self) -> None:
        ahead = self.nesterov and self.momentum > 0
        self._rule = torch.optim.SGD([self.theta], self.step_size, self.momentum, nesterov=ahead)

    def _step(self, gradient: Tensor) -> None:
        self.theta.grad, self._rule.param_groups[0]["lr"] = gradient, self.step_size
        self._rule.step()


class _Nesterov(_Momentum):
    nesterov = True


@dataclass
class _FullBatch(Solver):
    """Keeps the cost and the gradient at θ, and the last step."""

    def __post_init__(self) -> None:
        self._cost, self._gradient = self.problem.evaluate(self.theta)
        self._delta = torch.zeros_like(self.theta)

    def _moves(self, delta: Tensor, tolerance: float | None = None) -> bool:
        """Take a step, unless it multiplies the cost by more than ``tolerance``."""
        cost, gradient = self.problem.evaluate(self.theta + delta)
        if tolerance is not None and not cost <= tolerance * self._cost:
            self._delta = torch.zeros_like(delta)
            return False
        self.theta += delta
        self._cost, self._gradient, self._delta = cost, gradient, delta
        return True


class _AdaptiveMomentum(_FullBatch):
    """Momentum, with a step size that grows while the cost falls."""

    def epoch(self) -> float:
        before = self._cost
        delta = self.momentum * self._delta - self.step_size * self._gradient
        if not self._moves(delta, _TOLERATED_RISE):
            self.step_size *= 0.7
        elif self._cost < before:
            self.step_size *= 1.05
        return self._cost


@dataclass
class _DeltaBarDelta(_FullBatch):
    """A step size for each weight, which grows while its gradient keeps its sign."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rates = torch.full_like(self.theta, self.step_size)
        self._mean = torch.zeros_like(self.theta)

    def epoch(self) -> float:
        agreement = self._mean * self._gradient
        grown = self._rates.where(agreement <= 0, self._rates + 0.1 * self.step_size)
        self._rates = grown.where(agreement >= 0, self._rates / 2)
        self._mean.lerp_(self._gradient, 0.3)
        self._moves(-self._rates * self._gradient)
        return self._cost


@dataclass
class _Rprop(_FullBatch):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._rule = torch.optim.Rprop([self.theta], self.step_size)

    def epoch(self) -> float:
        self.theta.grad = self._gradient
        self._rule.step()
        self._cost, self._gradient = self.problem.evaluate(self.theta)
        return self._cost


def quickprop_step(gradient: Tensor, before: Tensor, last: Tensor, step_size: float) -> Tensor:
    """Jump to the minimum of a parabola in each weight, growing a step 1.75 times at most."""
    # A slope that keeps its sign without shrinking belongs to a parabola that has no minimum.
    unbounded = (gradient * before > 0) & (gradient.abs() >= before.abs())
    ratio = (gradient / (before - gradient)).clamp(max=1.75).masked_fill(unbounded, 1.75)
    return (ratio * last).where((last != 0) & (before != 0), -step_size * gradient)


@dataclass
class _Quickprop(_FullBatch):
    """Weights are not independent, as the parabolas assume, so a step that does harm is undone."""

    default_step = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._before = torch.zeros_like(self.theta)

    def epoch(self) -> float:
        gradient, fresh = self._gradient, not self._delta.any()
        delta = quickprop_step(gradient, self._before, self._delta, self.step_size)
        if not self._moves(delta, _TOLERATED_RISE) and fresh:
            self.step_size /= 2
        self._before = gradient
        return self._cost


@dataclass
class _LBFGS(_FullBatch):
    default_step = 1.0
    second_order = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._seen = self.theta.clone()
        self._rule: Any = torch.optim.LBFGS(
            [self.theta],
            self.step_size,
            max_iter=1,
            max_eval=30,
            history_size=20,
            tolerance_grad=0,
            tolerance_change=1e-18,
            line_search_fn="strong_wolfe",
        )

    def epoch(self) -> float:
        self._rule.step(self._closure)
        return self._closure()

    def _closure(self) -> float:
        """Each iteration asks again for the point at which the last one ended."""
        if not self.theta.equal(self._seen):
            self._seen.copy_(self.theta)
            self._cost, self._gradient = self.problem.evaluate(self.theta)
        self.theta.grad = self._gradient
        return self._cost


@dataclass
class _LevenbergMarquardt(_FullBatch):
    """Gauss-Newton steps, damped until they lower the cost."""

    second_order = True

    def __post_init__(self) -> None:
        mask = torch.ones_like(self.theta) if self.problem.mask is None else self.problem.mask
        self._kept, self._damping = mask.nonzero().flatten(), 1e-3
        remedy = 'Use solver="lbfgs", or fewer units.'
        _curvature.check_matrix(len(self._kept), "Levenberg-Marquardt", remedy)
        super().__post_init__()

    def epoch(self) -> float:
        if self._damping > 1e12:  # no step helps any more
            return self._cost
        matrix, kept = _curvature.whole(self.problem, self.theta, self._kept), self._kept
        undamped = matrix.diagonal() + self.problem.penalty.stiffness(self.theta)[kept]
        while self._damping <= 1e12:
            matrix.diagonal().copy_(undamped + self._damping)
            root, failed = torch.linalg.cholesky_ex(matrix)
            if not failed:
                step = torch.cholesky_solve(-self._gradient[kept, None], root).flatten()
                if self._moves(torch.zeros_like(self.theta).index_copy_(0, kept, step), 1):
                    self._damping = max(self._damping / 10, 1e-15)
                    break
            self._damping *= 10
        return self._cost


SOLVERS: dict[str, type[Solver]] = {
    "adam": _Adam,
    "lbfgs": _LBFGS,
    "momentum": _Momentum,
    "sgd": _Nesterov,
    "adaptive_momentum": _AdaptiveMomentum,
    "delta_bar_delta": _DeltaBarDelta,
    "rprop": _Rprop,
    "quickprop": _Quickprop,
    "levenberg_marquardt": _LevenbergMarquardt,
}
