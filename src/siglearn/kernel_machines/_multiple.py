"""Learning the weights of a sum of kernels."""

import warnings
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from siglearn.core.iteration import ConvergenceWarning
from siglearn.core.typing import Array
from siglearn.kernels._algebra import Scaled, Sum
from siglearn.kernels._gram import check_squares, gram
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._model import Lookup

Solver: TypeAlias = Callable[[Lookup], tuple[float, Iterable[tuple[Array, Array]]]]
"""Fits on a Gram matrix. Gives the optimum J, and the rows and coefficients β of each machine.

J must be convex in the matrix, with the derivative −½ββᵀ.
"""

INNER_TOL = 1e-5
_TOL = 1e-3
_MAX_ROUNDS = 300
_FAINTEST = 1e-12  # a weight of zero could never grow again


def learn_kernel(
    kernels: list[Kernel], X: Array, weights: Array, norm: float, solve: Solver
) -> tuple[Kernel, dict[str, Any]]:
    """The sum, with weights d ≥ 0 of unit ``norm``, that makes J least; and its attributes.

    Each kernel first gets a mean diagonal of 1. For fixed functions the best weights have a closed
    form, so alternating never raises J. That creeps, so a step is stretched while J keeps falling.
    """
    check_squares(len(X), len(kernels) + 2, f"Weighting {len(kernels)} kernels")
    grams, scales = np.empty((len(kernels), len(X), len(X))), np.empty(len(kernels))
    for m, kernel in enumerate(kernels):
        grams[m] = gram(kernel, X)
        scales[m] = abs(np.average(grams[m].diagonal(), weights=weights)) or 1.0
        grams[m] /= scales[m]

    def evaluate(d: Array) -> tuple[float, Array]:
        value, machines = solve(Lookup(np.tensordot(d, grams, 1), "sum"))
        energies = np.zeros(len(d))
        for rows, beta in machines:
            used = np.flatnonzero(beta.reshape(len(rows), -1).any(axis=1))
            square, beta = np.ix_(rows[used], rows[used]), beta[used]
            energies += [np.vdot(beta, K[square] @ beta).real for K in grams]
        return value, np.maximum(energies, 0)

    def gap_of(d: Array, value: float, energies: Array) -> float:
        if not (top := energies.max()):
            return 0.0
        bound = top * np.linalg.norm(energies / top, np.inf if norm == 1 else norm / (norm - 1))
        return float(max(bound - d @ energies, 0) / 2 / (abs(value) or top))

    def unit(d: Array) -> Array:
        return d / np.linalg.norm(d, norm)

    d, stretch = unit(np.ones(len(kernels))), 1.0
    value, energies = evaluate(d)
    for _ in range(_MAX_ROUNDS):
        if gap_of(d, value, energies) < _TOL:
            break
        shares = np.maximum(energies / energies.max(), _FAINTEST)
        logs = np.log(d) + stretch * (np.log(d**2 * shares) / (norm + 1) - np.log(d))
        trial = unit(np.maximum(np.exp(logs - logs.max()), _FAINTEST))
        found = evaluate(trial)
        if found[0] <= value or stretch == 1:
            d, (value, energies), stretch = trial, found, min(1.5 * stretch, 1e3)
        else:
            stretch = max(stretch / 4, 1.0)
    if (idle := d * energies < _TOL * (d @ energies)).any() and norm == 1:
        pruned = unit(np.where(idle, 0, d))
        if gap_of(pruned, *(found := evaluate(pruned))) <= max(gap_of(d, value, energies), _TOL):
            d, (value, energies) = pruned, found
    if (gap := gap_of(d, value, energies)) > _TOL:
        message = (
            f"The weights of the kernels did not converge in {_MAX_ROUNDS} rounds: the objective "
            f"may be {gap:.2%} too high. Raise kernel_norm, or regularise more."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    parts: list[Kernel] = [
        Scaled(kernel, float(factor))
        for kernel, factor in zip(kernels, d / scales, strict=True)
        if factor
    ]
    while len(parts) > 1:  # a balanced tree, since evaluating and saving it recurse
        parts = [reduce(Sum, parts[i : i + 2]) for i in range(0, len(parts), 2)]
    return parts[0], {"kernel_weights": d, "kernel_gap": gap}
