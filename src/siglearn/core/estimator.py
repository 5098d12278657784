"""The base of every model."""

from abc import ABC, abstractmethod
from typing import Any

from sklearn.base import BaseEstimator


class Estimator(BaseEstimator, ABC):
    """A scikit-learn estimator that can state what it has learned, for a model file."""

    @abstractmethod
    def _export_state(self) -> dict[str, Any]:
        """What has been learned, as named arrays and plain values; empty if nothing has.

        The names and shapes are part of the model file format, so changing one takes a migration.
        """

    @abstractmethod
    def _import_state(self, state: dict[str, Any]) -> None:
        """Take over an exported state. It comes from a file, so check it before trusting it."""
