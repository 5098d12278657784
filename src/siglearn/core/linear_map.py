"""One face for dense matrices, sparse matrices and matrix-free operators."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, lsmr

from siglearn.core.arrays import as_floats, double_of
from siglearn.core.errors import InputError
from siglearn.core.tables import LARGEST, check_values
from siglearn.core.typing import Array

Product = Callable[[Array], Array]

_BLOCK = 2**21  # numbers in a block of columns that is formed at once
_EXACT_NORMS = 2**26  # an operator with more entries has its column norms estimated


class LinearMap:
    """A map A in double precision: ``A @ x`` and ``A.adjoint(y)``, of a vector or of columns.

    ``matrix`` is the dense or the compressed-column matrix where there is one, and else None.
    """

    mixes_parts = False
    """Whether it is linear only over the real numbers, so that no complex matrix stands for it."""

    def __init__(
        self,
        shape: tuple[int, int],
        dtype: np.dtype,
        forward: Product,
        backward: Product,
        matrix: Any = None,
    ) -> None:
        self.shape, self.dtype, self.matrix = shape, double_of(dtype), matrix
        self._forward, self._backward = forward, backward

    def _derived(self, shape: tuple[int, int], forward: Product, backward: Product) -> "LinearMap":
        made = LinearMap(shape, self.dtype, forward, backward)
        made.mixes_parts = self.mixes_parts
        return made

    def require_complex_linear(self, what: str) -> None:
        """Refuse a job that treats the map as a matrix, if it `mixes_parts`."""
        if self.mixes_parts:
            raise InputError(
                f"{what} needs an operator with A(jx) = jA(x), and this one is linear only over "
                "the reals, as a real FFT is. Use its complex form."
            )

    @classmethod
    def of_matrix(cls, matrix: Any) -> "LinearMap":
        """Wrap a checked dense or compressed-column matrix."""
        transposed = matrix.T

        def backward(y: Array) -> Array:
            return (transposed @ y.conj()).conj()

        return cls(matrix.shape, matrix.dtype, matrix.__matmul__, backward, matrix)

    def __matmul__(self, x: Array) -> Array:
        return self._apply(self._forward, x)

    def adjoint(self, y: Array) -> Array:
        """Aᴴy."""
        return self._apply(self._backward, y)

    def _apply(self, product: Product, x: Array) -> Array:
        # A real operator may drop imaginary parts, and a real matrix would be copied to complex.
        if x.dtype.kind == "c" and self.dtype.kind != "c":
            return product(x.real.copy()) + 1j * product(x.imag.copy())
        return product(x)

    @property
    def is_dense(self) -> bool:
        """Whether ``matrix`` is an array."""
        return isinstance(self.matrix, np.ndarray)

    @property
    def has_entries(self) -> bool:
        """Whether columns can be read, and need no product."""
        return self.matrix is not None

    @property
    def H(self) -> "LinearMap":
        """The adjoint, as a map."""
        if self.matrix is None:
            return self._derived(self.shape[::-1], self._backward, self._forward)
        matrix = self.matrix.T.conj()
        return LinearMap.of_matrix(matrix if self.is_dense else matrix.tocsc())

    def scaled(self, rows: Array | None = None, columns: Array | None = None) -> "LinearMap":
        """The map with its rows, its columns or both multiplied by real factors."""
        if self.is_dense:
            matrix = self.matrix if rows is None else rows[:, None] * self.matrix
            return LinearMap.of_matrix(matrix if columns is None else matrix * columns)
        left = np.ones(self.shape[0]) if rows is None else rows
        right = np.ones(self.shape[1]) if columns is None else columns
        if self.matrix is not None:
            product = sparse.diags_array(left) @ self.matrix @ sparse.diags_array(right)
            return LinearMap.of_matrix(product.tocsc())
        return self._derived(
            self.shape,
            lambda x: (left * (self @ (right * x.T).T).T).T,
            lambda y: (right * self.adjoint((left * y.T).T).T).T,
        )

    def gram(self) -> Array:
        """AᴴA as a dense matrix, for a map with few columns."""
        if self.matrix is not None:
            product = self.matrix.T.conj() @ self.matrix
            return product if self.is_dense else product.toarray()
        self.require_complex_linear("Forming XᴴX")
        blocks = _unit_vectors(self.shape[1], np.arange(self.shape[1]), max(self.shape))
        return np.hstack([self.adjoint(self @ units) for _, units in blocks])

    def select(self, indices: Array) -> "LinearMap":
        """The map of some distinct columns."""
        if self.matrix is not None:
            return LinearMap.of_matrix(self.matrix[:, indices])

        def forward(x: Array) -> Array:
            whole = np.zeros((self.shape[1], *x.shape[1:]), x.dtype)
            whole[indices] = x
            return self @ whole

        shape = (self.shape[0], len(indices))
        return self._derived(shape, forward, lambda y: self.adjoint(y)[indices])

    def columns(self, indices: Array) -> Array:
        """Some columns as a dense matrix. Without ``matrix``, each costs one product."""
        if self.matrix is not None:
            return self.matrix[:, indices] if self.is_dense else self.matrix[:, indices].toarray()
        self.require_complex_linear("Working on single columns")
        found = np.empty((self.shape[0], len(indices)), self.dtype, order="F")
        for block, units in _unit_vectors(self.shape[1], indices, max(self.shape)):
            found[:, block] = self @ units
        return found

    @cached_property
    def column_norms(self) -> Array:
        """The length of each column: for an operator of over 2²⁶ entries, see `_evened`."""
        if self.is_dense:
            return np.sqrt(np.einsum("ij,ij->j", self.matrix.conj(), self.matrix).real)
        if self.matrix is not None:
            return sparse.linalg.norm(self.matrix, axis=0)
        n, p = self.shape
        if n * p > _EXACT_NORMS:
            rng = np.random.default_rng(0)
            probes = (self.adjoint(rng.choice([-1.0, 1.0], n)) for _ in range(64))
            return _evened(np.sqrt(sum(abs(probe) ** 2 for probe in probes) / 64))
        blocks = (units for _, units in _unit_vectors(min(n, p), np.arange(min(n, p)), max(n, p)))
        if p <= n:
            return np.concatenate([np.linalg.norm(self @ units, axis=0) for units in blocks])
        return np.sqrt(sum(np.sum(abs(self.adjoint(units)) ** 2, axis=1) for units in blocks))

    @cached_property
    def norm(self) -> float:
        """The largest singular value: exact for a small matrix, and else up to 1% too large."""
        if self.is_dense and min(self.shape) <= 64:
            return float(linalg.svdvals(self.matrix).max(initial=0))
        x = _probe(self.shape[1])
        if not (unit := length(self @ x)):
            return 0.0
        # Lanczos steps find a lone large singular value, past which power iteration would stop.
        before, diagonal, beside = 0 * x, [], [0.0]
        for _ in range(40):
            image = self.adjoint(self @ x / unit) / unit - beside[-1] * before
            diagonal.append(inner(x, image))
            image = image - diagonal[-1] * x
            beside.append(length(image))
            if beside[-1] <= 1e-8 * max(diagonal):
                break
            before, x = x, image / beside[-1]
        return 1.01 * unit * float(linalg.eigvalsh_tridiagonal(diagonal, beside[1:-1])[-1]) ** 0.5

    @cached_property
    def row_gain(self) -> float | None:
        """The c > 0 for which AAᴴ = cI, as with a sampled orthogonal transform, if there is one."""
        y = _probe(self.shape[0])
        back = self @ self.adjoint(y)
        gain = float(np.vdot(y, back).real)
        return gain if gain > 0 and length(back - gain * y) <= 1e-12 * gain else None

    def least_squares(self, y: Array, x0: Array | None = None, *, strict: bool = False) -> Array:
        """The shortest x that minimises ‖Ax − y‖; matrix-free, the one nearest to ``x0``.

        An iterative solve may end short of it. That is an error if it is ``strict``.
        """
        dtype, size = np.result_type(self.dtype, y), length(y)
        if not (size and self.shape[1]):
            return np.zeros(self.shape[1], dtype)
        if self.is_dense:
            cutoff = max(self.shape) * np.finfo(float).eps
            return linalg.lstsq(self.matrix, y, cutoff, lapack_driver="gelsy")[0]
        gain = length(self @ _probe(self.shape[1])) or 1.0  # LSMR's tests assume units near one
        scaled = LinearOperator(
            self.shape, lambda x: self @ x / gain, lambda r: self.adjoint(r) / gain, dtype=dtype
        )
        start = None if x0 is None else x0.astype(dtype) * (gain / size)
        limits = {"atol": 1e-14, "btol": 1e-14, "conlim": 1e14}
        most = 1000 + min(self.shape) * (1 + 9 * strict)
        x, stop, *_ = lsmr(scaled, y.astype(dtype) / size, x0=start, maxiter=most, **limits)
        if strict and stop in (3, 6, 7):
            raise InputError(
                f"A system of shape {self.shape} is too ill-conditioned to solve iteratively. "
                "Pass its matrix as a dense array."
            )
        return x * (size / gain)


def length(x: Array) -> float:
    """The Euclidean norm of all the entries, without overflow or underflow."""
    return float(linalg.norm(x.ravel(), check_finite=False))


def inner(a: Array, b: Array) -> float:
    """Re Σ aᵢ*bᵢ, the inner product under which complex vectors are real ones twice as long."""
    return float(np.vdot(a, b).real)


def is_operator(A: Any) -> bool:
    """Whether A is matrix-free. PyLops's operators are no subclass of SciPy's."""
    return hasattr(A, "matvec") and hasattr(A, "shape")


def as_linear_map(name: str, A: Any) -> LinearMap:
    """Check a dense matrix, a sparse one or an operator, and wrap it. Nothing is made dense."""
    if isinstance(A, LinearMap):
        return A
    if not (is_operator(A) or sparse.issparse(A)):
        A = as_floats(name, A)
    if len(A.shape) != 2 or not min(A.shape):
        raise InputError(f"{name} must be a matrix with rows and columns, but has shape {A.shape}.")
    if is_operator(A):
        return _wrap_operator(name, aslinearoperator(A))
    if not sparse.issparse(A):
        return LinearMap.of_matrix(check_values(name, A).astype(double_of(A.dtype), copy=False))
    matrix = sparse.csc_array(A, dtype=double_of(A.dtype), copy=True)
    matrix.sum_duplicates()
    if (bad := ~(abs(matrix.data) <= LARGEST)).any():
        at = int(np.argmax(bad))
        column = np.searchsorted(matrix.indptr, at, "right") - 1
        check_values(f"{name}[{matrix.indices[at]}, {column}]", np.asarray(matrix.data[at]))
    return LinearMap.of_matrix(matrix)


def _wrap_operator(name: str, operator: Any) -> LinearMap:
    x, y = _probe(operator.shape[1]), _probe(operator.shape[0], seed=1)
    dtype = double_of(np.dtype(operator.dtype))

    def product(of_vector: Product, of_columns: Product, probe: Array) -> Product:
        def apply(values: Array) -> Array:
            if values.ndim > 1 and not takes_columns:
                return np.column_stack([apply(column) for column in values.T])
            # Both are copies: an operator may work in place, or reuse its output.
            found = (of_vector if values.ndim == 1 else of_columns)(values.astype(dtype))
            return np.array(found, np.promote_types(found.dtype, dtype))

        # SciPy hands a matvec columns of shape (n, 1), which one written for vectors misreads.
        takes_columns, expected = True, apply(probe)
        try:
            miss = length(apply(np.column_stack([probe, probe[::-1]]))[:, 0] - expected)
        except (ValueError, IndexError, TypeError):
            miss = np.inf
        takes_columns = miss <= 1e-5 * length(expected)
        return apply

    try:
        forward = product(operator.matvec, operator.matmat, x)
        backward = product(operator.rmatvec, operator.rmatmat, y)
    except NotImplementedError as error:
        raise InputError(f"The operator {name} needs both matvec and rmatvec.") from error
    except TypeError as error:
        raise InputError(
            f"The operator {name} fails on a vector of its own dtype, {dtype}. Give each of its "
            f"parts the dtype of what passes through it. ({error})"
        ) from error
    image, back = forward(x), backward(y)
    if not (np.isfinite(image).all() and np.isfinite(back).all()):
        raise InputError(f"The operator {name} turns finite numbers into NaN or infinity.")
    dtype = np.result_type(image, back)  # what it returns counts, whatever it declares
    if dtype.kind == "c":  # real probes would pass a transpose that is not conjugated
        y = y + 1j * _probe(len(y), seed=2)
        back = backward(y)
    # Comparing along the image itself makes both sides large, so a wrong scale cannot hide.
    pairs = [(inner(y, image), inner(back, x)), (inner(image, image), inner(backward(image), x))]
    for (left, right), size in zip(pairs, (length(image), length(image) ** 2), strict=True):
        if abs(left - right) > 1e-3 * size:
            raise InputError(
                f"The rmatvec of {name} is not the adjoint of its matvec: for test vectors, "
                f"⟨y, Ax⟩ is {left:.4g} and ⟨Aᴴy, x⟩ is {right:.4g}."
            )
    wrapped = LinearMap(operator.shape, dtype, forward, backward)
    if dtype.kind == "c":
        wrapped.mixes_parts = length(backward(1j * y) - 1j * back) > 1e-3 * length(back)
    return wrapped


def _evened(estimates: Array) -> Array:
    """Column norms, each to about 9%; but one value for all that differ by no more than that.

    Most large operators have equal columns, and such errors would pick among close neighbours.
    """
    typical = float(np.median(estimates))
    errors = abs(estimates / (typical or 1.0) - 1)
    if np.median(errors) > 0.07:  # chance alone gives 0.06
        return estimates
    return np.where(errors < 0.5, typical, estimates)


def _probe(n: int, seed: int = 0) -> Array:
    """A fixed unit vector that favours no direction."""
    x = np.random.default_rng(seed).standard_normal(n)
    return x / length(x)


def _unit_vectors(n: int, indices: Array, longest: int) -> Iterator[tuple[slice, Array]]:
    width = max(1, _BLOCK // longest)
    for start in range(0, len(indices), width):
        chosen = indices[start : start + width]
        units = np.zeros((n, len(chosen)))
        units[chosen, np.arange(len(chosen))] = 1
        yield slice(start, start + width), units
