"""The base of everything that learns online: how a stream starts, resumes and is stored."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from siglearn.core.arrays import FLOAT_TYPES
from siglearn.core.errors import InputError
from siglearn.core.estimator import Estimator
from siglearn.core.parameters import check_choice, check_integer
from siglearn.core.typing import Array


class Layout(NamedTuple):
    """What the first chunk fixes about a stream."""

    dtype: np.dtype
    n_inputs: int


@dataclass(kw_only=True)
class Engine:
    """A compiled loop with everything that it runs on.

    Attributes
    ----------
    loop : callable
        Advances ``state`` in place.
    constants : tuple
        Numbers, tables and scratch arrays, all of which follow from the parameters.
    state : dict of ndarray
        All that one chunk hands to the next. Model files store these arrays under these names.
        Integer arrays hold counts, so they are never negative.
    arrays : tuple of ndarray
        The values of ``state`` as it was given, in order, ready to pass to ``loop``.
    """

    loop: Callable[..., Any]
    constants: tuple[Any, ...]
    state: dict[str, Array]
    arrays: tuple[Array, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.arrays = tuple(self.state.values())


E = TypeVar("E", bound=Engine)


class Stream(Estimator, Generic[E]):
    """A model with ``process``, which continues from the last call, and `reset`.

    A subclass builds a fresh engine from its parameters. Resuming from a file, from a pickle or
    after a change of parameters all go one way: build a fresh engine and copy the state into it.
    """

    _tunable: ClassVar[frozenset[str]] = frozenset()
    """The parameters that may change in the middle of a stream."""

    _engine: E | None = None
    _stale = False
    _nested: tuple[tuple[Estimator, str, Any], ...] = ()
    _layout: Layout
    _started_with: dict[str, Any]

    @abstractmethod
    def _build(self, layout: Layout) -> E:
        """Check the parameters and make an engine that has seen nothing."""

    def reset(self) -> Self:
        """Forget everything learned and heard, and keep the parameters."""
        learned = {name for name in vars(self) if name.endswith("_")}
        for name in (
            learned
            | {"_engine", "_stale", "_nested", "_layout", "_started_with"} & vars(self).keys()
        ):
            delattr(self, name)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if self._engine is not None and not (name.startswith("_") or name.endswith("_")):
            self._stale = True

    def __sklearn_is_fitted__(self) -> bool:
        return self._engine is not None

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())
        if self._engine is not None:
            attributes["_engine"] = self._engine.state  # loops are rebuilt, never pickled
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        attributes = dict(attributes)
        state = attributes.pop("_engine", None)
        super().__setstate__(attributes)
        if state is not None:
            # The state belongs to the parameters that it was built with, which may be older.
            builder = type(self)(**self._started_with)
            builder.__dict__.update({k: v for k, v in attributes.items() if k.endswith("_")})
            self._engine = builder._build_from(self._layout, state)

    def _build_from(self, layout: Layout, state: dict[str, Any] | None) -> E:
        engine = self._build(layout)
        if state is not None:
            copy_state(engine.state, state)
        return engine

    def _start(self, layout: Layout, state: dict[str, Any] | None = None) -> E:
        """Begin a stream, or resume one from ``state``."""
        self._engine = engine = self._build_from(layout, state)
        self._layout, self._stale = layout, False
        self._started_with = copy.deepcopy(self.get_params(deep=False))
        # A change to a model among the parameters does not pass through our __setattr__.
        self._nested = tuple(
            (part, name, value)
            for given in self.get_params().values()
            for part in (given if isinstance(given, list | tuple) else [given])
            if isinstance(part, Estimator)
            for name, value in part.get_params(deep=False).items()
        )
        self.n_features_in_ = layout.n_inputs
        return engine

    def _running(self) -> E:
        """The engine, brought up to date with the parameters."""
        if self._engine is None:
            raise NotFittedError(f"This {type(self).__name__} has seen no data yet.")
        for part, name, value in self._nested:
            if vars(part)[name] is not value:
                self._stale = True
        if not self._stale:
            return self._engine
        before = type(self)(**self._started_with).get_params()
        for name, value in self.get_params().items():
            if name.rpartition("__")[2] not in self._tunable and not _same(before.get(name), value):
                raise InputError(
                    f"{name} changed from {before.get(name)!r} to {value!r} in the middle of a "
                    "stream. Call reset() to start again, or change it back."
                )
        return self._start(self._layout, self._engine.state)

    def _export_state(self) -> dict[str, Any]:
        if self._engine is None:
            return {}
        arrays = self._running().state
        names = getattr(self, "feature_names_in_", None)
        return {
            "dtype": self._layout.dtype.name,
            "n_inputs": self._layout.n_inputs,
            "input_names": None if names is None else list(names),
            "arrays": arrays,
        }

    def _import_state(self, state: dict[str, Any]) -> None:
        if state:
            dtype = np.dtype(check_choice("dtype", state["dtype"], FLOAT_TYPES))
            layout = Layout(dtype, check_integer("n_inputs", state["n_inputs"]))
            self._start(layout, dict(state["arrays"]))
            if state["input_names"] is not None:
                self.feature_names_in_ = np.array(state["input_names"], dtype=object)


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, Estimator) or isinstance(b, Estimator):
        return type(a) is type(b)  # their parameters are compared one by one
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(_same, map(_spelt_out, a), map(_spelt_out, b)))
    if sparse.issparse(a) and sparse.issparse(b):
        return a.shape == b.shape and not (a != b).nnz
    return np.array_equal(a, b)


def _spelt_out(item: Any) -> Any:
    """A model in a list, whose parameters ``get_params`` does not reach."""
    return [type(item), *item.get_params().values()] if isinstance(item, Estimator) else item


def copy_state(target: dict[str, Array], source: dict[str, Any], *, finite: bool = True) -> None:
    """Fill a fresh state. Compiled loops check no bounds, so anything that differs is refused."""
    if target.keys() != source.keys():
        raise InputError(f"The state holds {sorted(source)}, but needs {sorted(target)}.")
    for name, array in target.items():
        found = np.asarray(source[name])
        if found.shape != array.shape or not np.can_cast(found.dtype, array.dtype, "equiv"):
            raise InputError(
                f"The state's {name} is {found.dtype} of shape {found.shape}, "
                f"but must be {array.dtype} of shape {array.shape}."
            )
        bad = ~np.isfinite(found) if finite else np.isnan(found)
        if bad.any() or (found.dtype.kind == "i" and (found < 0).any()):
            raise InputError(f"The state's {name} holds impossible values.")
        array[...] = found
