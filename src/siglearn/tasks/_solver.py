"""Opening a graphical model, and choosing an engine for it."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from siglearn import graphical
from siglearn.core.errors import InputError, IntractableError
from siglearn.core.parameters import check_choice
from siglearn.core.typing import FilePath, Seed
from siglearn.graphical._model import DiscreteModel
from siglearn.io._model_file import load

T = TypeVar("T")

METHODS = {
    "junction-tree": "JunctionTree",
    "elimination": "VariableElimination",
    "belief-propagation": "BeliefPropagation",
    "mean-field": "MeanField",
    "likelihood-weighting": "MonteCarloInference",
    "gibbs": "MonteCarloInference",
}
EXACT = "junction-tree", "elimination"

_AUTOMATIC = *EXACT, "belief-propagation", "likelihood-weighting"


def network_suffix(path: FilePath) -> str:
    """What a file's name ends in, before any ``.gz``."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def open_network(path: FilePath, dialect: str | None) -> DiscreteModel:
    """Read a BIF, UAI or model file, as its name says."""
    suffix = network_suffix(path)
    if suffix not in (".bif", ".uai", ".npz"):
        raise InputError(
            f"Cannot read {path}: a network's name must end in .bif or .uai, perhaps with .gz, or "
            "in .npz. To learn one from a table, run siglearn fit BayesianNetwork."
        )
    if dialect is not None and suffix != ".uai":
        raise InputError("--dialect is for UAI files.")
    read_uai = partial(graphical.read_uai, dialect=dialect)
    readers: dict[str, Any] = {".bif": graphical.read_bif, ".uai": read_uai, ".npz": load}
    model = readers[suffix](path)
    if not isinstance(model, DiscreteModel):
        raise InputError(
            f"{path} holds a {type(getattr(model, 'model', model)).__name__}, and infer takes a "
            "BayesianNetwork, a FactorGraph or a PairwiseField."
        )
    return model


class Solver:
    """Puts each question to the first engine that is not too narrow for it."""

    def __init__(
        self,
        model: DiscreteModel,
        method: str,
        parameters: Mapping[str, Any],
        random_state: Seed,
        notes: list[str],
    ) -> None:
        check_choice("--method", method, ("auto", *METHODS))
        self._model, self._notes = model, notes
        self._ladder = list(_AUTOMATIC) if method == "auto" else [method]
        known = dict.fromkeys(name for own in self._ladder for name in _options(own))
        if unknown := [name for name in parameters if name not in known]:
            raise InputError(f"--method {method} has no {unknown[0]!r}. It has {', '.join(known)}.")
        self._parameters = {"random_state": random_state, **parameters}
        self._engines: dict[str, Any] = {}
        self.used: dict[str, None] = {}

    def ask(self, question: Callable[[Any], T]) -> T:
        """The answer. If it is not exact for want of room, the notes say so once."""
        refusal = None
        for method in self._ladder:
            try:
                answer = question(self._engine(method))
            except IntractableError as error:
                refusal = error if refusal is None or method in EXACT else refusal
                continue
            if refusal and method not in (*EXACT, *self.used):
                reason = str(refusal).partition(" Try ")[0]
                self._notes.append(f"{reason} So the answer is approximate, by {method}.")
            self.used[method] = None
            return answer
        reason = str(refusal).partition(" Try ")[0]
        raise IntractableError(f"{reason} Try --method auto, or one that approximates.")

    def _engine(self, method: str) -> Any:
        if method not in self._engines:
            given = {k: v for k, v in self._parameters.items() if k in _options(method)}
            if METHODS[method] == "MonteCarloInference":
                given["method"] = method.replace("-", "_")
            try:
                self._engines[method] = getattr(graphical, METHODS[method])(self._model, **given)
            except IntractableError as error:
                self._engines[method] = error
        if isinstance(found := self._engines[method], IntractableError):
            raise found.with_traceback(None)
        return found


def _options(method: str) -> list[str]:
    parameters = inspect.signature(getattr(graphical, METHODS[method])).parameters
    return [name for name, own in parameters.items() if own.kind is own.KEYWORD_ONLY]
