"""Training one support vector classifier for each pair of classes."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from siglearn.core.errors import InputError
from siglearn.core.typing import Array
from siglearn.kernel_machines._multiple import INNER_TOL, Solver
from siglearn.kernel_machines._platt import fit_sigmoid
from siglearn.kernel_machines._smo import Dual, Limits, Solution, margin_of, solve_dual
from siglearn.kernels._gram import expansion
from siglearn.kernels._kernel import Kernel
from siglearn.kernels._model import Lookup, row_numbers

_FOLDS = 5


class Machine(NamedTuple):
    """The score Σ gain β κ(x, row) + intercept, which is positive for the first of two classes."""

    rows: Array
    solution: Solution
    gain: float
    intercept: float

    @property
    def coef(self) -> Array:
        """The coefficient of each row."""
        return self.gain * self.solution.beta

    def scores(self, kernel: Kernel, X: Array, rows: Array) -> Array:
        """The scores of other rows of the training inputs."""
        used = self.coef != 0
        return expansion(kernel, X[rows], X[self.rows[used]], self.coef[used]) + self.intercept


class Training(NamedTuple):
    """Labelled rows, each of which was made from a ``source`` row, and how to fit them."""

    kernel: Kernel
    X: Array
    codes: Array
    weights: Array
    sources: Array
    C: float
    nu: float | None
    limits: Limits

    def pairs(self) -> Iterator[tuple[Array, Array]]:
        """The rows of each two classes."""
        members = [np.flatnonzero(self.codes == code) for code in range(self.codes.max() + 1)]
        return combinations(members, 2)

    def most_nu(self) -> float:
        """The greatest ν that every pair of classes allows."""
        totals = np.bincount(self.codes, self.weights)
        return float(2 * totals.min() / (totals.min() + totals.max()))

    def machines(self) -> list[Machine]:
        """The machine of each pair."""
        machines = [self.machine(*pair) for pair in self.pairs()]
        if not all(machine.gain for machine in machines):
            raise InputError(
                f"nu={self.nu!r} is too small for these rows: the classes overlap so much that no "
                "margin is left, or the features are badly scaled. Raise nu, or use C instead."
            )
        return machines

    def machine(self, first: Array, second: Array, start: Array | None = None) -> Machine:
        """Separate two sets of rows. A ν-SVM that finds no margin has no gain."""
        rows = np.concatenate([first, second])
        signs, zeros = np.repeat([1.0, -1.0], [len(first), len(second)]), np.zeros(len(rows))
        bounds = self.weights[rows] * (self.C if self.nu is None else 1.0)
        box = np.minimum(signs * bounds, 0), np.maximum(signs * bounds, 0)
        if self.nu is None:
            dual = Dual(signs, *box, zeros if start is None else start, zeros)
            found = solve_dual(self.kernel, self.X[rows], dual, self.limits)
            return Machine(rows, found, 1.0, float(found.offsets[0]))
        if start is None:
            sides = np.split(bounds, [len(first)])
            total = min(self.nu * bounds.sum() / 2, *map(np.sum, sides))
            start = signs * np.concatenate([_filled(side, total) for side in sides])
        dual = Dual(zeros, *box, start, zeros, split=len(first))
        found = solve_dual(self.kernel, self.X[rows], dual, self.limits)
        margin = margin_of(found.offsets)
        # A fit that the user cut short is given as it stands, if it has any margin.
        if not margin > (0 if self.limits.max_iter else max(found.violation, found.noise)):
            return Machine(rows, found, 0.0, 0.0)
        return Machine(rows, found, 1 / margin, float(found.offsets.mean() / margin))

    def on(self, kernel: Kernel, X: Array) -> Self:
        """The same labels, with another kernel."""
        return self._replace(kernel=kernel, X=X)

    def solver(self) -> Solver:
        """For learning the kernel: all the machines, each started from its last solution."""
        starts: dict[int, Array] = {}
        precise = self._replace(limits=self.limits._replace(tol=INNER_TOL))

        def solve(kernel: Lookup) -> tuple[float, list[tuple[Array, Array]]]:
            training = precise.on(kernel, row_numbers(len(self.X)))
            found = [training.machine(*two, starts.get(i)) for i, two in enumerate(self.pairs())]
            starts.update(enumerate(machine.solution.beta for machine in found))
            value = -sum(machine.solution.objective for machine in found)
            return value, [(machine.rows, machine.solution.beta) for machine in found]

        return solve

    def sigmoids(
        self, machines: list[Machine], class_weights: Array, rng: np.random.Generator
    ) -> tuple[Array, list[Solution]]:
        """Platt's A and B for each pair, from scores of rows that were held out; and those fits.

        The weights of the classes move the boundary, and are left out of the probabilities.
        """
        given = self.weights / class_weights[self.codes]
        sources, first, places = np.unique(self.sources, return_index=True, return_inverse=True)
        order = np.lexsort((rng.random(len(sources)), self.codes[first]))
        folds = (np.argsort(order) % _FOLDS)[places]  # a row's copies go with it
        sigmoids, solutions = [], []
        for pair, whole in zip(self.pairs(), machines, strict=True):
            rows, scores = whole.rows, np.empty(len(whole.rows))
            for fold in np.unique(folds[rows]):
                rest, machine = [side[folds[side] != fold] for side in pair], whole
                if all(map(len, rest)):  # a class of one row cannot be held out
                    solutions.append((machine := self.machine(*rest)).solution)
                held = folds[rows] == fold
                scores[held] = machine.scores(self.kernel, self.X, rows[held])
            positive = np.arange(len(rows)) < len(pair[0])
            sigmoids.append(fit_sigmoid(scores, positive, given[rows]))
        return np.array(sigmoids), solutions


def _filled(bounds: Array, total: float) -> Array:
    """Values that sum to a total, with the first ones at their bounds."""
    return np.clip(total - (np.cumsum(bounds) - bounds), 0, bounds)
