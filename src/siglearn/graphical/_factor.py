"""A table of weights on some variables."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from siglearn.core.arrays import as_doubles, refuse_first
from siglearn.core.errors import InputError
from siglearn.core.estimator import Specification
from siglearn.core.parameters import check_integer, check_memory
from siglearn.core.typing import Array
from siglearn.graphical._space import Name, Names, check_mapping, check_names


class Factor(Specification):
    """A weight for each joint state of some variables.

    Factors multiply and divide with ``*`` and ``/``, which match their axes by name and take 0/0
    as 0. Every operation gives a new factor, at a cost in proportion to its size. States are known
    here only by their positions.

    Parameters
    ----------
    variables : list of names
    values : array, or None
        Not negative, with an axis for each variable. None leaves them to `FactorGraph.fit`.

    Examples
    --------
    >>> from siglearn.graphical import Factor
    >>> joint = Factor(["rain"], [0.8, 0.2]) * Factor(["rain", "wet"], [[0.9, 0.1], [0.2, 0.8]])
    >>> joint.marginalize("rain").values
    array([0.76, 0.24])
    >>> joint.reduce({"wet": 1}).normalize().values.round(3)
    array([0.333, 0.667])
    """

    def __init__(self, variables: Any, values: ArrayLike | None = None) -> None:
        self.variables = variables
        self.values = values

    def _checked(self) -> tuple[tuple[Name, ...], Array]:
        names = check_names("variables", self.variables)
        if self.values is None:
            raise InputError(
                f"The factor on the variables {names} has no values. Give or fit them."
            )
        what = f"the values on {list(names)}"
        table = as_doubles(what, self.values, real=True)
        if table.ndim != len(names):
            raise InputError(
                f"The values need an axis for each of the variables {names}, but have shape "
                f"{table.shape}."
            )
        refuse_first(what, table, table < 0, "Weights cannot be negative.")
        return names, table

    def marginalize(self, variables: Any) -> "Factor":
        """Sum some variables out."""
        return self._without(variables, np.sum)

    def maximize(self, variables: Any) -> "Factor":
        """Take the largest value over some variables."""
        return self._without(variables, np.max)

    def reduce(self, evidence: Mapping[Name, int]) -> "Factor":
        """Fix some variables, each at the position of a state."""
        names, table = self._checked()
        index: list[Any] = [slice(None)] * len(names)
        for name, state in check_mapping("evidence", evidence).items():
            axis = Names(names).place(name)
            index[axis] = check_integer(f"evidence[{name!r}]", state, minimum=0)
            if state >= table.shape[axis]:
                raise InputError(f"{name!r} has {table.shape[axis]} states, so none is at {state}.")
        return Factor([n for n in names if n not in evidence], np.array(table[tuple(index)]))

    def normalize(self) -> "Factor":
        """Scale the values to a sum of one."""
        names, table = self._checked()
        if not table.any():
            raise InputError("A factor whose values are all zero cannot be normalised.")
        table = table / table.max()
        return Factor(list(names), table / table.sum())

    def transpose(self, variables: Any) -> "Factor":
        """Put the axes in another order."""
        (names, table), order = self._checked(), check_names("variables", variables)
        if len(axes := Names(names).several(list(order))) != len(names):
            raise InputError(f"variables must list all of {names}, but is {order}.")
        return Factor(list(order), table.transpose(axes).copy())

    def __mul__(self, other: "Factor") -> "Factor":
        return self._with(other, np.multiply)

    def __truediv__(self, other: "Factor") -> "Factor":
        return self._with(other, lambda a, b: a / np.where(a > 0, b, 1))

    def _without(self, variables: Any, operation: Callable[..., Any]) -> "Factor":
        names, table = self._checked()
        axes = tuple(Names(names).several(variables))
        kept = [name for axis, name in enumerate(names) if axis not in axes]
        return Factor(kept, np.asarray(operation(table, axis=axes)))

    def _with(self, other: Any, operation: Callable[[Array, Array], Array]) -> "Factor":
        if not isinstance(other, Factor):
            return NotImplemented
        both = self._checked(), other._checked()
        sizes: dict[Name, int] = {}
        for names, table in both:
            for name, size in zip(names, table.shape, strict=True):
                if sizes.setdefault(name, size) != size:
                    raise InputError(
                        f"{name!r} has {sizes[name]} states in one factor and {size} in the other."
                    )
        n_bytes = 8 * np.prod(list(sizes.values()), dtype=float)
        check_memory(n_bytes, "The product", "Sum some variables out first.")
        aligned = (
            table.transpose([names.index(name) for name in sizes if name in names]).reshape(
                [size if name in names else 1 for name, size in sizes.items()]
            )
            for names, table in both
        )
        with np.errstate(divide="ignore", over="ignore"):
            values = np.asarray(operation(*aligned))
        refuse_first("the result", values, np.isinf(values), "A weight must be finite.")
        return Factor(list(sizes), values)
