"""Checking the matrices of a linear-Gaussian model, and cutting them to the rows of a call."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from siglearn.core.arrays import as_doubles, as_floats
from siglearn.core.errors import InputError
from siglearn.core.parameters import check_choice
from siglearn.core.typing import Array
from siglearn.statespace._roots import roots_of

MATRICES = ("transition", "observation", "transition_cov", "observation_cov")
PARAMETERS = (*MATRICES, "initial_mean", "initial_cov", "control", "feedthrough")


class Prior(NamedTuple):
    """x = mean + z root + δ unknown, for white z and for δ of which nothing is known."""

    mean: Array
    root: Array
    unknown: Array

    @classmethod
    def of(cls, mean: Any, cov: Any, d: int, dtype: np.dtype) -> Self:
        """From ``initial_mean`` and ``initial_cov``, in which an infinite variance is diffuse."""
        center = as_doubles("initial_mean", 0.0 if mean is None else mean)
        if center.shape not in ((), (d,)):
            raise InputError(f"initial_mean must have shape {(d,)}, but has shape {center.shape}.")
        given = as_floats("initial_cov", 1.0 if cov is None else cov)
        variances = given.diagonal() if given.ndim == 2 else given
        diffuse = variances == np.inf
        if given.ndim == 2 and given.shape == (d, d):
            given = np.where(np.diag(diffuse), 0, given)
        elif given.ndim < 2:
            given = np.where(diffuse, 0, given)
        stack = as_stack("initial_cov", given, (d, d), dtype, varies=False)
        unknown = np.eye(d, dtype=dtype)[np.broadcast_to(diffuse, d)]
        return cls(np.full(d, center, dtype), as_roots("initial_cov", stack)[0], unknown)

    @property
    def cov(self) -> Array:
        """The covariance, which is infinite wherever δ bears on it."""
        finite, unknown = covariance_of(self.root), covariance_of(self.unknown)
        sizes = np.sqrt(unknown.diagonal().real)
        infinite = abs(unknown) > 1e-10 * np.outer(sizes, sizes)
        return np.where(infinite, np.copysign(np.inf, unknown.real), finite)


class Window(NamedTuple):
    """What the compiled loops take. Each stack has one entry for all rows, or one for each."""

    F: Array
    Q: Array
    root: Array
    H: Array
    R: Array
    push: Array
    offset: Array
    correlated: bool

    def rows(self, start: int, stop: int) -> Self:
        """The part that some of the rows need."""
        stacks = (stack if len(stack) == 1 else stack[start:stop] for stack in self.arrays)
        return type(self)._make([*stacks, self.correlated])

    @property
    def arrays(self) -> tuple[Array, ...]:
        """The stacks."""
        return self[:-1]

    @property
    def varies(self) -> bool:
        """Whether any of them has several entries."""
        return max(map(len, self.arrays)) > 1


class System(NamedTuple):
    """A checked model. A stack with several entries has one for each step of the stream."""

    stacks: Window
    control: Array | None
    feedthrough: Array | None
    prior: Prior

    @classmethod
    def of(cls, given: Mapping[str, Any], init: Any, k: int, dtype: np.dtype) -> Self:
        """Check `PARAMETERS`, for observations of k entries."""
        arrays = {name: as_floats(name, v) for name, v in given.items() if v is not None}
        dtype, d = np.result_type(dtype, *arrays.values()), n_states(arrays, k)
        if d != k and not np.ndim(arrays.get("observation", 0)):
            raise InputError(
                f"y has {k} column(s) and there are {d} states, so observation must be a matrix "
                f"of shape {k, d}."
            )
        zeros = np.zeros((1, d), dtype), np.zeros((1, k), dtype)
        empty = Window._make([*[zeros[0]] * 5, *zeros, False])
        stacks = _replace_matrices(empty, {name: arrays.get(name, 1.0) for name in MATRICES})
        control = _as_input_matrix("control", arrays.get("control"), d)
        feedthrough = _as_input_matrix("feedthrough", arrays.get("feedthrough"), k)
        cov: Any = arrays.get("initial_cov")
        if check_choice("init", init, (None, "stationary", "diffuse")) is not None:
            if cov is not None:
                raise InputError(f"init={init!r} sets initial_cov, so give only one of them.")
            cov = np.inf if init == "diffuse" else stationary_cov(stacks)
        return cls(
            stacks, control, feedthrough, Prior.of(arrays.get("initial_mean"), cov, d, dtype)
        )

    @property
    def dtype(self) -> np.dtype:
        """Complex if the data or any parameter is."""
        return self.prior.mean.dtype

    def window(
        self, start: int, n: int, controls: ArrayLike | None, matrices: Mapping[str, Any]
    ) -> Window:
        """For n rows from step ``start`` on, with any matrices that the call gives."""
        if stray := matrices.keys() - MATRICES:
            raise InputError(f"A call may give {', '.join(MATRICES)}; but not {min(stray)!r}.")
        own = self.stacks
        for name, stack in zip(MATRICES, (own.F, own.H, own.Q, own.R), strict=True):
            if name not in matrices and 1 < len(stack) < start + n:
                raise InputError(_too_short(name, len(stack), start + n))
        window = own.rows(start, start + n)
        if matrices:
            window = _replace_matrices(window, matrices, n)
        if controls is None:
            if self.control is not None or self.feedthrough is not None:
                raise InputError("This model has control inputs, so pass controls.")
            return window
        u = as_controls(controls, n)
        if u.dtype.kind == "c" and self.dtype.kind != "c":
            raise InputError("controls is complex, but y and the model are real.")
        if self.control is None and self.feedthrough is None:
            return window._replace(push=_apply("control", np.eye(own.F.shape[1]), u, self.dtype))
        if self.control is not None:
            window = window._replace(push=_apply("control", self.control, u, self.dtype))
        if self.feedthrough is not None:
            window = window._replace(offset=_apply("feedthrough", self.feedthrough, u, self.dtype))
        return window


def n_states(arrays: Mapping[str, Any], default: int) -> int:
    """The size of the state, from the first parameter that shows it."""
    names = "transition", "observation", "transition_cov", "initial_mean", "initial_cov"
    sizes = [arrays[name].shape[-1] for name in names if np.ndim(arrays.get(name, 0))]
    sizes += [len(arrays["control"])] if np.ndim(arrays.get("control", 0)) else []
    return [*sizes, default][0] or default


def as_stack(
    name: str, value: ArrayLike, shape: tuple[int, int], dtype: np.dtype, varies: bool = True
) -> Array:
    """Matrices along a time axis, from those, from one, from a diagonal or from a number."""
    array = as_doubles(name, value)
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise InputError(f"{name} is complex, but the filter is real.")
    if array.shape in ((), shape[:1]) and shape[0] == shape[1]:
        array = np.diag(np.broadcast_to(array, shape[:1]))
    elif array.shape == shape[1:] and shape[0] == 1:
        array = array[None]
    if array.shape[-2:] != shape or array.ndim > 2 + varies:
        over_time = f", or (T, {shape[0]}, {shape[1]}) to vary in time" * varies
        rows = " It has a row for each column of y." * name.startswith("observation")
        raise InputError(
            f"{name} must have shape {shape}{over_time}, but has shape {np.shape(value)}.{rows}"
        )
    return np.array(array.reshape(-1, *shape), dtype, order="C")


def as_roots(name: str, covariances: Array) -> Array:
    """The triangular root of each matrix in a stack."""
    roots = np.empty_like(covariances)
    if (failed := roots_of(covariances, roots)) >= 0:
        matrix = covariances[failed]
        lowest = linalg.eigvalsh((matrix + matrix.conj().T) / 2)[0]
        found = f"has the eigenvalue {lowest:.3g}" if lowest < 0 else "is not"
        raise InputError(
            f"{name}{f'[{failed}]' * (len(covariances) > 1)} must be symmetric and positive "
            f"semidefinite, but {found}."
        )
    return roots


def as_controls(controls: ArrayLike, n: int) -> Array:
    """A row of known inputs for each of n steps."""
    u = as_doubles("controls", controls, 1, 2) if n else np.zeros((0, 1))
    if len(u) != n:
        raise InputError(
            f"controls must have {n} rows, but has {len(u)}. Row n acts on the way into step n."
        )
    return np.require(u if u.ndim == 2 else u[:, None], None, ("C", "W"))


def covariance_of(root: Array) -> Array:
    """UᵀU*."""
    return root.T @ root.conj()


def stationary_cov(stacks: Window) -> Array:
    """The P for which FPFᴴ + Q = P."""
    if len(stacks.F) + len(stacks.Q) > 2:
        raise InputError(
            "init='stationary' needs a transition and transition_cov that are constant."
        )
    if (radius := abs(linalg.eigvals(stacks.F[0])).max()) > 1 - 1e-12:
        raise InputError(
            f"init='stationary' needs a stable transition, but it has an eigenvalue of magnitude "
            f"{radius:.6g}. Use init='diffuse'."
        )
    # Doubling adds only semidefinite terms, so the sum is one too, whatever its units.
    F, P = stacks.F[0], stacks.Q[0]
    while abs(F).max() > 1e-30:
        F, P = F @ F, P + F @ P @ F.conj().T
    return (P + P.conj().T) / 2


def _replace_matrices(window: Window, given: Mapping[str, Any], n: int | None = None) -> Window:
    d, k, dtype = window.push.shape[1], window.offset.shape[1], window.push.dtype
    shapes = dict(zip(MATRICES, [(d, d), (k, d), (d, d), (k, k)], strict=True))
    fields: dict[str, Any] = {}
    for name, field in zip(MATRICES, "FHQR", strict=True):
        if name in given:
            fields[field] = stack = as_stack(name, given[name], shapes[name], dtype)
            if n is not None and len(stack) not in (1, n):
                raise InputError(_too_short(name, len(stack), n))
    if "Q" in fields:
        fields["root"] = as_roots("transition_cov", fields["Q"])
    if "R" in fields:
        as_roots("observation_cov", fields["R"])
        fields["correlated"] = bool((fields["R"] * (1 - np.eye(k))).any())
    return window._replace(**fields)


def _too_short(name: str, found: int, needed: int) -> str:
    unused = " Entry n leads into step n, so entry 0 is there but is not used."
    return f"{name} has {found} steps, but needs {needed}.{unused * name.startswith('transition')}"


def _as_input_matrix(name: str, value: Array | None, n_rows: int) -> Array | None:
    if value is None:
        return None
    matrix = as_doubles(name, value, 0, 1, 2)
    if not matrix.ndim:
        return matrix * np.eye(n_rows)
    if len(matrix) != n_rows:
        raise InputError(f"{name} must have {n_rows} row(s), but has shape {matrix.shape}.")
    return matrix.reshape(n_rows, -1).copy()


def _apply(name: str, matrix: Array, u: Array, dtype: np.dtype) -> Array:
    """The matrix times each row of u. BLAS would round a row differently in another chunk."""
    if len(u) and u.shape[1] != matrix.shape[1]:
        raise InputError(
            f"controls has {u.shape[1]} column(s), so {name} must have shape "
            f"{len(matrix), u.shape[1]}, but has shape {matrix.shape}."
        )
    total = np.zeros((len(u), len(matrix)), dtype)
    for column, weights in zip(u.T, matrix.T, strict=False):
        total += column[:, None] * weights
    return total
