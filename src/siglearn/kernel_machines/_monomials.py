"""The distinct products of up to so many variables."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from siglearn.core.typing import Array


class Monomials(NamedTuple):
    """Each order's products, in lexicographic order: one of the order before, times a variable."""

    parents: list[Array]
    lasts: list[Array]

    @classmethod
    def of(cls, n_variables: int, order: int) -> Self:
        """All those from the first order to this one."""
        parents, lasts = [np.zeros(n_variables, int)], [np.arange(n_variables)]
        for _ in range(order - 1):
            counts = n_variables - lasts[-1]
            parents.append(np.repeat(np.arange(len(counts)), counts))
            lasts.append(np.arange(counts.sum()) - (np.cumsum(counts) - n_variables)[parents[-1]])
        return cls(parents, lasts)

    def __call__(self, rows: Array) -> Array:
        """The products of each row, as columns."""
        variables = np.ascontiguousarray(rows.T)
        orders = [np.ones((1, len(rows)))]
        for parent, last in zip(self.parents, self.lasts, strict=True):
            orders.append(orders[-1][parent] * variables[last])
        return np.vstack(orders[1:]).T

    def by_order(self) -> Iterator[Array]:
        """For each order, the variables of each product, as rows that never fall."""
        factors = np.zeros((1, 0), int)
        for parent, last in zip(self.parents, self.lasts, strict=True):
            yield (factors := np.column_stack([factors[parent], last]))

    def terms(self) -> Array:
        """All those rows, filled out with −1."""
        widths = (((0, 0), (0, len(self.lasts) - 1 - k)) for k in range(len(self.lasts)))
        parts = zip(self.by_order(), widths, strict=True)
        return np.vstack([np.pad(rows, width, constant_values=-1) for rows, width in parts])

    def arrangements(self) -> Array:
        """In how many orders the factors of each product can be written."""
        counts = []
        for factors in self.by_order():
            run, count = np.ones(len(factors)), np.ones(len(factors))
            for k in range(1, factors.shape[1]):
                run = np.where(factors[:, k] == factors[:, k - 1], run + 1, 1)
                count *= (k + 1) / run
            counts.append(count.round())
        return np.concatenate(counts)


def count_monomials(n_variables: int, order: int) -> int:
    """How many there are, without the constant."""
    return math.comb(n_variables + order, order) - 1
