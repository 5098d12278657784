"""An online learner's loss, penalty and constraint: as data for a compiled loop, or as objects."""

from typing import Any, NamedTuple

import numpy as np

from siglearn.adaptive._online_rule import OWN, Rule
from siglearn.convex._constraint_steps import Encoded, project_in_place
from siglearn.convex._function import Function, Zero
from siglearn.convex._groups import GroupPenalty
from siglearn.convex._penalties import elastic_levels
from siglearn.convex._sample_steps import loss_slope, shrunk
from siglearn.core.compiled import compiled
from siglearn.core.errors import InputError
from siglearn.core.typing import Array, Scalar
from siglearn.core.vectors import abs2


class Terms(NamedTuple):
    """The penalty is ℓ1 and ℓ2 ``levels``, and groups in the order that they are shrunk in."""

    levels: Array
    members: Array
    starts: Array
    group_levels: Array
    penalized: bool
    constrained: bool
    elastic: bool  # the levels are all there is to the penalty
    boxed: bool


def encode_penalty(penalty: Function, x: Array) -> tuple[Array, Array, Array, Array] | None:
    """The first four fields of `Terms`, or None for a penalty that cannot be put so."""
    members, sizes, strengths = [np.zeros(0, np.int64)], [np.zeros(1, np.int64)], [np.zeros(0)]
    levels = elastic_levels(penalty, x)
    if isinstance(penalty, GroupPenalty) and penalty.layers is not None:
        levels = np.zeros((2, x.size))
        levels[0] = penalty.l1
        for layer in penalty.layers:
            labels, counts = np.unique(layer.labels, return_counts=True)
            members.append(layer.members)
            sizes.append(counts)
            strengths.append(penalty.levels[labels])
    if levels is None:
        return None
    return levels, np.concatenate(members), np.concatenate(sizes).cumsum(), np.hstack(strengths)


class Objects(NamedTuple):
    """What stands in for the compiled forms when any term is a user's own."""

    loss: Function
    penalty: Function  # what `Terms` does not hold
    constraint: Any
    of_margin: bool

    def slope(self, rule: Rule, prediction: Scalar, target: Scalar) -> Scalar:
        """As `loss_slope`."""
        if rule.kind != OWN:
            with np.errstate(over="ignore"):
                return loss_slope(rule.kind, rule.parameter, prediction, target)
        slope = self.loss._gradient(self._argument(prediction, target))
        return _same_kind("loss", slope, np.asarray(prediction))[0] * (
            target if self.of_margin else 1
        )

    def curvature(self, prediction: Scalar, target: Scalar) -> float:
        """The second derivative of a user's loss."""
        hessian = self.loss._hessian(self._argument(prediction, target))
        if hessian is None or not hessian.real.item() >= 0:
            raise InputError(
                'preconditioner="newton" needs a loss whose hessian(x) is not negative, '
                f"but that of loss is {hessian}."
            )
        return float(hessian.real.item())

    def _argument(self, prediction: Scalar, target: Scalar) -> Array:
        return np.array([prediction * target if self.of_margin else prediction - target])

    def apply(self, projecting: bool, x: Array, step: float, terms: Terms) -> None:
        """As `apply_term`."""
        if not np.isfinite(x).all():  # the loop reports that
            return
        if projecting:
            x[:] = _same_kind("constraint", self.constraint._project(x), x)
        elif isinstance(self.penalty, Zero):
            shrink(x, step, terms.levels, terms.members, terms.starts, terms.group_levels)
        else:
            ridge = 1 + step * terms.levels[1, 0]
            x[:] = _same_kind("penalty", self.penalty._prox(x / ridge, step / ridge), x)


def _same_kind(name: str, result: Array, x: Array) -> Array:
    if np.iscomplexobj(result) and not np.iscomplexobj(x):
        raise InputError(f"{name} is complex, but the data are real. Pass complex data.")
    if not np.isfinite(result).all():
        raise InputError(f"{name} gave values that are not finite, for an argument that is.")
    return result


@compiled(inline=True)
def slope_at(rule: Rule, objects: Objects | None, prediction: Scalar, target: Scalar) -> Scalar:
    """The gradient of the loss with respect to a prediction."""
    if objects is None:
        return loss_slope(rule.kind, rule.parameter, prediction, target)
    return objects.slope(rule, prediction, target)


@compiled(inline=True)
def apply_term(
    projecting: bool, x: Array, step: float, terms: Terms, sets: Encoded | None, objects: Any
) -> None:
    """Replace x by its projection, or else by the prox of the penalty."""
    if objects is not None:
        objects.apply(projecting, x, step, terms)
    elif not projecting:
        shrink(x, step, terms.levels, terms.members, terms.starts, terms.group_levels)
    elif sets is not None:
        _project(x, sets)


@compiled(allocates=False)
def _project(x: Array, sets: Encoded) -> None:
    project_in_place(x, sets)


@compiled(allocates=False)
def shrink(
    x: Array, step: float, levels: Array, members: Array, starts: Array, group_levels: Array
) -> None:
    """The prox of nested norms is theirs in turn, from the leaves up, and then the ridge's."""
    for j in range(x.size):
        x[j] = shrunk(x[j], step * levels[0, j])
    for group in range(group_levels.size):
        energy = 0.0
        for i in range(starts[group], starts[group + 1]):
            energy += abs2(x[members[i]])
        kept = max(1 - step * group_levels[group] / np.sqrt(energy), 0.0) if energy else 0.0
        for i in range(starts[group], starts[group + 1]):
            x[members[i]] *= kept
    for j in range(x.size):
        x[j] /= 1 + step * levels[1, j]
