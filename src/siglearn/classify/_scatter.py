"""The mergeable scatter of each class, and the Ledoit–Wolf shrinkage that follows from it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg

from siglearn.classify._columns import ColumnMoments
from siglearn.classify._mergeable import each_class, spread_out
from siglearn.core.classifier import Labelled
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_number
from siglearn.core.typing import Array
from siglearn.stats._summary import Summary


class Scatter(NamedTuple):
    """A class's `Summary`, and the higher moments that tell how well its covariance is known.

    With d the rows less their mean, over the root of the scatter's trace, ``third`` is Σ w‖d‖²d and
    ``fourth`` is Σ w‖d‖⁴. So neither can overflow.
    """

    summary: Summary
    third: Array
    fourth: float

    @classmethod
    def of(cls, rows: Array, weights: Array) -> Self:
        """Summarise the rows of one class."""
        summary = Summary.of(rows, weights=weights)
        gaps = rows - summary.origin
        gaps -= summary.offset
        gaps /= size_of(summary.root) or 1.0
        lengths = np.einsum("ij,ij->i", gaps, gaps)
        return cls(summary, (weights * lengths) @ gaps, float((weights * lengths) @ lengths))

    def merge(self, other: Self) -> Self:
        """The scatter of both sets of rows."""
        whole = self.summary.merge(other.summary)
        unit, third, fourth = size_of(whole.root) or 1.0, np.zeros(len(whole.origin)), 0.0
        for own, own_third, own_fourth in (part for part in (self, other) if part.summary.weight):
            g = ((own.origin - whole.origin) + (own.offset - whole.offset)) / unit
            size, gg = size_of(R := own.root / unit), g @ g
            third += size**3 * own_third + (size**2 + own.weight * gg) * g + 2 * (R @ g) @ R
            fourth += size**4 * own_fourth + 4 * size**3 * (g @ own_third)
            fourth += 4 * np.sum((R @ g) ** 2) + (2 * size**2 + own.weight * gg) * gg
        return type(self)(whole, third, float(fourth))


class ClassMoments(NamedTuple):
    """The moments of each class's columns and, if correlations are wanted, its scatter."""

    columns: ColumnMoments
    scatters: list[Scatter] | None
    paired: bool

    @classmethod
    def of(cls, rows: Array, labels: Labelled, correlated: bool, paired: bool) -> Self:
        """Summarise real rows, whose columns may be ``paired`` parts of complex ones."""
        scatters = None
        if correlated:
            scatters = [Scatter.of(rows[own], weights) for own, weights in each_class(labels)]
        return cls(ColumnMoments.of(rows, labels), scatters, paired)

    @property
    def counts(self) -> Array:
        """The weight of each class."""
        return self.columns.counts[:, 0].copy()

    @property
    def means(self) -> Array:
        """The mean of each class. One without rows gets that of all."""
        found = self.columns.origin + self.columns.offset
        return np.where(self.columns.counts > 0, found, self.columns.overall()[0])

    def full_scatters(self) -> list[Scatter]:
        """The scatters, which must have been kept."""
        if self.scatters is None:
            raise InputError(
                "Some rows were summarised without their correlations, which this covariance_type "
                "or shrinkage needs. Call fit."
            )
        return self.scatters

    def widen(self, places: Array, n_classes: int) -> Self:
        """Move the classes to their places among more."""
        scatters = None
        if self.scatters is not None:
            pool = [Scatter.of(np.zeros((0, self.columns.counts.shape[1])), np.zeros(0))]
            pool += self.scatters
            scatters = [pool[k] for k in spread_out(np.arange(1, len(pool)), places, n_classes)]
        return type(self)(self.columns.widen(places, n_classes), scatters, self.paired)

    def merge(self, other: Self) -> Self:
        """The moments of both sets of rows."""
        if self.paired != other.paired:
            raise InputError("One model was fitted to complex rows, and the other to real ones.")
        scatters = None
        if self.scatters is not None and other.scatters is not None:
            scatters = [a.merge(b) for a, b in zip(self.scatters, other.scatters, strict=True)]
        return type(self)(self.columns.merge(other.columns), scatters, self.paired)

    def restored(self) -> Self:
        """With named tuples in place of the plain ones that a model file gives."""
        scatters = None
        if self.scatters is not None:
            scatters = [Scatter(Summary(*summary), *rest) for summary, *rest in self.scatters]  # type: ignore[arg-type]
        return type(self)(ColumnMoments(*self.columns), scatters, self.paired)


def size_of(root: Array) -> float:
    """The Frobenius norm, by BLAS, which neither overflows nor underflows."""
    return float(linalg.norm(root.ravel(), check_finite=False)) if root.size else 0.0


def check_shrinkage(shrinkage: Any) -> float | None:
    """A share, or None if it is to follow the data."""
    if isinstance(shrinkage, str) and shrinkage == "auto":
        return None
    return check_number("shrinkage", shrinkage, "[0, 1]")


def ledoit_wolf(scatters: Sequence[Scatter]) -> float:
    """The shrinkage of their pooled covariance that has the least expected squared error."""
    R = np.vstack([part.summary.root for part in scatters])
    if not (unit := size_of(R)):
        return 1.0
    R /= unit
    squares = np.sum((R @ R.T if len(R) < R.shape[1] else R.T @ R) ** 2)
    fourth = sum(part.fourth * (size_of(part.summary.root) / unit) ** 4 for part in scatters)
    error = fourth - squares / sum(part.summary.weight for part in scatters)
    distance = squares - 1 / R.shape[1]
    return float(np.clip(error / distance, 0, 1)) if distance > 1e-14 else 1.0
