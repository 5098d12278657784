"""The primal-dual hybrid gradient method, for terms that see x through an operator."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from siglearn.convex._function import Function
from siglearn.convex._result import diverged, ratio
from siglearn.core.iteration import Monitor
from siglearn.core.linear_map import LinearMap, length
from siglearn.core.typing import Array


class Term(NamedTuple):
    """function(K @ x). The function is `_ready` for the flat vector K @ x."""

    K: LinearMap
    function: Function


@np.errstate(over="ignore", invalid="ignore")
def primal_dual(
    terms: Sequence[Term], direct: Function, x: Array, monitor: Monitor, balance: float
) -> tuple[Array, list[Array]]:
    """Minimise direct(x) + Σ terms, by the prox of each, and give x and each term's multiplier.

    The steps are Chambolle and Pock's. Each is reflected and drawn towards an anchor (Halpern's
    iteration), which is moved as the residual falls; that makes convergence linear on polyhedral
    problems. ``balance`` is a guess at ‖x‖ over the size of a term's gradient in x, and is
    corrected at each move. It stops on the relative residuals of the optimality conditions.
    """
    norms = [term.K.norm * len(terms) ** 0.5 or 1.0 for term in terms]
    images = [term.K @ x for term in terms]
    # x, then Kx and the multiplier for each term, then Σ Kᴴp: all mixed with no product.
    state = anchor = [x, *images, *map(np.zeros_like, images), np.zeros_like(x)]
    m, count, at_anchor, previous = len(terms), 0, 0.0, np.inf
    reach, pull = [length(image) for image in images], 0.0
    while True:
        x, images, duals, back = state[0], state[1 : m + 1], state[m + 1 : -1], state[-1]
        new_x = direct._prox(x - balance * back, balance)
        new_images, new_duals, backs = [term.K @ new_x for term in terms], [], []
        objective, error = direct._value_after_prox(new_x), 0.0
        for i, (term, image) in enumerate(zip(terms, new_images, strict=True)):
            step = balance * norms[i] ** 2
            target = 2 * image - images[i] + step * duals[i]
            near = term.function._prox(target, step)
            new_duals.append((target - near) / step)
            backs.append(term.K.adjoint(new_duals[i]))
            own = term.function._value(image)  # infinite just outside a set
            objective += own if np.isfinite(own) else term.function._value_after_prox(near)
            reach[i] = max(reach[i], size := max(length(image), length(near)))
            error = max(error, ratio(length(image - near), max(size, 1e-4 * reach[i])))
        new_back = sum(backs[1:], backs[0])
        pull = max(pull, force := max(map(length, backs)))
        imbalance = length((x - new_x) / balance + new_back - back)
        error = max(error, ratio(imbalance, max(force, 1e-4 * pull)))
        if not np.isfinite(objective + force):
            raise diverged("The primal-dual method", monitor, None)
        if monitor.stops(objective, error):
            return new_x, new_duals

        new = [new_x, *new_images, *new_duals, new_back]
        moved, turned = _distances(new, state, norms)
        residual, count = np.hypot(moved, balance * turned), count + 1
        at_anchor = residual if count == 1 else at_anchor
        stale = previous < residual <= 0.8 * at_anchor or count >= 0.36 * monitor.n_iter
        if count > 1 and (residual <= 0.2 * at_anchor or stale):
            moved, turned = _distances(new, anchor, norms)
            if moved > 1e-13 * length(new_x) and turned > 1e-13 * force:
                balance = float(
                    np.sqrt(balance * np.clip(moved / turned, balance / 100, balance * 100))
                )
            state = anchor = new
            count, previous = 0, np.inf
        else:
            share, previous = 1 / (count + 1), residual
            state = [
                (1 - share) * (2 * a - b) + share * c
                for a, b, c in zip(new, state, anchor, strict=True)
            ]


def _distances(a: list[Array], b: list[Array], norms: list[float]) -> tuple[float, float]:
    """How far apart two states are in x, and in their multipliers."""
    first = len(norms) + 1
    parts = [norm * length(a[i] - b[i]) for i, norm in enumerate(norms, first)]
    return length(a[0] - b[0]), length(np.array(parts))
