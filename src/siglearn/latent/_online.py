"""What the models that follow a stream of rows share."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from siglearn.core.arrays import FLOAT_TYPES
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice
from siglearn.core.tables import check_columns, check_table, check_values
from siglearn.core.typing import Array
from siglearn.latent._base import Transformer


class Online(Transformer):
    """A transformer with ``process``, which works on a copy of the state and then adopts it."""

    nan_policy: str
    components_: Array

    @abstractmethod
    def process(self, X: Any) -> Any:
        """Answer each row, and then learn from it."""

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from more rows, as ``process`` does. y is ignored."""
        self.process(X)
        return self

    def reset(self) -> Self:
        """Forget everything learned, and keep the parameters."""
        del self._adopt((), 0).n_features_in_
        return self

    def _omits(self) -> bool:
        return check_choice("nan_policy", self.nan_policy, ("raise", "omit")) == "omit"

    def _chunk(self, X: Any, continues: bool) -> tuple[Array, Array]:
        """The checked rows, and which of them may be learned from."""
        # scikit-learn's checks would take most of the time of a short chunk.
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.name in FLOAT_TYPES
        if continues and hasattr(X, "columns"):
            check_columns(self, X, reset=False)
        rows = X if plain else check_table(X)
        if continues and rows.shape[1] != self.n_features_in_:
            check_columns(self, rows, reset=False)
        if continues and rows.dtype.kind == "c" and self.components_.dtype.kind != "c":
            raise InputError(
                "X is complex, but the stream began real. Call reset() to start again."
            )
        excused = np.isnan(rows) & self._takes_gaps
        bad = ~(np.isfinite(rows) | excused) & self._omits()
        check_values("X", np.where(bad | excused, 0, rows))
        return rows, np.asarray(~bad.any(axis=1))

    @staticmethod
    def _changed(name: str) -> InputError:
        return InputError(
            f"{name} changed in the middle of a stream. Call reset() to start again, or change it "
            "back."
        )
