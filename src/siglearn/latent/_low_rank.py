"""What the models of one low-rank matrix share."""

import warnings
from typing import Any, ClassVar

import numpy as np

from siglearn.core.errors import RankWarning
from siglearn.core.parameters import check_memory
from siglearn.core.typing import Array
from siglearn.latent._base import PROGRESS, Transformer, phases, squares
from siglearn.latent._nuclear import LowRank

_WORK_ARRAYS = 14


class LowRankModel(Transformer):
    """A model that keeps the low-rank part of its training matrix, in factors."""

    _shapes: ClassVar = {
        "components": "mp",
        "scores": "nm",
        "singular_values": "m",
        "coherence": "",
        "alpha": "",
        "dual_gap": "",
        "n_components": "",
    } | PROGRESS
    _shown = ("n_components", "singular_values", "coherence", "alpha")
    _takes_gaps = True

    components_: Array
    scores_: Array
    singular_values_: Array
    alpha_: float

    @property
    def low_rank_(self) -> Array:
        """The low-rank matrix that was found: ``scores_ @ components_``."""
        self._check_fitted()
        n_bytes = self.scores_.itemsize * len(self.scores_) * self.n_features_in_
        check_memory(n_bytes, "The whole matrix", "Multiply some rows of scores_ by components_.")
        return self.scores_ @ self.components_

    @property
    def _basis(self) -> Array:
        """√S Vᴴ. The nuclear norm is half the squares of this and of each row's weights on it."""
        return np.sqrt(self.singular_values_)[:, None] * self.components_


def check_dense(shape: tuple[int, ...], dtype: np.dtype, remedy: str) -> None:
    """Refuse a matrix whose working copies would pass the memory limit."""
    what = f"Minimising the nuclear norm of a {shape[0]:,} × {shape[1]:,} matrix"
    check_memory(_WORK_ARRAYS * dtype.itemsize * shape[0] * shape[1], what, remedy)


def described(found: LowRank, unit: float, remedy: str) -> dict[str, Any]:
    """The stored values. A matrix of zeros keeps one component, with a singular value of 0."""
    left, values, right = found
    if not len(values):
        message = f"The low-rank matrix is all zeros. {remedy}"
        warnings.warn(message, RankWarning, stacklevel=3)
        left, values, right = (
            np.eye(len(left), 1, dtype=left.dtype),
            np.zeros(1),
            np.eye(1, right.shape[1], dtype=right.dtype),
        )
    turns = phases(right)
    peaks = (len(side) * squares(side).sum(axis=1).max() for side in (left, right.T))
    return {
        "components": np.ascontiguousarray(turns[:, None] * right),
        "scores": left * (turns.conj() * values * unit),
        "singular_values": values * unit,
        "coherence": float(max(peaks) / len(values)),
        "n_components": len(values),
    }
