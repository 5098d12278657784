"""Kernels as data, so that one compiled loop serves them all.

A kernel compiles to instructions for a stack machine whose values are whole rows of the Gram
matrix. `_rows.kernel_row` runs them. Each is a plain loop over the centres, so it vectorises, and
choosing it costs nothing beside running it.
"""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from siglearn.core.typing import Array

# These push a row. Their constants end with one for each column, which is 0 if it is not used.
CONSTANT, DISTANCE, DOT, BILINEAR, SINES, SPLINE, SINC = range(7)
# These change the top row.
AFFINE, EXP, MATERN, RATIONAL, POWER, TANH, INVERSE_ROOT = range(7, 14)
# These join the top two.
ADD, MULTIPLY = range(14, 16)

BETWEEN, OF_INPUT, OF_CENTERS = range(3)
"""Which value is wanted of an input x and a centre c: κ(x, c), κ(x, x) or κ(c, c)."""

Code: TypeAlias = list[tuple[int, int, Any]]
"""Instructions: an operation, the pair that it is for, and its constants."""


class View(NamedTuple):
    """The features that a part of a kernel sees, and the pair that it is evaluated for."""

    n_features: int
    parts: int  # real numbers in a feature
    columns: Array
    pair: int = BETWEEN

    def spread(self, values: Any) -> Array:
        """A value for each feature that is seen, as one for each real column of the whole."""
        whole = np.zeros(self.n_features)
        whole[self.columns] = values
        return np.repeat(whole, self.parts)

    def narrowed(self, columns: Array) -> Self:
        """The view of some of these features."""
        return self._replace(columns=self.columns[columns])


class Program(NamedTuple):
    """Rows of an operation, its pair and where its constants start; and all the constants.

    With no instructions, it stands for a kernel that cannot be compiled.
    """

    steps: Array
    constants: Array
    depth: int  # rows of the stack


NO_PROGRAM = Program(np.zeros((0, 3), np.int64), np.zeros(0), 1)


def step(operation: int, *constants: Any, pair: int = BETWEEN) -> Code:
    """One instruction."""
    return [(operation, pair, np.hstack([[], *constants]))]


def compile_kernel(kernel: Any, n_features: int, is_complex: bool = False) -> Program:
    """The program of a resolved kernel, for inputs that went through `as_real`."""
    code = kernel._code(View(n_features, 1 + is_complex, np.arange(n_features)))
    if code is None:
        return NO_PROGRAM
    operations, pairs, constants = zip(*code, strict=True)
    starts = np.cumsum([0, *map(len, constants)])[:-1]
    heights = np.cumsum([(op < AFFINE) - (op >= ADD) for op in operations])
    steps = np.column_stack([operations, pairs, starts]).astype(np.int64)
    return Program(steps, np.concatenate(constants), int(heights.max()) + 1)
