"""The settings of an online learner as its loops see them, and the size of each step."""

from typing import Any, NamedTuple

import numpy as np

from siglearn.convex._losses import HingeLoss
from siglearn.convex._sample_steps import KINDS
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice, check_flag, check_integer, check_number
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import abs2

SQUARED, HUBER, TUBE, HINGE, LOGISTIC, OWN = range(6)  # the places in KINDS, then a user's loss
PLAIN, ADAGRAD, ADAGRAD_FULL, NEWTON = range(4)
CONSTANT, SQRT, INVERSE, PEGASOS = range(4)

# The running totals of one learner. Their order is part of the model file format.
ROWS, STEPS, PEAK, MEASURED, ENERGY, NONZEROS, SIZES, LONGEST = range(8)
SCALE, SCALES, OWED, NORM, UNMET = range(8, 13)
N_TOTALS = 13

_PRECONDITIONERS = (None, "adagrad", "adagrad_full", "newton")
_SCHEDULES = ("constant", "sqrt", "inverse", "pegasos")
_PEGASOS_ALPHA = 1e-4


class Rule(NamedTuple):
    """Every field has one type whatever the settings, so each loop is compiled once."""

    kind: int
    parameter: float
    schedule: int
    step_size: float  # 0 follows the data
    alpha: float  # for Pegasos, with the part of the penalty that is a plain ridge
    preconditioner: int
    floor: float  # 0 follows the data
    flattest: (
        float  # the floor of a full metric that follows the data, as a share of one row's part
    )
    momentum: float
    batch_size: int
    window: int  # 0 uses each gradient once
    average_from: int  # 0 keeps no mean
    offset: float  # the intercept's input: 1, or 0 if there is none
    guarded: bool


def make_rule(model: Any, loss: Any, ridge: float) -> Rule:
    """Check a learner's settings. ``ridge`` is the ℓ2 strength that its penalty puts on all."""
    preconditioner = check_choice("preconditioner", model.preconditioner, _PRECONDITIONERS)
    schedule = check_choice("schedule", model.schedule, ("auto", *_SCHEDULES))
    step_size = _positive_or_zero("step_size", model.step_size, None)
    alpha = None if model.alpha is None else check_number("alpha", model.alpha, "[0, inf)")
    momentum = check_number("momentum", model.momentum, "[0, 1)")
    window = check_integer("window", model.window)
    window *= check_flag("average_gradients", model.average_gradients)
    average = int(model.average) if isinstance(model.average, bool | np.bool_) else model.average
    if alpha is None and model.penalty is not None:
        alpha = 0.0
    if schedule == "auto":
        plain = not (step_size or momentum or window) and (alpha is None or alpha + ridge > 0)
        schedule = "pegasos" if plain and isinstance(loss, HingeLoss) else "sqrt"
        schedule = "constant" if preconditioner else schedule
    if schedule == "pegasos":
        alpha = ridge + (_PEGASOS_ALPHA if alpha is None else alpha)
        _refuse('schedule="pegasos"', step_size=step_size, preconditioner=preconditioner)
        if not alpha:
            raise InputError('schedule="pegasos" takes steps of 1/(alpha·n), but alpha is 0.')
    kind = KINDS.index(type(loss)) if type(loss) in KINDS else OWN
    if preconditioner == "newton":
        if kind in (TUBE, HINGE):
            raise InputError(
                f'preconditioner="newton" needs a loss with curvature, but loss is {loss!r}. '
                'Use "adagrad" or "adagrad_full".'
            )
        unused = {"step_size": step_size, "momentum": momentum, "average_gradients": window}
        _refuse('preconditioner="newton"', schedule=model.schedule != "auto", **unused)
    # Only a slope without bound can blow up, and the steps that follow the data never let it.
    free = step_size or momentum or window or schedule == "pegasos"
    return Rule(
        kind,
        float(getattr(loss, "_parameter", 0.0)),
        _SCHEDULES.index(schedule),
        step_size,
        alpha or 0.0,
        _PRECONDITIONERS.index(preconditioner),
        _positive_or_zero("regularization", model.regularization, "auto"),
        # A prox or a projection in a nearly singular metric would be slow, and could land far off.
        1e-2 if alpha or model.penalty is not None or model.constraint is not None else 1e-7,
        momentum,
        check_integer("batch_size", model.batch_size),
        window,
        check_integer("average", average, minimum=0),
        float(check_flag("fit_intercept", model.fit_intercept)),
        bool(free) and kind in (SQUARED, OWN) and not preconditioner and model.constraint is None,
    )


def _positive_or_zero(name: str, value: Any, automatic: str | None) -> float:
    if isinstance(value, str | None) and value == automatic:
        return 0.0
    return check_number(name, value, "(0, inf)")


def _refuse(setting: str, **others: Any) -> None:
    for name, given in others.items():
        if given:
            raise InputError(f"{setting} sets its own steps, so leave {name} at its default.")


@compiled(inline=True)
def diverged(rule: Rule, totals: Array, prediction: Scalar) -> bool:
    """Whether a prediction is not finite, or is 10⁸ times any target so far."""
    limit = 1e8 * totals[PEAK] if rule.guarded and totals[PEAK] else 1e150
    return not abs2(prediction) <= limit * limit


@compiled(inline=True, reassoc=True)
def observe(rule: Rule, totals: Array, x: Array, target: Scalar, prediction: Scalar) -> None:
    """Count a row that is learned from, and measure it if the steps follow the data."""
    totals[ROWS] += 1
    totals[PEAK] = max(totals[PEAK], abs(target))
    if not rule.step_size and rule.schedule != PEGASOS:
        energy, count = 0.0, 0
        for i in range(x.size):
            energy += abs2(x[i])
            count += x[i] != 0
        totals[MEASURED] += 1
        totals[ENERGY] += energy
        totals[NONZEROS] += count
        totals[SIZES] += abs(target if rule.preconditioner else target - prediction)
        totals[LONGEST] = max(totals[LONGEST], energy)


@compiled(inline=True)
def input_power(totals: Array) -> float:
    """The mean square of the inputs that were not zero."""
    return totals[ENERGY] / totals[NONZEROS] if totals[ENERGY] else 1.0


@compiled(inline=True)
def warming_up(rule: Rule, totals: Array) -> bool:
    """Whether Pegasos still shrinks the intercept, as it does until its steps fall to 0.01.

    The first step is 1/α long. Left alone, only a rare class's mistakes could undo that.
    """
    return rule.alpha * totals[STEPS] <= 100


@compiled(inline=True)
def next_step(rule: Rule, totals: Array) -> tuple[float, float]:
    """Count a step, and give its size for the coefficients and for the intercept."""
    totals[STEPS] += 1
    n = totals[STEPS]
    if rule.schedule == PEGASOS:
        return 1 / (rule.alpha * n), 1 / (rule.alpha * n)
    decay = 1.0 if rule.schedule == CONSTANT else (np.sqrt(n) if rule.schedule == SQRT else n)
    if rule.step_size:
        return rule.step_size / decay, rule.step_size / decay
    power, longest = input_power(totals), totals[LONGEST]
    usual, size = totals[ENERGY] / totals[MEASURED], totals[SIZES] / totals[MEASURED]
    if not rule.window:  # an averaged gradient goes on feeling a long row
        totals[LONGEST] = 0
    if rule.preconditioner:
        step = size * (1 - rule.momentum) / decay
        return step / np.sqrt(usual if usual else 1.0), step
    # A step of one over a row's energy fits that row exactly, and none is longer. The intercept
    # counts as one more input of the usual size.
    step = (1 - rule.momentum) / max(max(longest, usual) + rule.offset * power, decay * power)
    step *= size if rule.kind == TUBE else 1.0  # its slope is 1, however large the errors
    return step, step * power
