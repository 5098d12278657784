"""Running epochs: when to stop, what to show meanwhile, and what to say if it goes wrong."""

import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from siglearn.core.deadline import check_deadline
from siglearn.core.errors import DivergenceError
from siglearn.core.iteration import ConvergenceWarning
from siglearn.core.parameters import check_flag, check_integer, check_number
from siglearn.core.progress import Progress, progress_bar

# A small table has one step an epoch, so limits in epochs alone would end training before it began.
_EPOCHS, _STEPS = 200, 5000
_PATIENT_EPOCHS, _PATIENT_STEPS = 10, 100


# Small weights are near a saddle, where a gain comes slowly at first.
_UNDER_WAY, _SLOW_START = 0.9, 5


class Stop(NamedTuple):
    """When to stop. ``first_patience`` holds until the model has clearly begun to learn."""

    max_iter: int
    tol: float = 0
    patience: int = 1
    first_patience: int = 1


class Limits(NamedTuple):
    """``max_iter``, ``tol`` and ``n_iter_no_change``, of which any may be left open."""

    max_iter: int | None
    tol: float | None
    patience: int | None

    @classmethod
    def of(cls, model: Any) -> Self:
        """A model's own, checked."""
        max_iter, tol, patience = model.max_iter, model.tol, model.n_iter_no_change
        return cls(
            None if max_iter is None else check_integer("max_iter", max_iter),
            None if tol is None else check_number("tol", tol, "[0, inf)"),
            None if patience is None else check_integer("n_iter_no_change", patience),
        )

    def settle(self, n_steps: int, tol: float) -> Stop:
        """Fill in what is open, for epochs of so many steps."""
        patience = max(_PATIENT_EPOCHS, _PATIENT_STEPS // n_steps)
        return Stop(
            self.max_iter or max(_EPOCHS, _STEPS // n_steps),
            tol if self.tol is None else self.tol,
            self.patience or patience,
            self.patience or max(patience, _SLOW_START * _PATIENT_STEPS // n_steps),
        )


class Display(NamedTuple):
    """Whose progress is shown, and how."""

    who: str
    bar: bool
    lines: bool

    @classmethod
    def of(cls, model: Any) -> Self:
        """What a model's ``progress`` and ``verbose`` ask for. The latter may be a level."""
        verbose = bool(model.verbose) if isinstance(model.verbose, Integral) else model.verbose
        lines = check_flag("verbose", verbose)
        return cls(type(model).__name__, check_flag("progress", model.progress), lines)

    def during(self, stage: str) -> Self:
        """The same, for one stage of a fit."""
        return self._replace(who=f"{self.who}, {stage}")


@dataclass
class Epochs:
    """Ends training once the best score has gained less than ``tol`` in ``patience`` epochs.

    A score is 1 for a model that has learned nothing, and falls from there.
    """

    stop: Stop
    display: Display
    report: Progress

    def __post_init__(self) -> None:
        self.objective: list[float] = []
        self.converged = False
        self._best: list[float] = []

    def check(self, finite: bool, step_size: float) -> None:
        """Raise if the epoch that was just recorded blew up."""
        if not finite:
            raise DivergenceError(
                f"{self.display.who}: the loss is no longer finite in epoch "
                f"{len(self.objective)}, at a step size of {step_size:g}. Lower step_size, or "
                "scale the data."
            )

    def stops(self, objective: float, score: float, note: str = "") -> bool:
        """Record an epoch and its score, and say if it is the last."""
        check_deadline()
        self.objective.append(objective)
        self._best.append(min([score, *self._best[-1:]]))
        n = len(self.objective)
        line = f"{self.display.who}: epoch {n}, objective {objective:.5g}{note}"
        self.report(line, n / self.stop.max_iter)
        if self.display.lines:
            print(line, file=sys.stderr, flush=True)
        under_way = (
            self._best[-1] < _UNDER_WAY * min(self._best[0], 1) or self._best[-1] < self.stop.tol
        )
        patience = self.stop.patience if under_way else self.stop.first_patience
        gain = self._best[-1 - patience] - self._best[-1] if n > patience else math.inf
        self.converged = gain < self.stop.tol
        return self.converged or n >= self.stop.max_iter

    def fading(self, n_epochs: int, limits: Limits) -> list[float]:
        """Shares of the step size for some last epochs, as far as ``max_iter`` leaves room.

        A constant step keeps the weights in a jitter about their optimum, which this takes away.
        """
        if limits.max_iter is not None:
            n_epochs = min(n_epochs, limits.max_iter - len(self.objective))
        return [1 - epoch / n_epochs for epoch in range(n_epochs)]


@contextmanager
def epochs(stop: Stop, display: Display) -> Iterator[Epochs]:
    """Count the epochs of one run, under a progress bar."""
    with progress_bar(display.bar and not display.lines) as report:
        yield Epochs(stop, display, report)


def history(who: object, objective: Any, converged: bool, limits: Limits) -> dict[str, Any]:
    """The attributes that show a fit's work, and a warning if it was cut short."""
    if not converged and limits.tol != 0:
        message = (
            f"{type(who).__name__} did not converge in {len(objective)} epochs. Raise max_iter or "
            "tol, or try another step_size."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return {"objective": np.array(objective), "n_iter": len(objective), "converged": converged}
